#include "proxy/exchange/pump.hpp"

namespace retry_proxy {
namespace {

// Small pieces are gathered up to this before they are sent.
constexpr std::size_t full_backlog = 16 << 10;
constexpr int pieces_per_turn = 64;

bool takes_more(const Backlog& backlog) { return backlog.bytes < full_backlog && !backlog.is_closed; }

}  // namespace

Pump::State Pump::run(Task& task, BodySource& source, BodySink& sink) {
  const Piece::Kind last = ended_ ? Piece::end : move_pieces(task, source, sink);
  if (last != Piece::data) sink.flush();
  const Backlog backlog = sink.backlog();
  if (backlog.is_closed) return State::sink_closed;
  if (backlog.bytes < last_backlog_.bytes || (last_backlog_.has_framing && !backlog.has_framing))
    last_progress_ = task.now();
  last_backlog_ = backlog;
  if (!backlog.empty()) return State::awaiting_sink;
  if (last == Piece::broken) return State::broken;
  return ended_ ? State::done : State::awaiting_source;
}

// Returns the kind of the last piece read, or `data` if the sink is still full after a flush.
Piece::Kind Pump::move_pieces(Task& task, BodySource& source, BodySink& sink) {
  for (int pieces = 0; pieces < pieces_per_turn; ++pieces) {
    if (!takes_more(sink.backlog())) sink.flush();
    if (!takes_more(sink.backlog())) return Piece::data;
    const Piece piece = source.read_body(sink.pipe());
    if (piece.kind == Piece::pending || piece.kind == Piece::broken) return piece.kind;
    last_progress_ = task.now();
    bytes_moved_ += piece.size;
    if (piece.kind == Piece::data) sink.write_body(piece.bytes);
    if (piece.kind == Piece::spliced) sink.flush();
    if (piece.kind == Piece::end) {
      sink.finish(source.trailers());
      ended_ = true;
      return Piece::end;
    }
  }
  task.wake_later();
  return Piece::pending;
}

}  // namespace retry_proxy
