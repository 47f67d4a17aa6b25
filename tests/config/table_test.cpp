#include <boost/json/serialize.hpp>

#include "config/read/types.hpp"
#include "tests/config/loading.hpp"

// What a table gives to any key, shown on keys that exist only here.
namespace retry_proxy::config::testing {
namespace {

struct Gate {
  std::optional<std::size_t> limit;
  Duration max_wait{1'000};
  std::string token;
};

struct Gated {
  std::optional<Gate> gate;
};

// clang-format off
const Table<Gate> gate_keys{"gate", "under gate", {
  {"limit", &Gate::limit, type::optional(type::whole_number<std::size_t>(1, 9), "auto"), "Most at a time."},
  {"max_wait, patience", &Gate::max_wait, type::duration, "Longest wait."},
  {"token", &Gate::token, type::secret(type::text), "Opens it."}},
  Empty::left_out};

const Table<Gated> gated_keys{"gated", "in a test", {
  {"gate", &Gated::gate, type::block_or_off(gate_keys, Bare::first_key), "Bounds the requests."}}};
// clang-format on

// Reads each text over the one before, as a route is read over the top level. Returns the first message, or
// else the description.
std::string gate_after(std::initializer_list<std::string> layers) {
  Context context{.options = with_environment(), .report = Report("")};
  Gated settings;
  for (const std::string& text : layers) {
    const auto tree = parse_yaml("gate: " + text, context.report);
    gated_keys.read({Value(context, tree->root, "", {}), gated_keys}, settings);
  }
  const auto diagnostics = context.report.diagnostics();
  return diagnostics.empty() ? json::serialize(gated_keys.show(settings).at("gate")) : diagnostics[0].text;
}

TEST_CASE("a block may be written as its first key, is inherited key by key, and is dropped by off") {
  CHECK(gate_after({""}) == "false");
  CHECK(gate_after({"3"}) == R"({"limit":3,"max_wait":"1s"})");
  CHECK(gate_after({"{limit: 3, max_wait: 2s}", "auto"}) == R"({"limit":"auto","max_wait":"2s"})");
  CHECK(gate_after({"3", "{patience: 5s}"}) == R"({"limit":3,"max_wait":"5s"})");
  CHECK(gate_after({"3", "off"}) == "false");
  CHECK(gate_after({"3", "false"}) == "false");
}

TEST_CASE("a row's range, aliases and name give the errors") {
  CHECK(gate_after({"10"}).ends_with(R"(gate: expected a whole number from 1 to 9, not "10")"));
  CHECK(gate_after({"{limt: 1}"}).ends_with(R"(did you mean "limit"?)"));
  CHECK(gate_after({"{max_wait: 2s, patience: 2000ms}"}) == R"({"limit":"auto","max_wait":"2s"})");
  CHECK(gate_after({"{max_wait: 2s, patience: 3s}"}).find("disagrees with gate.max_wait") !=
        std::string::npos);
}

TEST_CASE("a secret is hidden, and one that is not set does not look set") {
  CHECK(gate_after({"{token: sesame}"}) == R"x({"limit":"auto","max_wait":"1s","token":"(hidden)"})x");
  CHECK(gate_after({"{}"}) == R"({"limit":"auto","max_wait":"1s"})");
}

}  // namespace
}  // namespace retry_proxy::config::testing
