#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "policies/time.hpp"

// The grammar of quota headers' names: a family's prefix, then a role with a subject before or after it.
// Examples are x-ratelimit-remaining-tokens and anthropic-ratelimit-tokens-remaining.
namespace retry_proxy {

enum class QuotaFamily : std::uint8_t {
  ietf,
  x_ratelimit,
  x_rate_limit,
  anthropic,
  mistral,
  x_mistral,
  x_user,
  x_app,
  azure,
  vendor,
};

enum class QuotaRole : std::uint8_t {
  remaining,
  limit,
  used,
  reset,
  reset_after,
  window,
  window_in_milliseconds,
  name,
  policy,
  list,  // the IETF's `RateLimit`, which holds whole quotas
};
inline constexpr std::size_t quota_roles = static_cast<std::size_t>(QuotaRole::list) + 1;

struct QuotaField {
  QuotaFamily family;
  QuotaRole role;
  std::string_view subject;  // such as "tokens" or "Requests-Day"; often empty
  std::string_view value;
  std::uint8_t set = 0;  // the same for all the fields of one quota
};

// Nearly every other name fails this, as its third and fourth letters are not those of any family's prefix.
constexpr bool may_be_quota_field(std::string_view name) {
  if (name.size() < std::string_view("ratelimit").size()) return false;
  const char fourth = static_cast<char>(name[3] | ' ');
  switch (name[2] | ' ') {
    case 'r': return fourth == 'a';
    case 't': return fourth == 'e' || fourth == 'h';
    case 'a': return fourth == 'p';
    case 'h': return fourth == 'u';
    case 's': return fourth == 'e';
    case 'm':
    case 'u': return fourth == 's';
    default: return false;
  }
}

std::optional<QuotaField> read_quota_field(std::string_view name, std::string_view value);

// What a field's subject says of its quota.
struct QuotaSubject {
  enum class Unit : std::uint8_t { unstated, requests, concurrent_requests, other };
  Unit unit = Unit::unstated;
  std::optional<Duration> window;
};

QuotaSubject read_quota_subject(std::string_view subject);

}  // namespace retry_proxy
