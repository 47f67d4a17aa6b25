#include <fmt/core.h>

#include "proxy/cli/commands.hpp"
#include "proxy/server/reloader.hpp"

namespace retry_proxy::cli {

void report(const config::Loaded& loaded) {
  for (const config::Diagnostic& diagnostic : loaded.diagnostics) fmt::print(stderr, "{}\n", diagnostic.text);
}

config::Loaded load_and_report(const std::string& file, config::LoadOptions options) {
  config::Loaded loaded = ConfigSource{file, std::move(options)}.load();
  report(loaded);
  return loaded;
}

int check(const std::string& file, bool allow_commands) {
  const config::Loaded loaded = load_and_report(file, {.allow_commands = allow_commands});
  if (!loaded.config) return exit_bad_input;
  const std::size_t routes = loaded.config->routes.size();
  fmt::print("{}: ok, {} route{}\n", file, routes, routes == 1 ? "" : "s");
  return exit_ok;
}

}  // namespace retry_proxy::cli
