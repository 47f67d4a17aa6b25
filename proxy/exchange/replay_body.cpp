#include "proxy/exchange/replay_body.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>

namespace retry_proxy {
namespace {

constexpr std::uint64_t most_in_memory = 256 << 10;
constexpr std::size_t piece_size = 64 << 10;
constexpr int pieces_read_ahead = 16;

// Backs a piece until the next is read. Sinks take their bytes at once, so one serves a whole thread.
thread_local std::string scratch;

bool claim(std::atomic<std::uint64_t>& used, std::uint64_t bytes, std::uint64_t limit) {
  if (used.fetch_add(bytes, std::memory_order_relaxed) + bytes <= limit) return true;
  used.fetch_sub(bytes, std::memory_order_relaxed);
  return false;
}

Descriptor open_unlinked_file(const std::string& folder) {
  std::string path = folder + "/retry-proxy-XXXXXX";
  Descriptor file(::mkostemp(path.data(), O_CLOEXEC));
  if (file) ::unlink(path.c_str());
  return file;
}

}  // namespace

Piece ReplayBody::Cursor::read_body(Pipe*) {
  const Piece piece = body_.read_at(offset_);
  offset_ += piece.size;
  return piece;
}

ReplayBody::ReplayBody(ClientStream& client, const config::Limits& limits, ReplayUsage& usage)
    : client_(client),
      limits_(limits),
      usage_(usage),
      recording_(client.request().content_length.value_or(0) <= limits.replay_body),
      ended_(!client.request().has_body) {}

void ReplayBody::read_ahead(Task& task) {
  for (int pieces = 0; recording_; ++pieces) {
    if (pieces == pieces_read_ahead) return task.wake_later();
    const Piece piece = pull();
    if (piece.kind != Piece::data) return;
    if (!recording_) overflow_ = piece.bytes;
  }
}

Piece ReplayBody::read_at(std::uint64_t offset) {
  if (offset < memory_.size()) return {Piece::data, std::string_view(memory_).substr(offset, piece_size)};
  if (offset < recorded()) return read_file(offset - memory_.size());
  // Another cursor has passed bytes that nothing kept.
  if (offset != received_ - overflow_.size()) return {Piece::broken};

  if (!overflow_.empty()) scratch = std::move(overflow_);
  const Piece piece = offset < received_ ? Piece{Piece::data, scratch} : pull();
  overflow_.clear();
  if (piece.kind == Piece::data && !recording_ && !std::exchange(lost_bytes_, true)) release();
  return piece;
}

Piece ReplayBody::read_file(std::uint64_t offset) {
  scratch.resize(std::min<std::uint64_t>(piece_size, on_disk_ - offset));
  const ssize_t size = ::pread(file_.get(), scratch.data(), scratch.size(), static_cast<off_t>(offset));
  if (size <= 0) return {Piece::broken};
  return {Piece::data, std::string_view(scratch).substr(0, size)};
}

Piece ReplayBody::pull() {
  if (ended_) return {Piece::end};
  const Piece piece = client_.read_body(nullptr);
  ended_ = piece.kind == Piece::end;
  broken_ = piece.kind == Piece::broken;
  received_ += piece.size;
  if (piece.kind == Piece::data) recording_ = recording_ && record(piece.bytes);
  return piece;
}

bool ReplayBody::record(std::string_view bytes) {
  return received_ <= limits_.replay_body && ((!file_ && record_in_memory(bytes)) || record_on_disk(bytes));
}

bool ReplayBody::record_in_memory(std::string_view bytes) {
  if (received_ > most_in_memory || !claim(usage_.memory, bytes.size(), limits_.replay_memory)) return false;
  memory_ += bytes;
  return true;
}

bool ReplayBody::record_on_disk(std::string_view bytes) {
  if (!file_) file_ = open_unlinked_file(usage_.folder);
  if (!file_ || !claim(usage_.disk, bytes.size(), limits_.replay_disk)) return false;
  const bool written = ::write(file_.get(), bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size());
  if (written) on_disk_ += bytes.size();
  if (!written) usage_.disk -= bytes.size();
  return written;
}

void ReplayBody::release() {
  if (recorded() == 0) return;
  usage_.memory -= memory_.size();
  usage_.disk -= std::exchange(on_disk_, 0);
  std::string().swap(memory_);
  file_ = {};
}

}  // namespace retry_proxy
