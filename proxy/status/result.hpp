#pragma once

#include "proxy/telemetry/record.hpp"

// Sums up in one word what became of a request that did not simply succeed.
namespace retry_proxy::status {

// A request has the first of these that holds.
enum class Result : std::uint8_t {
  failed,    // its answer shows trouble with the upstream or the proxy, or was cut off
  left,      // the client did not wait for the end
  fallback,  // on_failure answered
  rejected,  // its answer blames the request, as a 404 does
  retried,
  held,
  queued,
  slow,
};

Result result_of(const RequestRecord& record);
// The name has static storage.
std::string_view name_of(Result result);

}  // namespace retry_proxy::status
