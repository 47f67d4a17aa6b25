#include "proxy/exchange/grpc_fields.hpp"

#include <array>

namespace retry_proxy {

// Up to eight digits and a one-letter unit.
Timeout grpc_timeout_of(const RequestHead& request) {
  static constexpr std::string_view letters = "HMSmun";
  static constexpr std::array<std::string_view, 6> units{"h", "m", "s", "ms", "us", "ns"};
  std::string_view text = request.fields.find("grpc-timeout").value_or("");
  const std::size_t unit =
      text.size() < 2 || text.size() > 9 ? std::string_view::npos : letters.find(text.back());
  if (unit == std::string_view::npos) return std::nullopt;
  text.remove_suffix(1);
  return parse_number<std::uint32_t>(text) ? parse_duration(std::string(text).append(units[unit]))
                                           : std::nullopt;
}

void restate_grpc_timeout(Fields& fields, Duration left) {
  if (!fields.contains("grpc-timeout")) return;
  // gRPC allows eight digits, and no zero.
  constexpr std::int64_t most = 99'999'999;
  const std::int64_t milliseconds = std::max<std::int64_t>(left.count(), 1);
  fields.set("grpc-timeout", milliseconds <= most
                                 ? std::to_string(milliseconds) + "m"
                                 : std::to_string(std::min(milliseconds / 1'000, most)) + "S");
}

void state_previous_grpc_attempts(Fields& fields, const RequestHead& request, int retries) {
  // A narrow type keeps the sum inside the 32 bits that servers read it into.
  const int by_client =
      parse_number<std::uint16_t>(request.fields.find(previous_grpc_attempts).value_or("")).value_or(0);
  fields.set(previous_grpc_attempts, std::to_string(by_client + retries));
}

}  // namespace retry_proxy
