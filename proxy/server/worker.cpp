#include "proxy/server/worker.hpp"

#include <random>

#include "proxy/exchange/exchange.hpp"
#include "proxy/net/block_cache.hpp"
#include "proxy/net/child_process.hpp"
#include "proxy/telemetry/log.hpp"

namespace retry_proxy {

Worker::Worker(std::size_t index, Commons& commons, const std::shared_ptr<const Snapshot>& snapshot)
    : tables_(loop_, real_network(loop_), commons.descriptors, index),
      surroundings_{.replay = commons.replay,
                    .unrouted = commons.unrouted,
                    .random = Random(std::random_device{}()),
                    .via_name = commons.via_name,
                    .worker = index,
                    .spawn =
                        [this](Task& task, const std::string& command, std::vector<std::string> variables) {
                          return std::make_unique<ChildProcess>(loop_, task, command, std::move(variables));
                        },
                    .log_access = commons.log_access,
                    .flights = snapshot->config().control ? std::make_unique<Flights>() : nullptr,
                    .spans = &commons.spans},
      connections_(loop_, *this, commons.descriptors.clients()) {
  if (snapshot->config().admin)
    surroundings_.remember = status::RecentRequests::Intake(commons.recent_requests);
  use(snapshot);
}

Worker::~Worker() { stop(); }

void Worker::start() {
  thread_ = std::thread([this] {
    BlockCache cache;
    loop_.run();
  });
}

void Worker::stop() {
  loop_.stop();
  if (thread_.joinable()) thread_.join();
}

void Worker::post(std::function<void(Worker&)> job) {
  loop_.mailbox()->post([this, job = std::move(job)] { job(*this); });
}

void Worker::adopt(Descriptor socket, std::string ip) {
  connections_.adopt(std::move(socket), std::move(ip), tls_);
}

void Worker::use(const std::shared_ptr<const Snapshot>& snapshot) {
  tls_ = snapshot->server_tls();
  surroundings_.table = tables_.make(snapshot);
  surroundings_.limits = snapshot->config().limits;
}

void Worker::drain(TimePoint deadline) {
  surroundings_.drain_deadline = deadline;
  connections_.drain();
}

std::unique_ptr<Task> Worker::serve(ClientStream& stream) {
  return std::make_unique<Exchange>(loop_, stream, surroundings_);
}

void Worker::note_refusal(const Refusal& refusal) {
  surroundings_.unrouted.update([&](RouteCounts& counts) { counts.requests.add(refusal.status); });
  log::debug("refused a request with " + std::to_string(refusal.status) + ": " + std::string(refusal.detail));
}

ClientLimits Worker::limits() const {
  const config::Limits& limits = surroundings_.limits;
  return {limits.header_size, limits.header_timeout, limits.client_idle};
}

}  // namespace retry_proxy
