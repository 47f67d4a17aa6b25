#pragma once

#include <map>

#include "proxy/net/name_cache.hpp"
#include "proxy/upstream/health_probe.hpp"
#include "proxy/upstream/upstream.hpp"

namespace retry_proxy {

// Checks every endpoint in one upstream's roster, once for all workers, and tells the roster. It looks names
// up itself too, so that their addresses are checked before the first request needs them.
class HealthChecker final : private Task {
 public:
  // The settings must have a health check, and `tls` is needed if they have an https URL.
  HealthChecker(Loop& loop, Network network, std::shared_ptr<Upstream> upstream, config::Upstream settings,
                const TlsContext* tls);

 private:
  struct Url {
    explicit Url(const config::Endpoint& its_endpoint) : endpoint(its_endpoint) {}

    const config::Endpoint& endpoint;
    std::optional<TlsPeer> tls;
    std::optional<NameCache> names;
    std::vector<std::shared_ptr<Replica>> replicas;  // of the name's addresses
  };
  // The checks of one endpoint.
  class Rota final : public Task {
   public:
    Rota(HealthChecker& checker, Url& url, const ReplicaName& name);
    void run() override;
    bool is_checking() const { return probe_.has_value(); }

   private:
    HealthChecker& checker_;
    Url& url_;
    ReplicaName name_;
    TimePoint due_;
    std::optional<HealthProbe> probe_;
  };

  void run() override;
  void enlist(Url& url, const Lookup& lookup);

  Network network_;
  std::shared_ptr<Upstream> upstream_;
  config::Upstream settings_;
  Doorbell bell_{*this};
  std::map<std::string, Url> urls_;  // by way_to()
  std::map<ReplicaName, std::unique_ptr<Rota>> rotas_;
};

}  // namespace retry_proxy
