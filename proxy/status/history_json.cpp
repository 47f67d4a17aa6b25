#include "proxy/status/history_json.hpp"

#include <boost/json/value.hpp>
#include <cmath>

namespace retry_proxy::status {
namespace {

struct Column {
  std::string_view name;
  Count count;
};

std::span<const Column> columns_of(Subject subject) {
  static constexpr Column route[]{{"requests", Count::all},
                                  {"failed", Count::failed},
                                  {"left", Count::left},
                                  {"saved_by_retry", Count::saved},
                                  {"saved_by_hold", Count::held},
                                  {"saved_by_fallback", Count::fallbacks},
                                  {"extra_attempts", Count::extra_attempts}};
  static constexpr Column endpoint[]{{"attempts", Count::all},
                                     {"failed", Count::failed},
                                     {"unanswered", Count::left},
                                     {"ejections", Count::ejections}};
  return subject == Subject::route ? std::span<const Column>(route) : endpoint;
}

boost::json::value microseconds(double seconds) { return std::llround(seconds * 1e6); }

}  // namespace

boost::json::object summary_json(std::span<const Slice> slices, Subject subject) {
  const Summary summary = sum_up(slices);
  boost::json::object object;
  for (const auto& [name, count] : columns_of(subject)) object[name] = summary.counts[count];
  object["mean_us"] = summary.mean ? microseconds(*summary.mean) : nullptr;
  return object;
}

boost::json::object series_json(std::span<const Slice> slices, Subject subject, Step now) {
  const Step first = std::max(0, now - steps_kept + 1);
  const std::span<const Column> columns = columns_of(subject);
  const auto size = static_cast<std::size_t>(now - first);
  boost::json::object series;
  for (const Column& column : columns) series[column.name] = boost::json::array(size, 0);
  for (const char* name : {"mean_us", "p95_us"}) series[name] = boost::json::array(size);
  for (const Slice& slice : slices) {
    if (slice.step < first || slice.step >= now) continue;
    const auto cell = [&](std::string_view name) -> auto& {
      return series[name].get_array()[slice.step - first];
    };
    for (const auto& [name, count] : columns) cell(name) = slice.counts[count];
    if (slice.counts[Count::timed] == 0) continue;
    cell("mean_us") = microseconds(slice.mean);
    cell("p95_us") = microseconds(slice.p95);
  }
  return series;
}

}  // namespace retry_proxy::status
