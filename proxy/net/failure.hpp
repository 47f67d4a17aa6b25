#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "policies/retry/outcome.hpp"

namespace retry_proxy {

// The facts of a failed try, as the layers below the exchange report them. They decide nothing.
struct Failure {
  Fault fault = Fault::none;
  std::string detail;  // our own words or a library's, never a peer's
  bool sent = true;
  // The connection was on its way out before this request, so a new one may well work.
  bool stale = false;
  // The time ran out in, or because of, one of the proxy's own queues, which says nothing of the upstream.
  bool was_queued = false;
  // The upstream retired the connection in good order before this request, having served others on it.
  bool was_retired = false;
  // The upstream asked to be sent this request over HTTP/1.1.
  bool needs_http1 = false;
  std::optional<std::uint32_t> reset_code;  // HTTP/2's, if the stream was reset and its connection lives on

  // "certificate rejected: certificate has expired"
  std::string text() const { return std::string(describe(fault)) + (detail.empty() ? "" : ": " + detail); }
};

inline Failure silent_peer() { return {Fault::reset, "no sign of life within upstream.dead_after"}; }

}  // namespace retry_proxy
