#include "proxy/upstream/health_probe.hpp"

#include "policies/grpc_status.hpp"
#include "proxy/http1/upstream_call.hpp"
#include "proxy/http2/upstream_connection.hpp"
#include "proxy/upstream/egress.hpp"
#include "proxy/upstream/egress_dial.hpp"

namespace retry_proxy {
namespace {

using Verdict = HealthProbe::Verdict;

constexpr std::size_t largest_reply = 64 << 10;
constexpr int heads_of_one_turn = 16;
// A gRPC message begins with a flag for compression and four bytes of length.
constexpr std::size_t grpc_prefix_size = 5;
// This is a HealthCheckResponse whose first field, `status`, is SERVING.
constexpr std::string_view serving = "\x08\x01";

// Returns a HealthCheckRequest, whose one field is the service's name, with its prefix.
std::string grpc_question(const std::string& service) {
  std::string message;
  if (!service.empty()) {
    message = "\x0a";
    std::size_t size = service.size();
    for (; size >= 0x80; size >>= 7) message += static_cast<char>(size | 0x80);
    message.append(1, static_cast<char>(size)).append(service);
  }
  std::string prefix(1, '\0');
  for (const int shift : {24, 16, 8, 0}) prefix += static_cast<char>(message.size() >> shift);
  return prefix + message;
}

Alpn offer_for(const HealthProbe::Subject& subject) {
  if (subject.upstream.http2 == config::Http2::always) return Alpn::http2;
  return subject.upstream.http2 == config::Http2::automatic && subject.tls != nullptr ? Alpn::either
                                                                                      : Alpn::http1;
}

Verdict verdict_of(const Failure& failure) {
  return {failure.text(), failure.fault == Fault::out_of_resources};
}

}  // namespace

HealthProbe::HealthProbe(Task& task, const Network& network, const Subject& subject,
                         const SocketAddress& address)
    : task_(task), subject_(subject), deadline_(task.now() + check().timeout) {
  const config::Endpoint& endpoint = subject.endpoint;
  const Alpn offer = offer_for(subject);
  dial_ = endpoint.proxy ? std::make_unique<EgressDial>(network, task, address,
                                                        EgressDial::Way{*endpoint.proxy, endpoint.address,
                                                                        subject.tls, offer, is_forwarded()})
                         : network.dial(task, address, subject.tls, offer);
}

HealthProbe::~HealthProbe() = default;

std::optional<Verdict> HealthProbe::poll() {
  std::optional<Verdict> verdict;
  if (!stream_) verdict = connect();
  if (stream_) stream_->flush();
  if (stream_ && !has_head_) verdict = read_head();
  if (has_head_ && !verdict) verdict = read_body();
  if (verdict || !task_.reached_or_wake_at(deadline_)) return verdict;
  return Verdict{"no answer within " + format_duration(check().timeout)};
}

std::optional<Verdict> HealthProbe::connect() {
  if (!http2_) {
    const IoStatus status = dial_->poll();
    if (status == IoStatus::blocked) return std::nullopt;
    if (status != IoStatus::ok) return verdict_of(dial_->failure);
    if (dial_->chose_http2 || offer_for(subject_) == Alpn::http2) {
      http2_ = std::make_shared<http2::UpstreamConnection>(
          task_.loop(), dial_->take_wire(),
          http2::UpstreamConnection::Settings{largest_reply, check().timeout},
          [&task = task_] { task.wake(); });
    } else if (check().grpc) {
      return Verdict{"it does not speak HTTP/2"};
    } else {
      wire_.emplace(std::move(dial_->transport));
    }
  }
  if (http2_ && http2_->has_ended()) return verdict_of(http2_->failure());
  if (!http2_ || http2_->is_ready()) send_request();
  return std::nullopt;
}

void HealthProbe::send_request() {
  const config::Endpoint& endpoint = subject_.endpoint;
  RequestHead head{.method = check().grpc ? "POST" : "GET",
                   .target = check().path.value_or("/grpc.health.v1.Health/Check"),
                   .authority = endpoint.authority,
                   .secure = endpoint.tls};
  head.has_body = check().grpc.has_value();
  head.fields.add("User-Agent", "retry-proxy-health-check");
  if (!endpoint.authorization.empty()) head.fields.add("Authorization", endpoint.authorization);
  for (const auto& [name, value] : subject_.upstream.headers) {
    head.fields.remove(name);
    if (value) iequals(name, "Host") ? void(head.authority = *value) : head.fields.add(name, *value);
  }
  if (check().grpc) head.fields.set("Content-Type", "application/grpc");
  if (is_forwarded()) {
    // The proxy's cache would answer for an endpoint that has gone.
    if (!head.fields.contains("Cache-Control")) head.fields.add("Cache-Control", "no-cache");
    head = forwarded_request(std::move(head), endpoint.address, *endpoint.proxy);
  }
  stream_ = http2_ ? http2_->open(task_, head)
                   : std::make_unique<http1::UpstreamCall>(*wire_, head, largest_reply, false);
  if (!check().grpc) return;
  stream_->write_body(grpc_question(*check().grpc));
  stream_->finish({});
}

std::optional<Verdict> HealthProbe::read_head() {
  for (int heads = 0; heads < heads_of_one_turn; ++heads) {
    const HeadStatus status = stream_->read_head();
    if (status == HeadStatus::pending) return std::nullopt;
    if (status == HeadStatus::failed) return verdict_of(stream_->failure());
    if (status == HeadStatus::interim) continue;
    has_head_ = true;
    if (is_forwarded()) {
      if (const auto refusal = egress_failure_in(stream_->response(), *subject_.endpoint.proxy, false))
        return verdict_of(*refusal);
    }
    const int code = stream_->response().status;
    if (code < 200 || code >= (check().grpc ? 201 : 400)) return Verdict{"status " + std::to_string(code)};
    return std::nullopt;
  }
  task_.wake_later();
  return std::nullopt;
}

// An HTTP check's body is read too, since closing on unread bytes resets the connection, which servers log.
std::optional<Verdict> HealthProbe::read_body() {
  Piece piece = stream_->read_body(nullptr);
  for (; piece.kind == Piece::data && body_.size() < largest_reply; piece = stream_->read_body(nullptr))
    body_ += piece.bytes;
  if (!check().grpc) {
    if (piece.kind == Piece::pending && task_.now() < deadline_) return std::nullopt;
    return Verdict{};
  }
  if (piece.kind == Piece::pending) return std::nullopt;
  if (piece.kind == Piece::broken) return verdict_of(stream_->failure());
  if (piece.kind != Piece::end) return Verdict{"its reply is too large"};
  const Fields& ending = stream_->trailers().empty() ? stream_->response().fields : stream_->trailers();
  const int status = parse_number<int>(ending.find("grpc-status").value_or("")).value_or(-1);
  if (status != 0) return Verdict{"gRPC status " + std::string(grpc_status_name(status))};
  const bool is_serving =
      body_.size() > grpc_prefix_size && body_.substr(grpc_prefix_size).starts_with(serving);
  return Verdict{is_serving ? "" : "it is not serving"};
}

}  // namespace retry_proxy
