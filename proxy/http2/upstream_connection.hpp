#pragma once

#include <functional>

#include "proxy/http2/session.hpp"

namespace retry_proxy::http2 {

// A connection to an upstream that many requests share. Its calls keep it alive.
class UpstreamConnection final : public Session, public std::enable_shared_from_this<UpstreamConnection> {
 public:
  // `on_change` is called when it becomes ready, gains room or ends.
  UpstreamConnection(Loop& loop, std::unique_ptr<Wire> wire, std::size_t header_limit, Duration idle_timeout,
                     std::function<void()> on_change);

  // The upstream has sent its settings, so its limit on streams is known.
  bool is_ready() const { return ready_; }
  bool has_room() const;
  bool is_unused() const { return channels_.empty(); }
  bool has_ended() const { return wire_ == nullptr; }
  const Failure& failure() const { return failure_; }
  std::unique_ptr<UpstreamStream> open(Task& task, const RequestHead& request);

  void run() override;

 private:
  class Call;

  void on_frame(const nghttp2_frame& frame) override;
  void on_call_end(bool cancelled_in_silence);

  Duration idle_timeout_;
  std::function<void()> on_change_;
  Failure failure_;
  TimePoint idle_since_;
  std::uint64_t frames_heard_ = 0;
  bool ready_ = false;
  bool used_ = false;
  bool in_doubt_ = false;
};

}  // namespace retry_proxy::http2
