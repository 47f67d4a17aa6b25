#include <fmt/core.h>

#include "policies/retry/named_faults.hpp"
#include "tests/support/rig.hpp"

// What `fault` does to attempts.
namespace retry_proxy::testing {
namespace {

const std::string quick_retries = "retry_config: {attempts: 3, backoff: fixed, initial_delay: 10ms}\n";

std::string outcome_for_client(const Client& client) {
  return fmt::format("{} after {}: {}", client.status(), client.header("X-Retry-Attempts"),
                     client.header("X-Retry-Stop"));
}

// Fails each attempt as an upstream would.
void fail_all_attempts(Rig& rig, const Client& client, const std::function<void(Call&)>& fail) {
  while (client.status() == 0) {
    fail(rig.last_call());
    rig.advance(10ms);
  }
}

// Sends a request to /rehearsed and one to /bystander at each step, and answers each call after `reply_time`.
// Returns the longest that one to the bystander waited in the proxy, or an hour if one failed.
Duration worst_wait_of_bystander(const std::string& limit, const std::string& fault, Duration step,
                                 Duration reply_time) {
  Rig rig(fmt::format(
      "upstream: {{url: http://app, {}}}\n{}routes: [{{match: {{prefix: /rehearsed}}, fault: {}}}]", limit,
      quick_retries, fault));
  std::vector<Client*> bystanders;
  std::size_t answered = 0;
  for (int i = 0; i < 400; ++i) {
    if (i < 300) rig.request("GET", "/rehearsed");
    if (i < 300) bystanders.push_back(&rig.request("GET", "/bystander"));
    rig.advance(step);
    while (answered < rig.calls() && rig.upstream.calls[answered].began + reply_time <= rig.loop.now())
      rig.upstream.calls[answered++].respond(200);
  }
  Duration worst{0};
  for (const Client* client : bystanders) {
    if (client->status() != 200) return 1h;
    // `rate_limit: auto` paces its first moments, in which retries take their turns too.
    if (std::ranges::find(bystanders, client) < bystanders.begin() + 150) continue;
    worst = std::max(worst, Duration{parse_number<int>(client->header("X-Retry-Wait-Ms")).value_or(0)});
  }
  return worst;
}

}  // namespace

TEST_CASE("an injected failure is never sent, and ends as the real one does") {
  const auto compare = [](const std::string& injection, const std::function<void(Call&)>& fail) {
    for (const std::string method : {"GET", "POST"}) {
      INFO(method, " with ", injection);
      Rig rehearsal(fmt::format("{}fault: {{share: 1, {}}}", quick_retries, injection));
      const Client& client = rehearsal.upload_whole(method, "body");
      rehearsal.advance(1s);
      Rig real(quick_retries);
      const Client& other = real.upload_whole(method, "body");
      fail_all_attempts(real, other, fail);
      CHECK(outcome_for_client(client) == outcome_for_client(other));
      CHECK(client.body.find("injected by the fault setting") != std::string::npos);
      CHECK(rehearsal.calls() == 0);
      CHECK(rehearsal.counts().faults_injected.total() == real.calls());
    }
  };
  for (const int status : {400, 404, 408, 429, 500, 503, 529})
    compare(fmt::format("status: {}", status), [status](Call& call) { call.respond(status); });
  for (const NamedFault& named : named_faults) {
    compare(fmt::format("error: {}", describe(named.fault)), [&](Call& call) {
      call.fail({named.fault, "", named.sent});
    });
  }
}

TEST_CASE("fault takes its share of the attempts, and the rest are sent") {
  for (const double share : {0.0, 0.01, 0.3, 0.9}) {
    Rig rig(fmt::format("retry_config: {{attempts: 1}}\nfault: {{share: {}, status: 503}}", share));
    constexpr int requests = 2'000;
    for (int i = 0; i < requests; ++i) rig.request();
    const auto injected = static_cast<double>(rig.counts().faults_injected.total());
    CHECK(std::abs(injected - share * requests) <= 4 * std::sqrt(requests * share * (1 - share)));
    CHECK(rig.calls() + rig.counts().faults_injected.total() == requests);
  }
}

TEST_CASE("a delayed attempt is sent late, with its body and what is left of its time") {
  Rig rig("retry_config: {attempts: 1}\ntimeouts: {attempt: 3s}\nfault: {share: 1, delay: 2s}");
  const Client& client = rig.upload_whole("POST", "body");
  rig.advance(1'999ms);
  CHECK(rig.calls() == 0);
  rig.advance(1ms);
  CHECK(rig.last_call().body == "body");
  rig.advance(999ms);
  CHECK(client.status() == 0);
  rig.advance(1ms);
  CHECK(client.status() == 504);
  CHECK(client.header("X-Retry-Wait-Ms").empty());
  CHECK(rig.log.at(0).find("[injected attempt timeout 3000ms]") != std::string::npos);
}

TEST_CASE("a delay that outlasts a timeout, or the client, is never sent") {
  for (const std::string timeouts : {"attempt: 1s", "total: 1s", "attempt: 2s"}) {
    Rig rig(fmt::format("{}timeouts: {{{}}}\nfault: {{share: 1, delay: 2s}}", quick_retries, timeouts));
    const Client& client = rig.request("POST");
    rig.advance(1min);
    CHECK(client.status() == 504);
    CHECK(client.header("X-Retry-Attempts") == "1");
    CHECK(rig.calls() == 0);
  }
  Rig rig("fault: {share: 1, delay: 2s}");
  rig.request().become(Presence::gone);
  rig.advance(1min);
  CHECK(rig.calls() == 0);
}

TEST_CASE("a delay comes before the failure that it is given with") {
  Rig rig("fault: {share: 1, delay: 2s, status: 400}");
  const Client& client = rig.request();
  rig.advance(1'999ms);
  CHECK(client.status() == 0);
  rig.advance(1ms);
  CHECK(client.status() == 400);
}

TEST_CASE("injected failures open the route's circuit, and spare its fallback") {
  Rig rig(
      "retry_config: {attempts: 1, on_failure: {fallback: {upstream: 'http://other'}}}\n"
      "circuit_breaker: {failure_threshold: 2}\nfault: {share: 1, status: 503}");
  for (int i = 0; i < 3; ++i) rig.request();
  CHECK(rig.counts().faults_injected.total() == 2);
  CHECK(rig.fallback.calls.size() == 3);
}

TEST_CASE("an injected status reaches a gRPC call as a status of its own kind") {
  Rig rig(quick_retries + "fault: {share: 1, status: 429}");
  const Client& client = rig.upload_whole("POST", "", {{"Content-Type", "application/grpc"}});
  rig.advance(1s);
  CHECK(client.status() == 200);
  CHECK(client.header("grpc-status") == "8");
}

TEST_CASE("a rehearsal teaches nothing to the limits that a bystander shares") {
  for (const std::string limit : {"concurrency: auto", "rate_limit: auto"}) {
    for (const std::string fault : {"status: 503", "status: 429", "error: timeout", "delay: 500ms"}) {
      for (const std::string share : {"0.1", "1"}) {
        for (const auto& timing : {std::pair{10ms, 20ms}, {10ms, 300ms}, {100ms, 100ms}}) {
          INFO(limit, ", ", fault, " at ", share, ", replies in ", timing.second.count());
          CHECK(worst_wait_of_bystander(limit, fmt::format("{{share: {}, {}}}", share, fault), timing.first,
                                        timing.second) <=
                worst_wait_of_bystander(limit, "off", timing.first, timing.second));
        }
      }
    }
  }
}

TEST_CASE("clients that give up on a delay teach nothing to the upstream's limit") {
  for (const Presence leaving : {Presence::half_closed, Presence::gone}) {
    for (const Duration delay : {300ms, 2'000ms}) {
      Rig rig(
          fmt::format("upstream: {{url: http://app, concurrency: auto}}\nfault: {{share: 1, delay: {}ms}}",
                      delay.count()));
      for (int round = 0; round < 15; ++round) {
        std::vector<Client*> clients(12);
        for (Client*& client : clients) client = &rig.request();
        rig.advance(400ms);
        for (Client* client : clients) client->become(leaving);
      }
      CHECK(rig.counts().waited.queue == 0ms);
      CHECK(rig.counts().faults_injected.total() == 15 * 12);
    }
  }
}

TEST_CASE("a reload that ends a rehearsal spares the next attempt of each request that waits") {
  for (const std::string breaker : {"off", "{when_open: hold, failure_threshold: 1}"}) {
    for (const std::string new_route :
         {"", "\nroutes: [{match: {prefix: /new}, fault: {share: 1, status: 500}}]"}) {
      const std::string policy =
          "retry_config: {attempts: 9, backoff: fixed, initial_delay: 1s}\ncircuit_breaker: " + breaker;
      Rig rig(policy + "\nfault: {share: 1, status: 503}");
      const std::array clients{&rig.request(), &rig.request(), &rig.request()};
      rig.advance(2s);
      rig.reload(policy + new_route);
      for (int step = 0; step < 30; ++step) {
        rig.advance(100ms);
        for (Call& call : rig.upstream.calls) {
          if (call.is_open()) call.respond(200);
        }
      }
      for (const Client* client : clients) CHECK(client->status() == 200);
    }
  }
}

}  // namespace retry_proxy::testing
