#include <algorithm>

#include "tests/config/loading.hpp"

namespace retry_proxy::config::testing {
namespace {

std::string repeated(const std::string& part, std::size_t count) {
  std::string text;
  for (std::size_t i = 0; i < count; ++i) text += part;
  return text;
}

TEST_CASE("all errors come together, in file order, with place, key and mend") {
  CHECK(messages(R"(retry_config:
  atempts: 3
  initial_delay: 500
  backoff: exponental
attempts: 2
routes:
  - match: {regex: "a("}
    name: a
    name: b
workers: 0
)") == R"(f.yaml:2:3: retry_config.atempts: unknown key "atempts"; did you mean "attempts"?
f.yaml:3:18: retry_config.initial_delay: a duration needs a unit, as in 500s or 500ms
f.yaml:4:12: retry_config.backoff: unknown value "exponental"; did you mean "exponential"?
f.yaml:5:1: attempts: unknown key "attempts"; it belongs under retry_config
f.yaml:7:20: routes[0].match.regex: bad regex "a(": missing ) (the syntax is RE2's)
f.yaml:9:5: routes[0].name: duplicate key "name"; it is first set on line 8
f.yaml:10:10: workers: expected a whole number from 1 to 1024, not "0"
)");
}

TEST_CASE("numbers out of range, or no numbers at all, are refused") {
  for (const std::string keys :
       {"attempts: -1", "attempts: 2.5", "attempts: 2147483648", "attempts: 0x10", "jitter_factor: 1.01",
        "jitter_factor: .nan", "jitter_factor: nan", "jitter_factor: '0,3'", "backoff: {base: 0.99}",
        "backoff: {base: inf}", "max_delay: -1s", "max_delay: {}", "max_delay_ms: 1s", "hedge: {max: 0}",
        "throttle: {window: 0}"}) {
    check_refused("retry_config: {" + keys + "}", "retry_config.");
  }
  check_refused("timeouts: {total: 0}", "write off");
  CHECK(route_with("attempts: 2147483647").retry.attempts == 2147483647);
  CHECK(route_with("max_delay_ms: 1e300").retry.backoff.max_delay == longest_duration);
}

TEST_CASE("the usual slips of YAML are named") {
  check_refused("listen: [::1]:8080", "put quotes around an IPv6 address");
  check_refused("routes:\n- match:\n    host: *.example.com", "put quotes around a value that starts with *");
  check_refused("upstream: {url: ${URL}}", "put quotes around a value that holds ${NAME}");
  check_refused("log:\n\tlevel: info\n", "not tabs");
  check_refused("routes: [{match: {regex: \"\\d+\"}}]", "single quotes");
  check_refused("routes:\n- name: \"a\n  upstream: b:1\n", "f.yaml:2:9: this quote is never closed");
  check_refused("log: {level: 'info}\n", "f.yaml:1:14: this quote is never closed");
  check_refused("```yaml\nlisten: 1\n```\n", "Markdown fence");
  check_refused("// mine\n{\"log\": {\"level\": \"info\"}}", "a comment starts with #");
  check_refused("listen:\u00a08080\nadmin: ${A:-1}\n", "no-break space");
  check_refused("log: {level:info}", "put a colon and a space");
  check_refused("listen: 1\n---\nlisten: 2", "f.yaml:3:1: a second document");
  check_refused("  listen: 1\nadmin: 2", "first line's indent");
  check_refused("retry_config: {retry_on: 'network, timeout'}", "put brackets around a list");
  check_refused("retry_config: {backoff: {linaer: {increment: 1s}}}", "did you mean \"linear\"");
}

TEST_CASE("what is no configuration at all is one error") {
  for (const std::string& text :
       std::vector<std::string>{"just words", "- a\n- b", ",", "a: [", "{[a]: b}", "log: *nowhere", "<<: 3",
                                "routes: [{name: caf\xE9}]", std::string("log:\n\0listen: 1", 15)}) {
    check_refused(text, "f.yaml:");
  }
}

TEST_CASE("a message is one short line, whatever it quotes") {
  const std::string said = messages("workers: \"\\u009b" + std::string(9'000, 'x') + "\"\n\"a\\n\\e\": 1");
  CHECK(std::ranges::count(said, '\n') == 2);
  CHECK(std::ranges::all_of(said, [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); }));
  CHECK(said.size() < 500);
}

TEST_CASE("a fault under an anchor is told once, and a flood of faults is cut short") {
  check_refused("x-a: &a {attempts: x}\nroutes: [{retry_config: *a}, {retry_config: *a}]", "f.yaml:1:20:");
  const Loaded loaded = load_text("listen: [" + repeated("x,", 1'500) + "]", "f.yaml", with_environment());
  CHECK(loaded.diagnostics.size() == 1'001);
  CHECK(loaded.diagnostics.back().text == "f.yaml: only the first 1000 errors are shown");
}

TEST_CASE("nesting is limited to 32 levels, also through aliases") {
  const auto nested = [](std::size_t levels, const std::string& inside) {
    return repeated("[", levels) + inside + repeated("]", levels);
  };
  CHECK(messages("x-a: " + nested(31, "")).empty());
  check_refused("x-a: " + nested(32, ""), "32 levels");
  CHECK(messages("x-a: &a " + nested(16, "") + "\nx-b: " + nested(15, "*a")).empty());
  check_refused("x-a: &a " + nested(16, "") + "\nx-b: " + nested(16, "*a"), "32 levels");
  check_refused("x-a: &a [*a]", "inside the value that it names");
  check_refused("log: &a {<<: *a}", "inside the value that it names");
}

TEST_CASE("aliases count towards the limits as often as they are used") {
  // The file, two keys, the outer list, and 999 lists of 1,000 nodes: 996 short of a million.
  const std::string start = "x-a: &a [" + repeated("a,", 999) + "]\nx-b: [" + repeated("*a,", 998);
  CHECK(messages(start + repeated("b,", 996) + "]").empty());
  check_refused(start + repeated("b,", 997) + "]", "1,000,000 nodes");
  check_refused("x-a: &a " + std::string(100'000, 'a') + "\nx-b: [" + repeated("*a,", 700) + "]", "64 MiB");
  check_refused(
      "retry_config: {retry_on: [" + repeated("409,", 4'000) + "]}\nroutes: [" + repeated("{},", 2'500) + "]",
      "10,000,000 nodes");
}

}  // namespace
}  // namespace retry_proxy::config::testing
