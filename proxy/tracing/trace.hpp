#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "policies/random.hpp"
#include "proxy/tracing/trace_context.hpp"

namespace retry_proxy::tracing {

using SpanId = std::array<char, 16>;  // in hex

// Orders a request's attempts and tells them apart. A fallback's number alone does not, since a request that
// goes back from a detour uses it again.
constexpr int attempt_key(int number, bool is_fallback) { return 2 * number - (is_fallback ? 1 : 0); }

// One sampled request's place in its trace. An attempt's span id follows from the request's, so a request
// that is tried a thousand times stores no more than one that is tried once.
class Trace {
 public:
  // Null if the request is not sampled, and it is then left as it came. A request whose trace begins here is
  // given a traceparent, so that whatever logs the request finds the trace's id in the usual place.
  static std::unique_ptr<Trace> begin(Fields& request, double sample, Random& random);

  Trace(Fields& request, const std::optional<TraceParent>& parent, Random& random);

  // The route must outlive the trace.
  void on_attempt(int key, const config::Route& route);
  const config::Route& route_of(int key) const;
  // Names the attempt's span as the parent of whatever the upstream does.
  void mark(Fields& upstream_request, int key) const;

  std::string_view id() const { return {id_.data(), id_.size()}; }
  // Empty if the trace began here.
  std::string_view parent_id() const { return {parent_id_.data(), has_parent_ ? parent_id_.size() : 0}; }
  // Key 0 stands for the request itself.
  SpanId span_id(int key = 0) const;

  std::string client_ip;  // the connection cannot be asked once it is closed

 private:
  struct Stage {
    int first_key;
    const config::Route* route;
  };

  std::string header_for(int key) const;

  std::array<char, 32> id_{};
  SpanId parent_id_{};
  std::uint64_t own_id_ = 0;
  std::uint8_t flags_ = 1;
  bool has_parent_ = false;
  bool is_signed_ = false;  // by the client, so that a new traceparent would have the request refused
  std::vector<Stage> stages_;
};

}  // namespace retry_proxy::tracing
