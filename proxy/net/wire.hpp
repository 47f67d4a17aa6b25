#pragma once

#include <memory>

#include "proxy/net/byte_queue.hpp"
#include "proxy/net/pipe.hpp"
#include "proxy/net/transport.hpp"

namespace retry_proxy {

// A transport with its two buffers: bytes read but not yet parsed, and bytes written but not yet sent. Bytes
// go out in the order given, and a shutdown goes after them all. They may never go out unless flush() is
// called before the task waits.
class Wire {
 public:
  explicit Wire(std::unique_ptr<Transport> transport) : transport_(std::move(transport)) {}

  Transport& transport() { return *transport_; }
  ByteQueue& input() { return input_; }

  // Reads once into input(). An end or a failure is reported again on each later call.
  IoStatus fill(std::size_t most = SIZE_MAX);
  IoStatus read_status() const { return read_status_; }
  // Reads into another wire's pipe, bypassing input(). Returns nothing if splicing is not possible now.
  std::optional<Io> fill(Pipe& pipe, std::size_t most);

  // Always takes all the bytes, so the writer must hold back while there is a backlog. After a failed write
  // they are dropped.
  void write(std::string_view bytes);
  template <class... Parts>
  void write(std::string_view first, const Parts&... rest) {
    write(first);
    (write(rest), ...);
  }
  // Returns null unless bytes put in the pipe would be the next ones sent.
  Pipe* pipe();
  // Has flush() close the sending side once every byte is sent.
  void end_output() { shutdown_pending_ = true; }
  void flush();

  Backlog backlog() const { return {output_.size() + pipe_.size(), shutdown_pending_, write_failed_}; }
  bool write_failed() const { return write_failed_; }
  std::uint64_t bytes_sent() const { return bytes_sent_; }

 private:
  // Sends the queue and then `more`, and returns what is left of `more`.
  std::string_view send(std::string_view more);

  std::unique_ptr<Transport> transport_;
  ByteQueue input_;
  ByteQueue output_;
  Pipe pipe_;
  std::uint64_t bytes_sent_ = 0;
  IoStatus read_status_ = IoStatus::ok;
  bool write_failed_ = false;
  bool shutdown_pending_ = false;
};

}  // namespace retry_proxy
