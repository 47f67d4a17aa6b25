#pragma once

#include <functional>

#include "proxy/http2/habits.hpp"
#include "proxy/http2/liveness.hpp"
#include "proxy/http2/session.hpp"

namespace retry_proxy::http2 {

// An HTTP/2 connection to an upstream, which many requests share. It must be held by a shared_ptr, because
// each open stream keeps it alive. A stream reports a request as unsent only if the upstream cannot have
// processed it.
class UpstreamConnection final : public Session, public std::enable_shared_from_this<UpstreamConnection> {
 public:
  struct Settings {
    std::size_t header_limit;
    Duration idle_timeout;
    Timeout dead_after;
    std::shared_ptr<Habits> habits = std::make_shared<Habits>();  // of its server, which it adds to
  };

  // `on_change` is called when the connection becomes ready, gains room or is spent. It may be called from
  // inside nghttp2, so it must only wake tasks.
  UpstreamConnection(Loop& loop, std::unique_ptr<Wire> wire, Settings settings,
                     std::function<void()> on_change);
  ~UpstreamConnection() override;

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
  // Has it take requests again although it is silent.
  void trust() { liveness_.trust(); }

  void run() override;

 private:
  friend class UpstreamCall;

  void on_frame(const nghttp2_frame& frame) override;
  void on_goaway(const nghttp2_goaway& goaway);
  void on_call_end(bool cancelled_in_silence);
  void probe();
  bool is_dead_or_set_alarm();
  void end(Failure failure);
  // Whether a stream was left out by a routine GOAWAY, from a connection that had served others.
  bool retired_before(std::int32_t id) const {
    return last_admitted_ > 0 && (id > last_admitted_ || id == 0);
  }

  Settings settings_;
  std::function<void()> on_change_;
  Liveness liveness_{settings_.dead_after};
  Failure failure_;
  TimePoint idle_since_;
  std::uint64_t frames_heard_ = 0;
  std::uint32_t streams_opened_ = 0;
  std::uint32_t most_streams_ = settings_.habits->streams_in_a_life();
  std::int32_t last_admitted_ = 0;  // by a routine GOAWAY
  bool ready_ = false;
  bool heard_goaway_ = false;
  bool needs_http1_ = false;  // a GOAWAY said so
};

}  // namespace retry_proxy::http2
