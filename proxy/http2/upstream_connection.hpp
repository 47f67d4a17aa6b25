#pragma once

#include <functional>

#include "proxy/http2/session.hpp"

namespace retry_proxy::http2 {

// An HTTP/2 connection to an upstream, which many requests share. It must be held by a shared_ptr, because
// each open stream keeps it alive. A stream reports a request as unsent only if the upstream cannot have
// processed it.
class UpstreamConnection final : public Session, public std::enable_shared_from_this<UpstreamConnection> {
 public:
  // `on_change` is called when the connection becomes ready, gains room or is spent. It may be called from
  // inside nghttp2, so it must only wake tasks.
  UpstreamConnection(Loop& loop, std::unique_ptr<Wire> wire, std::size_t header_limit, Duration idle_timeout,
                     std::function<void()> on_change);

  // Whether the upstream has sent its settings, so that its limit on streams is known.
  bool is_ready() const { return ready_; }
  // Whether open() may be called now.
  bool has_room() const;
  // Whether it will never have room again, as after a GOAWAY. Its streams may still be running.
  bool is_spent() const;
  bool is_unused() const { return channels_.empty(); }
  bool has_ended() const { return wire_ == nullptr; }
  const Failure& failure() const { return failure_; }
  std::unique_ptr<UpstreamStream> open(Task& task, const RequestHead& request);

  void run() override;

 private:
  friend class UpstreamCall;

  void on_frame(const nghttp2_frame& frame) override;
  void on_call_end(bool cancelled_in_silence);

  Duration idle_timeout_;
  std::function<void()> on_change_;
  Failure failure_;
  TimePoint idle_since_;
  std::uint64_t frames_heard_ = 0;
  bool ready_ = false;
  bool used_ = false;
  bool in_doubt_ = false;  // a request was cancelled, and nothing has been heard since it began
};

}  // namespace retry_proxy::http2
