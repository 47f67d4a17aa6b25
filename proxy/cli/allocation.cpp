// Sends the program's allocations through the thread's BlockCache. The other forms of new and delete call
// these.
#include <new>

#include "proxy/net/block_cache.hpp"

void* operator new(std::size_t size) {
  if (void* const block = retry_proxy::BlockCache::allocate(size)) return block;
  throw std::bad_alloc();
}

void operator delete(void* block) noexcept { std::free(block); }

void operator delete(void* block, std::size_t size) noexcept {
  retry_proxy::BlockCache::release(block, size);
}
