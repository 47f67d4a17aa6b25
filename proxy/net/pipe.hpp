#pragma once

#include <memory>

#include "proxy/net/transport.hpp"

namespace retry_proxy {

// Carries body bytes from one plain socket to another inside the kernel, without copying them. It borrows a
// kernel pipe from its thread only while it holds bytes, and must be drained before it is filled again.
class Pipe {
 public:
  // Lowers the number of pipes that the process may have open. Call it before any thread uses one.
  static void keep_within(std::size_t descriptors);

  Pipe();
  ~Pipe();

  // Returns false if no large pipe is to be had. The caller must then copy the bytes.
  bool open();
  // The pipe must be open and empty.
  Io fill(Socket& from, std::size_t most);
  IoStatus drain(Socket& to);
  std::size_t size() const { return size_; }

  struct Ends;

 private:
  void give_back_if_empty();

  std::unique_ptr<Ends> ends_;
  std::size_t size_ = 0;
};

}  // namespace retry_proxy
