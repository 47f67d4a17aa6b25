#include "policies/quota/quota_terms.hpp"

#include "policies/structured_field.hpp"

namespace retry_proxy {
namespace {

QuotaTerms read_terms(std::string_view member) {
  const std::string_view first = next_member(member, ';');
  QuotaTerms terms{.limit = parse_decimal(first)};
  if (!terms.limit) terms.name = without_quotes(first);
  while (!member.empty()) {
    std::string_view parameter = next_member(member, ';');
    const std::string_view key = next_item(parameter, '=');
    const std::string_view value = without_quotes(trim(parameter));
    if (key == "q") terms.limit = parse_decimal(value);
    if (key == "qu") terms.unit = value;
    // Envoy adds a name, and its early versions spell the window out.
    if (key == "w" || key == "window") terms.window = read_quota_window(value);
    if (key == "name") terms.name = value;
  }
  return terms;
}

template <class Visit>
void for_each_policy(std::span<const QuotaField> fields, Visit visit) {
  for (const QuotaField& field : fields) {
    if (field.role != QuotaRole::policy) continue;
    for (std::string_view list = field.value; !list.empty();)
      visit(read_terms(next_member(list)), field.family);
  }
}

}  // namespace

std::optional<Duration> read_quota_window(std::string_view text) {
  const auto seconds = parse_decimal(text);
  return seconds ? from_milliseconds(*seconds * 1'000) : parse_duration(text);
}

QuotaTerms terms_by_name(std::span<const QuotaField> fields, std::string_view name, std::size_t skip) {
  QuotaTerms found;
  std::size_t seen = 0;
  for_each_policy(fields, [&](const QuotaTerms& terms, QuotaFamily) {
    if (terms.name == name && seen++ == skip) found = terms;
  });
  found.name = name;
  return found;
}

QuotaTerms terms_by_limit(std::span<const QuotaField> fields, QuotaFamily family,
                          std::string_view limit_line) {
  QuotaTerms stated{.limit = parse_decimal(limit_line)};
  if (stated.limit) limit_line = {};
  if (!limit_line.empty()) stated = read_terms(next_member(limit_line));
  // A word such as "unlimited" is not a name.
  if (!stated.limit) stated = {};
  if (stated.window) return stated;

  std::optional<QuotaTerms> found;
  bool is_ambiguous = false;
  std::size_t listed = 0;
  const auto consider = [&](const QuotaTerms& terms, QuotaFamily listed_by) {
    ++listed;
    if (stated.limit ? terms.limit != stated.limit : listed_by != family) return;
    is_ambiguous |= found && (found->window != terms.window || found->limit != terms.limit);
    if (!found) found = terms;
  };
  while (!limit_line.empty()) consider(read_terms(next_member(limit_line)), family);
  if (listed == 0) for_each_policy(fields, consider);
  if (!found || is_ambiguous) return stated;
  found->is_one_of_several = listed > 1;
  return *found;
}

}  // namespace retry_proxy
