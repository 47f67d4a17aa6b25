#include "tests/support/rig.hpp"

#include "config/load.hpp"
#include "proxy/exchange/exchange.hpp"
#include "proxy/net/child_process.hpp"
#include "proxy/server/snapshot.hpp"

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

struct Rig::Parts {
  Parts(const std::string& yaml, ReplayUsage& replay)
      : snapshot(load(yaml), 1, nullptr), surroundings{replay, unrouted, Random(1), "retry-proxy-test"} {}

  Snapshot snapshot;
  RouteCounters unrouted;
  Surroundings surroundings;
  std::shared_ptr<RouteTable> table =
      std::make_shared<RouteTable>(RouteTable{snapshot.config(), snapshot.router()});
  std::deque<Conversation> conversations;
};

Rig::Rig(const std::string& yaml) : parts_(std::make_unique<Parts>(yaml, replay)) {
  parts_->surroundings.log_access = [this](std::string_view line, config::LogFormat) {
    log.emplace_back(line);
  };
  for (const config::Route& route : parts_->snapshot.config().routes) {
    const RouteState& state = parts_->snapshot.state_of(parts_->table->routes.size());
    parts_->table->routes.push_back(
        {route, state.counters->front(), &upstream, &fallback, state.target.get()});
  }
}

Rig::~Rig() = default;

Client& Rig::start(RequestHead request) {
  Conversation& conversation = parts_->conversations.emplace_back();
  request.authority = "proxy";
  conversation.client.request = std::move(request);
  conversation.client.task =
      &conversation.exchange.emplace(loop, conversation.stream, parts_->table, parts_->surroundings);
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
  parts_->table->routes.at(route).counters.update([&](const RouteCounts& counts) { copy = counts; });
  return copy;
}

}  // namespace retry_proxy::testing
