#include "config/scalars.hpp"
#include "policies/time.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace retry_proxy::fuzz::units_fuzz {
namespace {

void check_duration(const std::string& text) {
  const auto duration = parse_duration(text);
  if (!duration) return;
  require(*duration >= Duration{0} && *duration <= longest_duration, "a duration is in range");
  require(parse_duration(format_duration(*duration)) == duration, "a duration reads back exactly");
  require(parse_duration(" " + text + " ") == duration, "spaces around a duration change nothing");
  require(!parse_duration("-" + text), "no duration is negative");
  if (const auto longer = parse_duration(text + " 1s")) require(*longer >= *duration, "a further part adds");
}

void check_size(const std::string& text) {
  const auto size = config::parse_size(text);
  if (!size) return;
  require(*size <= config::largest_size, "a size is in range");
  require(config::parse_size(config::format_size(*size)) == size, "a size reads back exactly");
}

void check_rate(const std::string& text) {
  const auto parsed = config::parse_rate(text);
  const Rate* rate = parsed ? std::get_if<Rate>(&*parsed) : nullptr;
  if (rate == nullptr) return;
  require(rate->a_second() > 0 && rate->a_second() <= 1e7, "a rate is in range");
  require(config::parse_rate(config::format_rate(*rate)) == parsed, "a rate reads back exactly");
}

void check(std::string_view text) {
  check_duration(std::string(text));
  check_size(std::string(text));
  check_rate(std::string(text));
}

const Fuzzer fuzzer("units", check);

}  // namespace
}  // namespace retry_proxy::fuzz::units_fuzz
