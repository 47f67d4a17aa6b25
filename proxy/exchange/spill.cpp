#include "proxy/exchange/spill.hpp"

#include <algorithm>
#include <bit>
#include <boost/container/static_vector.hpp>
#include <utility>

namespace retry_proxy {
namespace {

// Fresh memory for each write would cost a fast upload more in page faults than the write does.
thread_local boost::container::static_vector<std::vector<char>, 2> spare_buffers;

}  // namespace

TimePoint SpillDisk::hung_at() const {
  const TimePoint since = silent_since_;
  return since == never ? never : since + patience;
}

bool SpillDisk::submit(TimePoint now, std::function<void(BlockFile&)> job) {
  TimePoint unset = never;
  silent_since_.compare_exchange_strong(unset, now);
  const bool posted = post([self = shared_from_this(), job = std::move(job)] {
    job(self->file_);
    self->silent_since_ = never;
  });
  if (!posted) silent_since_ = never;
  return posted;
}

// A read or a write. The disk's thread does not own it, so one that nobody wants is freed and skipped.
struct Spill::Transfer {
  enum class State : std::uint8_t { pending, done, failed };

  std::vector<char> bytes;
  std::atomic<State> state{State::pending};
};

Spill::Spill(Task& owner, SpillDisk& disk, const std::string& folder)
    : Task(owner.loop()), owner_(owner), disk_(disk), folder_(folder) {}

Spill::~Spill() {
  disk_.buffered_ -= buffered();
  writing_.reset();
  disk_.submit(now(), [blocks = blocks_](BlockFile& file) { file.discard(*blocks); });
}

bool Spill::has_room_or_wait() {
  const std::size_t capacity = capacity_for(piece_size);
  const bool has_room = !writing_ || (capacity <= largest_buffer &&
                                      disk_.buffered_ + capacity - filling_.capacity() <= most_buffered);
  owner_waits_ = owner_waits_ || !has_room;
  return has_room;
}

TimePoint Spill::end_of_patience() const {
  return std::min(write_began_ + SpillDisk::patience, disk_.hung_at());
}

void Spill::append(std::string_view bytes) {
  const std::size_t before = filling_.capacity();
  if (before == 0 && writing_ && !spare_buffers.empty() && disk_.buffered_ < most_buffered / 2) {
    filling_ = std::move(spare_buffers.back());
    spare_buffers.pop_back();
  }
  filling_.reserve(writing_ ? capacity_for(bytes.size()) : bytes.size());
  disk_.buffered_ += filling_.capacity() - before;
  filling_.insert(filling_.end(), bytes.begin(), bytes.end());
  if (!writing_) begin_write();
}

Piece Spill::read(std::uint64_t offset, Reading& reading) {
  if (offset >= written_) {
    const std::string_view older = being_written();
    const std::string_view newer(filling_.data(), filling_.size());
    offset -= written_;
    return {Piece::data, offset < older.size() ? older.substr(offset, piece_size)
                                               : newer.substr(offset - older.size(), piece_size)};
  }
  if (!reading.transfer) reading = {begin_read(offset), now() + patience_with_reads};
  const Transfer::State state = reading.transfer->state;
  if (state == Transfer::State::failed || reading.deadline <= now()) return {Piece::broken};
  if (state == Transfer::State::pending) {
    owner_waits_ = true;
    owner_.wake_at(reading.deadline);
    return {Piece::pending};
  }
  thread_local std::vector<char> lent;
  lent = std::move(reading.transfer->bytes);
  reading = {};
  return {Piece::data, {lent.data(), lent.size()}};
}

void Spill::run() {
  if (std::exchange(owner_waits_, false)) owner_.wake();
  const Transfer::State state = writing_ ? writing_->state.load() : Transfer::State::pending;
  failed_ = failed_ || state == Transfer::State::failed;
  if (state != Transfer::State::done) return;
  written_ += writing_->bytes.size();
  std::vector<char> buffer = std::move(writing_->bytes);
  writing_.reset();
  disk_.buffered_ -= buffer.capacity();
  buffer.clear();
  if (buffer.capacity() == largest_buffer && spare_buffers.size() < spare_buffers.capacity())
    spare_buffers.push_back(std::move(buffer));
  if (!filling_.empty()) begin_write();
}

void Spill::begin_write() {
  writing_ = std::make_shared<Transfer>();
  writing_->bytes.swap(filling_);
  write_began_ = now();
  submit(writing_, [blocks = blocks_, offset = written_, folder = folder_](BlockFile& file, Transfer& write) {
    return file.open(folder) && file.append(*blocks, offset, write.bytes);
  });
}

std::shared_ptr<Spill::Transfer> Spill::begin_read(std::uint64_t offset) {
  auto transfer = std::make_shared<Transfer>();
  transfer->bytes.resize(std::min<std::uint64_t>(piece_size, written_ - offset));
  submit(transfer, [blocks = blocks_, offset](BlockFile& file, Transfer& read) {
    return file.read(*blocks, offset, read.bytes);
  });
  return transfer;
}

void Spill::submit(const std::shared_ptr<Transfer>& transfer,
                   std::function<bool(BlockFile&, Transfer&)> call) {
  const auto job = [wanted = std::weak_ptr(transfer), call = std::move(call),
                    ring = bell_.button()](BlockFile& file) {
    const std::shared_ptr<Transfer> held = wanted.lock();
    if (!held) return;
    held->state = call(file, *held) ? Transfer::State::done : Transfer::State::failed;
    ring();
  };
  if (disk_.submit(now(), job)) return;
  transfer->state = Transfer::State::failed;
  wake();
}

std::string_view Spill::being_written() const {
  return writing_ ? std::string_view(writing_->bytes.data(), writing_->bytes.size()) : std::string_view();
}

std::size_t Spill::capacity_for(std::size_t more) const {
  return std::max(filling_.capacity(), std::bit_ceil(filling_.size() + more));
}

std::size_t Spill::buffered() const {
  return filling_.capacity() + (writing_ ? writing_->bytes.capacity() : 0);
}

}  // namespace retry_proxy
