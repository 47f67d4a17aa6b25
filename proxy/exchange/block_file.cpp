#include "proxy/exchange/block_file.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

namespace retry_proxy {
namespace {

Descriptor make_spare_descriptor() { return Descriptor(::eventfd(0, EFD_CLOEXEC)); }

// Calls pread() or pwrite() until all the bytes have moved, never across the end of a block.
template <class Call, class Byte>
bool move_bytes(Call call, int file, const BlockFile::Blocks& record, std::uint64_t offset,
                std::span<Byte> bytes) {
  while (!bytes.empty()) {
    const std::uint64_t within = offset % BlockFile::block_size;
    const std::uint64_t place = record[offset / BlockFile::block_size] * BlockFile::block_size + within;
    const std::size_t most = std::min<std::uint64_t>(bytes.size(), BlockFile::block_size - within);
    const ssize_t moved = call(file, bytes.data(), most, static_cast<off_t>(place));
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    offset += moved;
    bytes = bytes.subspan(moved);
  }
  return true;
}

}  // namespace

BlockFile::BlockFile() : spare_(make_spare_descriptor()) {}

bool BlockFile::open(const std::string& folder) {
  while (!file_) {
    std::string path = folder + "/retry-proxy-XXXXXX";
    file_ = Descriptor(::mkostemp(path.data(), O_CLOEXEC));
    if (file_) {
      ::unlink(path.c_str());
    } else if (spare_ && (errno == EMFILE || errno == ENFILE)) {
      spare_ = {};
    } else {
      return false;
    }
  }
  return true;
}

bool BlockFile::append(Blocks& record, std::uint64_t offset, std::span<const char> bytes) {
  while (record.size() * block_size < offset + bytes.size()) record.push_back(take_block());
  return move_bytes(::pwrite, file_.get(), record, offset, bytes);
}

bool BlockFile::read(const Blocks& record, std::uint64_t offset, std::span<char> into) const {
  return move_bytes(::pread, file_.get(), record, offset, into);
}

void BlockFile::discard(const Blocks& record) {
  free_blocks_.insert(record.begin(), record.end());
  if (!spare_) spare_ = make_spare_descriptor();
  // With no spare, the file could not be sure of a descriptor again.
  if (free_blocks_.size() == block_count_ && spare_) {
    file_ = {};
    free_blocks_.clear();
    block_count_ = 0;
    return;
  }
  // Where holes cannot be made, the space is used again, and goes back when the file closes.
  for (const std::uint64_t block : record) {
    ::fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                static_cast<off_t>(block * block_size), block_size);
  }
}

std::uint64_t BlockFile::take_block() {
  return free_blocks_.empty() ? block_count_++ : free_blocks_.extract(free_blocks_.begin()).value();
}

}  // namespace retry_proxy
