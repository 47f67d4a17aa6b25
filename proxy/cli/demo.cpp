#include <fmt/core.h>

#include "config/scalars.hpp"
#include "proxy/cli/commands.hpp"
#include "proxy/cli/demo/story.hpp"
#include "proxy/server/server.hpp"
#include "proxy/telemetry/log.hpp"

namespace retry_proxy::cli {
namespace {

constexpr std::string_view configuration = R"(
upstream: http://{}
workers: 1
request_id: X-Request-Id
log: {{access: all}}
shutdown: {{timeout: 1s}}
retry_config: {{attempts: 5, initial_delay: 200ms, max_delay: 2s}}
routes:
  - name: shop
    match: {{prefix: /shop}}
    upstream: {{url: ["http://{}", "http://{}", "http://{}"]}}
  - name: orders
    match: {{prefix: /orders}}
    upstream: http://{}
    circuit_breaker: {{when_open: hold, failure_threshold: 1}}
  - name: api
    match: {{prefix: /api}}
    upstream: {{url: "http://{}", rate_limit: auto}}
  - name: restart
    match: {{prefix: /restart}}
    circuit_breaker: {{when_open: hold, failure_threshold: 1}}
)";

constexpr std::string_view invitation =
    R"(The status page is at http://{1}/. Open it now: in the next 20 s, the demo's own
traffic meets a sick replica, a spent quota and a restart.

retry-proxy also stands in front of a flaky service. In another terminal, try:

  curl -i http://{0}/flaky
      fails twice, then succeeds
  curl -i http://{0}/limited
      gets a 429 with Retry-After: 1, and waits as asked
  curl -i http://{0}/down
      never works: the last answer comes back, with the reason for stopping
  curl -i http://{0}/flaky -d amount=5
      a POST that may have been processed is not sent again
  curl -i http://{0}/flaky -d amount=5 -H 'Idempotency-Key: 1'
      with a key, it is
  curl -i http://{0}/restart
      the service goes down for 3 s; the circuit opens, holds requests and probes

Each of those is logged below, and the page finds it by its X-Request-Id. Ctrl-C ends the demo.

)";

// The demo's own traffic would flood the terminal. A logged path has no spaces, so none can pass for a route.
void log_curl_lines(std::string_view line, config::LogFormat format) {
  const std::string_view route = line.substr(std::min(line.find(" route="), line.size()));
  if (route.starts_with(" route=default ") || route.starts_with(" route=restart ")) log::access(line, format);
}

config::Address way_to_listener(const std::string& listener) {
  auto address = std::get<config::Address>(config::parse_listen_address(listener));
  if (address.host.empty()) address.host = "127.0.0.1";
  return address;
}

}  // namespace

int demo(const std::string& listen) {
  EventLoop loop;
  FlakyService flaky(loop);
  DemoCast cast(loop);

  config::LoadOptions options{.admin = "127.0.0.1:0", .serving = true};
  if (!listen.empty()) options.listen = {listen};
  const std::string file =
      fmt::format(configuration, flaky.address(), cast.replicas[0].address(), cast.replicas[1].address(),
                  cast.replicas[2].address(), cast.orders.address(), cast.api.address());
  config::Loaded loaded = config::load_text(file, "demo", options);
  report(loaded);
  if (!loaded.config) return exit_bad_input;
  log::configure(loaded.config->log);

  Server server(std::move(*loaded.config), {.options = options}, log_curl_lines);
  DemoStory story(loop, cast, way_to_listener(server.addresses().front()));
  fmt::print(invitation, server.addresses().front(), server.admin_address());
  std::fflush(stdout);
  const std::jthread service_thread([&loop](const std::stop_token& stop) {
    const std::stop_callback on_stop(stop, [&loop] { loop.stop(); });
    loop.run();
  });
  server.run();
  return exit_ok;
}

}  // namespace retry_proxy::cli
