#pragma once

#include "policies/retry/request_run.hpp"
#include "proxy/exchange/answer.hpp"
#include "proxy/exchange/forwarding.hpp"
#include "proxy/exchange/held_response.hpp"

namespace retry_proxy {

// One try: a connection, the request, and enough of the response to judge it. If chosen it becomes the
// answer; destroying it cancels whatever is left.
class Attempt final : public Answer {
 public:
  struct Plan : Send {
    RequestRun& run;                // asked only until there is an outcome
    const Fields* range = nullptr;  // asks for the rest of a response that the client has begun to get
  };

  Attempt(Context& context, const Destination& destination, const Plan& plan);

  // True once there is an outcome, which is a timeout at the deadline.
  bool poll_until(TimePoint deadline);

  // For the run and for the log.
  AttemptEnd end() const;
  AttemptFacts facts() const;
  int number() const { return plan_.number; }
  // For a connection, before anything was sent.
  Elapsed time_queued() const;
  bool has_response() const { return state_ == State::answered; }
  bool is_in_flight() const { return state_ == State::awaiting_head || state_ == State::holding; }
  // Nothing is open, and the response is small enough to keep through a wait.
  bool is_cheap_to_keep() const { return !stream_ && response_.bytes.size() <= (4 << 10); }
  Injected injected() const { return injection_ ? injection_->effect : Injected::nothing; }
  bool client_stalled() const { return awaited_client_ && failure_.fault == Fault::idle_timeout; }
  // Leaves the attempt fit only to be destroyed.
  HeldResponse take_response() { return std::move(response_); }

  ResponseHead& head() override { return response_.head; }
  Piece read_body(Pipe* pipe) override;
  const Fields& trailers() const override {
    return response_.ended ? response_.trailers : stream_->trailers();
  }
  Pump::State continue_upload() override;
  Failure failure() const override { return stream_ ? stream_->failure() : failure_; }

 private:
  enum class State : std::uint8_t { paused, connecting, awaiting_head, holding, answered, failed };
  struct Injection {
    config::Injection fault;  // a copy, as a reload may free the settings that it came from
    Injected effect = Injected::delay;
  };

  void draw_injection();
  // False while it is delayed, and once it has been failed.
  bool gets_past_injection();
  Duration injected_delay() const;
  void connect_unless_held();
  bool may_lack_announced_body() const;
  bool awaits_start_of_body();
  void connect(bool fresh);
  void cover_if_stuck();
  void poll_lease();
  void poll_head();
  void forward_interim(ResponseHead& head);
  void turn_addresses(Fields& fields) const;
  void check_timeouts(Pump::State upload);
  void on_stream_failure();
  void fail(Failure failure);
  void poll_held_body();
  void fail_while_holding(Failure failure);
  void judge_response(bool uploaded);
  void report_to_balancer(int status, TimePoint when);
  Showing showing(int status) const;
  bool is_blameless() const;
  Booking& booking() { return lease_ ? lease_->booking() : booking_; }
  const config::Route& route() const { return destination_.route; }
  const config::Endpoint& endpoint() const { return destination_.upstream.endpoints[endpoint_]; }

  Context& context_;
  Destination destination_;
  Plan plan_;
  State state_ = State::paused;
  Stakes stakes_ = Stakes::once;
  TimePoint began_;
  TimePoint queued_until_ = TimePoint::min();
  std::size_t endpoint_ = 0;
  std::string address_;
  std::unique_ptr<Injection> injection_;  // null unless `fault` has taken it
  std::unique_ptr<Flight> flight_;        // while a pause must wait for it
  std::unique_ptr<Lease> lease_;          // while connecting
  Booking booking_;                       // from then on
  std::unique_ptr<UpstreamStream> stream_;
  std::optional<ReplayBody::Cursor> cursor_;
  Pump upload_;
  HeldResponse response_;
  Failure failure_;
  Outcome outcome_;
  std::size_t held_bytes_given_ = 0;
  int interim_heads_ = 0;
  bool needs_http1_ = false;  // the upstream has said so
  bool had_choice_ = false;
  bool uploads_tunnel_ = false;
  bool stream_failed_ = false;   // under `stream`, before any content
  bool awaited_client_ = false;  // it was last waiting for the client to send more of its body
};

}  // namespace retry_proxy
