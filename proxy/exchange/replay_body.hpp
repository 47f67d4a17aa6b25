#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "policies/rare.hpp"
#include "proxy/exchange/spill.hpp"
#include "proxy/message/stream.hpp"

namespace retry_proxy {

// The bytes that all requests together hold for resending.
struct ReplayUsage {
  std::atomic<std::uint64_t> memory{0};
  std::atomic<std::uint64_t> disk{0};
  std::string folder = "/tmp";
  std::shared_ptr<SpillDisk> spill_disk = std::make_shared<SpillDisk>();
};

// A request's body, recorded as it is first read: in memory, then on disk. Past the limits, or if the disk
// fails or hangs, it passes through once.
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
    Spill::Reading reading_;
  };

  ReplayBody(Task& task, ClientStream& client, const config::Limits& limits, ReplayUsage& usage);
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
  bool can_resend(bool was_sent) const { return was_sent ? is_recording() : !lost_bytes_; }
  bool is_wholly_recorded() const { return ended_ && is_recording(); }
  bool has_begun() const { return received_ > 0 || ended_; }
  bool is_empty() const { return ended_ && received_ == 0 && client_.trailers().empty(); }
  // The client's body was malformed or cut.
  bool is_broken() const { return broken_; }

 private:
  Piece read_at(std::uint64_t offset, Spill::Reading& reading);
  Piece read_unrecorded();
  Piece pull(bool has_room);
  bool has_room_or_wait();
  bool record(std::string_view bytes);
  bool record_in_memory(std::string_view bytes);
  bool record_on_disk(std::string_view bytes);
  bool is_recording() const { return recording_ && !(spill_ && spill_->has_failed()); }
  std::uint64_t recorded() const { return memory_.size() + (spill_ ? spill_->size() : 0); }

  Task& task_;
  ClientStream& client_;
  const config::Limits& limits_;
  ReplayUsage& usage_;
  std::vector<char> memory_;  // its whole capacity is claimed
  std::unique_ptr<Spill> spill_;
  Rare<std::string> overflow_;  // one piece that was read ahead, and could not be recorded
  std::uint64_t received_ = 0;
  bool recording_;
  bool ended_;
  bool lost_bytes_ = false;
  bool broken_ = false;
};

}  // namespace retry_proxy
