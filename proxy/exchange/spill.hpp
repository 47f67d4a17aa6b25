#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "proxy/exchange/block_file.hpp"
#include "proxy/message/stream.hpp"
#include "proxy/net/background_thread.hpp"

namespace retry_proxy {

// The file that all workers' spills share, and the one thread that touches it.
class SpillDisk : public std::enable_shared_from_this<SpillDisk> {
 public:
  // A disk that ends no job for this long is hung, and is given no more to write.
  static constexpr Duration patience{5'000};

  virtual ~SpillDisk() = default;
  TimePoint hung_at() const;

 protected:
  virtual bool post(BackgroundThread::Job job) { return thread_.post(std::move(job)); }

 private:
  friend class Spill;
  bool submit(TimePoint now, std::function<void(BlockFile&)> job);

  BlockFile file_;
  BackgroundThread thread_;
  std::atomic<std::size_t> buffered_{0};
  // When the first job was submitted since one last ended.
  std::atomic<TimePoint> silent_since_{never};
};

// The part of one body that is kept on disk. No call waits for the disk: bytes stay in memory, and are read
// from there, until they have been written.
class Spill final : private Task {
  struct Transfer;

 public:
  static constexpr std::size_t piece_size = 64 << 10;
  // A spill has two buffers: one fills while the other is written.
  static constexpr std::size_t largest_buffer = 512 << 10;
  // Past this for all spills together, each holds one piece at a time.
  static constexpr std::size_t most_buffered = 4 << 20;
  static constexpr Duration patience_with_reads{10'000};

  // One reader's call on the disk.
  struct Reading {
    std::shared_ptr<Transfer> transfer;
    TimePoint deadline;
  };

  Spill(Task& owner, SpillDisk& disk, const std::string& folder);
  ~Spill() override;

  // Whether a piece may be appended now. If not, the owner is woken when the disk has taken more.
  bool has_room_or_wait();
  // When a wait for room stops being worth it.
  TimePoint end_of_patience() const;
  void append(std::string_view bytes);
  // Repeat the call while it says `pending`. A piece lasts until the next call on any spill of the thread.
  Piece read(std::uint64_t offset, Reading& reading);

  std::uint64_t size() const { return written_ + being_written().size() + filling_.size(); }
  // A write has failed. All that was appended can still be read.
  bool has_failed() const { return failed_; }

 private:
  void run() override;
  void begin_write();
  std::shared_ptr<Transfer> begin_read(std::uint64_t offset);
  void submit(const std::shared_ptr<Transfer>& transfer, std::function<bool(BlockFile&, Transfer&)> call);
  std::string_view being_written() const;
  std::size_t capacity_for(std::size_t more) const;
  std::size_t buffered() const;

  Task& owner_;
  SpillDisk& disk_;
  const std::string& folder_;
  Doorbell bell_{*this};
  // Only the disk's thread looks inside.
  std::shared_ptr<BlockFile::Blocks> blocks_ = std::make_shared<BlockFile::Blocks>();
  std::uint64_t written_ = 0;
  std::shared_ptr<Transfer> writing_;
  std::vector<char> filling_;
  TimePoint write_began_;
  bool owner_waits_ = false;
  bool failed_ = false;
};

}  // namespace retry_proxy
