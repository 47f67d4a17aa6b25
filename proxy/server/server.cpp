#include "proxy/server/server.hpp"

#include <fmt/core.h>

#include <csignal>
#include <random>
#include <utility>

#include "proxy/net/child_process.hpp"
#include "proxy/server/machine.hpp"
#include "proxy/server/survey.hpp"
#include "proxy/telemetry/log.hpp"

namespace retry_proxy {
namespace {

constexpr Duration drain_poll_interval{10};
// Requests are answered at the deadline; this is for those answers to leave.
constexpr Duration last_words{100};

// These were used up at start, so the running values stay.
void keep_fixed_settings(const config::Config& running, config::Config& wanted) {
  const auto keep = [](std::string_view key, const auto& old_value, auto& new_value) {
    if (new_value != old_value) log::warn(fmt::format("{} has changed, which takes a restart", key));
    new_value = old_value;
  };
  keep("listen", running.listen, wanted.listen);
  keep("admin", running.admin, wanted.admin);
  keep("control", running.control, wanted.control);
  keep("workers", running.workers, wanted.workers);
}

void warn_of_scarce_connections(const config::Config& settings, std::size_t workers) {
  const auto scarce = std::ranges::find_if(settings.routes, [workers](const config::Route& route) {
    const config::Upstream& upstream = *route.upstream;
    const bool may_share = upstream.http2 == config::Http2::always ||
                           (upstream.http2 == config::Http2::automatic && upstream.uses_tls());
    return may_share && upstream.max_connections.value_or(workers) < workers;
  });
  if (scarce == settings.routes.end()) return;
  log::warn(
      fmt::format("route {}: {} workers cannot share fewer HTTP/2 connections, and will take turns; raise "
                  "max_connections or lower workers",
                  log::quoted(scarce->name), workers));
}

}  // namespace

Server::Server(config::Config settings, ConfigSource source, AccessWriter log_access)
    : started_(loop_.now()),
      worker_count_(settings.workers ? *settings.workers : usable_cores()),
      commons_{DescriptorBudget(set_descriptors_aside(worker_count_, settings.listen.size()))},
      reloader_(loop_, std::move(source), [this](config::Config next) { apply(std::move(next)); }),
      admin_(loop_, *this, commons_.recent_requests),
      shutdown_(loop_, [this] { advance_shutdown(); }) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  loop_.on_signals({SIGTERM, SIGINT, SIGHUP, SIGCHLD}, [this](int signal) { on_signal(signal); });
  commons_.log_access = log_access;
  commons_.via_name = fmt::format("retry-proxy-{:08x}", std::random_device{}());
  if (const char* folder = std::getenv("TMPDIR"); folder != nullptr && *folder != '\0')
    commons_.replay.folder = folder;

  warn_of_scarce_connections(settings, worker_count_);
  snapshot_ = std::make_shared<Snapshot>(std::move(settings), registry_, nullptr, loop_.now());
  limit_clients();
  for (std::size_t i = 0; i < worker_count_; ++i)
    workers_.push_back(std::make_unique<Worker>(i, commons_, snapshot_));
  for (const config::Address& address : configuration().listen) {
    listeners_.push_back(std::make_unique<Listener>(
        workers_.front()->loop(), listen_on(address),
        [this] { return commons_.descriptors.has_room_for_client(); },
        [this](Descriptor socket, std::string ip) { deal_out(std::move(socket), std::move(ip)); }));
    addresses_.push_back(listeners_.back()->address().to_string());
  }
  start_health_checks();
  follow_fleet();
  follow_tracing();
  if (configuration().admin) {
    admin_site_.emplace(loop_, admin_, *configuration().admin);
    admin_.keep_history();
  }
  if (configuration().control) {
    control_site_.emplace(loop_, control_, *configuration().control, Access::owner_only);
    pauses_.follow(snapshot_->routes());
  }
}

Server::~Server() {
  for (const auto& worker : workers_) worker->stop();
}

