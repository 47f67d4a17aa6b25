#include "proxy/status/words.hpp"

#include <fmt/chrono.h>

#include <ctime>

#include "proxy/telemetry/access_log.hpp"

namespace retry_proxy::status {

std::string timestamp(WallTime time) {
  const auto ms = std::chrono::floor<Duration>(time.time_since_epoch()).count();
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(static_cast<std::time_t>(ms / 1'000)), ms % 1'000);
}

std::string rough_duration(Seconds time) {
  const double seconds = time.count();
  if (seconds < 0.001) return "under 1 ms";
  if (seconds < 1) return fmt::format("{:.0f} ms", seconds * 1'000);
  if (seconds < 10) return fmt::format("{:.1f} s", seconds);
  if (seconds < 120) return fmt::format("{:.0f} s", seconds);
  return seconds < 7'200 ? fmt::format("{:.0f} min", seconds / 60) : fmt::format("{:.0f} h", seconds / 3'600);
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string short_id(std::uint64_t caller) { return fmt::format("{:016x}", caller).substr(0, 6); }

std::string clipped(std::string_view text, std::size_t longest) {
  std::string result;
  for (const char c : text) {
    if (result.size() >= longest) return result + "...";
    append_printable(result, c, ' ');
  }
  return result;
}

}  // namespace retry_proxy::status
