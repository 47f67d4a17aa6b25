#include "proxy/net/byte_queue.hpp"

#include <array>

namespace retry_proxy {
namespace {

// The block used last is lent first, while it is still in the CPU's cache.
struct SpareBlocks {
  std::array<std::unique_ptr<char[]>, 16> blocks;
  std::size_t count = 0;
};
thread_local SpareBlocks spare;

}  // namespace

std::string_view ByteQueue::take(std::size_t most) {
  const std::string_view taken = view().substr(0, most);
  begin_ += taken.size();
  return taken;
}

std::span<char> ByteQueue::prepare(std::size_t least) {
  if (empty()) begin_ = end_ = 0;
  if (capacity_ - end_ < least) {
    const std::size_t needed = size() + least;
    const std::size_t capacity = needed <= block_size ? block_size : needed + needed / 2;
    const bool borrow = capacity == block_size && spare.count > 0;
    adopt(borrow ? std::move(spare.blocks[--spare.count]) : std::make_unique_for_overwrite<char[]>(capacity),
          capacity);
  }
  return {storage_.get() + end_, capacity_ - end_};
}

void ByteQueue::shrink() {
  if (capacity_ == 0 || (size() >= capacity_ / 4 && !empty())) return;
  adopt(empty() ? nullptr : std::make_unique_for_overwrite<char[]>(size()), size());
}

void ByteQueue::adopt(Storage storage, std::size_t capacity) {
  end_ = storage ? view().copy(storage.get(), capacity) : 0;
  begin_ = 0;
  if (capacity_ == block_size && spare.count < spare.blocks.size()) {
    spare.blocks[spare.count++] = std::move(storage_);
  }
  storage_ = std::move(storage);
  capacity_ = capacity;
}

}  // namespace retry_proxy
