#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_to.hpp>

#include "tests/config/loading.hpp"

// The examples of earlier releases, against the /config that each release's own binary served for them.
// tests/e2e/test_compatibility.py does the same for `explain`.
namespace retry_proxy::config::testing {
namespace {

// A line for each of the release's fields that is gone or has another value. New fields are no change.
std::string changes_since(const boost::json::value& then, const boost::json::value& now,
                          const std::string& path = "") {
  std::string changes;
  if (then.is_object() && now.is_object()) {
    for (const auto& field : then.get_object()) {
      const std::string inner = path + '/' + std::string(field.key());
      const boost::json::value* const kept = now.get_object().if_contains(field.key());
      changes += kept != nullptr ? changes_since(field.value(), *kept, inner) : inner + " is gone\n";
    }
  } else if (then.is_array() && now.is_array() && then.get_array().size() == now.get_array().size()) {
    for (std::size_t i = 0; i < then.get_array().size(); ++i)
      changes += changes_since(then.at(i), now.at(i), path + '/' + std::to_string(i));
  } else if (then != now) {
    changes = path + " was " + serialize(then) + " and is " + serialize(now) + '\n';
  }
  return changes;
}

TEST_CASE("a field that is lost or changed breaks compatibility, and a new one does not") {
  using boost::json::parse;
  const auto then = parse(R"({"a": [{"b": 1, "c": null}]})");
  CHECK(changes_since(then, parse(R"({"a": [{"b": 1, "c": null, "d": 2}], "e": 3})")) == std::string());
  CHECK(changes_since(then, parse(R"({"a": [{"b": 2}]})")) == "/a/0/b was 1 and is 2\n/a/0/c is gone\n");
  CHECK(changes_since(parse("[1]"), parse("[1, 2]")) == " was [1] and is [1,2]\n");
}

TEST_CASE("the examples of earlier releases load without a warning, and every setting has the value it had") {
  int count = 0;
  for (std::filesystem::path path :
       std::filesystem::recursive_directory_iterator(RETRY_PROXY_SOURCE_DIR "/tests/compatibility")) {
    if (path.extension() != ".yaml") continue;
    INFO(path.string());
    const std::string text = *std::get<FileContent>(read_file(path));
    const auto record =
        boost::json::parse(*std::get<FileContent>(read_file(path.replace_extension(".json"))));

    LoadOptions options =
        with_environment(boost::json::value_to<std::map<std::string, std::string>>(record.at("environment")));
    options.serving = true;
    options.allow_commands = false;
    if (const auto* upstream = record.at("upstream_flag").if_string()) options.upstream.emplace(*upstream);
    CHECK(messages(text, options) == std::string());
    CHECK(changes_since(record.at("config"), boost::json::parse(described(text, options))) == std::string());
    ++count;
  }
  CHECK(count >= 24);
}

}  // namespace
}  // namespace retry_proxy::config::testing
