#pragma once

#include <boost/json/fwd.hpp>

#include "proxy/status/history.hpp"

// Writes a history as JSON: as sums, or as series for charts.
namespace retry_proxy::status {

// The process counts what a route does.
enum class Subject : std::uint8_t { route, endpoint };

boost::json::object summary_json(std::span<const Slice> slices, Subject subject);

// Each series has a number for every step that is kept and has ended, oldest first. A time is null for a step
// that had none.
boost::json::object series_json(std::span<const Slice> slices, Subject subject, Step now);

}  // namespace retry_proxy::status
