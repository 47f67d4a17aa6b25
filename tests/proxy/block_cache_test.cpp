#include "proxy/net/block_cache.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <span>
#include <thread>
#include <vector>

#include "policies/random.hpp"

namespace retry_proxy::testing {

TEST_CASE("a block cache hands a freed block out again, and leaves other threads alone") {
  BlockCache cache;
  void* const block = BlockCache::allocate(100);
  BlockCache::release(block, 100);
  CHECK(cache.bytes() >= 100);
  void* const again = BlockCache::allocate(99);
  CHECK(again == block);
  std::thread([again] { BlockCache::release(again, 99); }).join();
  BlockCache::release(nullptr);
  CHECK(cache.bytes() == 0);
}

TEST_CASE("a block cache stays within its bound, and its blocks are as large as asked and never overlap") {
  BlockCache cache;
  Random random(5);
  std::vector<std::span<char>> blocks;
  std::size_t most_kept = 0;
  for (int wave = 0; wave < 10; ++wave) {
    for (int count = 0; count < 2'000; ++count) {
      const std::size_t size = 1 + random.below(std::uint64_t{8} << random.below(11));
      blocks.emplace_back(static_cast<char*>(BlockCache::allocate(size)), size);
      REQUIRE(::malloc_usable_size(blocks.back().data()) >= size);
      std::ranges::fill(blocks.back(), static_cast<char>(size));
    }
    for (const std::span<char> block : blocks) {
      REQUIRE(std::ranges::count(block, static_cast<char>(block.size())) == std::ssize(block));
      // nghttp2 frees without a size, and may have resized the block.
      random.below(2) == 0 ? BlockCache::release(block.data(), block.size())
                           : BlockCache::release(std::realloc(block.data(), block.size() + 3));
      most_kept = std::max(most_kept, cache.bytes());
    }
    blocks.clear();
  }
  CHECK(most_kept > BlockCache::most_bytes - BlockCache::largest_block);
  CHECK(most_kept <= BlockCache::most_bytes);
}

}  // namespace retry_proxy::testing
