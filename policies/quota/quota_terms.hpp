#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "policies/quota/quota_field.hpp"

// Finds a quota's terms among those that a response lists, in RateLimit-Policy or after a limit.
namespace retry_proxy {

// One member of such a list: `100;w=60` up to the IETF's draft 7, and `"name";q=100;w=60` since.
struct QuotaTerms {
  std::string_view name;
  std::string_view unit;
  std::optional<double> limit;
  std::optional<Duration> window;
  bool is_one_of_several = false;
};

// Seconds, unless the text has a unit of its own.
std::optional<Duration> read_quota_window(std::string_view text);

// Stacked limiters may use one name, so `skip` says how many of that name to pass over.
QuotaTerms terms_by_name(std::span<const QuotaField> fields, std::string_view name, std::size_t skip);

// The terms of a quota that has no name. `limit_line` is such as "100" or "100, 100;w=60, 900;w=3600".
QuotaTerms terms_by_limit(std::span<const QuotaField> fields, QuotaFamily family,
                          std::string_view limit_line);

}  // namespace retry_proxy
