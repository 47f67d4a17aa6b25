#pragma once

#include <atomic>
#include <string>

#include "config/config.hpp"
#include "proxy/message/stream.hpp"
#include "proxy/net/descriptor.hpp"

namespace retry_proxy {

// The bytes that all requests together hold for resending.
struct ReplayUsage {
  std::atomic<std::uint64_t> memory{0};
  std::atomic<std::uint64_t> disk{0};
  std::string folder = "/tmp";
};

// A request's body, recorded as it is first read: in memory, then in an unlinked file. Past the limits it
// passes through once.
class ReplayBody {
 public:
  // One attempt's place in the body.
  class Cursor final : public BodySource {
   public:
    explicit Cursor(ReplayBody& body) : body_(body) {}
    Piece read_body(Pipe* pipe) override;
    const Fields& trailers() const override { return body_.client_.trailers(); }

   private:
    ReplayBody& body_;
    std::uint64_t offset_ = 0;
  };

  ReplayBody(ClientStream& client, const config::Limits& limits, ReplayUsage& usage);
  ReplayBody(const ReplayBody&) = delete;
  ReplayBody& operator=(const ReplayBody&) = delete;
  ~ReplayBody() { release(); }

  // Records what has arrived while no attempt reads, which frees the client's buffer and uncovers its close.
  void read_ahead(Task& task);
  // Nothing will be resent: later bytes only pass through.
  void stop_recording() { recording_ = !client_.request().has_body; }
  // Frees the record, once no cursor will read it again.
  void release();

  // Whether another attempt may have the body, given whether the last one sent any of the request.
  bool can_resend(bool was_sent) const { return was_sent ? recording_ : !lost_bytes_; }
  bool is_wholly_recorded() const { return ended_ && recording_; }
  // The client's body was malformed or cut.
  bool is_broken() const { return broken_; }

 private:
  Piece read_at(std::uint64_t offset);
  Piece read_file(std::uint64_t offset);
  Piece pull();
  bool record(std::string_view bytes);
  bool record_in_memory(std::string_view bytes);
  bool record_on_disk(std::string_view bytes);
  std::uint64_t recorded() const { return memory_.size() + on_disk_; }

  ClientStream& client_;
  const config::Limits& limits_;
  ReplayUsage& usage_;
  std::string memory_;
  Descriptor file_;
  std::uint64_t on_disk_ = 0;
  std::string overflow_;  // read ahead, and too much to record
  std::uint64_t received_ = 0;
  bool recording_;
  bool ended_;
  bool lost_bytes_ = false;
  bool broken_ = false;
};

}  // namespace retry_proxy
