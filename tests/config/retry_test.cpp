#include "tests/config/loading.hpp"

namespace retry_proxy::config::testing {
namespace {

Matcher item(const std::string& text) { return route_with("retry_on: [" + text + "]").retry.retry_on.at(0); }

TEST_CASE("a kind of failure can be written as serde writes it") {
  for (const std::string form :
       {"server_error", "ServerError", "!server_error", "{server_error: null}", "{kind: server_error}"}) {
    CHECK(item(form).kind == FailureKind::server_error);
  }
}

TEST_CASE("chain, stream and fail-over are inherited key by key, and can be dropped") {
  const auto routes = load(R"(
retry_config: {chain: true, stream: {content: a}, fail_over_on: 402, fail_over_after: 5s, on_failure: continue}
routes:
  - {match: {prefix: /a}, retry_config: {stream: {timeout: 1s}}}
  - {retry_config: {chain: false, stream: off, fail_over_on: off, fail_over_after: off}})")
                          .routes;
  const RetryPolicy& kept = routes.at(0).retry;
  CHECK((kept.chain && kept.fail_over_on.size() == 1 && kept.fail_over_after == 5s));
  CHECK((kept.stream->content->source() == "a" && kept.stream->timeout == 1s));
  const RetryPolicy& dropped = routes.at(1).retry;
  CHECK((!dropped.chain && !dropped.stream && !dropped.fails_over()));
}

TEST_CASE("fail_over_after with nothing to fail over to is warned of") {
  check_warned("retry_config: {fail_over_after: 5s}", "has no effect without on_failure");
  check_warned("routes: [{retry_config: {fail_over_after: 5s}}]", "has no effect without on_failure");
  CHECK(messages("retry_config: {fail_over_after: 5s}\nroutes: [{retry_config: {on_failure: continue}}, {}]")
            .empty());
  check_refused("routes: [{stream: true}]", "it belongs under retry_config");
  check_refused("retry_config: {fail_over_on: insufficient_quota}", "{pattern: REGEX}");
}

TEST_CASE("statuses are numbers, ranges or classes") {
  const auto statuses = item("{status: [409, 520-524, '4XX']}").statuses;
  REQUIRE(statuses.size() == 3);
  CHECK((statuses[0].first == 409 && statuses[0].last == 409));
  CHECK((statuses[1].first == 520 && statuses[1].last == 524));
  CHECK((statuses[2].first == 400 && statuses[2].last == 499));
  CHECK(item("409").statuses.at(0).last == 409);
  for (const std::string bad : {"99", "600", "524-520", "6xx", "500-", "5e2"}) {
    check_refused("retry_config: {retry_on: " + bad + "}", "a status from 200 to 599");
  }
}

TEST_CASE("an item keeps all of its conditions") {
  const Matcher matcher =
      item("{status: 200, pattern: 'a+ b', header: {X-Error: ^busy}, grpc: [ABORTED, 13, DeadlineExceeded]}");
  CHECK(matcher.statuses.size() == 1);
  CHECK(matcher.pattern->found_in("xaa b"));
  CHECK(matcher.headers.at(0).name == "X-Error");
  CHECK(matcher.headers.at(0).pattern.source() == "^busy");
  CHECK(matcher.grpc_statuses == std::vector{10, 13, 4});
  CHECK(item("!pattern '503'").pattern->source() == "503");
  CHECK(item("{pattern: ' x '}").pattern->source() == " x ");
}

TEST_CASE("an empty condition is refused, as it would match more than was meant") {
  check_refused("retry_config: {retry_on: [{}]}", "names no condition");
  check_refused("retry_config: {retry_unless: [{status: 429, pattern: ''}]}", "pattern: is empty");
  check_refused("retry_config: {retry_on: [{status: []}]}", "status: is empty");
  check_refused("retry_config: {retry_on: [network, ~]}", "retry_on[1]: an item of the list is empty");
}

TEST_CASE("an empty retry_on means the four kinds") {
  CHECK(route_with("retry_on: []").retry.retry_on.size() == 4);
}

TEST_CASE("idempotency_headers takes names, is inherited whole, and can be turned off") {
  using Names = std::vector<std::string>;
  CHECK(route_with("attempts: 2").retry.idempotency_headers == Names{"Idempotency-Key"});
  CHECK(route_with("idempotency_headers: X-Op").retry.idempotency_headers == Names{"X-Op"});
  for (const std::string off : {"off", "false", "[]"})
    CHECK(route_with("idempotency_headers: " + off).retry.idempotency_headers.empty());
  const Config config = load(
      "retry_config: {idempotency_headers: [A, B]}\n"
      "routes: [{match: {prefix: /a}}, {retry_config: {idempotency_headers: [C]}}]");
  CHECK(config.routes.at(0).retry.idempotency_headers == Names{"A", "B"});
  CHECK(config.routes.at(1).retry.idempotency_headers == Names{"C"});
  check_refused("retry_config: {idempotency_headers: yes}", "the names of headers");
  check_refused("retry_config: {idempotency_headers: 'A, B'}", "a header's name");
  check_refused("retry_config: {idempotency_headers: [X-Api-Key]}", "holds a credential");
}

TEST_CASE("on_failure takes a word, a key or a tag") {
  CHECK(std::holds_alternative<StopOnFailure>(route_with("on_failure: Stop").on_failure));
  CHECK(std::holds_alternative<ContinueOnFailure>(route_with("on_failure: continue").on_failure));
  CHECK(std::holds_alternative<ContinueOnFailure>(route_with("on_failure: {continue: null}").on_failure));
  CHECK(std::get<FallbackCommand>(route_with("on_failure: !fallback {command: date}").on_failure).command ==
        "date");
  const auto other =
      std::get<FallbackUpstream>(route_with("on_failure: {fallback: {upstream: 'b:1'}}").on_failure);
  CHECK(other.upstream->endpoints.at(0).url == "http://b:1");
  check_refused("retry_config: {on_failure: fallback}", "say what to fall back on");
  check_refused("retry_config: {on_failure: {fallback: {}}}", "exactly one");
  check_refused("retry_config: {on_failure: {fallback: {command: a, upstream: 'b:1'}}}", "exactly one");
}

TEST_CASE("a command needs the flag and is kept exactly as written") {
  const std::string text =
      "retry_config:\n  on_failure:\n    fallback:\n      command: |\n        echo ${A} $${B}\n        "
      "date\n";
  CHECK(std::get<FallbackCommand>(load(text).routes[0].on_failure).command == "echo ${A} $${B}\ndate\n");
  LoadOptions options = with_environment();
  options.allow_commands = false;
  check_refused(text, "--allow-commands", options);
}

TEST_CASE("a fixed response has a status, headers and a body") {
  const auto response = std::get<FallbackResponse>(
      route_with(R"(on_failure: {fallback: {response: {status: 503, headers: {A: 1}, body: " x\n"}}})")
          .on_failure);
  CHECK(response.status == 503);
  CHECK(response.headers.at(0).value == "1");
  CHECK(*response.body == " x\n");
  const auto refused = [](const std::string& keys, const std::string& part) {
    check_refused("retry_config: {on_failure: {fallback: {response: {" + keys + "}}}}", part);
  };
  refused("status: 204, body: x", "cannot have a body");
  refused("body: {ok: true}", "put quotes around");
  refused("headers: {Content-Length: 1}", "sets this header itself");
  refused("file: /dev/null", "not a regular file");
}

TEST_CASE("a response's file is found beside the configuration, and is watched even while it is missing") {
  const TemporaryFolder folder;
  const auto path =
      folder.write("c.yaml", "retry_config: {on_failure: {fallback: {response: {file: ./b.bin}}}}");
  const Loaded missing = load_file(path, with_environment());
  CHECK(!missing.config);
  const std::string bytes("a\0\xff${X}", 7);
  CHECK(missing.files == std::vector{folder.write("b.bin", bytes)});
  CHECK(*std::get<FallbackResponse>(load_file(path, with_environment()).config.value().routes[0].on_failure)
             .body == bytes);
}

}  // namespace
}  // namespace retry_proxy::config::testing
