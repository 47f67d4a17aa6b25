#pragma once

#include <memory>

#include "proxy/net/transport.hpp"

namespace retry_proxy {

// Carries body bytes from one socket to another without copying them. It borrows a kernel pipe from its
// thread only while it holds bytes.
class Pipe {
 public:
  Pipe();
  ~Pipe();

  // False if no large pipe is to be had: copy instead.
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
