#include "tests/support/rig.hpp"

namespace retry_proxy::testing {
namespace {

using Step = std::function<void(Client&, Call&)>;
enum class Trouble : std::uint8_t { upstream_resets, upstream_stalls, client_resets, drain };
constexpr std::size_t head_step = 5;

// One healthy exchange, as the events that reach the proxy.
std::vector<Step> script(std::optional<std::uint64_t> length) {
  return {[](Client&, Call& call) { call.accept(); },
          [](Client& client, Call&) { client.send("re"); },
          [](Client& client, Call&) { client.send("quest"); },
          [](Client& client, Call&) { client.end(); },
          [](Client&, Call& call) { call.begin_response(103); },
          [length](Client&, Call& call) {
            call.begin_response(200, {{"From", "first"}}, length);
          },
          [](Client&, Call& call) { call.send("fi"); },
          [](Client&, Call& call) { call.send("rst"); },
          [](Client&, Call& call) { call.end(); }};
}

void cause(Trouble trouble, Rig& rig, Client& client) {
  if (trouble == Trouble::upstream_resets) rig.last_call().fail({Fault::reset});
  if (trouble == Trouble::client_resets) client.become(Presence::gone);
  if (trouble == Trouble::drain) rig.begin_drain(500ms);
  // The fake lease has no timeout of its own.
  if (trouble == Trouble::upstream_stalls && !rig.last_call().request)
    rig.last_call().fail({Fault::connect_timeout});
}

void play(const std::string& method, std::optional<std::uint64_t> length, Trouble trouble, std::size_t at) {
  Rig rig("timeouts: {attempt: 1s, idle: 1s}");
  rig.upstream.accepts_at_once = false;
  Client& client = rig.upload(method);
  const std::vector<Step> steps = script(length);
  for (std::size_t step = 0; step < at; ++step) steps[step](client, rig.last_call());
  rig.settle();
  cause(trouble, rig, client);
  rig.upstream.accepts_at_once = true;
  for (std::size_t step = std::max<std::size_t>(at, 1); step <= 3; ++step)
    steps[step](client, rig.last_call());
  for (int tick = 0; tick < 100; ++tick) {
    rig.advance(100ms);
    if (rig.calls() == 2 && rig.last_call().is_open()) rig.respond(200, "second", {{"From", "second"}});
  }

  const bool was_committed = !length && at > head_step;
  const bool upstreams_fault = trouble == Trouble::upstream_resets || trouble == Trouble::upstream_stalls;
  const bool is_retried = upstreams_fault && !was_committed && (method == "PUT" || at == 0);
  REQUIRE(rig.calls() == (is_retried ? 2 : 1));
  if (is_retried) {
    CHECK(rig.last_call().body == "request");
    CHECK(client.header("From") == "second");
    CHECK(client.body == "second");
  } else if (was_committed) {
    CHECK(std::string("first").starts_with(client.body));
  } else if (trouble != Trouble::client_resets) {
    CHECK(client.status() >= 502);
  }
  CHECK(client.got_whole_response() == (!was_committed && trouble != Trouble::client_resets));
  CHECK(client.heads.size() <= 1);
  CHECK(client.closes == 1);
  CHECK(rig.log.size() == 1);
  CHECK(rig.counts().attempts.total() == rig.calls());
  for (const Call& call : rig.upstream.calls) CHECK_FALSE(call.is_open());
}

}  // namespace

TEST_CASE("whatever goes wrong at whatever step: one answer or a visible break, and no double effect") {
  for (const std::string method : {"PUT", "POST"}) {
    for (const auto length : {std::optional<std::uint64_t>(), std::optional<std::uint64_t>(5)}) {
      for (const Trouble trouble :
           {Trouble::upstream_resets, Trouble::upstream_stalls, Trouble::client_resets, Trouble::drain}) {
        for (std::size_t at = 0; at < script(length).size(); ++at) {
          INFO(method, length ? " held" : " streamed", ", trouble ", static_cast<int>(trouble),
               " before step ", at);
          play(method, length, trouble, at);
        }
      }
    }
  }
}

}  // namespace retry_proxy::testing
