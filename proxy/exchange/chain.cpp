#include "proxy/exchange/chain.hpp"

#include "proxy/exchange/grpc_fields.hpp"

namespace retry_proxy {
namespace {

constexpr std::string_view attempt_header = "X-Retry-Attempt";
constexpr std::string_view timeout_header = "X-Request-Timeout-Ms";
constexpr std::string_view envoy_timeout_header = "x-envoy-expected-rq-timeout-ms";
constexpr std::string_view baggage_header = "baggage";
constexpr std::string_view baggage_key = "retry-proxy.attempt";
// W3C Baggage lets a service drop members of a list that is past either of these.
constexpr std::size_t most_baggage_members = 64;
constexpr std::size_t most_baggage_bytes = 8'192;

std::vector<std::string_view> believed(const RequestHead& request, const config::Upstream* upstream,
                                       std::string_view name) {
  if (upstream != nullptr && upstream->edit_of(name) != nullptr) return {};
  return request.fields.find_all(name);
}

// The value, if this member of a baggage list is the mark.
std::optional<std::string_view> mark_in(std::string_view member) {
  if (next_item(member, '=') != baggage_key) return std::nullopt;
  return next_item(member, ';');
}

void mark_baggage(Fields& fields, const std::string& attempt) {
  std::string marked;
  std::size_t others = 0;
  for (std::string_view list : fields.find_all(baggage_header)) {
    while (!list.empty()) {
      const std::string_view member = next_item(list);
      if (member.empty() || mark_in(member)) continue;
      marked.append(member).append(",");
      ++others;
    }
  }
  marked.append(baggage_key).append("=").append(attempt);
  // Losing the mark costs some retries, where losing the service's own members could change what it does.
  if (others < most_baggage_members && marked.size() <= most_baggage_bytes)
    fields.set(baggage_header, marked);
}

}  // namespace

int earlier_attempt_of(const RequestHead& request, const config::Upstream* upstream) {
  int attempt = 1;
  const auto heed = [&attempt](std::string_view text) {
    attempt = std::max(attempt, parse_number<int>(text).value_or(1));
  };
  for (std::string_view list : believed(request, upstream, attempt_header)) {
    while (!list.empty()) heed(next_item(list));
  }
  for (std::string_view list : believed(request, upstream, baggage_header)) {
    while (!list.empty()) heed(mark_in(next_item(list)).value_or(""));
  }
  return attempt;
}

Timeout time_allowed_for(const RequestHead& request, const config::Upstream* upstream) {
  Timeout allowed;
  for (const std::string_view name : {timeout_header, envoy_timeout_header}) {
    for (std::string_view list : believed(request, upstream, name)) {
      while (!list.empty()) {
        // A service that subtracts its own time may come out below zero.
        std::string_view text = next_item(list);
        const bool is_past = text.starts_with('-');
        const auto number = parse_decimal(text.substr(is_past ? 1 : 0));
        // To Envoy, zero means no limit.
        if (!number || (name == envoy_timeout_header && (is_past || *number == 0))) continue;
        allowed = std::min(allowed.value_or(longest_duration), from_milliseconds(is_past ? 0 : *number));
      }
    }
  }
  return allowed;
}

bool is_from_a_cut_off_proxy(const ResponseHead& response) {
  const std::string_view status = response.fields.find("Proxy-Status").value_or("");
  return status.starts_with("retry-proxy;") && !status.ends_with("response_timeout") &&
         !status.ends_with("read_timeout");
}

void mark_as_retry(Fields& fields, int attempt) {
  const std::string number = std::to_string(attempt);
  fields.set(attempt_header, number);
  mark_baggage(fields, number);
}

void state_time_left(Fields& fields, Elapsed left) {
  const std::int64_t milliseconds = std::max<std::int64_t>(std::chrono::floor<Duration>(left).count(), 1);
  const std::string number = std::to_string(milliseconds);
  fields.set(timeout_header, number);
  if (fields.contains(envoy_timeout_header)) fields.set(envoy_timeout_header, number);
  restate_grpc_timeout(fields, Duration{milliseconds});
}

}  // namespace retry_proxy
