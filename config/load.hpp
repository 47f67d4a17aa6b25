#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.hpp"

namespace retry_proxy::config {

struct Diagnostic {
  bool is_error = true;
  // "FILE:LINE:COLUMN: key.path: cause", on one line. A warning has "warning: " before the key.
  std::string text;
};

struct LoadOptions {
  // Flags as typed; they win over the file.
  std::vector<std::string> listen;
  std::optional<std::string> upstream;
  std::optional<std::string> admin;
  std::optional<std::string> workers;

  bool allow_commands = false;
  // Serving needs an upstream for every route; checking and explaining do not.
  bool serving = false;
  // Refuses a file with no settings: on a reload it is more likely half written than meant.
  bool refuse_empty = false;
  // For ${NAME}, RETRY_PROXY_LISTEN and RETRY_PROXY_ADMIN. If empty, the process's environment.
  std::function<std::optional<std::string>(const std::string& name)> environment;
  // Says why these certificate files are unusable, or returns "". If empty, they need only be readable.
  std::function<std::string(const UpstreamTls& files)> check_certificates;
};

struct Loaded {
  std::optional<Config> config;  // absent if any diagnostic is an error
  std::vector<Diagnostic> diagnostics;
  std::vector<std::string> files;  // the other files it names, whose change calls for a reload
};

Loaded load_file(const std::string& path, const LoadOptions& options);
// `path` is what messages call the text, and its folder is where relative paths start. Empty text gives the
// defaults and flags alone.
Loaded load_text(std::string_view text, const std::string& path, const LoadOptions& options);

}  // namespace retry_proxy::config
