#pragma once

#include <thread>

#include "proxy/server/connections.hpp"
#include "proxy/server/route_table.hpp"

namespace retry_proxy {

// What all workers have in common, whatever the configuration.
struct Commons {
  DescriptorBudget descriptors;
  ReplayUsage replay;
  RouteCounters unrouted;
  std::string via_name;
  tracing::SpanQueue spans;
};

// A thread with its own loop, connections and pools. Other threads reach it only through post().
class Worker final : private Service {
 public:
  Worker(std::size_t index, Commons& commons, const std::shared_ptr<const Snapshot>& snapshot);
  ~Worker() override;

  EventLoop& loop() { return loop_; }
  void start();
  // Waits for the thread to end.
  void stop();
  void post(std::function<void(Worker&)> job);

  // On the worker's own thread.
  void adopt(Descriptor socket, std::string ip);
  void use(const std::shared_ptr<const Snapshot>& snapshot);
  void drain(TimePoint deadline);
  void send_clients_away() { connections_.send_clients_away(); }
  void close_connections(const PauseScope& scope) { tables_.close_connections(scope); }
  // Only with a control socket.
  Flights& flights() const { return *surroundings_.flights; }

 private:
  std::unique_ptr<Task> serve(ClientStream& stream) override;
  void note_refusal(const Refusal& refusal) override;
  ClientLimits limits() const override;

  EventLoop loop_;
  RouteTables tables_;
  Surroundings surroundings_;
  const TlsContext* tls_ = nullptr;  // the table keeps it alive
  Connections connections_;
  std::thread thread_;
};

}  // namespace retry_proxy
