#pragma once

#include "tests/support/rig.hpp"

// A route whose fallback is a second provider.
namespace retry_proxy::testing {

inline constexpr auto empty_account = R"({"error": {"code": "insufficient_quota"}})";
inline constexpr auto on_empty_account = "fail_over_on: [{status: 429, pattern: insufficient_quota}]";
inline const Failure no_connection{.fault = Fault::refused, .sent = false};

inline std::string two_providers(const std::string& keys) {
  return "retry_config: {attempts: 10, backoff: fixed, initial_delay: 1s, " + keys +
         ", on_failure: {fallback: {upstream: http://second}}}\n";
}

// Sends a request that the first provider, if it gets it, answers so. Gives whether it did get it.
inline bool reaches_first(Rig& rig, int status, const std::string& body = "", const Headers& headers = {},
                          const std::string& method = "GET") {
  const std::size_t first = rig.calls();
  const std::size_t second = rig.fallback.calls.size();
  rig.request(method, "/", headers);
  const bool reached = rig.calls() > first;
  if (reached) rig.respond(status, body);
  if (rig.fallback.calls.size() > second) rig.fallback.calls.back().respond(200);
  rig.settle();
  return reached;
}

inline int reaching_first(Rig& rig, int requests, int status, const std::string& body = "",
                          const Headers& headers = {}) {
  int count = 0;
  for (int i = 0; i < requests; ++i) count += reaches_first(rig, status, body, headers) ? 1 : 0;
  return count;
}

// Refuses each connection to the first provider, and gives how long it takes to reach the second.
inline Duration time_to_second(Rig& rig) {
  const Duration began = rig.loop.elapsed();
  const std::size_t before = rig.fallback.calls.size();
  for (std::size_t failed = rig.calls() - (rig.calls() > 0 && rig.last_call().is_open() ? 1 : 0);;
       rig.advance(10ms)) {
    for (; failed < rig.calls(); ++failed) rig.upstream.calls[failed].fail(no_connection);
    if (rig.fallback.calls.size() > before || rig.loop.elapsed() > began + 1min)
      return rig.loop.elapsed() - began;
  }
}

}  // namespace retry_proxy::testing
