#include "proxy/exchange/replay_body.hpp"

#include <algorithm>
#include <utility>

namespace retry_proxy {
namespace {

constexpr std::uint64_t most_in_memory = 256 << 10;
constexpr int pieces_read_ahead = 16;

bool claim(std::atomic<std::uint64_t>& used, std::uint64_t bytes, std::uint64_t limit) {
  if (used.fetch_add(bytes, std::memory_order_relaxed) + bytes <= limit) return true;
  used.fetch_sub(bytes, std::memory_order_relaxed);
  return false;
}

}  // namespace

Piece ReplayBody::Cursor::read_body(Pipe*) {
  const Piece piece = body_.read_at(offset_, reading_);
  offset_ += piece.size;
  return piece;
}

ReplayBody::ReplayBody(Task& task, ClientStream& client, const config::Limits& limits, ReplayUsage& usage)
    : task_(task),
      client_(client),
      limits_(limits),
      usage_(usage),
      recording_(client.request().content_length.value_or(0) <= limits.replay_body),
      ended_(!client.request().has_body) {}

void ReplayBody::read_ahead(Task& task) {
  for (int pieces = 0; is_recording() && has_room_or_wait(); ++pieces) {
    if (pieces == pieces_read_ahead) return task.wake_later();
    const Piece piece = pull(true);
    if (piece.kind != Piece::data) return;
    if (!recording_) overflow_.edit() = piece.bytes;
  }
}

Piece ReplayBody::read_at(std::uint64_t offset, Spill::Reading& reading) {
  if (offset < memory_.size()) {
    return {Piece::data, std::string_view(memory_.data(), memory_.size()).substr(offset, Spill::piece_size)};
  }
  if (offset < recorded()) return spill_->read(offset - memory_.size(), reading);
  // Another cursor has passed bytes that nothing kept.
  if (offset != received_ - overflow_->size()) return {Piece::broken};

  const Piece piece = read_unrecorded();
  if (piece.kind == Piece::data && !recording_ && !std::exchange(lost_bytes_, true)) release();
  return piece;
}

Piece ReplayBody::read_unrecorded() {
  if (!overflow_->empty()) {
    // Sinks take their bytes at once, so one string serves a whole thread.
    thread_local std::string lent;
    lent = std::exchange(overflow_.edit(), {});
    return {Piece::data, lent};
  }
  const bool has_room = has_room_or_wait();
  // The attempt in hand is worth more than a retry that may never be needed.
  if (!has_room && !task_.reached_or_wake_at(spill_->end_of_patience())) return {Piece::pending};
  return pull(has_room);
}

Piece ReplayBody::pull(bool has_room) {
  if (ended_) return {Piece::end};
  const Piece piece = client_.read_body(nullptr);
  ended_ = piece.kind == Piece::end;
  broken_ = piece.kind == Piece::broken;
  received_ += piece.size;
  if (piece.kind == Piece::data) recording_ = has_room && is_recording() && record(piece.bytes);
  return piece;
}

bool ReplayBody::has_room_or_wait() {
  if (!spill_ || !is_recording() || ended_ || received_ == client_.request().content_length) return true;
  return spill_->has_room_or_wait();
}

bool ReplayBody::record(std::string_view bytes) {
  return received_ <= limits_.replay_body && ((!spill_ && record_in_memory(bytes)) || record_on_disk(bytes));
}

bool ReplayBody::record_in_memory(std::string_view bytes) {
  if (received_ > most_in_memory) return false;
  if (received_ > memory_.capacity()) {
    const std::uint64_t most =
        std::min(most_in_memory, client_.request().content_length.value_or(UINT64_MAX));
    const std::uint64_t capacity = std::max(received_, std::min(2 * memory_.capacity(), most));
    if (!claim(usage_.memory, capacity - memory_.capacity(), limits_.replay_memory)) return false;
    memory_.reserve(capacity);
  }
  memory_.insert(memory_.end(), bytes.begin(), bytes.end());
  return true;
}

bool ReplayBody::record_on_disk(std::string_view bytes) {
  if (!spill_ && usage_.spill_disk->hung_at() <= task_.now()) return false;
  if (!claim(usage_.disk, bytes.size(), limits_.replay_disk)) return false;
  if (!spill_) spill_ = std::make_unique<Spill>(task_, *usage_.spill_disk, usage_.folder);
  spill_->append(bytes);
  return true;
}

void ReplayBody::release() {
  if (recorded() == 0) return;
  usage_.memory -= memory_.capacity();
  std::vector<char>().swap(memory_);
  // The spill goes first, so that its blocks are freed before those of whoever gets its claim are written.
  const std::uint64_t on_disk = recorded();
  spill_.reset();
  usage_.disk -= on_disk;
}

}  // namespace retry_proxy
