#pragma once

#include <malloc.h>

#include <array>
#include <cstddef>
#include <cstdlib>

namespace retry_proxy {

// While one exists, its thread keeps the small blocks that it frees, and uses them again. glibc keeps only
// seven of a size, too few for a batch of requests. The blocks are malloc's own, so any thread may free one,
// with or without a cache.
class BlockCache {
 public:
  static constexpr std::size_t largest_block = 4 << 10;
  static constexpr std::size_t most_bytes = 512 << 10;

  BlockCache() { of_thread_ = this; }
  BlockCache(const BlockCache&) = delete;
  BlockCache& operator=(const BlockCache&) = delete;
  ~BlockCache() {
    of_thread_ = nullptr;
    clear();
  }

  // Returns null if there is no memory.
  static void* allocate(std::size_t size) {
    if (size > largest_block) return std::malloc(size);
    const std::size_t shelf = shelf_for(size);
    void* const block = of_thread_ != nullptr ? of_thread_->take(shelf) : nullptr;
    return block != nullptr ? block : std::malloc(size_on(shelf));
  }
  // The block must come from allocate(), for at least this size.
  static void release(void* block, std::size_t size) {
    if (size > largest_block || of_thread_ == nullptr || block == nullptr) return std::free(block);
    of_thread_->keep(block, shelf_for(size));
  }
  // Takes any block from malloc, and finds out its size.
  static void release(void* block) {
    const std::size_t size = ::malloc_usable_size(block);
    // Rounding down to a shelf's size keeps a block off a shelf that it is too small for.
    size < size_on(0) ? std::free(block) : release(block, size - (size - size_on(0)) % 16);
  }

  std::size_t bytes() const { return bytes_; }

 private:
  struct Spare {
    Spare* next;
  };

  // These are the sizes that glibc rounds to, so rounding wastes nothing.
  static constexpr std::size_t size_on(std::size_t shelf) { return 16 * shelf + 8; }
  static constexpr std::size_t shelf_for(std::size_t size) { return (size + 7) / 16; }

  void* take(std::size_t shelf) {
    Spare* const spare = shelves_[shelf];
    if (spare == nullptr) return nullptr;
    shelves_[shelf] = spare->next;
    bytes_ -= size_on(shelf);
    return spare;
  }
  void keep(void* block, std::size_t shelf) {
    // Starting afresh makes room where sizes that are no longer in use have taken it.
    if (bytes_ + size_on(shelf) > most_bytes) clear();
    auto* const spare = static_cast<Spare*>(block);
    spare->next = shelves_[shelf];
    shelves_[shelf] = spare;
    bytes_ += size_on(shelf);
  }
  void clear() {
    for (std::size_t shelf = 0; shelf < shelves_.size(); ++shelf) {
      while (void* const block = take(shelf)) std::free(block);
    }
  }

  static inline constinit thread_local BlockCache* of_thread_ = nullptr;
  std::array<Spare*, largest_block / 16 + 1> shelves_{};
  std::size_t bytes_ = 0;
};

}  // namespace retry_proxy
