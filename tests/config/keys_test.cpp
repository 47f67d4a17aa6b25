#include <boost/json/parse.hpp>
#include <set>

#include "config/emit/emit.hpp"
#include "config/read/blocks.hpp"
#include "policies/credentials.hpp"
#include "tests/config/loading.hpp"

namespace retry_proxy::config::testing {
namespace {

// How to reach a block: the text before and after one of its keys, and its heading in the manual.
// A new block needs an entry in ways().
struct Way {
  std::string before;
  std::string after;
  std::string heading;
};

const std::map<std::string_view, Way>& ways() {
  const std::string retry = "retry_config: {";
  const std::string any_file = "'" RETRY_PROXY_SOURCE_DIR "/LICENSE'";
  static const std::map<std::string_view, Way> all{
      {"file", {"", "", "Top level"}},
      {"route", {"routes: [{", "}]", "routes"}},
      {"match", {"routes: [{match: {", "}}]", "match"}},
      {"upstream", {"upstream: 'a:1'\nroutes: [{upstream: {", "}}]", "upstream"}},
      {"caller", {"upstream: {url: 'a:1', caller: {", "}}", "caller"}},
      {"eject", {"upstream: {url: 'a:1', eject: {", "}}", "eject"}},
      {"health_check",
       {"upstream: {url: 'a:1', health_check: /}\nroutes: [{upstream: {health_check: {", "}}}]",
        "health_check"}},
      {"concurrency", {"upstream: {url: 'a:1', concurrency: {", "}}", "concurrency"}},
      {"rate_limit", {"upstream: {url: 'a:1', rate_limit: {", "}}", "rate_limit"}},
      {"fleet", {"fleet: {<<: {url: 'rediss://a'}, ", "}", "fleet"}},
      {"tracing", {"tracing: {<<: {endpoint: 'https://a'}, ", "}", "tracing"}},
      {"upstream_tls", {"upstream: {url: https://a, tls: {", "}}", "TLS to upstreams"}},
      {"server_tls",
       {"tls: {<<: {cert_file: " + any_file + ", key_file: " + any_file + "}, ", "}", "TLS to clients"}},
      {"retry_config", {retry, "}", "retry_config"}},
      {"backoff", {retry + "backoff: {", "}}", "backoff"}},
      {"retry_after", {retry + "retry_after: {", "}}", "retry_after"}},
      {"matcher", {retry + "retry_on: [{", "}]}", "retry_on and retry_unless"}},
      {"fallback", {retry + "on_failure: {fallback: {", "}}}", "fallback"}},
      {"response", {retry + "on_failure: {fallback: {response: {", "}}}}", "response"}},
      {"throttle", {retry + "throttle: {", "}}", "throttle"}},
      {"hedge", {retry + "hedge: {", "}}", "hedge"}},
      {"stream", {retry + "stream: {", "}}", "stream"}},
      {"circuit_breaker", {"circuit_breaker: {", "}", "circuit_breaker"}},
      {"timeouts", {"timeouts: {", "}", "timeouts"}},
      {"fault", {"fault: {share: 0, status: 503}\nroutes: [{fault: {", "}}]", "fault"}},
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

std::vector<std::string> code_in(const std::string& text) {
  std::vector<std::string> spans;
  std::string_view rest = text;
  for (next_item(rest, '`'); !rest.empty(); next_item(rest, '`')) spans.emplace_back(next_item(rest, '`'));
  return spans;
}

// One key in one of the manual's tables.
struct ManualRow {
  std::optional<std::string> preset;  // absent if the table has no column for defaults
  std::set<std::string> aliases;
};

// A row names its aliases in a sentence that starts "Also spelled", "Here also spelled" or "Or".
std::set<std::string> aliases_in(const std::string& line) {
  std::set<std::string> aliases;
  for (const std::string opening : {"lso spelled", ". Or"}) {
    for (const std::string& sentence : all_between(line, opening + " `", ".")) {
      for (const std::string& alias : code_in('`' + sentence)) aliases.insert(alias);
    }
  }
  return aliases;
}

std::map<std::string, ManualRow> rows_in(const std::string& section) {
  std::map<std::string, ManualRow> rows;
  for (const std::string& table : all_between(section, "\n| key |", "\n\n")) {
    for (const std::string& line : all_between(table, "\n| ", "\n")) {
      std::string_view cells = line;
      const std::string names(next_item(cells, '|'));
      ManualRow row{.aliases = aliases_in(line)};
      if (table.starts_with(" default |")) row.preset = next_item(cells, '|');
      for (const std::string& name : code_in(names)) rows[name] = row;
    }
  }
  return rows;
}

// The manual is right if writing its default changes nothing. A default in prose is right only for a key
// whose default is not a single value, or is inherited.
bool has_right_default(const Way& way, const Block& block, const Key& key, const std::string& cell) {
  const std::vector<std::string> values = code_in(cell);
  if (values.empty()) {
    const json::value declared = key.show_default ? key.show_default() : nullptr;
    return is_empty(declared) || declared.is_object() || (declared.is_array() && !cell.empty()) ||
           cell == "inherited";
  }
  // The default is another key's value.
  if (block.find(values[0]) != nullptr) return key.show_default().is_null();
  const std::string text = way.before + std::string(key.names[0]) + ": " + values[0] + way.after;
  return load_text(text, "f.yaml", with_environment()).config &&
         described(text) == described(way.before + way.after);
}

// Every way in which the page differs from the declarations, a line each.
std::string faults_of(const std::string& page) {
  std::string faults;
  for (const Block* block : all_blocks()) {
    const auto fault = [&](std::string_view name, const char* what) {
      faults.append(block->name).append(".").append(name).append(what) += '\n';
    };
    const Way& way = ways().at(block->name);
    const std::string section = section_of(page, way.heading);
    auto rows = rows_in(section);
    for (const Key& key : block->keys) {
      const std::string name(key.names[0]);
      const auto row = rows.extract(name);
      if (row.empty()) {
        // The two keys of a duration have a sentence and no table.
        if (block != &duration_keys || section.find('`' + name + '`') == std::string::npos)
          fault(name, " is missing");
        continue;
      }
      const auto& [preset, aliases] = row.mapped();
      if (aliases != std::set<std::string>(key.names.begin() + 1, key.names.end()))
        fault(name, " has other aliases");
      if (!has_right_default(way, *block, key, preset.value_or(""))) fault(name, " has another default");
    }
    for (const auto& [name, row] : rows) fault(name, " is not declared");
  }
  return faults;
}

TEST_CASE("the manual's tables hold exactly the declared keys, with their aliases and defaults") {
  CHECK(faults_of(reference()) == std::string());
}

TEST_CASE("a slip in the manual's tables is found") {
  const auto faults_with = [](const std::string& right, const std::string& wrong) {
    std::string page = reference();
    REQUIRE_MESSAGE(page.find(right) != std::string::npos, right);
    return faults_of(page.replace(page.find(right), right.size(), wrong));
  };
  CHECK(faults_with("| `window` |", "| `span` |") ==
        "throttle.window is missing\nthrottle.span is not declared\n");
  CHECK(faults_with("| `window` | `10s`", "| `window` | `11s`") == "throttle.window has another default\n");
  CHECK(faults_with("| `window` | `10s`", "| `window` |") == "throttle.window has another default\n");
  CHECK(faults_with("| `total` | `off`", "| `total` | `never`") == "timeouts.total has another default\n");
  CHECK(faults_with("Also spelled `multiplier`.", "") == "backoff.base has other aliases\n");
  CHECK(faults_with("`multiplier`.", "`multiplier` or `factor`.") == "backoff.base has other aliases\n");
}

TEST_CASE("the manual gives the breaker's defaults with hold") {
  const auto rows = rows_in(section_of(reference(), "circuit_breaker"));
  for (const std::string key : {"timeout", "half_open_requests"}) {
    const std::string setting = key + ": " + code_in(*rows.at(key).preset).at(1);
    CHECK(described("circuit_breaker: {when_open: hold, " + setting + "}") ==
          described("circuit_breaker: {when_open: hold}"));
  }
}

TEST_CASE("garbage in any key is an error at that key, so none is accepted and ignored") {
  for (const Block* block : all_blocks()) {
    const Way& way = ways().at(block->name);
    for (const Key& key : block->keys) {
      for (const std::string_view spelling : key.names) {
        const std::string name(spelling);
        const std::string said = messages(way.before + name + ": [[garbage]]" + way.after);
        INFO(block->name, ".", name, " gave: ", said);
        CHECK((said.find(name + ": expected") != std::string::npos ||
               said.find(name + "[0]: expected") != std::string::npos));
        CHECK(said.find("unknown key") == std::string::npos);
      }
    }
    CHECK(messages(way.before + "garbage: 1" + way.after).find("\"garbage\"") != std::string::npos);
  }
}

TEST_CASE("the schema describes every key, and each type it refers to exists") {
  const std::string text = json_schema();
  const auto schema = json::parse(text);
  const auto& definitions = schema.at("definitions").as_object();
  for (const std::string& name : all_between(text, "\"#/definitions/", "\""))
    CHECK_MESSAGE(definitions.contains(name), name);
  for (const Block* block : all_blocks()) {
    const auto& properties = (block->name == "file" ? schema : definitions.at(block->name)).at("properties");
    std::size_t spellings = 0;
    for (const Key& key : block->keys) {
      spellings += key.names.size();
      CHECK(!key.help.empty());
      for (const auto name : key.names) CHECK(properties.at(name).as_object().contains("description"));
    }
    // This also fails if a block declares one name twice.
    CHECK(properties.as_object().size() == spellings);
  }
  const auto& window = definitions.at("throttle").at("properties").at("window");
  CHECK(window.at("default") == "10s");
  CHECK(window.at("description") == "How long a request counts. Default: \"10s\".");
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
