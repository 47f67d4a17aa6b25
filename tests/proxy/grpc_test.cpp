#include "proxy/message/grpc.hpp"

#include "proxy/cli/reports/question.hpp"
#include "proxy/cli/reports/verdict.hpp"
#include "tests/support/rig.hpp"

// How a gRPC or gRPC-Web call is retried, and how it ends.
namespace retry_proxy::testing {
namespace {

const std::string native_grpc = "application/grpc";
const std::string grpc_web = "application/grpc-web+proto";
const std::string grpc_web_text = "application/grpc-web-text";
const std::string retrying_grpc = "retry_config: {idempotent: true, backoff: fixed, initial_delay: 1s}\n";

std::string grpc_frame(const std::string& content, char flags = 0) {
  std::string frame(1, flags);
  for (const int shift : {24, 16, 8, 0}) frame += static_cast<char>(content.size() >> shift);
  return frame + content;
}

const std::string web_status_of_cut =
    grpc_frame("grpc-status: 14\r\ngrpc-message: the response broke off: connection reset\r\n", '\x80');

Client& start_grpc(Rig& rig, const std::string& type = native_grpc, Headers headers = {}) {
  headers.emplace_back("Content-Type", type);
  Client& client = rig.upload_whole("POST", grpc_frame("ask"), headers);
  client.request.version = type == native_grpc ? "2" : "1.1";
  return client;
}

Client& begin_grpc_answer(Rig& rig, const std::string& type, const std::string& bytes) {
  Client& client = start_grpc(rig, type);
  rig.last_call().begin_response(200, {{"Content-Type", type}});
  if (!bytes.empty()) rig.last_call().send(bytes);
  rig.settle();
  return client;
}

void fail_grpc(Rig& rig, const Failure& failure = {Fault::reset}) {
  rig.last_call().fail(failure);
  rig.settle();
}

}  // namespace

TEST_CASE("the form of gRPC is told by the whole of its content type") {
  const auto form = [](const std::string& type) { return grpc_form_of(fields_of({{"Content-Type", type}})); };
  CHECK(form("application/grpc") == GrpcForm::native);
  CHECK(form("Application/GRPC+json; a=b") == GrpcForm::native);
  CHECK(form("application/grpc-web") == GrpcForm::web);
  CHECK(form("application/grpc-web-text+proto") == GrpcForm::web_text);
  CHECK(form("application/grpc-webby") == GrpcForm::none);
  CHECK(form("application/json") == GrpcForm::none);
}

TEST_CASE("the message of a gRPC status is percent-encoded") {
  Fields fields;
  add_grpc_status(fields, 14, " 50% off\r\ncaf\xc3\xa9 ");
  CHECK(fields.lines() == "grpc-status: 14\r\ngrpc-message: %2050%25 off%0D%0Acaf%C3%A9%20\r\n");
}

TEST_CASE("a gRPC retry says how many came before it and how long it has left") {
  for (const int by_client : {0, 2}) {
    Rig rig(retrying_grpc + "timeouts: {total: 4s}");
    Headers headers{{"grpc-timeout", "5S"}};
    if (by_client > 0) headers.emplace_back("grpc-previous-rpc-attempts", std::to_string(by_client));
    const Client& client = start_grpc(rig, native_grpc, headers);
    CHECK(rig.last_call().request->fields.contains("grpc-previous-rpc-attempts") == (by_client > 0));
    CHECK(rig.last_call().header("grpc-timeout") == "5S");
    for (const int retry : {1, 2}) {
      rig.respond(200, "", {{"grpc-status", "14"}});
      rig.advance(1s);
      CHECK(rig.last_call().header("grpc-previous-rpc-attempts") == std::to_string(by_client + retry));
      CHECK(rig.last_call().header("grpc-timeout") == std::to_string(5'000 - 1'000 * retry) + "m");
      CHECK(rig.last_call().header("X-Retry-Attempt") == std::to_string(retry + 1));
    }
    rig.respond(200, "", {{"grpc-status", "0"}});
    CHECK(client.header("grpc-previous-rpc-attempts") == std::to_string(by_client + 2));
  }
}

TEST_CASE("only a gRPC call that was retried is told of previous attempts") {
  Rig rig(retrying_grpc);
  const Client& call = start_grpc(rig);
  rig.respond(200, "", {{"grpc-status", "0"}});
  CHECK(call.header("grpc-previous-rpc-attempts").empty());

  const Client& plain = rig.request();
  rig.respond(503);
  rig.advance(1s);
  CHECK(rig.last_call().header("grpc-previous-rpc-attempts").empty());
  rig.respond(200);
  CHECK(plain.header("grpc-previous-rpc-attempts").empty());
}

TEST_CASE("a first attempt that had to wait says what is left of grpc-timeout") {
  for (const auto& [given, left] : Headers{{"2S", "1700m"}, {"1000H", "3599999S"}, {"soon", "soon"}}) {
    Rig rig;
    rig.upstream.accepts_at_once = false;
    start_grpc(rig, native_grpc, {{"grpc-timeout", given}});
    rig.advance(300ms);
    rig.last_call().accept();
    CHECK(rig.last_call().header("grpc-timeout") == left);
  }
}

TEST_CASE("a pushback that is no count of milliseconds forbids a retry, and explain says so too") {
  for (const std::string value : {"-1", "soon", "", "1.5", "2s", "2147483648"}) {
    CAPTURE(value);
    Rig rig(retrying_grpc);
    const Client& client = start_grpc(rig);
    rig.last_call().begin_response(200);
    rig.last_call().end({{"grpc-status", "14"}, {"grpc-retry-pushback-ms", value}});
    rig.advance(1min);
    CHECK(rig.calls() == 1);
    CHECK(client.header("X-Retry-Stop") == "upstream_said_no");
    CHECK(client.trailers.find("grpc-retry-pushback-ms") == value);

    cli::ExplainArguments arguments;
    arguments.status = 200;
    arguments.response_headers = {"grpc-status: 14", "grpc-retry-pushback-ms: " + value};
    const auto question = std::get<cli::Question>(cli::read_question(arguments));
    CHECK(cli::judge(question, rig.configuration()->routes.front(), nullptr).stop == Stop::upstream_said_no);
  }
}

TEST_CASE("a negative pushback stops further hedges, and lets the one in flight finish") {
  Rig rig("retry_config: {idempotent: true, attempts: 5, hedge: {after: 100ms, max: 3}}");
  const Client& client = start_grpc(rig);
  rig.advance(100ms);
  REQUIRE(rig.calls() == 2);
  CHECK(rig.last_call().header("grpc-previous-rpc-attempts") == "1");
  rig.respond(200, "", {{"grpc-status", "14"}, {"grpc-retry-pushback-ms", "-1"}});
  rig.advance(1s);
  REQUIRE(rig.upstream.calls[0].is_open());
  rig.upstream.calls[0].respond(200, "", {{"grpc-status", "14"}});
  rig.advance(1min);
  CHECK(rig.calls() == 2);
  CHECK(client.header("X-Retry-Stop") == "upstream_said_no");
}

TEST_CASE("a failure is the same gRPC status before and after the head, and the one that explain names") {
  const std::vector<std::pair<Failure, std::string>> cases{{{Fault::closed_early}, "14"},
                                                           {{Fault::connect_timeout}, "14"},
                                                           {{Fault::idle_timeout}, "4"},
                                                           {{Fault::headers_too_large}, "8"},
                                                           {{.fault = Fault::reset, .reset_code = 0}, "13"},
                                                           {{.fault = Fault::reset, .reset_code = 8}, "1"}};
  for (const auto& [failure, status] : cases) {
    Rig rig("retry_config: {attempts: 1}");
    const Client& before = start_grpc(rig);
    fail_grpc(rig, failure);
    CHECK(before.header("grpc-status") == status);
    const Client& after = begin_grpc_answer(rig, native_grpc, grpc_frame("one"));
    fail_grpc(rig, failure);
    CHECK(after.trailers.find("grpc-status") == status);
    CHECK(after.closes == 1);
  }
  cli::ExplainArguments arguments;
  arguments.error = "connect timeout";
  arguments.request_headers = {"Content-Type: application/grpc"};
  const Rig rig("retry_config: {attempts: 1}");
  const auto question = std::get<cli::Question>(cli::read_question(arguments));
  CHECK(cli::judge(question, rig.configuration()->routes.front(), nullptr).then ==
        "the client gets the gRPC status unavailable");
}

TEST_CASE("a server that cancels a call at its deadline is reported as the deadline") {
  for (const bool has_head : {false, true}) {
    Rig rig;
    const Client& client = start_grpc(rig, native_grpc, {{"grpc-timeout", "1S"}});
    if (has_head) rig.last_call().begin_response(200);
    rig.advance(999ms);
    fail_grpc(rig, {.fault = Fault::reset, .reset_code = 8});
    CHECK((has_head ? client.trailers : client.heads.at(0).fields).find("grpc-status") == "4");
  }
}

TEST_CASE("a gRPC body that is cut at any byte gives its whole messages and then a status") {
  const std::string first = grpc_frame("first", 1);
  const std::string two = first + grpc_frame("");
  const std::string body = two + grpc_frame("third");
  for (const std::string& type : {native_grpc, grpc_web}) {
    for (std::size_t size = 0; size < body.size(); ++size) {
      CAPTURE(size);
      Rig rig;
      const Client& client = begin_grpc_answer(rig, type, "");
      for (std::size_t at = 0; at < size; at += 3)
        rig.last_call().send(body.substr(at, std::min<std::size_t>(3, size - at)));
      rig.settle();
      const std::string whole = size >= two.size() ? two : (size >= first.size() ? first : "");
      CHECK(client.body == whole);
      fail_grpc(rig);
      CHECK(client.got_whole_response());
      CHECK(client.body == whole + (type == grpc_web ? web_status_of_cut : ""));
      CHECK(client.trailers.contains("grpc-status") == (type == native_grpc));
    }
  }
}

TEST_CASE("gRPC-Web in base64 gets its status in base64, wherever the server padded") {
  const std::string status =
      "gAAAAElncnBjLXN0YXR1czogMTQNCmdycGMtbWVzc2FnZTogdGhlIHJlc3BvbnNlIGJyb2tlIG9mZjogY29ubmVjdGlvbiByZXNldA"
      "0K";
  for (const std::string whole : {"", "AAAAAAJoaQ==", "AAAAAAI=aGk=", "AAAAAAT7//4v"}) {
    for (const std::string part : {"", "A", "AAAAAAJo", "AAAAAAJoaQ="}) {
      Rig rig;
      const Client& client = begin_grpc_answer(rig, grpc_web_text, whole + part);
      fail_grpc(rig);
      CHECK(client.body == whole + status);
      CHECK(client.got_whole_response());
    }
  }
}

TEST_CASE("gRPC-Web that has its trailers gets no second status") {
  Rig rig;
  const std::string body = grpc_frame("one") + grpc_frame("grpc-status: 0\r\n", '\x80');
  const Client& client = begin_grpc_answer(rig, grpc_web, body);
  fail_grpc(rig);
  CHECK(client.body == body);
  CHECK(client.got_whole_response());
}

TEST_CASE("gRPC-Web that no status can follow is passed on as it comes, and is broken off") {
  const std::string large = grpc_frame(std::string((64 << 10) + 1, 'x')).substr(0, 100);
  for (const auto& [type, bytes] : Headers{{grpc_web, large},
                                           {grpc_web, "<html>"},
                                           {grpc_web_text, "<html>"},
                                           {grpc_web_text, "===="},
                                           {grpc_web_text, "AAAAAAJoaQAA"}}) {
    Rig rig;
    const Client& client = begin_grpc_answer(rig, type, bytes);
    CHECK(client.body == bytes);
    fail_grpc(rig);
    CHECK_FALSE(client.got_whole_response());
    CHECK(client.closes == 1);
  }
}

TEST_CASE("no status is added to a compressed body, or for a client that may not read trailers") {
  Rig rig;
  const Client& web = start_grpc(rig, grpc_web);
  rig.last_call().begin_response(200, {{"Content-Type", grpc_web}, {"Content-Encoding", "gzip"}});
  fail_grpc(rig);
  CHECK(web.closes == 1);
  CHECK_FALSE(web.got_whole_response());

  const Client& on_http1 = rig.upload_whole("POST", "ask", {{"Content-Type", native_grpc}});
  rig.last_call().begin_response(200);
  fail_grpc(rig);
  CHECK(on_http1.closes == 1);
  CHECK_FALSE(on_http1.got_whole_response());
}

TEST_CASE("a status can follow a large message, even in a response that stated its length") {
  Rig rig;
  const std::string large = grpc_frame(std::string(100'000, 'x'));
  const Client& client = start_grpc(rig, grpc_web);
  rig.last_call().begin_response(200, {{"Content-Type", grpc_web}}, 200'000);
  rig.last_call().send(large.substr(0, 50'000));
  rig.last_call().send(large.substr(50'000));
  fail_grpc(rig);
  CHECK_FALSE(client.heads.at(0).content_length);
  CHECK(client.body == large + web_status_of_cut);
}

TEST_CASE("a gRPC body that ends properly inside a message is passed on as it is") {
  Rig rig;
  const std::string part = grpc_frame("message").substr(0, 8);
  const Client& client = begin_grpc_answer(rig, native_grpc, part);
  rig.last_call().end({{"grpc-status", "0"}});
  rig.settle();
  CHECK(client.body == part);
  CHECK(client.trailers.find("grpc-status") == "0");
}

TEST_CASE("a gRPC stream is idle only when no byte comes, and then ends with a status") {
  Rig rig("timeouts: {idle: 1s}");
  const Client& client = begin_grpc_answer(rig, native_grpc, "");
  for (const char byte : grpc_frame("slow")) {
    rig.advance(900ms);
    rig.last_call().send(std::string(1, byte));
    rig.settle();
  }
  rig.advance(1s);
  CHECK(client.body == grpc_frame("slow"));
  CHECK(client.trailers.find("grpc-status") == "4");
  CHECK_FALSE(rig.last_call().is_open());
}

TEST_CASE("a gRPC stream that outlasts a drain ends as unavailable") {
  Rig rig;
  const Client& client = begin_grpc_answer(rig, native_grpc, grpc_frame("one"));
  rig.begin_drain(1s);
  rig.advance(1s);
  CHECK(client.trailers.lines() == "grpc-status: 14\r\ngrpc-message: the proxy is shutting down\r\n");
  CHECK(client.closes == 1);
  CHECK_FALSE(rig.last_call().is_open());
}

TEST_CASE("the proxy's own error is a status in the form of gRPC-Web that the client reads") {
  const auto type_of_error = [](const std::string& type, const Headers& headers) {
    Rig rig("retry_config: {attempts: 1}");
    const Client& client = start_grpc(rig, type, headers);
    fail_grpc(rig);
    CHECK(client.status() == 200);
    CHECK(client.header("grpc-status") == "14");
    CHECK(client.header("grpc-message") == "connection reset");
    return client.header("Content-Type");
  };
  CHECK(type_of_error(grpc_web, {}) == "application/grpc-web");
  CHECK(type_of_error(grpc_web_text, {}) == grpc_web_text);
  CHECK(type_of_error(grpc_web, {{"Accept", grpc_web_text}}) == grpc_web_text);
}

TEST_CASE("http2: true is suggested only where its lack may be why a gRPC call failed") {
  const auto suggests = [](const std::string& upstream, Fault fault) {
    Rig rig("upstream: " + upstream + "\nretry_config: {attempts: 1}");
    const Client& client = start_grpc(rig);
    fail_grpc(rig, {fault});
    return client.header("grpc-message").find("http2: true") != std::string::npos;
  };
  for (const Fault fault : {Fault::malformed, Fault::closed_early, Fault::reset})
    CHECK(suggests("http://a", fault));
  CHECK(suggests("{url: 'https://a', http2: false}", Fault::reset));
  CHECK_FALSE(suggests("http://a", Fault::refused));
  CHECK_FALSE(suggests("https://a", Fault::reset));
  CHECK_FALSE(suggests("{url: 'http://a', http2: true}", Fault::reset));
}

TEST_CASE("a gRPC call is counted and logged by the status that its client gets") {
  const auto counted_after = [](const std::string& type, const std::function<void(Call&, Client&)>& ending) {
    Rig rig("retry_config: {attempts: 1}");
    Client& client = start_grpc(rig, type);
    ending(rig.last_call(), client);
    rig.advance(1s);
    const RouteCounts counts = rig.counts();
    REQUIRE(counts.grpc_calls.total() == 1);
    std::string label(counts.grpc_calls.begin()->first);
    CHECK(rig.log.empty() == (label == "OK"));
    for (const std::string& line : rig.log) CHECK(line.find(" grpc=" + label) != std::string::npos);
    return label;
  };
  const auto streamed = [](const std::string& type, const std::string& body, const Headers& trailers = {}) {
    return [=](Call& call, Client&) {
      call.begin_response(200, {{"Content-Type", type}});
      for (const char byte : body) call.send({byte});
      call.end(trailers);
    };
  };
  const std::string message = grpc_frame("one");
  CHECK(counted_after(native_grpc, streamed(native_grpc, message, {{"grpc-status", "0"}})) == "OK");
  CHECK(counted_after(native_grpc, streamed(native_grpc, message, {{"grpc-status", "15"}})) == "DATA_LOSS");
  CHECK(counted_after(native_grpc, streamed(native_grpc, message, {{"grpc-status", "99"}})) == "UNKNOWN");
  CHECK(counted_after(native_grpc, streamed(native_grpc, message)) == "UNKNOWN");
  CHECK(counted_after(native_grpc, [](Call& call, Client&) {
          call.respond(200, "", {{"grpc-status", "5"}});
        }) == "NOT_FOUND");
  CHECK(counted_after(native_grpc, [](Call& call, Client&) { call.respond(401); }) == "UNAUTHENTICATED");
  CHECK(counted_after(native_grpc, [](Call& call, Client&) { call.fail({Fault::reset}); }) == "UNAVAILABLE");
  CHECK(counted_after(native_grpc, [](Call&, Client& client) { client.become(Presence::gone); }) ==
        "CANCELLED");
  CHECK(counted_after(native_grpc, [&](Call& call, Client&) {
          call.begin_response(200);
          call.send(message);
          call.fail({.fault = Fault::reset, .reset_code = 11});
        }) == "RESOURCE_EXHAUSTED");

  const std::string web_body =
      message + grpc_frame("grpc-message: grpc-status: 1\r\nGrpc-Status:7\r\n", '\x80');
  CHECK(counted_after(grpc_web, streamed(grpc_web, web_body)) == "PERMISSION_DENIED");
  CHECK(counted_after(grpc_web, [&](Call& call, Client&) {
          call.respond(200, web_body, {{"Content-Type", grpc_web}});
        }) == "PERMISSION_DENIED");
  CHECK(counted_after(grpc_web_text, streamed(grpc_web_text, "gAAAAA9ncnBjLXN0YXR1czowDQo=")) == "OK");
}

TEST_CASE("a gRPC call whose client leaves before it is sent the status counts as cancelled") {
  for (const Duration left_after : {0ms, 1'000ms}) {
    Rig rig("timeouts: {idle: 1s}");
    Client& client = start_grpc(rig);
    client.is_reading = false;
    rig.last_call().begin_response(200);
    rig.last_call().send(grpc_frame("one"));
    rig.last_call().end({{"grpc-status", "0"}});
    rig.settle();
    // The second leaves in the very turn in which its idle time is up.
    client.is_closed = true;
    client.presence = Presence::gone;
    if (left_after == 0ms) client.wake();
    rig.advance(left_after);
    REQUIRE(client.closes == 1);
    CHECK(rig.counts().grpc_calls.begin()->first == "CANCELLED");
  }
}

TEST_CASE("a gRPC call that its client cancels just before the deadline counts as having passed it") {
  for (const Duration left_after : {800ms, 950ms}) {
    Rig rig;
    Client& client = start_grpc(rig, native_grpc, {{"grpc-timeout", "1S"}});
    rig.advance(left_after);
    client.become(Presence::gone);
    rig.settle();
    CHECK(rig.counts().grpc_calls.begin()->first ==
          (left_after == 950ms ? "DEADLINE_EXCEEDED" : "CANCELLED"));
  }
}

}  // namespace retry_proxy::testing
