#pragma once

#include <optional>
#include <string>

#include "proxy/http1/upstream_call.hpp"
#include "proxy/net/host_dialer.hpp"

namespace retry_proxy::tracing {

// Posts batches to one collector, one at a time, and keeps the connection between them. Destroying it gives
// up the post that is under way.
class CollectorLink {
 public:
  struct Verdict {
    std::string fault;  // empty if the batch was taken; our own words, as a collector's may repeat a key
    bool may_retry = false;
    Timeout hint;
    std::uint64_t rejected = 0;  // spans of a batch that was taken
  };

  // `tls` is null for a collector without TLS.
  CollectorLink(Task& task, Network network, const config::Tracing& settings, const TlsContext* tls);

  // Gives nothing until a post is over, and must have the same text until then. The next call begins another.
  std::optional<Verdict> post(std::string_view opening, std::string_view spans);
  // Call it on each run with nothing to post. It closes a connection that has been unused for long.
  void rest();

 private:
  std::optional<Verdict> advance(std::string_view opening, std::string_view spans);
  std::optional<Verdict> read_response();
  Verdict judge(const ResponseHead& response) const;

  Task& task_;
  RequestHead request_;
  HostDialer dialer_;
  std::optional<Wire> wire_;
  std::optional<http1::UpstreamCall> call_;
  TimePoint deadline_;  // of the call, or of the unused connection
  bool has_head_ = false;
  std::string body_;
};

}  // namespace retry_proxy::tracing
