#include "policies/retry/matcher.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "policies/grpc_status.hpp"
#include "policies/retry/retry_after.hpp"
#include "policies/stop.hpp"
#include "policies/text.hpp"

namespace retry_proxy {
namespace {

constexpr std::size_t searched_body_size = 64 << 10;

std::vector<std::string_view> header_values(const Evidence& evidence, std::string_view name) {
  return evidence.headers ? evidence.headers(name) : std::vector<std::string_view>{};
}

bool has_header_value(const Evidence& evidence, std::string_view name, std::string_view wanted) {
  return std::ranges::any_of(header_values(evidence, name),
                             [&](std::string_view value) { return iequals(trim(value), wanted); });
}

// By gRPC's retry design, anything but a 32-bit count of milliseconds means not to retry.
bool pushes_back_for_good(const Evidence& evidence) {
  return std::ranges::any_of(header_values(evidence, "grpc-retry-pushback-ms"), [](std::string_view value) {
    return parse_number<std::int32_t>(trim(value)).value_or(-1) < 0;
  });
}

bool is_network_fault(Fault fault) {
  // A rejected certificate or an oversized head would only happen again, so neither counts.
  return !is_timeout(fault) && fault != Fault::certificate_rejected && fault != Fault::headers_too_large;
}

bool is_rate_limit(const Evidence& evidence) {
  if (evidence.status == 429 || evidence.grpc_status == grpc_resource_exhausted) return true;
  return evidence.status == 403 &&
         (!header_values(evidence, "Retry-After").empty() ||
          has_header_value(evidence, "X-RateLimit-Remaining", "0") || is_secondary_rate_limit(evidence));
}

std::string failure_text(const Evidence& evidence) {
  if (evidence.fault != Fault::none) return std::string(describe(evidence.fault));
  std::string text = std::to_string(evidence.status);
  text.append(" ").append(evidence.reason_phrase).append("\n");
  if (evidence.grpc_status) {
    text.append(grpc_status_name(*evidence.grpc_status)).append("\n");
    for (const std::string_view message : header_values(evidence, "grpc-message")) text.append(message);
  }
  return text.append(evidence.body.substr(0, searched_body_size));
}

bool response_matches(const Matcher& matcher, const Evidence& evidence) {
  if (!matcher.statuses.empty() && !names_status(matcher, evidence.status)) return false;
  const auto& codes = matcher.grpc_statuses;
  if (!codes.empty() && std::ranges::find(codes, evidence.grpc_status.value_or(-1)) == codes.end())
    return false;
  return std::ranges::all_of(matcher.headers, [&](const HeaderPattern& header) {
    return std::ranges::any_of(header_values(evidence, header.name),
                               [&](std::string_view value) { return header.pattern.found_in(value); });
  });
}

bool matches(const Matcher& matcher, const Evidence& evidence) {
  if (matcher.kind && !is_of_kind(*matcher.kind, evidence)) return false;
  const bool needs_response =
      !matcher.statuses.empty() || !matcher.headers.empty() || !matcher.grpc_statuses.empty();
  if (needs_response && (evidence.fault != Fault::none || !response_matches(matcher, evidence))) return false;
  return !matcher.pattern || matcher.pattern->found_in(failure_text(evidence));
}

const Matcher* find_naming(const std::vector<Matcher>& matchers, const Evidence& evidence) {
  const bool failed = is_plain_failure(evidence);
  for (const Matcher& matcher : matchers) {
    if ((failed || !matcher.statuses.empty()) && matches(matcher, evidence)) return &matcher;
  }
  return nullptr;
}

}  // namespace

std::string_view name_of(FailureKind kind) {
  switch (kind) {
    case FailureKind::network: return "network";
    case FailureKind::timeout: return "timeout";
    case FailureKind::server_error: return "server_error";
    case FailureKind::rate_limit: break;
  }
  return "rate_limit";
}

bool is_plain_failure(const Evidence& evidence) {
  return evidence.fault != Fault::none || evidence.status >= 400 || evidence.grpc_status.value_or(0) != 0 ||
         evidence.stream_failed;
}

bool is_of_kind(FailureKind kind, const Evidence& evidence) {
  if (evidence.fault != Fault::none) {
    return (kind == FailureKind::network && is_network_fault(evidence.fault)) ||
           (kind == FailureKind::timeout && is_timeout(evidence.fault));
  }
  const int status = evidence.status;
  switch (kind) {
    case FailureKind::network: return false;
    case FailureKind::timeout: return status == 408 || status == 504;
    case FailureKind::server_error:
      return (status / 100 == 5 && status != 501 && status != 505) ||
             evidence.grpc_status == grpc_unavailable || evidence.stream_failed;
    case FailureKind::rate_limit: break;
  }
  return is_rate_limit(evidence);
}

bool names_status(const Matcher& matcher, int status) {
  return std::ranges::any_of(
      matcher.statuses, [&](StatusRange range) { return range.first <= status && status <= range.last; });
}

const Matcher* find_retry_on(const RetryPolicy& policy, const Evidence& evidence) {
  return find_naming(policy.retry_on, evidence);
}

const Matcher* find_fail_over_on(const RetryPolicy& policy, const Evidence& evidence) {
  return find_naming(policy.fail_over_on, evidence);
}

const Matcher* find_retry_unless(const RetryPolicy& policy, const Evidence& evidence) {
  for (const Matcher& matcher : policy.retry_unless) {
    if (matches(matcher, evidence)) return &matcher;
  }
  return nullptr;
}

std::optional<bool> upstream_advice(const Evidence& evidence) {
  if (evidence.fault != Fault::none) return std::nullopt;
  const auto says = [&](std::string_view answer) {
    return has_header_value(evidence, "X-Should-Retry", answer) ||
           has_header_value(evidence, "Stripe-Should-Retry", answer);
  };
  // Of two that disagree, "false" is the safe one.
  if (says("false") || pushes_back_for_good(evidence)) return false;
  if (says("true")) return true;
  return std::nullopt;
}

LaterRetries later_retries(const Evidence& evidence) {
  const auto stopped_by = [&](Stop stop) {
    return has_header_value(evidence, "X-Retry-Stop", name_of(stop));
  };
  // A retry from here would undo that layer's protection of its upstream.
  if (std::ranges::any_of(
          std::array{Stop::throttled, Stop::retry_after_too_long, Stop::upstream_said_no, Stop::circuit_open},
          stopped_by))
    return LaterRetries::spent;
  // A layer that ran out before it could retry has left the retrying to this one.
  if (std::ranges::any_of(std::array{Stop::attempts, Stop::retry_budget, Stop::deadline}, stopped_by)) {
    const bool never_retried = has_header_value(evidence, "X-Retry-Attempts", "0") ||
                               has_header_value(evidence, "X-Retry-Attempts", "1");
    return never_retried ? LaterRetries::unspent : LaterRetries::spent;
  }
  return stopped_by(Stop::already_retried) ? LaterRetries::unclear : LaterRetries::unspent;
}

}  // namespace retry_proxy
