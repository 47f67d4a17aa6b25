#pragma once

#include <cstdint>
#include <string_view>

namespace retry_proxy {

// Why a request is not tried again, or not tried at all.
enum class Stop : std::uint8_t {
  attempts,
  retry_budget,
  deadline,
  not_retryable,
  not_idempotent,
  body_too_large,
  retry_after_too_long,
  upstream_said_no,
  throttled,
  circuit_open,
  overloaded,
  rate_limited,
  already_retried,
  draining,
  client_gone,
};

// Returns the value of X-Retry-Stop, which has static storage.
constexpr std::string_view name_of(Stop stop) {
  switch (stop) {
    case Stop::attempts: return "attempts";
    case Stop::retry_budget: return "retry_budget";
    case Stop::deadline: return "deadline";
    case Stop::not_retryable: return "not_retryable";
    case Stop::not_idempotent: return "not_idempotent";
    case Stop::body_too_large: return "body_too_large";
    case Stop::retry_after_too_long: return "retry_after_too_long";
    case Stop::upstream_said_no: return "upstream_said_no";
    case Stop::throttled: return "throttled";
    case Stop::circuit_open: return "circuit_open";
    case Stop::overloaded: return "overloaded";
    case Stop::rate_limited: return "rate_limited";
    case Stop::already_retried: return "already_retried";
    case Stop::draining: return "draining";
    case Stop::client_gone: break;
  }
  return "client_gone";
}

}  // namespace retry_proxy
