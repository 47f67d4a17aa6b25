#include <unistd.h>

#include "proxy/cli/commands.hpp"
#include "proxy/server/server.hpp"
#include "proxy/telemetry/log.hpp"

namespace retry_proxy::cli {
namespace {

// The container image has one fixed command line, which must work with a mounted file or with only UPSTREAM.
void fill_in_from_environment(RunArguments& arguments) {
  const char* file = std::getenv("RETRY_PROXY_CONFIG");
  if (arguments.file.empty() && file != nullptr && ::access(file, F_OK) == 0) arguments.file = file;
  const char* upstream = std::getenv("UPSTREAM");
  if (arguments.file.empty() && !arguments.options.upstream && upstream != nullptr)
    arguments.options.upstream = upstream;
}

}  // namespace

int run(RunArguments arguments) {
  fill_in_from_environment(arguments);
  if (arguments.file.empty() && !arguments.options.upstream) {
    return refuse("no upstream: give -c FILE, --upstream URL or UPSTREAM=URL, or try `retry-proxy demo`");
  }
  arguments.options.serving = true;
  const ConfigSource source{arguments.file, arguments.options};
  const std::string stamp = FileWatch::stamp_of(source.file);
  config::Loaded loaded = source.load();
  if (!loaded.config) {
    report(loaded);
    return exit_bad_input;
  }
  log::configure(loaded.config->log);
  for (const config::Diagnostic& warning : loaded.diagnostics) log::warn(warning.text);

  Server server(std::move(*loaded.config), source);
  server.reloader().watch(stamp, loaded.files);
  server.run();
  return exit_ok;
}

}  // namespace retry_proxy::cli
