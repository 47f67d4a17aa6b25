#include "proxy/status/query.hpp"

#include "policies/text.hpp"

namespace retry_proxy::status {
namespace {

std::string form_decoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    const bool may_be_escape = text.front() == '%' && text.size() >= 3;
    const auto byte = may_be_escape ? parse_number<unsigned char>(text.substr(1, 2), 16) : std::nullopt;
    const char plain = text.front() == '+' ? ' ' : text.front();
    decoded += byte ? static_cast<char>(*byte) : plain;
    text.remove_prefix(byte ? 3 : 1);
  }
  return decoded;
}

}  // namespace

Query::Query(std::string_view target) : query_(target) { next_item(query_, '?'); }

std::vector<std::string> Query::all(std::string_view name) const {
  std::vector<std::string> values;
  for (std::string_view rest = query_; !rest.empty();) {
    std::string_view parameter = next_item(rest, '&');
    if (next_item(parameter, '=') == name) values.push_back(form_decoded(parameter));
  }
  return values;
}

std::string Query::first(std::string_view name) const {
  std::vector<std::string> values = all(name);
  return values.empty() ? "" : std::move(values.front());
}

}  // namespace retry_proxy::status
