#include <regex>

#include "proxy/tracing/trace_context.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace retry_proxy::fuzz::trace_context_fuzz {
namespace {

using namespace tracing;

// W3C's grammar, said another way. Nothing past the first 56 bytes can matter.
void check_parent(std::string_view text) {
  static const std::regex grammar(
      "(?!ff)([0-9a-f]{2})-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(-?)");
  const std::string start(text.substr(0, 56));
  std::smatch parts;
  const bool is_valid = std::regex_match(start, parts, grammar) && (parts[1] != "00" || parts[5] == "");
  const auto parent = parse_traceparent(text);
  require(parent.has_value() == is_valid, "exactly what the grammar allows is read");
  if (!parent) return;
  require_same(parent->trace_id, parts.str(2), "the trace's id is the second field");
  require_same(parent->span_id, parts.str(3), "the parent's id is the third");
  require(parent->flags == std::stoi(parts.str(4), nullptr, 16) % 4, "only the two known flags are kept");
}

std::string state_of(std::string_view text) {
  Fields fields;
  fields.add(state_header, text);
  return trace_state_of(fields);
}

void check_state(std::string_view text) {
  const std::string state = state_of(text);
  require(state.size() <= 512, "the state is bounded");
  require(is_printable(state), "it is printable");
  require_same(state_of(state), state, "what is kept is valid");
}

void check(std::string_view text) {
  check_parent(text);
  check_state(text);
}

const Fuzzer fuzzer("trace_context", check);

}  // namespace
}  // namespace retry_proxy::fuzz::trace_context_fuzz
