#include "proxy/exchange/block_file.hpp"

#include <doctest/doctest.h>

#include <array>
#include <utility>

#include "policies/random.hpp"

namespace retry_proxy::testing {

TEST_CASE("records that share a file keep their own bytes, while others come and go") {
  struct Record {
    BlockFile::Blocks blocks;
    std::string bytes;
  };
  Random random(1);
  BlockFile file;
  std::array<Record, 4> records;
  for (int turn = 0; turn < 60; ++turn) {
    Record& record = records[random.below(records.size())];
    if (random.below(4) == 0) file.discard(std::exchange(record, {}).blocks);
    const std::string more(1 + random.below(BlockFile::block_size), static_cast<char>(1 + turn));
    REQUIRE(file.open("/tmp"));
    REQUIRE(file.append(record.blocks, record.bytes.size(), more));
    record.bytes += more;

    const Record& checked = records[random.below(records.size())];
    const std::size_t offset = random.below(checked.bytes.size() + 1);
    std::string rest(checked.bytes.size() - offset, '\0');
    CHECK((file.read(checked.blocks, offset, rest) && checked.bytes.ends_with(rest)));
  }
}

TEST_CASE("a discarded block is used again before the file grows") {
  BlockFile file;
  REQUIRE(file.open("/tmp"));
  std::array<BlockFile::Blocks, 3> records;
  const std::string_view bytes = "x";
  REQUIRE((file.append(records[0], 0, bytes) && file.append(records[1], 0, bytes)));
  file.discard(records[0]);
  REQUIRE(file.append(records[2], 0, bytes));
  CHECK(records[2] == records[0]);
}

}  // namespace retry_proxy::testing
