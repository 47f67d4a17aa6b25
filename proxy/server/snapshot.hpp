#pragma once

#include <map>
#include <memory>
#include <unordered_map>

#include "config/config.hpp"
#include "policies/admission/target.hpp"
#include "proxy/net/tls.hpp"
#include "proxy/routing/router.hpp"
#include "proxy/telemetry/counters.hpp"

namespace retry_proxy {

// What a route keeps from one configuration to the next, under its name.
struct RouteState {
  std::shared_ptr<std::vector<RouteCounters>> counters;  // one for each worker
  std::shared_ptr<Target> target;
};

// One configuration, ready to serve. It never changes: a reload makes another.
class Snapshot {
 public:
  // Throws std::runtime_error if a certificate cannot be loaded, and has then changed nothing.
  Snapshot(config::Config settings, std::size_t workers, const Snapshot* previous);
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;

  const config::Config& config() const { return config_; }
  const Router& router() const { return router_; }
  const RouteState& state_of(std::size_t route) const { return states_[route]; }
  const TlsContext* server_tls() const { return server_tls_ ? &*server_tls_ : nullptr; }
  // Only for an upstream with an https URL.
  const TlsContext& tls_for(const config::Upstream& upstream) const {
    return client_tls_.at(key_of(upstream.tls));
  }

 private:
  using TlsKey = std::tuple<bool, std::string, std::string, std::string>;
  static TlsKey key_of(const config::UpstreamTls& tls) {
    return {tls.verify, tls.ca_file, tls.cert_file, tls.key_file};
  }

  void load_certificates();
  void carry_over_states(std::size_t workers, const Snapshot* previous);

  config::Config config_;
  Router router_;
  std::optional<TlsContext> server_tls_;
  std::map<TlsKey, TlsContext> client_tls_;
  std::vector<RouteState> states_;
};

}  // namespace retry_proxy
