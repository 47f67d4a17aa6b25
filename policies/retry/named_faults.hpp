#pragma once

#include <algorithm>
#include <array>

#include "policies/retry/outcome.hpp"

// The faults that a user can name, to `explain` or to `fault`.
namespace retry_proxy {

struct NamedFault {
  Fault fault;
  std::string_view short_name;  // it also goes by what describe() gives
  bool sent;                    // whether the upstream may have the request by then
};

inline constexpr auto named_faults = std::to_array<NamedFault>({
    {Fault::lookup_failed, "dns", false},
    {Fault::refused, "refused", false},
    {Fault::unreachable, "unreachable", false},
    {Fault::connect_timeout, "connect timeout", false},
    {Fault::tls_failed, "tls", false},
    {Fault::certificate_rejected, "certificate", false},
    {Fault::egress_denied, "egress denied", false},
    {Fault::egress_failed, "egress failed", false},
    {Fault::stream_refused, "refused stream", false},
    {Fault::out_of_resources, "resources", false},
    {Fault::reset, "reset", true},
    {Fault::closed_early, "closed", true},
    {Fault::malformed, "malformed", true},
    {Fault::headers_too_large, "headers too large", true},
    {Fault::attempt_timeout, "timeout", true},
    {Fault::idle_timeout, "idle", true},
    {Fault::content_timeout, "no content", true},
});

inline bool may_follow_sending(Fault fault) {
  return std::ranges::any_of(named_faults,
                             [fault](const auto& named) { return named.fault == fault && named.sent; });
}

}  // namespace retry_proxy
