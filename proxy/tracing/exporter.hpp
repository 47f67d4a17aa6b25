#pragma once

#include <functional>
#include <optional>

#include "policies/random.hpp"
#include "proxy/tracing/collector_link.hpp"
#include "proxy/tracing/span_queue.hpp"

namespace retry_proxy::tracing {

// Sends the queue's spans to the collector, and tries again when that fails. An outage is one line in the
// log, and its end is another. It runs on the main thread, and no request waits for it. Once made it outlives
// every reload, since a request that was sampled may end long after `tracing` has gone.
class Exporter final : public Task {
 public:
  // The queue must outlive it.
  Exporter(Loop& loop, Network network, SpanQueue& queue, std::uint32_t seed);

  // Call it at the start and after each reload. `tls` is null for a collector without TLS. What is queued
  // goes to the new collector, or with none gets one more try at the last.
  void configure(const std::optional<config::Tracing>& settings, const TlsContext* tls);
  // Gives what is queued one brief try, and then calls `done`.
  void finish(std::function<void()> done);

 private:
  enum class State : std::uint8_t { well, lost, moved_while_lost };

  void run() override;
  // Returns whether nothing is left to send.
  bool send();
  bool take_batch();
  void on_taken(std::uint64_t rejected);
  void on_failure(const CollectorLink::Verdict& verdict);
  void give_up();
  bool is_last_try() const { return !is_on_ || finish_by_ != never; }

  Network network_;
  SpanQueue& queue_;
  Random random_;
  Doorbell bell_{*this};
  config::Tracing settings_;
  const ssl_ctx_st* tls_ = nullptr;  // the link keeps it alive, so no other context can have its address
  std::optional<CollectorLink> link_;
  bool is_on_ = false;
  State state_ = State::well;

  std::optional<Batch> batch_;
  std::string opening_;  // of that batch
  TimePoint batch_due_ = never;
  TimePoint batch_expiry_;
  TimePoint retry_at_;
  Duration longest_wait_{0};
  TimePoint next_rejection_line_;
  TimePoint finish_by_ = never;
  std::function<void()> done_;
};

}  // namespace retry_proxy::tracing
