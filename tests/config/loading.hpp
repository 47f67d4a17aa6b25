#pragma once

#include <doctest/doctest.h>

#include <filesystem>
#include <map>
#include <string>

#include "config/load.hpp"

namespace retry_proxy::config::testing {

using namespace std::chrono_literals;

// Commands are allowed, and these are the only environment variables.
LoadOptions with_environment(const std::map<std::string, std::string>& variables = {});

// Every diagnostic, a line each, for the text as a file named "f.yaml".
std::string messages(const std::string& text, const LoadOptions& options = with_environment());
// Fails the test on an error.
Config load(const std::string& text, const LoadOptions& options = with_environment());
std::string described(const std::string& text, const LoadOptions& options = with_environment());
// The route that `retry_config: {KEYS}` gives.
Route route_with(const std::string& keys);

// The text is refused with a single error, which holds `part`.
void check_refused(const std::string& text, const std::string& part,
                   const LoadOptions& options = with_environment());
// The text loads with a single warning, which holds `part`.
void check_warned(const std::string& text, const std::string& part);

class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  // Returns the file's path.
  std::string write(const std::string& name, const std::string& content) const;

 private:
  std::filesystem::path path_;
};

}  // namespace retry_proxy::config::testing
