#pragma once

#include "proxy/fleet/membership.hpp"
#include "proxy/server/admin.hpp"
#include "proxy/server/control.hpp"
#include "proxy/server/herald.hpp"
#include "proxy/server/reloader.hpp"
#include "proxy/server/worker.hpp"
#include "proxy/tracing/exporter.hpp"
#include "proxy/upstream/health_checker.hpp"

namespace retry_proxy {

// The running proxy. Its own thread handles signals, reloads, the fleet, the admin port and the control
// socket, so that none delays traffic. The first worker accepts all connections and deals them out.
class Server final : private Observable {
 public:
  // Binds every address. Throws std::runtime_error.
  Server(config::Config settings, ConfigSource source);
  ~Server() override;

  Reloader& reloader() { return reloader_; }
  const std::vector<std::string>& addresses() const { return addresses_; }
  std::string admin_address() const { return admin_site_ ? admin_site_->address() : ""; }
  // Until a signal has ended it.
  void run();

 private:
  void deal_out(Descriptor socket, std::string ip);
  void apply(config::Config settings);
  void limit_clients();
  void start_health_checks();
  void follow_fleet();
  void follow_tracing();
  void send_clients_away();
  void on_signal(int signal);
  void advance_shutdown();
  void begin_drain();
  void stop_after_last_spans();

  bool is_ready() const override { return drain_at_ == never && !is_sending_clients_away_; }
  const config::Config& configuration() const override { return snapshot_->config(); }
  Readings readings() override;

  EventLoop loop_;
  TimePoint started_;
  std::size_t worker_count_;
  Commons commons_;
  Registry registry_{worker_count_};
  Herald herald_{loop_, registry_};
  std::shared_ptr<const Snapshot> snapshot_;
  Workers workers_;
  std::map<const Upstream*, HealthChecker> health_checkers_;
  std::optional<fleet::Membership> fleet_;
  std::unique_ptr<tracing::Exporter> exporter_;       // from the first configuration with `tracing` on
  std::vector<std::unique_ptr<Listener>> listeners_;  // on the first worker
  std::size_t next_worker_ = 0;                       // likewise
  std::atomic<bool> stopped_accepting_{false};
  std::vector<std::string> addresses_;
  Reloader reloader_;
  Admin admin_;
  std::optional<Site> admin_site_;
  Pauses pauses_{loop_, workers_};
  Control control_{loop_, workers_, pauses_, [this] { send_clients_away(); }};
  std::optional<Site> control_site_;
  bool is_sending_clients_away_ = false;
  Chore shutdown_;
  TimePoint drain_at_ = never;
  TimePoint drain_deadline_ = never;
};

}  // namespace retry_proxy
