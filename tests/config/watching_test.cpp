#include "tests/config/loading.hpp"

// The keys for seeing and rehearsing: fault, request_id and log.
namespace retry_proxy::config::testing {
namespace {

std::string route_fault_under(const std::string& top, const std::string& own) {
  const auto fault = load("fault: " + top + "\nroutes: [{fault: " + own + "}]").routes.at(0).fault;
  return fault ? describe_injection(*fault) : "off";
}

TEST_CASE("a fault is warned of where it is written") {
  check_warned("fault: {share: 0.1, status: 503}\nroutes: [{match: {prefix: /a}}, {match: {prefix: /b}}]",
               "10% of attempts fail unsent with 503");
  check_warned("routes: [{fault: {share: 1, delay: 2s}}]", "100% of attempts wait 2s");
  CHECK(messages("fault: {share: 0, status: 503}").empty());
}

TEST_CASE("a route inherits a fault's share or its effect, and can drop it") {
  const std::string top = "{share: 0.1, status: 503}";
  CHECK(route_fault_under(top, "{share: 0.005}") == "0.5% of attempts fail unsent with 503");
  CHECK(route_fault_under(top, "{delay: 2s}") == "10% of attempts wait 2s");
  CHECK(route_fault_under(top, "{delay: 2s, error: reset}") ==
        "10% of attempts wait 2s and then fail unsent with connection reset");
  CHECK(route_fault_under(top, "off") == "off");
  CHECK(route_fault_under(top, "false") == "off");
}

TEST_CASE("a fault's error is read as people type it") {
  for (const std::string name : {"connection refused", "Connection_Refused", "connection-refused", "refused"})
    CHECK(load("fault: {share: 1, error: " + name + "}").routes.at(0).fault.value().error == Fault::refused);
  check_refused("fault: {share: 1, error: connection rest}", "connection reset");
}

TEST_CASE("a fault that is incomplete or contradicts itself is refused") {
  check_refused("fault: {status: 503}", "needs a share");
  check_refused("fault: {share: 0.1}", "needs status: 503");
  for (const std::string share : {"30", "30%", "-1"})
    check_refused("fault: {status: 503, share: " + share + "}", "0.3 for 30%");
  check_refused("fault: {share: 0.1, status: 200}", "from 400 to 599");
  check_refused("fault: {share: 0.1, status: 503, error: reset}", "keep one of them");
  check_refused("fault: true", "expected");
}

TEST_CASE("request_id takes a header that means nothing else") {
  CHECK(!load("").request_id);
  CHECK(!load("request_id: off").request_id);
  CHECK(load("request_id: true").request_id == "X-Request-Id");
  CHECK(load("request_id: X-Correlation-Id").request_id == "X-Correlation-Id");
  check_refused("request_id: Request Id", "a header's name");
  check_refused("request_id: X-Api-Key", "credentials");
  for (const std::string name : {"content-length", "Host", "traceparent", "X-Retry-Attempt"})
    check_refused("request_id: " + name, "a meaning of its own");
}

TEST_CASE("log.headers takes each header once, and no credentials") {
  CHECK(load("log: {headers: [A, a, B]}").log.headers == std::vector<std::string>{"A", "B"});
  CHECK(load("log: {headers: off}").log.headers.empty());
  for (const std::string name : {"Authorization", "cookie", "Set-Cookie", "X-Api-Key"})
    check_refused("log: {headers: [A, " + name + "]}", "never logged");
}

}  // namespace
}  // namespace retry_proxy::config::testing
