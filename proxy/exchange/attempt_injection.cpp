// What `fault` does to an attempt. An injected failure is never sent, but is judged as the real one would be,
// so that a rehearsal shows what an outage would.
#include "policies/grpc_status.hpp"
#include "policies/retry/named_faults.hpp"
#include "proxy/exchange/attempt.hpp"

namespace retry_proxy {
namespace {

constexpr const char* injection_mark = "injected by the fault setting";

// A request keeps the settings that it began with, but one that is held must not outlive the rehearsal's end.
const config::Injection* latest_fault_of(const Context& context) {
  const Route& own = *context.routes.back();
  const auto& routes = context.surroundings.table->routes;
  const auto latest = own.index < routes.size() && routes[own.index]->counters == own.counters
                          ? routes.begin() + static_cast<std::ptrdiff_t>(own.index)
                          : std::ranges::find(routes, own.counters, &Route::counters);
  return latest != routes.end() && (*latest)->settings->fault ? &*(*latest)->settings->fault : nullptr;
}

}  // namespace

void Attempt::draw_injection() {
  // A fallback upstream is spared, or failing over could not be rehearsed.
  const config::Injection* fault = plan_.run.leg().otherwise ? nullptr : latest_fault_of(context_);
  if (fault == nullptr || context_.surroundings.random.fraction() >= *fault->share) return;
  injection_ = std::make_unique<Injection>(Injection{*fault});
  context_.observer.on_injection(*fault);
}

Duration Attempt::injected_delay() const {
  return injection_ ? injection_->fault.delay.value_or(Duration{0}) : Duration{0};
}

bool Attempt::gets_past_injection() {
  const config::Injection& fault = injection_->fault;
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
    Problem problem{*fault.status, "proxy_internal_response", injection_mark};
    if (problem.status == 401 || problem.status == 403)
      problem.grpc_status = grpc_status_of_http(problem.status);
    Reply reply = context_.is_grpc ? make_reply(problem, context_.request) : make_reply(problem);
    response_.head = std::move(reply.head);
    response_.bytes = *reply.body;
    response_.is_grpc = context_.is_grpc;
    response_.ended = true;
    injection_->effect = Injected::failure;
    judge_response(true);
  }
  return injected() == Injected::delay;
}

}  // namespace retry_proxy
