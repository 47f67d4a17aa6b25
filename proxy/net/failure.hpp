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
  std::optional<std::uint32_t> reset_code;  // HTTP/2's, if the stream was reset and its connection lives on

  // "certificate rejected: certificate has expired"
  std::string text() const { return std::string(describe(fault)) + (detail.empty() ? "" : ": " + detail); }
};

}  // namespace retry_proxy
