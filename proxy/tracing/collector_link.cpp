#include "proxy/tracing/collector_link.hpp"

#include <utility>

#include "policies/retry/hint_forms.hpp"
#include "proxy/tracing/otlp_json.hpp"

namespace retry_proxy::tracing {
namespace {

using Verdict = CollectorLink::Verdict;

constexpr Duration patience_for_answer{10'000};
constexpr Duration longest_rest{4'000};
constexpr std::size_t largest_answer = 64 << 10;
constexpr int heads_of_one_run = 16;

RequestHead request_for(const config::Tracing& settings) {
  const config::Endpoint& endpoint = settings.endpoint;
  RequestHead head{.method = "POST", .target = endpoint.base_path, .authority = endpoint.authority};
  head.has_body = true;
  head.fields.add("Content-Type", "application/json");
  head.fields.add("User-Agent", "retry-proxy/" RETRY_PROXY_VERSION);
  if (!endpoint.authorization.empty()) head.fields.add("Authorization", endpoint.authorization);
  for (const auto& [name, value] : settings.headers)
    iequals(name, "Host") ? void(head.authority = value) : head.fields.set(name, value);
  return head;
}

const char* advice_on(int status) {
  if (status == 401 || status == 403) return "; check tracing.headers";
  if (status == 415) return "; it must take OTLP as JSON";
  return status == 404 || status == 405 || status / 100 == 3 ? "; check tracing.endpoint" : "";
}

Verdict verdict_of(const Failure& failure) {
  const char* advice = failure.fault == Fault::malformed ? "; is this its port for OTLP over HTTP?" : "";
  return {.fault = failure.text() + advice, .may_retry = true};
}

}  // namespace

CollectorLink::CollectorLink(Task& task, Network network, const config::Tracing& settings,
                             const TlsContext* tls)
    : task_(task),
      request_(request_for(settings)),
      dialer_(task, std::move(network), settings.endpoint.address, settings.tls, tls) {}

std::optional<Verdict> CollectorLink::post(std::string_view opening, std::string_view spans) {
  std::optional<Verdict> verdict = advance(opening, spans);
  if (!verdict || !call_) return verdict;
  // The collector may close an unused connection, which is no failure.
  const bool was_stale = !has_head_ && call_->failure().stale;
  const bool is_reusable = call_->leaves_wire_reusable();
  call_.reset();
  if (!is_reusable) wire_.reset();
  has_head_ = false;
  std::string().swap(body_);
  deadline_ = task_.now() + longest_rest;
  if (!was_stale) return verdict;
  task_.wake();
  return std::nullopt;
}

void CollectorLink::rest() {
  if (wire_ && !call_ && task_.reached_or_wake_at(deadline_)) wire_.reset();
}

std::optional<Verdict> CollectorLink::advance(std::string_view opening, std::string_view spans) {
  const bool is_reused = wire_.has_value();
  if (!wire_) {
    auto dialed = dialer_.poll();
    if (!dialed) return std::nullopt;
    if (!dialed->transport) return Verdict{.fault = std::move(dialed->fault), .may_retry = true};
    wire_.emplace(std::move(dialed->transport));
  }
  if (!call_) {
    request_.content_length = opening.size() + spans.size() + batch_closing.size();
    call_.emplace(*wire_, request_, largest_answer, is_reused);
    for (const std::string_view part : {opening, spans, batch_closing}) call_->write_body(part);
    call_->finish({});
    deadline_ = task_.now() + patience_for_answer;
  }
  call_->flush();
  if (auto verdict = read_response()) return verdict;
  if (!task_.reached_or_wake_at(deadline_)) return std::nullopt;
  if (has_head_) return judge(call_->response());
  return Verdict{.fault = "no answer within " + format_duration(patience_for_answer), .may_retry = true};
}

std::optional<Verdict> CollectorLink::read_response() {
  for (int heads = 0; !has_head_; ++heads) {
    if (heads == heads_of_one_run) {
      task_.wake_later();
      return std::nullopt;
    }
    const HeadStatus status = call_->read_head();
    if (status == HeadStatus::pending) return std::nullopt;
    if (status == HeadStatus::failed) return verdict_of(call_->failure());
    has_head_ = status == HeadStatus::final;
  }
  Piece piece = call_->read_body(nullptr);
  for (; piece.kind == Piece::data && body_.size() < largest_answer; piece = call_->read_body(nullptr))
    body_ += piece.bytes;
  return piece.kind == Piece::pending ? std::nullopt : std::optional(judge(call_->response()));
}

Verdict CollectorLink::judge(const ResponseHead& response) const {
  const int status = response.status;
  if (status / 100 == 2) {
    // A tracing system's own pages answer any path with 200.
    if (iequals(media_type(response.fields), "text/html"))
      return {.fault = "it answers with a web page; is this its port for OTLP over HTTP?"};
    return {.rejected = rejected_spans_in(body_)};
  }
  const auto now = std::chrono::floor<Duration>(std::chrono::system_clock::now());
  return {.fault = "status " + std::to_string(status) + advice_on(status),
          .may_retry = status == 429 || (status >= 502 && status <= 504),
          .hint = read_wait(response.fields.find("Retry-After").value_or(""), now)};
}

}  // namespace retry_proxy::tracing
