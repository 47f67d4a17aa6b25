#pragma once

#include <cassert>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace retry_proxy {

// A first-in, first-out buffer whose bytes are always contiguous. It borrows a block from its thread while it
// holds bytes, so an idle connection holds no buffer. Adding bytes or shrinking invalidates every view of it.
class ByteQueue {
 public:
  static constexpr std::size_t block_size = 64 << 10;

  ByteQueue() = default;
  ByteQueue(const ByteQueue&) = delete;
  ByteQueue& operator=(const ByteQueue&) = delete;
  ~ByteQueue() { adopt(nullptr, 0); }

  std::string_view view() const { return {storage_.get() + begin_, size()}; }
  std::size_t size() const { return end_ - begin_; }
  bool empty() const { return begin_ == end_; }

  // Removes and returns the first bytes. They stay readable until the queue is added to or shrunk.
  std::string_view take(std::size_t most = SIZE_MAX);
  void append(std::string_view bytes) {
    if (capacity_ - end_ < bytes.size()) prepare(bytes.size());
    commit(bytes.copy(storage_.get() + end_, bytes.size()));
  }
  // Returns room for at least this many bytes. Call commit() with the number that were put there.
  std::span<char> prepare(std::size_t least);
  void commit(std::size_t count) {
    assert(count <= capacity_ - end_);
    end_ += count;
  }
  // Gives back storage that is mostly unused. Call before waiting.
  void shrink();

 private:
  using Storage = std::unique_ptr<char[]>;
  // Moves the bytes into the new storage, unless there is none.
  void adopt(Storage storage, std::size_t capacity);

  Storage storage_;
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace retry_proxy
