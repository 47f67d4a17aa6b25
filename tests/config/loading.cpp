#include "tests/config/loading.hpp"

#include <cstdlib>
#include <fstream>

#include "config/emit/emit.hpp"

namespace retry_proxy::config::testing {
namespace {

void check_only_diagnostic(const std::string& text, const LoadOptions& options, bool is_error,
                           const std::string& part) {
  const Loaded loaded = load_text(text, "f.yaml", options);
  INFO(text.substr(0, 500), "\ngave: ", messages(text, options), "\nwanted: ", part);
  CHECK(loaded.config.has_value() != is_error);
  CHECK(loaded.diagnostics.size() == 1);
  for (const Diagnostic& diagnostic : loaded.diagnostics) {
    CHECK(diagnostic.is_error == is_error);
    CHECK((diagnostic.text.find(": warning: ") == std::string::npos) == is_error);
    CHECK(diagnostic.text.find(part) != std::string::npos);
  }
}

}  // namespace

LoadOptions with_environment(const std::map<std::string, std::string>& variables) {
  return {.allow_commands = true, .environment = [variables](const std::string& name) {
            const auto found = variables.find(name);
            return found != variables.end() ? std::optional(found->second) : std::nullopt;
          }};
}

std::string messages(const std::string& text, const LoadOptions& options) {
  std::string lines;
  for (const Diagnostic& diagnostic : load_text(text, "f.yaml", options).diagnostics) {
    lines += diagnostic.text + '\n';
  }
  return lines;
}

Config load(const std::string& text, const LoadOptions& options) {
  Loaded loaded = load_text(text, "f.yaml", options);
  if (!loaded.config) FAIL(text.substr(0, 500), "\ngave: ", messages(text, options));
  return std::move(*loaded.config);
}

std::string described(const std::string& text, const LoadOptions& options) {
  return describe_as_text(load(text, options));
}

Route route_with(const std::string& keys) { return load("retry_config: {" + keys + "}").routes.at(0); }

void check_refused(const std::string& text, const std::string& part, const LoadOptions& options) {
  check_only_diagnostic(text, options, true, part);
}

void check_warned(const std::string& text, const std::string& part) {
  check_only_diagnostic(text, with_environment(), false, part);
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "config-test-XXXXXX";
  REQUIRE(mkdtemp(pattern.data()) != nullptr);
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryFolder::write(const std::string& name, const std::string& content) const {
  std::ofstream(path_ / name, std::ios::binary) << content;
  return path_ / name;
}

}  // namespace retry_proxy::config::testing
