#include "proxy/cli/demo/services.hpp"

#include <fmt/core.h>

#include "proxy/message/responder.hpp"

namespace retry_proxy::cli {

std::unique_ptr<Task> DemoService::serve(ClientStream& stream) {
  return std::make_unique<Responder>(loop_, stream, reply_to(stream.request(), loop_.now()));
}

Reply FlakyService::reply_to(const RequestHead& request, TimePoint now) {
  constexpr Duration outage{3'000};
  const int attempt = parse_number<int>(request.fields.find("X-Retry-Attempt").value_or("")).value_or(1);
  const std::string_view path = request.path();
  if (path == "/restart" && attempt == 1 && now > back_at_) back_at_ = now + outage;
  if (path == "/limited" && attempt == 1) {
    Reply reply = make_reply(429, "text/plain", "Slow down.\n");
    reply.head.fields.add("Retry-After", "1");
    return reply;
  }
  const bool fails =
      path == "/restart" ? now < back_at_ : path == "/down" || (path != "/limited" && attempt < 3);
  return make_reply(fails ? 503 : 200, "text/plain",
                    fmt::format("Attempt {} {}.\n", attempt, fails ? "failed" : "succeeded"));
}

Reply PlainService::reply_to(const RequestHead& /*request*/, TimePoint now) {
  return now < back_at_ ? make_reply(503, "text/plain", "Down.\n")
                        : make_reply(200, "text/plain", "Served.\n");
}

Reply LimitedService::reply_to(const RequestHead& /*request*/, TimePoint now) {
  if (now >= window_ends_) {
    window_ends_ = now + window;
    left_ = quota;
  }
  const bool has_room = left_ > 0;
  has_room ? --left_ : ++refusals_;
  Reply reply = make_reply(has_room ? 200 : 429, "text/plain", has_room ? "Served.\n" : "Slow down.\n");
  const auto reset = std::chrono::ceil<std::chrono::seconds>(window_ends_ - now).count();
  reply.head.fields.add("RateLimit-Policy", fmt::format(R"("requests";q={};w={})", quota, window.count()));
  reply.head.fields.add("RateLimit", fmt::format(R"("requests";r={};t={})", left_, reset));
  return reply;
}

}  // namespace retry_proxy::cli
