#include "proxy/exchange/chain.hpp"
#include "proxy/exchange/grpc_fields.hpp"
#include "proxy/http1/parser.hpp"
#include "tests/fuzz/fuzz.hpp"

// The input is a request's header lines: baggage, and the others that a chain reads and writes.
namespace retry_proxy::fuzz::chain_fuzz {
namespace {

constexpr std::array chain_headers{"X-Retry-Attempt", "baggage", "X-Request-Timeout-Ms",
                                   "x-envoy-expected-rq-timeout-ms"};

std::optional<RequestHead> request_with(std::string_view lines) {
  ByteQueue input;
  input.append("GET / HTTP/1.1\r\nHost: a\r\n" + std::string(lines) + "\r\n\r\n");
  RequestHead request;
  if (http1::Parser(request, 1 << 20).read_head(input) != http1::Parser::Status::done) return std::nullopt;
  return request;
}

// What the next proxy reads. It must be what was sent, field for field.
RequestHead passed_on(const Fields& fields) {
  const auto next = request_with(fields.lines());
  require(next.has_value(), "the next proxy accepts the head");
  require(next->fields.size() == fields.size(), "no field is forged");
  return *next;
}

std::string lines_of_others(Fields fields) {
  for (const char* name : chain_headers) fields.remove(name);
  fields.remove("grpc-timeout");
  return std::string(fields.lines());
}

std::vector<std::string> members_of_the_service(const Fields& fields) {
  std::vector<std::string> members;
  const std::string baggage = fields.join("baggage", ",");
  for (std::string_view list = baggage; !list.empty();) {
    const std::string_view member = next_item(list);
    if (!member.empty() && trim(member.substr(0, member.find('='))) != "retry-proxy.attempt")
      members.emplace_back(member);
  }
  return members;
}

void check_reading(const RequestHead& request) {
  require(earlier_attempt_of(request, nullptr) >= 1, "attempts count from 1");
  for (const Timeout allowed : {time_allowed_for(request, nullptr), grpc_timeout_of(request)})
    require(!allowed || (*allowed >= Duration{0} && *allowed <= longest_duration), "a deadline is in range");

  config::Upstream edge;
  for (const char* name : chain_headers) edge.headers.push_back({name});
  require(earlier_attempt_of(request, &edge) == 1 && !time_allowed_for(request, &edge),
          "an edge believes nothing of an outsider's");
}

void check_mark(const Fields& before, int attempt) {
  Fields marked = before;
  mark_as_retry(marked, attempt);
  require_same(lines_of_others(marked), lines_of_others(before), "other fields stay");
  const std::vector<std::string> members = members_of_the_service(marked);
  require(members == members_of_the_service(before), "the service's baggage stays, in its order");
  RequestHead next = passed_on(marked);
  require(earlier_attempt_of(next, nullptr) >= attempt, "the next proxy sees a retry");

  const std::string baggage = marked.join("baggage", ",");
  const bool has_room = members.size() < 64 && before.join("baggage", ",").size() < 8'000;
  if (!has_room && baggage == before.join("baggage", ",")) return;
  require(members.size() < 64 && baggage.size() <= 8'192, "the mark never takes baggage past W3C's limits");
  next.fields.remove("X-Retry-Attempt");
  require(earlier_attempt_of(next, nullptr) == attempt, "baggage alone carries the mark");
  mark_as_retry(marked, attempt);
  require_same(marked.join("baggage", ","), baggage, "marks do not pile up");
}

void check_time_left(const RequestHead& request) {
  const Duration left = time_allowed_for(request, nullptr).value_or(Duration{1'500});
  Fields stated = request.fields;
  state_time_left(stated, left);
  require_same(lines_of_others(stated), lines_of_others(request.fields), "other fields stay");
  const RequestHead next = passed_on(stated);
  const Duration sent = std::max(left, Duration{1});
  require(time_allowed_for(next, nullptr) == sent, "the next proxy reads the time that is left");
  const Timeout for_grpc = grpc_timeout_of(next);
  require(request.fields.contains("grpc-timeout") ? for_grpc > Duration{0} && for_grpc <= sent : !for_grpc,
          "a gRPC call's deadline does not grow");
}

void check(std::string_view lines) {
  const auto request = request_with(lines);
  if (!request) return;
  check_reading(*request);
  check_mark(request->fields, 2 + static_cast<int>(lines.size() % 200));
  check_time_left(*request);

  // Few inputs are long enough to reach the limit on bytes by themselves.
  Fields nearly_full = request->fields;
  nearly_full.add("baggage", "large=" + std::string(8'100, 'x'));
  check_mark(nearly_full, 2);
}

const Fuzzer fuzzer("chain", check);

}  // namespace
}  // namespace retry_proxy::fuzz::chain_fuzz
