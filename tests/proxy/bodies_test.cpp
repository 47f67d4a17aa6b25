#include "tests/support/rig.hpp"

namespace retry_proxy::testing {
namespace {

std::string noise(std::size_t size, Random& random) {
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random.next());
  return bytes;
}

}  // namespace

TEST_CASE("every attempt gets the same bytes and trailers, wherever they were kept") {
  for (std::uint32_t seed = 0; seed < 20; ++seed) {
    Random random(seed);
    Rig rig("retry_config: {attempts: 99, backoff: fixed}\nlimits: {replay_memory: " +
            std::to_string(1 + random.below(400'000)) + "}");
    Client& client = rig.upload("PUT");
    std::string sent;
    for (int piece = 0; piece < 10; ++piece) {
      const std::string bytes = noise(1 + random.below(70'000), random);
      sent += bytes;
      client.send(bytes);
      if (random.below(3) == 0) rig.respond(503);
      if (random.below(2) == 0) rig.advance(1s);
    }
    client.end({{"Checksum", "1"}});
    rig.advance(1s);
    const bool is_same = rig.last_call().body == sent;
    CHECK(is_same);
    CHECK(rig.last_call().trailers.find("Checksum") == "1");
    CHECK(rig.replay.memory + rig.replay.disk == sent.size());
  }
}

TEST_CASE("a body over the limit goes whole, once") {
  for (const std::size_t size : {999, 1'000, 1'001}) {
    Rig rig("limits: {replay_body: 1000}");
    Client& client = rig.upload_whole("PUT", std::string(size, 'x'));
    CHECK(rig.last_call().body.size() == size);
    rig.respond(503);
    rig.advance(1s);
    CHECK(rig.calls() == (size > 1'000 ? 1 : 2));
    if (size > 1'000) CHECK(client.header("X-Retry-Stop") == "body_too_large");
  }
}

TEST_CASE("a body over the limit outlives a failed connect") {
  Rig rig("limits: {replay_body: 4}");
  rig.upstream.accepts_at_once = false;
  Client& client = rig.upload("POST");
  rig.last_call().fail({Fault::refused});
  for (const char* piece : {"abc", "def", "ghi"}) client.send(piece);
  client.end();
  rig.advance(1s);
  rig.last_call().fail({Fault::refused});
  rig.advance(2s);
  rig.last_call().accept();
  CHECK(rig.last_call().body == "abcdefghi");
  CHECK(rig.replay.memory == 0);
}

TEST_CASE("with nowhere to spill, the request still goes through") {
  Rig rig("limits: {replay_memory: 1}");
  rig.replay.folder = "/nonexistent";
  Client& client = rig.upload_whole("PUT", "whole");
  CHECK(rig.last_call().body == "whole");
  rig.respond(503);
  CHECK(client.header("X-Retry-Stop") == "body_too_large");
}

TEST_CASE("a body that breaks is never ended towards the upstream") {
  Rig rig;
  Client& client = rig.upload("PUT");
  client.send("half");
  client.cut();
  CHECK_FALSE(rig.last_call().finished);
  CHECK_FALSE(rig.last_call().is_open());
  CHECK(client.status() == 400);
  CHECK(client.header("X-Retry-Stop") == "not_retryable");
}

TEST_CASE("a slow reader holds the writer back, in both directions") {
  Rig rig;
  Client& client = rig.upload("PUT");
  Call& call = rig.last_call();
  call.begin_response(200);
  call.is_reading = client.is_reading = false;
  for (int piece = 0; piece < 100; ++piece) {
    client.send(std::string(10'000, 'u'));
    call.send(std::string(10'000, 'd'));
  }
  rig.settle();
  CHECK(call.body.size() == 20'000);
  CHECK(client.body.size() == 20'000);
  call.resume_reading();
  client.resume_reading();
  rig.settle();
  CHECK(call.body.size() == 1'000'000);
  CHECK(client.body.size() == 1'000'000);
}

TEST_CASE("a response of up to 64 KiB is held until whole, and a longer one streams") {
  for (const std::uint64_t length : {65'536, 65'537}) {
    Rig rig;
    Client& client = rig.request();
    rig.last_call().begin_response(200, {}, length);
    rig.last_call().send("start");
    rig.last_call().fail({Fault::closed_early});
    rig.advance(1s);
    CHECK(rig.calls() == (length == 65'536 ? 2 : 1));
    CHECK(client.body == (length == 65'536 ? "" : "start"));
    CHECK_FALSE(client.finished);
  }
}

TEST_CASE("a stream that stalls is broken off at the idle timeout") {
  Rig rig("timeouts: {idle: 1s}");
  Client& client = rig.request();
  rig.last_call().begin_response(200);
  for (int event = 0; event < 3; ++event) {
    rig.advance(999ms);
    rig.last_call().send("e");
  }
  rig.advance(999ms);
  CHECK(client.closes == 0);
  rig.advance(1ms);
  CHECK(client.closes == 1);
  CHECK(client.body == "eee");
  CHECK_FALSE(client.finished);
}

}  // namespace retry_proxy::testing
