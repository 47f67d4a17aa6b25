#include "proxy/exchange/fallback.hpp"

namespace retry_proxy {
namespace {

class ResponseFallback final : public Fallback {
 public:
  explicit ResponseFallback(const config::FallbackResponse& response) {
    kind = "response";
    Reply reply = make_reply(response.status, "", response.body);
    for (const auto& header : response.headers) reply.head.fields.remove(header.name);
    for (const auto& [name, value] : response.headers) reply.head.fields.add(name, value);
    answer = std::make_unique<LocalAnswer>(std::move(reply));
  }

  bool poll() override { return true; }
};

class UpstreamFallback final : public Fallback {
 public:
  UpstreamFallback(Context& context, const Destination& destination, const Attempt::Plan& plan)
      :  // Its own timeouts.total, or it could never stand in for attempts that ran out of time.
        deadline_(Deadlines(context.request, context.record.began, destination.route.settings.timeouts,
                            context.task.now())
                      .for_attempts()),
        attempt_(std::make_unique<Attempt>(context, destination, plan)) {
    kind = "upstream";
  }

  bool poll() override {
    if (!attempt_->poll_until(deadline_)) return false;
    if (!attempt_->outcome().failed) {
      answer = std::move(attempt_);
    } else {
      error = attempt_->has_response() ? "status " + std::to_string(attempt_->head().status)
                                       : attempt_->failure().text();
    }
    return true;
  }

 private:
  TimePoint deadline_;
  std::unique_ptr<Attempt> attempt_;
};

}  // namespace

std::unique_ptr<Fallback> make_fallback(Context& context, const Route& route, Retrier& retrier) {
  const config::OnFailure& action = route.settings.on_failure;
  if (const auto* response = std::get_if<config::FallbackResponse>(&action)) {
    return std::make_unique<ResponseFallback>(*response);
  }
  if (!retrier.may_send_elsewhere()) return nullptr;
  if (const auto* other = std::get_if<config::FallbackUpstream>(&action)) {
    const Attempt::Plan plan{context.record.attempts + 1, retrier.is_always_resendable()};
    return std::make_unique<UpstreamFallback>(
        context, Destination{route, *other->upstream, *route.fallback_upstream}, plan);
  }
  if (const auto* command = std::get_if<config::FallbackCommand>(&action)) {
    return make_command_fallback(context, route, command->command, retrier.result());
  }
  return nullptr;
}

}  // namespace retry_proxy