void Server::run() {
  for (const auto& worker : workers_) worker->start();
  log::info(fmt::format("retry-proxy {}, {} worker{}", RETRY_PROXY_VERSION, workers_.size(),
                        workers_.size() == 1 ? "" : "s"));
  if (admin_site_) log::info("admin on " + admin_address());
  if (control_site_) log::info("control on " + control_site_->address());
  for (const std::string& address : addresses_) log::info("listening on " + address);
  loop_.run();
}

void Server::deal_out(Descriptor socket, std::string ip) {
  ++commons_.descriptors.clients();
  const std::size_t chosen = next_worker_++ % workers_.size();
  if (chosen == 0) return workers_.front()->adopt(std::move(socket), std::move(ip));
  workers_[chosen]->post([socket = std::make_shared<Descriptor>(std::move(socket)),
                          ip = std::move(ip)](Worker& worker) { worker.adopt(std::move(*socket), ip); });
}

void Server::apply(config::Config settings) {
  keep_fixed_settings(configuration(), settings);
  warn_of_scarce_connections(settings, worker_count_);
  const auto previous = snapshot_;
  snapshot_ = std::make_shared<Snapshot>(std::move(settings), registry_, previous.get(), loop_.exact_now());
  log::configure(configuration().log);
  limit_clients();
  start_health_checks();
  follow_fleet();
  follow_tracing();
  if (control_site_) pauses_.follow(snapshot_->routes());
  for (const auto& worker : workers_)
    worker->post([snapshot = snapshot_](Worker& self) { self.use(snapshot); });
  // Each worker gets these wakes after its new table, so its held requests see where their routes now lead.
  for (const RouteState& route : previous->routes()) route.wake_waiting();
}

void Server::limit_clients() {
  const std::optional<std::size_t> wanted = configuration().limits.connections;
  commons_.descriptors.limit_clients(wanted);
  if (const std::size_t most = commons_.descriptors.most_clients(); most < wanted.value_or(0)) {
    log::warn(
        fmt::format("limits.connections is {}, but the limit on open files has room for {} clients; raise it "
                    "with ulimit -n",
                    *wanted, most));
  }
}

void Server::start_health_checks() {
  // Until a request comes, only these keep a name's addresses, and so their states, in the roster.
  const auto old = std::exchange(health_checkers_, {});
  const auto start = [this](const config::Upstream* settings, const std::shared_ptr<Upstream>& upstream) {
    if (settings == nullptr || !settings->health_check) return;
    health_checkers_.try_emplace(upstream.get(), loop_, real_network(loop_), upstream, *settings,
                                 settings->uses_tls() ? &snapshot_->tls_for(*settings) : nullptr);
  };
  for (const RouteState& route : snapshot_->routes()) {
    start(route.settings->upstream.get(), route.upstream);
    start(route.settings->fallback_upstream(), route.fallback_upstream);
  }
}

void Server::follow_fleet() {
  const std::optional<config::Fleet>& settings = configuration().fleet;
  if (fleet_ && (!settings || settings->name != fleet_->name())) {
    note_change(Change::Kind::fleet, config::LogLevel::info, fleet_->name(),
                "left fleet " + log::quoted(fleet_->name()));
    fleet_->member().leave(loop_.now());
    fleet_.reset();
  }
  if (!settings) return;
  if (!fleet_) {
    std::random_device entropy;
    fleet_.emplace(loop_, real_network(loop_), std::uniform_int_distribution<std::uint64_t>()(entropy));
  }
  fleet_->configure(*settings, snapshot_->fleet_tls());
  fleet_->member().share(registry_.quotas(), registry_.holding_targets(), loop_.now());
}

void Server::follow_tracing() {
  if (!exporter_ && !configuration().tracing) return;
  if (!exporter_) {
    exporter_ = std::make_unique<tracing::Exporter>(loop_, real_network(loop_), commons_.spans,
                                                    std::random_device{}());
  }
  exporter_->configure(configuration().tracing, snapshot_->collector_tls());
}

