#pragma once

#include "proxy/exchange/dispatcher.hpp"
#include "proxy/exchange/relay.hpp"
#include "proxy/exchange/resumption.hpp"

namespace retry_proxy {

// One client request, from its head to the last byte of its answer. It finds the route, has a dispatcher get
// an answer, and relays that. The client is always sent at most one head, and is closed exactly once.
class Exchange final : public Task {
 public:
  Exchange(Loop& loop, ClientStream& client, Surroundings& surroundings);
  void run() override;

 private:
  enum class State : std::uint8_t { routing, dispatching, relaying, resuming, finished };

  void step();
  void choose_route();
  void answer_as_last_hop();
  void deliver(Dispatcher::Result& result);
  void answer_with_failure(Dispatcher::Result& result);
  void answer_with(const Problem& problem, Duration retry_after = Duration::zero());
  void commit(std::unique_ptr<Answer> answer);
  void trade_logged_fields(Fields& fields, const config::Config& settings);
  void add_retry_fields(Fields& fields);
  void poll_relay();
  void end_broken_answer();
  void deliver_rest(Dispatcher::Result& result);
  void check_client();
  void end_at_drain_deadline();
  void break_off(const std::string& why);
  void abandon(Stop reason);
  void finish();

  Context context_;
  State state_ = State::routing;
  // It was answered at the drain's deadline. HTTP/2 needs another turn to send that, so it is not cut off.
  bool is_last_word_ = false;
  // These are boxed, as a request that waits has no relay and a long response no dispatcher.
  std::unique_ptr<Dispatcher> dispatcher_;
  std::unique_ptr<Relay> relay_;
  std::unique_ptr<const Resumption> resumption_;
  TimePoint half_closed_at_ = never;
};

}  // namespace retry_proxy
