#include "tests/codecs/http2_rigs.hpp"

#include "proxy/http2/client_connection.hpp"

namespace retry_proxy::testing {

FieldText text_of(const Fields& fields) {
  FieldText text(fields.lines());
  std::erase(text, '\r');
  return text;
}

Fields fields_from(std::string_view text) {
  Fields fields;
  while (!text.empty()) {
    std::string_view field = next_item(text, '\n');
    const std::string_view name = next_item(field, ':');
    fields.add(name, trim(field));
  }
  return fields;
}

FieldText request_fields(const std::string& method, const FieldText& more) {
  return ":method: " + method + "\n:scheme: http\n:authority: api.test\n:path: /a?b\n" + more;
}

void StreamUser::write(std::string_view bytes) {
  sink->write_body(bytes);
  run();
}

void StreamUser::finish(std::string_view last_fields) {
  sink->finish(fields_from(last_fields));
  run();
}

void StreamUser::resume_reading() {
  is_reading = true;
  run();
}

void StreamUser::run() {
  task->wake();
  peer.settle();
}

void StreamUser::look_at_bodies(bool has_head) {
  while (has_head && is_reading) {
    const Piece piece = source->read_body(nullptr);
    body += piece.bytes;
    if (piece.kind == Piece::data) continue;
    if (ending != Piece::pending) REQUIRE(piece.kind == ending);
    ending = piece.kind;
    break;
  }
  if (ending == Piece::end) trailers = text_of(source->trailers());
  sink->flush();
  backlog = sink->backlog();
}

void Handler::send_head(int status, Then then, std::string_view fields, std::optional<std::uint64_t> length) {
  const ResponseHead head{{fields_from(fields), length, then == Then::more}, status};
  status < 200 ? stream->send_interim(head) : stream->send_head(head);
  run();
}

void Handler::close() {
  std::exchange(stream, nullptr)->close();
  peer.settle();
}

ClientRig::ClientRig(Start start) {
  connection_ = http2::make_client_connection(loop, *this, peer.make_wire(), {.ip = "192.0.2.1"});
  peer.send_bytes(http2::client_preface);
  peer.send_frame(NGHTTP2_SETTINGS, 0, 0, "");
  if (start == Start::ready) peer.acknowledge_settings();
}

std::unique_ptr<Task> ClientRig::serve(ClientStream& stream) {
  Handler& handler = handlers.emplace_back(peer, next_id);
  next_id += 2;
  handler.source = handler.stream = &stream;
  handler.sink = &stream;
  handler.request = stream.request();
  handler.is_reading = handlers_read;
  auto task = std::make_unique<Chore>(loop, [&handler] {
    if (handler.stream == nullptr) return;
    handler.look_at_bodies(true);
    handler.presence = handler.stream->watch_presence();
  });
  handler.task = task.get();
  return task;
}

Handler& ClientRig::request(const std::string& method, Then then, const FieldText& more) {
  const std::size_t before = handlers.size();
  peer.send_fields(next_id, request_fields(method, more), then);
  REQUIRE(handlers.size() == before + 1);
  return handlers.back();
}

StreamUser& ClientRig::open_both_ways() {
  Handler& handler = request("POST", Then::more);
  handler.send_head(200, Then::more);
  return handler;
}

void ClientRig::begin_drain() {
  draining_ = true;
  connection_->wake();
  peer.settle();
}

void Caller::look() {
  if (!stream) return;
  while (status != HeadStatus::final && (status = stream->read_head()) == HeadStatus::interim)
    interim.push_back(stream->response().status);
  if (status == HeadStatus::final) response = stream->response();
  look_at_bodies(status == HeadStatus::final);
  if (status == HeadStatus::failed || ending == Piece::broken) failure = stream->failure();
}

void Caller::cancel() {
  stream.reset();
  peer.settle();
}

UpstreamRig::UpstreamRig(Start start, Timeout dead_after)
    : connection(std::make_shared<http2::UpstreamConnection>(
          loop, peer.make_wire(), http2::UpstreamConnection::Settings{header_limit, idle_timeout, dead_after},
          [this] { ++changes; })) {
  peer.settle();
  if (start == Start::before_settings) return;
  peer.send_frame(NGHTTP2_SETTINGS, 0, 0, "");
  peer.acknowledge_settings();
}

RequestHead UpstreamRig::head_of(const std::string& method, Then then) {
  return {{.has_body = then == Then::more}, method, "/a?b", "api.test"};
}

Caller& UpstreamRig::open(const RequestHead& request) {
  Caller& caller = callers.emplace_back(peer, static_cast<std::int32_t>(2 * callers.size() + 1));
  caller.own_task = std::make_unique<Chore>(loop, [&caller] { caller.look(); });
  caller.task = caller.own_task.get();
  caller.stream = connection->open(*caller.task, request);
  caller.source = caller.stream.get();
  caller.sink = caller.stream.get();
  return caller;
}

Caller& UpstreamRig::call(const std::string& method, Then then) {
  Caller& caller = open(head_of(method, then));
  caller.run();
  return caller;
}

void UpstreamRig::complete_a_call() {
  Caller& caller = call();
  peer.send_fields(caller.id, ":status: 200", Then::end);
  REQUIRE(caller.ending == Piece::end);
  caller.cancel();
}

StreamUser& UpstreamRig::open_both_ways() {
  Caller& caller = call("POST", Then::more);
  peer.send_fields(caller.id, ":status: 200", Then::more);
  return caller;
}

}  // namespace retry_proxy::testing
