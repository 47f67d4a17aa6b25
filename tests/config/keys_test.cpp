#include "config/read/keys.hpp"

#include <boost/json/parse.hpp>
#include <set>

#include "config/emit/schema.hpp"
#include "config/read/files.hpp"
#include "policies/credentials.hpp"
#include "tests/config/loading.hpp"

namespace retry_proxy::config::testing {
namespace {

// How to reach a block: the text before and after one of its keys. And its heading in the reference.
struct Way {
  std::string before;
  std::string after;
  std::string heading;
};

const std::map<std::string_view, Way>& ways() {
  const std::string retry = "retry_config: {";
  static const std::map<std::string_view, Way> all{
      {"file", {"", "", "Top level"}},
      {"route", {"routes: [{", "}]", "routes"}},
      {"match", {"routes: [{match: {", "}}]", "match"}},
      {"upstream", {"upstream: 'a:1'\nroutes: [{upstream: {", "}}]", "upstream"}},
      {"upstream_tls", {"upstream: {url: https://a, tls: {", "}}", "TLS to upstreams"}},
      {"server_tls", {"tls: {", "}", "TLS to clients"}},
      {"retry_config", {retry, "}", "retry_config"}},
      {"backoff", {retry + "backoff: {", "}}", "backoff"}},
      {"retry_after", {retry + "retry_after: {", "}}", "retry_after"}},
      {"matcher", {retry + "retry_on: [{", "}]}", "retry_on and retry_unless"}},
      {"fallback", {retry + "on_failure: {fallback: {", "}}}", "fallback"}},
      {"response", {retry + "on_failure: {fallback: {response: {", "}}}}", "response"}},
      {"throttle", {retry + "throttle: {", "}}", "throttle"}},
      {"hedge", {retry + "hedge: {", "}}", "hedge"}},
      {"circuit_breaker", {"circuit_breaker: {", "}", "circuit_breaker"}},
      {"timeouts", {"timeouts: {", "}", "timeouts"}},
      {"log", {"log: {", "}", "log"}},
      {"shutdown", {"shutdown: {", "}", "shutdown"}},
      {"limits", {"limits: {", "}", "limits"}},
      {"secs_and_nanos", {"shutdown: {delay: {", "}}", "Values"}}};
  return all;
}

std::string reference() {
  return *std::get<FileContent>(read_file(RETRY_PROXY_SOURCE_DIR "/docs/configuration.md"));
}

std::string section_of(const std::string& page, const std::string& heading) {
  const auto start = page.find("# " + heading + "\n");
  REQUIRE_MESSAGE(start != std::string::npos, heading);
  return page.substr(start, page.find("\n##", start) - start);
}

// What stands between each `open` and the `close` after it.
std::vector<std::string> all_between(const std::string& text, const std::string& open,
                                     const std::string& close) {
  std::vector<std::string> found;
  for (auto at = text.find(open); at != std::string::npos; at = text.find(open, at)) {
    at += open.size();
    found.push_back(text.substr(at, text.find(close, at) - at));
  }
  return found;
}

TEST_CASE("the manual lists exactly the names that are credentials") {
  const std::string page = *std::get<FileContent>(read_file(RETRY_PROXY_SOURCE_DIR "/docs/retries.md"));
  std::string table = all_between(page, "| kind | names |", "\n\n").at(0);
  for (const std::string_view name : credential_names()) {
    const auto found = table.find("`" + std::string(name) + "`");
    REQUIRE_MESSAGE(found != std::string::npos, name);
    table.erase(found, name.size() + 2);
  }
  CHECK(table.find('`') == std::string::npos);
}

TEST_CASE("garbage in any key is an error at that key, so none is accepted and ignored") {
  for (const Block& block : all_blocks()) {
    const Way& way = ways().at(block.name);
    for (const Key& key : block.keys) {
      const std::string name(key.name);
      const std::string said = messages(way.before + name + ": [[garbage]]" + way.after);
      INFO(block.name, ".", name, " gave: ", said);
      CHECK((said.find(name + ": expected") != std::string::npos ||
             said.find(name + "[0]: expected") != std::string::npos));
      CHECK(said.find("unknown key") == std::string::npos);
    }
    CHECK(messages(way.before + "garbage: 1" + way.after).find("\"garbage\"") != std::string::npos);
  }
}

TEST_CASE("the reference names every key in its block's section, and its tables name no other") {
  const std::string page = reference();
  for (const Block& block : all_blocks()) {
    const std::string section = section_of(page, ways().at(block.name).heading);
    std::set<std::string> names;
    for (const Key& key : block.keys) {
      names.emplace(key.name);
      CHECK_MESSAGE(section.find("`" + std::string(key.name) + "`") != std::string::npos, block.name, ".",
                    key.name);
    }
    for (const std::string& table : all_between(section, "\n| key |", "\n\n")) {
      for (const std::string& name : all_between(table, "\n| `", "`"))
        CHECK_MESSAGE(names.contains(name), name);
    }
  }
}

TEST_CASE("the schema describes every key, and each type it refers to exists") {
  const std::string text = json_schema();
  const auto schema = boost::json::parse(text);
  const auto& definitions = schema.at("definitions").as_object();
  for (const std::string& type : all_between(text, "\"#/definitions/", "\""))
    CHECK_MESSAGE(definitions.contains(type), type);
  for (const Block& block : all_blocks()) {
    const auto& properties = (block.name == "file" ? schema : definitions.at(block.name)).at("properties");
    CHECK(properties.as_object().size() == block.keys.size());
    for (const Key& key : block.keys) CHECK(!properties.at(key.name).at("description").as_string().empty());
  }
}

TEST_CASE("every YAML block in the reference loads without a warning") {
  const auto blocks = all_between(reference(), "```yaml\n", "```");
  REQUIRE(!blocks.empty());
  for (const std::string& block : blocks)
    CHECK(messages(block, with_environment({{"API_KEY", "k"}})) == std::string());
}

TEST_CASE("every example can be served without a warning, and its description loads back to the same") {
  LoadOptions options = with_environment();
  options.serving = true;
  options.allow_commands = false;
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(RETRY_PROXY_SOURCE_DIR "/config/examples")) {
    INFO(entry.path().string());
    const std::string text = *std::get<FileContent>(read_file(entry.path()));
    CHECK(messages(text, options) == std::string());
    // A response's body is described only by its size.
    if (text.find("body:") == std::string::npos) CHECK(described(described(text)) == described(text));
    ++count;
  }
  CHECK(count >= 5);
}

}  // namespace
}  // namespace retry_proxy::config::testing
