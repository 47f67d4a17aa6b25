#include "tests/support/rig.hpp"

namespace retry_proxy::testing {
namespace {

std::string noise(std::size_t size, Random& random) {
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random.next());
  return bytes;
}

constexpr std::size_t body_piece = Spill::piece_size;

// Returns what was sent.
std::string send_pieces(Client& client, std::size_t size, std::uint32_t seed = 1) {
  Random random(seed);
  const std::string pattern = noise(body_piece, random);
  std::string sent;
  while (sent.size() < size) {
    const std::string bytes = (std::to_string(sent.size()) + pattern).substr(0, body_piece);
    sent += bytes;
    client.send(bytes);
  }
  client.end();
  return sent;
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
    CHECK(rig.replay.memory + rig.replay.disk >= sent.size());
    CHECK(rig.replay.memory <= rig.configuration()->limits.replay_memory);
  }
}

TEST_CASE("a body in memory claims all the room that it takes, and takes no more than its length") {
  for (const auto length : {std::optional<std::uint64_t>(), std::optional<std::uint64_t>(1'001)}) {
    Rig rig;
    Client& client = rig.upload("PUT", {}, length);
    client.send(std::string(1'000, 'x'));
    client.send("y");
    client.end();
    rig.settle();
    CHECK(rig.replay.memory == length.value_or(2'000));
    rig.respond(200);
    CHECK(rig.replay.memory == 0);
  }
}

TEST_CASE("a slow disk holds the client back, and the retry still gets every byte") {
  Rig rig("limits: {replay_memory: 1}");
  rig.disk->hang();
  const std::string sent = send_pieces(rig.upload("PUT"), 3 << 20);
  rig.advance(SpillDisk::patience - 1ms);
  CHECK(rig.last_call().body.size() == body_piece + Spill::largest_buffer);
  rig.disk->recover();
  rig.respond(503);
  rig.advance(1s);
  REQUIRE(rig.calls() == 2);
  for (const Call& call : rig.upstream.calls) CHECK((call.finished && call.body == sent));
}

TEST_CASE("a body that fits its buffers is sent and resent with no help from the disk") {
  Rig rig;
  rig.disk->hang();
  const std::string sent = send_pieces(rig.upload("PUT"), 512 << 10);
  rig.respond(503);
  rig.advance(1s);
  REQUIRE(rig.calls() == 2);
  for (const Call& call : rig.upstream.calls) CHECK((call.finished && call.body == sent));
}

TEST_CASE("a hung disk costs one wait, and then only the retries of large bodies") {
  Rig rig;
  rig.disk->hang();
  for (const Duration wait : {SpillDisk::patience, Duration{0}}) {
    Client& client = rig.upload("PUT");
    const std::string sent = send_pieces(client, 2 << 20);
    rig.advance(wait);
    CHECK((rig.last_call().finished && rig.last_call().body == sent));
    CHECK(rig.replay.memory + rig.replay.disk == 0);
    rig.respond(503);
    CHECK(client.header("X-Retry-Stop") == "body_too_large");
  }
  rig.disk->recover();
  const std::string sent = send_pieces(rig.upload("PUT"), 2 << 20);
  rig.respond(503);
  rig.advance(1s);
  CHECK((rig.calls() == 4 && rig.last_call().body == sent));
}

TEST_CASE("a request that waits loses nothing to a hung disk") {
  Rig rig("retry_config: {backoff: fixed, initial_delay: 20s}");
  rig.disk->hang();
  Client& client = rig.upload("PUT");
  rig.respond(503);
  const std::string sent = send_pieces(client, 2 << 20);
  rig.advance(2 * SpillDisk::patience);
  CHECK(rig.replay.disk == body_piece + Spill::largest_buffer);
  rig.disk->recover();
  rig.settle();
  CHECK(client.unread.empty());
  rig.advance(20s);
  CHECK((rig.calls() == 2 && rig.last_call().body == sent));
}

TEST_CASE("all bodies together keep a bounded amount waiting for the disk") {
  constexpr std::size_t bodies = 20;
  Rig rig("limits: {replay_memory: 1}");
  rig.disk->hang();
  for (std::uint32_t i = 0; i < bodies; ++i) send_pieces(rig.upload("PUT"), 1 << 20, i);
  rig.settle();
  CHECK(rig.replay.disk <= Spill::most_buffered + bodies * body_piece);
  rig.disk->recover();
  rig.settle();
  CHECK(rig.replay.disk == bodies << 20);
}

TEST_CASE("a retry that the disk keeps waiting fails as the proxy's fault, and is never ended") {
  Rig rig("retry_config: {attempts: 2}");
  Client& client = rig.upload("PUT");
  send_pieces(client, 1 << 20);
  rig.respond(503);
  rig.disk->hang();
  rig.advance(1s + Spill::patience_with_reads - 1ms);
  CHECK(client.status() == 0);
  rig.advance(1ms);
  CHECK(rig.calls() == 2);
  CHECK_FALSE(rig.last_call().finished);
  CHECK(client.body.find("could not be reread") != std::string::npos);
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
