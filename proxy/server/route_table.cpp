#include "proxy/server/route_table.hpp"

#include "proxy/upstream/balancer.hpp"

namespace retry_proxy {
namespace {

class WorkerRoutes {
 public:
  WorkerRoutes(EventLoop& loop, std::shared_ptr<const Snapshot> snapshot, WorkerSlot worker)
      : loop_(loop),
        snapshot_(std::move(snapshot)),
        worker_(worker),
        table_{snapshot_->config(), snapshot_->router()} {
    for (const config::Route& route : table_.config.routes) {
      const RouteState& state = snapshot_->state_of(table_.routes.size());
      table_.routes.push_back({.settings = route,
                               .counters = (*state.counters)[worker.index],
                               .upstream = connector_for(route.upstream.get()),
                               .fallback_upstream = connector_for(route.fallback_upstream()),
                               .target = state.target.get()});
    }
  }

  const RouteTable& table() const { return table_; }

 private:
  // Routes that would make the same connections share them.
  using PoolKey =
      std::tuple<std::string, const TlsContext*, std::string, config::Http2, Duration, std::size_t>;

  Connector* connector_for(const config::Upstream* upstream) {
    if (upstream == nullptr) return nullptr;
    if (!balancers_.contains(upstream)) {
      std::vector<Pool*> pools;
      pools.reserve(upstream->endpoints.size());
      for (const config::Endpoint& endpoint : upstream->endpoints)
        pools.push_back(&pool_for(*upstream, endpoint));
      balancers_.try_emplace(upstream, std::move(pools));
    }
    return &balancers_.at(upstream);
  }

  Pool& pool_for(const config::Upstream& upstream, const config::Endpoint& endpoint) {
    PoolSettings settings{.address = endpoint.address,
                          .http2 = upstream.http2,
                          .idle_timeout = upstream.idle_timeout,
                          .header_limit = table_.config.limits.header_size};
    if (upstream.max_connections) settings.max_connections = own_share_of(*upstream.max_connections);
    const TlsContext* tls = endpoint.tls ? &snapshot_->tls_for(upstream) : nullptr;
    const std::string& name =
        upstream.tls.server_name.empty() ? endpoint.address.host : upstream.tls.server_name;
    if (tls != nullptr) settings.tls = TlsPeer{*tls, name};
    PoolKey key{to_string(endpoint.address), tls, name, settings.http2, settings.idle_timeout,
                settings.max_connections};
    return pools_.try_emplace(std::move(key), loop_, std::move(settings)).first->second;
  }

  std::size_t own_share_of(std::size_t total) const {
    return std::max<std::size_t>(1, (total + worker_.count - 1 - worker_.index) / worker_.count);
  }

  EventLoop& loop_;
  std::shared_ptr<const Snapshot> snapshot_;
  WorkerSlot worker_;
  std::map<PoolKey, Pool> pools_;
  std::unordered_map<const config::Upstream*, Balancer> balancers_;
  RouteTable table_;
};

}  // namespace

std::shared_ptr<const RouteTable> make_route_table(EventLoop& loop, std::shared_ptr<const Snapshot> snapshot,
                                                   WorkerSlot worker) {
  const auto routes = std::make_shared<WorkerRoutes>(loop, std::move(snapshot), worker);
  return {routes, &routes->table()};
}

}  // namespace retry_proxy
