#include "proxy/net/pipe.hpp"

#include <fcntl.h>

#include <algorithm>
#include <atomic>
#include <cassert>
#include <vector>

#include "proxy/net/socket.hpp"

namespace retry_proxy {
namespace {

constexpr int pipe_size = 1 << 20;
constexpr std::size_t most_spare_pipes = 2;

// Once a user's pipes hold 64 MiB, Linux gives all of that user's processes only tiny ones. This takes half.
std::size_t most_open = 32;
std::atomic<std::size_t> open_pipes;
thread_local std::vector<std::unique_ptr<Pipe::Ends>> spare_pipes;

}  // namespace

struct Pipe::Ends {
  ~Ends() { --open_pipes; }

  // Counting comes before opening, or several workers could take the last place.
  bool is_allowed = ++open_pipes <= most_open;
  Descriptor read;
  Descriptor write;
};

void Pipe::keep_within(std::size_t descriptors) { most_open = std::min(most_open, descriptors / 2); }

Pipe::Pipe() = default;
Pipe::~Pipe() = default;

bool Pipe::open() {
  if (ends_) return true;
  if (!spare_pipes.empty()) {
    ends_ = std::move(spare_pipes.back());
    spare_pipes.pop_back();
    return true;
  }
  std::array<int, 2> fds{};
  auto ends = std::make_unique<Ends>();
  if (!ends->is_allowed || ::pipe2(fds.data(), O_CLOEXEC | O_NONBLOCK) != 0) return false;
  ends->read = Descriptor(fds[0]);
  ends->write = Descriptor(fds[1]);
  if (::fcntl(fds[0], F_SETPIPE_SZ, pipe_size) >= 0) ends_ = std::move(ends);
  return ends_ != nullptr;
}

Io Pipe::fill(Socket& from, std::size_t most) {
  assert(ends_ && size_ == 0);
  const Io io = from.splice_to(ends_->write.get(), most);
  size_ = io.bytes;
  give_back_if_empty();
  return io;
}

IoStatus Pipe::drain(Socket& to) {
  while (size_ > 0) {
    const Io io = to.splice_from(ends_->read.get(), size_);
    if (io.status != IoStatus::ok) return io.status;
    size_ -= io.bytes;
  }
  give_back_if_empty();
  return IoStatus::ok;
}

void Pipe::give_back_if_empty() {
  if (size_ > 0 || !ends_) return;
  if (spare_pipes.size() < most_spare_pipes) spare_pipes.push_back(std::move(ends_));
  ends_.reset();
}

}  // namespace retry_proxy
