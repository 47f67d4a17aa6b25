#include "tests/support/rig.hpp"

#include "config/load.hpp"
#include "proxy/exchange/exchange.hpp"
#include "proxy/net/child_process.hpp"
#include "proxy/server/route_table.hpp"

namespace retry_proxy::testing {
namespace {

config::Config load(const std::string& yaml) {
  const bool names_upstream = yaml.starts_with("upstream:");
  config::Loaded loaded =
      config::load_text((names_upstream ? "" : "upstream: http://app\n") + yaml, "test.yaml", {});
  if (!loaded.config) throw std::invalid_argument(loaded.diagnostics.front().text);
  return std::move(*loaded.config);
}

}  // namespace

struct Conversation {
  Client client;
  FakeClientStream stream{client};
  std::optional<Exchange> exchange;
};

struct Rig::Parts final : RouteTables {
  static inline DescriptorBudget unused_descriptors{0};

  explicit Parts(Rig& owner)
      : RouteTables(owner.loop, {}, unused_descriptors, 0),
        rig(owner),
        surroundings{owner.replay, unrouted, Random(seed), "retry-proxy-test"} {}

  std::shared_ptr<Connector> connect(const Snapshot& latest, const config::Upstream& settings,
                                     const std::shared_ptr<Upstream>&) override {
    const bool is_fallback =
        std::ranges::count(latest.config().routes, &settings, &config::Route::fallback_upstream) > 0;
    return {std::shared_ptr<void>(), is_fallback ? &rig.fallback : &rig.upstream};
  }

  Rig& rig;
  Registry registry{1};
  std::shared_ptr<const Snapshot> snapshot;
  RouteCounters unrouted;
  Surroundings surroundings;
  std::deque<Conversation> conversations;
};

Rig::Rig(const std::string& yaml) : parts_(std::make_unique<Parts>(*this)) {
  parts_->surroundings.log_access = [this](std::string_view line, config::LogFormat) {
    log.emplace_back(line);
  };
  parts_->surroundings.spans = &spans;
  reload(yaml);
}

void Rig::reload(const std::string& yaml) {
  const auto previous = parts_->snapshot;
  parts_->snapshot = std::make_shared<Snapshot>(load(yaml), parts_->registry, previous.get(), loop.now());
  parts_->surroundings.table = parts_->make(parts_->snapshot);
  parts_->surroundings.limits = parts_->snapshot->config().limits;
  if (!previous) return;
  for (const RouteState& route : previous->routes()) route.wake_waiting();
}

std::shared_ptr<const config::Config> Rig::configuration() const {
  return parts_->surroundings.table->config;
}

// The jobs that a hung disk holds would keep it alive.
Rig::~Rig() { disk->recover(); }

Client& Rig::start(RequestHead request) {
  Conversation& conversation = parts_->conversations.emplace_back();
  request.authority = "proxy";
  conversation.client.request = std::move(request);
  conversation.client.task = &conversation.exchange.emplace(loop, conversation.stream, parts_->surroundings);
  conversation.client.wake();
  settle();
  return conversation.client;
}

Client& Rig::request(const std::string& method, const std::string& target, const Headers& headers) {
  return start({{fields_of(headers)}, method, target});
}

Client& Rig::upload(const std::string& method, const Headers& headers, std::optional<std::uint64_t> length) {
  return start({{fields_of(headers), length, true}, method, "/"});
}

Client& Rig::upload_whole(const std::string& method, const std::string& body, const Headers& headers) {
  Client& client = upload(method, headers);
  client.send(body);
  client.end();
  settle();
  return client;
}

std::size_t Rig::calls() {
  settle();
  return upstream.calls.size();
}

Call& Rig::last_call() { return upstream.calls.at(calls() - 1); }

void Rig::respond(int status, const std::string& body, const Headers& headers) {
  last_call().respond(status, body, headers);
  settle();
}

void Rig::begin_drain(Duration timeout) {
  parts_->surroundings.drain_deadline = loop.now() + timeout;
  for (const Conversation& conversation : parts_->conversations) conversation.client.wake();
  settle();
}

RouteCounts Rig::counts(std::size_t route) {
  RouteCounts copy;
  parts_->surroundings.table->routes.at(route)->counters->update(
      [&](const RouteCounts& counts) { copy = counts; });
  return copy;
}

}  // namespace retry_proxy::testing
