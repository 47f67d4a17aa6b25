#include "tests/config/loading.hpp"

namespace retry_proxy::config::testing {
namespace {

constexpr const char* clean =
    "listen: 8081\nretry_config:\n  attempts: 10\n  jitter: true\n  max_delay: 90s\n  retry_on:\n    - "
    "timeout\n";

std::string replaced(std::string_view text, char from, std::string_view to) {
  std::string result;
  for (const char c : text) result += c == from ? to : std::string_view(&c, 1);
  return result;
}

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

TEST_CASE("however a file is saved or typed, it means the same") {
  const std::string text = clean;
  const std::string flow =
      "{listen: '8081', retry_config: {attempts: '010', jitter: YES, max_delay: 1 min 30 seconds, retry_on: "
      "Timeout}}";
  const std::string json =
      "{\n\t\"$schema\": "
      "\"s.json\",\n\t\"listen\":8081,\n\t\"retry_config\":{\"attempts\":1e1,\"jitter\":true,\n"
      "\t\t\"max_delay\":{\"secs\":90,\"nanos\":0},\"retry_on\":[\"timeout\"]}\n}";
  const std::string merged =
      "x-a: &a {attempts: 10, jitter: no}\nx-b: &b {attempts: 2, max_delay: 1.5m, retry_on: timeout}\n"
      "listen: !!str 8081\nretry_config: {jitter: on, <<: [*a, *b]}";
  for (const std::string& variant : std::vector<std::string>{
           replaced(text, '\n', "\r\n"), replaced(text, '\n', "\r"), replaced(text, '\n', "  # why\n\n"),
           "\xEF\xBB\xBF" + text, "# caf\xE9\n" + text, "%YAML 1.2\n---\n" + text + "...\n",
           "---\n---\n" + text + "---\n", text.substr(0, text.size() - 1),
           text + "admin:\nlog: ~\nworkers: ''\ntimeouts: {total: null}\n", flow, json, merged}) {
    CHECK_MESSAGE(described(variant) == described(text), variant);
    CHECK(messages(variant).empty());
  }
}

TEST_CASE("UTF-16 loads in either byte order, with or without its mark") {
  const std::u16string text = u"routes:\r\n- name: caf\u00e9 \U0001F600\r\n";
  for (const bool big_endian : {false, true}) {
    CHECK(load(utf16(text, big_endian)).routes[0].name == "caf\u00e9 \U0001F600");
    CHECK(load(utf16(u"\uFEFF" + text, big_endian)).routes[0].name == "caf\u00e9 \U0001F600");
  }
}

TEST_CASE("a block of text keeps its lines, whatever the file's line endings") {
  const std::string text =
      "retry_config:\n on_failure:\n  fallback:\n   response:\n    body: |+\n     a\n     # b\n\n";
  for (const std::string& variant : {text, replaced(text, '\n', "\r\n")}) {
    CHECK(*std::get<FallbackResponse>(load(variant).routes[0].on_failure).body == "a\n# b\n\n");
  }
}

TEST_CASE("variables are filled in once, as text") {
  const LoadOptions options =
      with_environment({{"A", "a"}, {"EMPTY", ""}, {"TRICKY", "${A}: [x] #"}, {"N", "5"}});
  const auto name = [&](const std::string& value) {
    return load("routes:\n- name: " + value, options).routes[0].name;
  };
  CHECK(name("x${A}y${A}") == "xaya");
  CHECK(name("${A:-b}${UNSET:-c}${EMPTY:-d}${EMPTY}") == "acd");
  CHECK(name("${UNSET:-${A}{}}") == "a{}");
  CHECK(name("$${A} $A $$") == "${A} $A $$");
  CHECK(name("${TRICKY}") == "${A}: [x] #");
  CHECK(name("${UNSET:-}") == "route-1");
  CHECK(load("retry_config:\n  attempts: ${N}", options).routes[0].retry.attempts == 5);
}

TEST_CASE("an unset or malformed variable is one error, unless nothing uses it") {
  check_refused("upstream: ${UNSET}", "f.yaml:1:11: upstream: the environment variable UNSET is not set");
  check_refused("tls:\n  cert_file: ${UNSET}", "UNSET is not set");
  for (const std::string value : {"${", "${}", "${A", "${A-b}", "${1}"})
    check_refused("listen: " + value, "write $${");
  CHECK(messages("x-unused: ${UNSET}").empty());
}

}  // namespace
}  // namespace retry_proxy::config::testing
