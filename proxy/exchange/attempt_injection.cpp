// What `fault` does to an attempt. An injected failure is never sent, but is judged as the real one would be,
// so that a rehearsal shows what an outage would.
#include "policies/retry/named_faults.hpp"
#include "proxy/exchange/attempt.hpp"

namespace retry_proxy {
namespace {

constexpr const char* injection_mark = "injected by the fault setting";

}  // namespace

void Attempt::draw_injection() {
  // A fallback upstream is spared, or failing over could not be rehearsed.
  if (plan_.run.leg().otherwise || context_.surroundings.random.fraction() >= *route().fault->share) return;
  injected_ = Injected::delay;
  plan_.run.mark_injected(plan_.number);
  context_.observer.on_injection(*route().fault);
}

Duration Attempt::injected_delay() const {
  return injected_ != Injected::nothing ? route().fault->delay.value_or(Duration{0}) : Duration{0};
}

bool Attempt::gets_past_injection() {
  const config::Injection& fault = *route().fault;
  const Duration limit = route().timeouts.attempt.value_or(Duration::max());
  // An upstream would have taken the body, and one left unread would cost the client its connection.
  context_.body.read_ahead(context_.task);
  if (!context_.task.reached_or_wake_at(began_ + std::min(injected_delay(), limit))) return false;
  if (injected_delay() >= limit) {
    fail({Fault::attempt_timeout, injection_mark});
  } else if (fault.error) {
    stream_failed_ = route().retry.stream && fault.error == Fault::content_timeout;
    fail({*fault.error, injection_mark, may_follow_sending(*fault.error)});
  } else if (fault.status) {
    const Problem problem{*fault.status, "proxy_internal_response", injection_mark};
    Reply reply = context_.is_grpc ? make_reply(problem, context_.request) : make_reply(problem);
    response_.head = std::move(reply.head);
    response_.bytes = *reply.body;
    response_.is_grpc = context_.is_grpc;
    response_.ended = true;
    injected_ = Injected::failure;
    judge_response(true);
  }
  return injected_ == Injected::delay;
}

}  // namespace retry_proxy
