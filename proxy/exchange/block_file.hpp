#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "proxy/net/descriptor.hpp"

namespace retry_proxy {

// One unlinked file that holds any number of records, in blocks. The unwritten end of a block takes no space.
// The file is open only while it holds something. Every call may wait for the disk.
class BlockFile {
 public:
  static constexpr std::uint64_t block_size = 1 << 20;
  // The numbers of a record's blocks, in order.
  using Blocks = std::vector<std::uint64_t>;

  BlockFile();

  // Makes the file in this folder, unless it is open already.
  bool open(const std::string& folder);
  // The offset must be the record's end.
  bool append(Blocks& record, std::uint64_t offset, std::span<const char> bytes);
  bool read(const Blocks& record, std::uint64_t offset, std::span<char> into) const;
  // Gives the record's space back to the file system.
  void discard(const Blocks& record);

 private:
  std::uint64_t take_block();

  Descriptor file_;
  Descriptor spare_;
  std::uint64_t block_count_ = 0;
  std::set<std::uint64_t> free_blocks_;
};

}  // namespace retry_proxy
