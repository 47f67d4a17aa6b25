#include "proxy/server/route_table.hpp"

#include "proxy/upstream/balancer.hpp"

namespace retry_proxy {
namespace {

std::shared_ptr<Concurrency> concurrency_of(const config::Upstream* settings,
                                            const std::shared_ptr<Upstream>& upstream) {
  if (settings == nullptr || !settings->concurrency) return nullptr;
  return {upstream, &upstream->concurrency()};
}

}  // namespace

std::shared_ptr<const RouteTable> RouteTables::make(const std::shared_ptr<const Snapshot>& snapshot) {
  std::erase_if(pools_, [](const auto& entry) { return entry.second.expired(); });
  for (const auto& [key, pool] : pools_) pool.lock()->set_retired(true);
  std::map<const config::Upstream*, std::shared_ptr<Connector>> connectors;
  const auto connector_for = [&](const config::Upstream* settings,
                                 const std::shared_ptr<Upstream>& upstream) {
    std::shared_ptr<Connector>& connector = connectors[settings];
    if (!connector && settings != nullptr) connector = connect(*snapshot, *settings, upstream);
    return connector;
  };
  RouteTable table{{snapshot, &snapshot->config()}, snapshot->router()};
  for (const RouteState& state : snapshot->routes()) {
    table.routes.push_back(std::make_shared<const Route>(Route{
        .settings = state.settings,
        .index = table.routes.size(),
        .counters = {state.counters, &(*state.counters)[worker_]},
        .target = state.target,
        .upstream = connector_for(state.settings->upstream.get(), state.upstream),
        .fallback_upstream = connector_for(state.settings->fallback_upstream(), state.fallback_upstream),
        .concurrency = concurrency_of(state.settings->upstream.get(), state.upstream),
        .fallback_concurrency = concurrency_of(state.settings->fallback_upstream(), state.fallback_upstream),
        .quotas = state.quotas,
        .fallback_quotas = state.fallback_quotas}));
  }
  return std::make_shared<const RouteTable>(std::move(table));
}

void RouteTables::close_connections(const PauseScope& scope) {
  for (const auto& [key, known] : pools_) {
    if (const auto pool = known.lock(); pool && scope.has(pool->address())) pool->close_connections();
  }
}

std::shared_ptr<Connector> RouteTables::connect(const Snapshot& snapshot, const config::Upstream& settings,
                                                const std::shared_ptr<Upstream>& upstream) {
  std::vector<std::shared_ptr<Pool>> pools;
  for (const config::Endpoint& endpoint : settings.endpoints) {
    PoolSettings own{.address = endpoint.address,
                     .http2 = settings.http2,
                     .idle_timeout = settings.idle_timeout,
                     .dead_after = settings.dead_after,
                     .header_limit = snapshot.config().limits.header_size,
                     .proxy = endpoint.proxy,
                     .is_forwarded = settings.is_forwarded(endpoint)};
    const std::string& name = settings.server_name_of(endpoint);
    if (endpoint.tls) own.tls = TlsPeer{snapshot.tls_for(settings), name};
    std::weak_ptr<Pool>& known =
        pools_[{upstream.get(), way_to(own.address, own.proxy), own.tls ? own.tls->context.get() : nullptr,
                name, own.http2, own.idle_timeout, own.dead_after, own.header_limit,
                own.proxy ? own.proxy->authorization : "", own.is_forwarded}];
    known = pools.emplace_back(
        known.expired() ? std::make_shared<Pool>(loop_, network_, descriptors_, upstream, std::move(own))
                        : known.lock());
    pools.back()->set_retired(false);
  }
  // Without an admin port, nobody could read the endpoints' counts.
  return std::make_shared<Balancer>(std::move(pools),
                                    snapshot.config().admin ? std::optional(worker_) : std::nullopt);
}

}  // namespace retry_proxy