void Server::send_clients_away() {
  if (std::exchange(is_sending_clients_away_, true)) return;
  note_change(Change::Kind::drain, config::LogLevel::info, "",
              "draining: not ready, and asking clients to reconnect elsewhere");
  for (const auto& worker : workers_) worker->post([](Worker& self) { self.send_clients_away(); });
}

void Server::on_signal(int signal) {
  if (signal == SIGCHLD) return ChildProcess::reap_orphans();
  if (signal == SIGHUP) return reloader_.reload();
  if (drain_at_ != never) {
    log::warn("second signal: exiting now");
    return loop_.stop();
  }
  note_change(Change::Kind::drain, config::LogLevel::info, "", "shutting down");
  drain_at_ = loop_.now() + configuration().shutdown.delay;
  shutdown_.wake();
}

void Server::advance_shutdown() {
  if (!shutdown_.reached_or_wake_at(drain_at_)) return;
  if (drain_deadline_ == never) begin_drain();
  if (stopped_accepting_ && commons_.descriptors.clients() == 0) return stop_after_last_spans();
  if (shutdown_.reached_or_wake_at(drain_deadline_ + last_words)) {
    log::warn(fmt::format("shutdown.timeout has passed with {} connections open",
                          commons_.descriptors.clients().load()));
    return stop_after_last_spans();
  }
  shutdown_.wake_at(loop_.now() + drain_poll_interval);
}

void Server::stop_after_last_spans() {
  exporter_ ? exporter_->finish([this] { loop_.stop(); }) : loop_.stop();
}

void Server::begin_drain() {
  drain_deadline_ = loop_.now() + configuration().shutdown.timeout;
  workers_.front()->post([this, deadline = drain_deadline_](Worker&) {
    for (const auto& listener : listeners_) listener->accept_backlog();
    listeners_.clear();
    stopped_accepting_ = true;
    for (const auto& worker : workers_) worker->post([deadline](Worker& self) { self.drain(deadline); });
  });
}

Readings Server::readings(const RouteFilter& wanted) {
  Readings readings{.reloads_succeeded = reloader_.successes(),
                    .reloads_failed = reloader_.failures(),
                    .connections = commons_.descriptors.clients(),
                    .replay_memory = commons_.replay.memory,
                    .replay_disk = commons_.replay.disk,
                    .uptime = std::chrono::floor<Duration>(loop_.now() - started_),
                    .draining = !is_ready()};
  if (fleet_) readings.fleet = fleet_->read();
  if (exporter_) readings.spans = commons_.spans.counts();
  commons_.unrouted.update([&](const RouteCounts& counts) { readings.unrouted = counts; });
  // Reading one takes the lock that its requests need, and many routes may share it.
  std::map<const Quotas*, RateLimitReading> rate_limits;
  const auto read_once = [&](Quotas* quotas, bool is_wanted) -> std::optional<RateLimitReading> {
    if (quotas == nullptr || !wanted) return std::nullopt;
    const auto [known, is_new] = rate_limits.try_emplace(quotas);
    if (is_new) known->second = quotas->read(loop_.now());
    return is_new || is_wanted ? std::optional(known->second) : std::nullopt;
  };
  Survey survey(readings, *real_network(loop_).names, loop_.now());
  for (const config::Route& route : configuration().routes) {
    const RouteState& state = snapshot_->routes()[readings.routes.size()];
    RouteReading& reading = readings.routes.emplace_back(RouteReading{&route});
    for (RouteCounters& counters : *state.counters) {
      counters.update([&](const RouteCounts& counts) { reading.counts.add(counts); });
    }
    reading.paused_callers = state.target->paused_callers(loop_.now());
    reading.is_paused = state.target->is_paused();
    if (route.circuit_breaker) reading.circuit = state.target->circuit_state(loop_.now());
    const bool is_wanted = wanted && wanted(route);
    survey.read(state, reading);
    if (route.upstream->concurrency) reading.concurrency = state.upstream->concurrency().read(loop_.now());
    reading.rate_limit = read_once(state.quotas.get(), is_wanted);
    reading.fallback_rate_limit = read_once(state.fallback_quotas.get(), is_wanted);
  }
  return readings;
}

}  // namespace retry_proxy
