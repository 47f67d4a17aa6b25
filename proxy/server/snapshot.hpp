#pragma once

#include <map>

#include "proxy/net/tls.hpp"
#include "proxy/routing/router.hpp"
#include "proxy/server/registry.hpp"

namespace retry_proxy {

// One configuration, ready to serve. It never changes, so all threads may read it: a reload makes another.
class Snapshot {
 public:
  // Throws std::runtime_error if a certificate cannot be loaded, and has then changed nothing.
  Snapshot(config::Config settings, Registry& registry, const Snapshot* previous, TimePoint now);
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;

  const config::Config& config() const { return config_; }
  const Router& router() const { return router_; }
  const std::vector<RouteState>& routes() const { return routes_; }
  const TlsContext* server_tls() const { return server_tls_ ? &*server_tls_ : nullptr; }
  // Only for an upstream with an https URL.
  const TlsContext& tls_for(const config::Upstream& upstream) const {
    return client_tls_.at(key_of(upstream.tls)).context;
  }
  // Null unless there is a fleet whose store has TLS.
  const TlsContext* fleet_tls() const {
    const auto& fleet = config_.fleet;
    return fleet && fleet->store.tls ? &client_tls_.at(key_of(fleet->tls)).context : nullptr;
  }
  // Null unless there is tracing to an https collector.
  const TlsContext* collector_tls() const {
    const auto& tracing = config_.tracing;
    return tracing && tracing->endpoint.tls ? &client_tls_.at(key_of(tracing->tls)).context : nullptr;
  }

 private:
  using TlsKey = std::tuple<bool, std::string, std::string, std::string>;
  struct ClientTls {
    std::size_t digest;  // of the files that it was made from
    TlsContext context;
  };

  static TlsKey key_of(const config::UpstreamTls& tls) {
    return {tls.verify, tls.ca_file, tls.cert_file, tls.key_file};
  }
  void load_client_tls(const config::UpstreamTls& tls, const Snapshot* previous);

  config::Config config_;
  Router router_;
  std::optional<TlsContext> server_tls_;
  std::map<TlsKey, ClientTls> client_tls_;
  std::vector<RouteState> routes_;
};

}  // namespace retry_proxy
