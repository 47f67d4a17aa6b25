#include <fmt/core.h>

#include "proxy/cli/commands.hpp"
#include "proxy/message/responder.hpp"
#include "proxy/server/server.hpp"
#include "proxy/telemetry/log.hpp"

namespace retry_proxy::cli {
namespace {

constexpr std::string_view configuration = R"(
upstream: http://{}
workers: 1
log: {{access: all}}
shutdown: {{timeout: 1s}}
retry_config: {{attempts: 5, initial_delay: 200ms, max_delay: 2s}}
routes:
  - name: restart
    match: {{prefix: /restart}}
    circuit_breaker: {{when_open: hold, failure_threshold: 1}}
)";

constexpr std::string_view invitation =
    R"(retry-proxy stands in front of a flaky service. In another terminal, try:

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

The status page is at http://{1}/. Each request is logged below. Ctrl-C ends the demo.

)";

constexpr Duration outage{3'000};

class FlakyService final : public Service {
 public:
  explicit FlakyService(Loop& loop) : loop_(loop) {}

  std::unique_ptr<Task> serve(ClientStream& stream) override {
    return std::make_unique<Responder>(loop_, stream, reply_to(stream.request()));
  }

 private:
  Reply reply_to(const RequestHead& request) {
    const int attempt = parse_number<int>(request.fields.find("X-Retry-Attempt").value_or("")).value_or(1);
    const std::string_view path = request.path();
    if (path == "/restart" && attempt == 1 && loop_.now() > back_at_) back_at_ = loop_.now() + outage;
    if (path == "/limited" && attempt == 1) {
      Reply reply = make_reply(429, "text/plain", "Slow down.\n");
      reply.head.fields.add("Retry-After", "1");
      return reply;
    }
    const bool fails =
        path == "/restart" ? loop_.now() < back_at_ : path == "/down" || (path != "/limited" && attempt < 3);
    return make_reply(fails ? 503 : 200, "text/plain",
                      fmt::format("Attempt {} {}.\n", attempt, fails ? "failed" : "succeeded"));
  }

  Loop& loop_;
  TimePoint back_at_;
};

}  // namespace

int demo(const std::string& listen) {
  EventLoop loop;
  FlakyService service(loop);
  const Site site(loop, service, {.host = "127.0.0.1"});

  config::LoadOptions options{.admin = "127.0.0.1:0", .serving = true};
  if (!listen.empty()) options.listen = {listen};
  config::Loaded loaded = config::load_text(fmt::format(configuration, site.address()), "demo", options);
  report(loaded);
  if (!loaded.config) return exit_bad_input;
  log::configure(loaded.config->log);

  Server server(std::move(*loaded.config), {.options = options});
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
