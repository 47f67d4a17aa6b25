#include "policies/credentials.hpp"

#include <algorithm>
#include <array>

#include "policies/text.hpp"

namespace retry_proxy {
namespace {

// A bare "*-key" or "*-token" would also take idempotency keys, partition keys and page tokens.
// clang-format off
constexpr auto listed_credentials = std::to_array<std::string_view>({
  "*authorization", "cookie", "dpop", "x-ms-authorization-auxiliary",
  "*api-key", "*apikey", "*access-key", "*application-key", "*auth-key", "*customer-key", "*functions-key",
  "*license-key", "*secret-key", "*subscription-key", "fastly-key",
  "*access-token", "*api-token", "*auth-token", "*csrf-token", "*job-token", "*private-token",
  "*refresh-token", "*security-token", "*session-token", "*vault-token", "*xsrf-token", "x-consul-token",
  "*accesstoken", "*server-token", "*subscription-token", "circle-token", "x-figma-token", "x-token", "token",
  "*password", "*secret", "*jwt-assertion",
  "*signature", "*signature-256", "signature-input", "sig", "x-amz-credential", "x-goog-credential"});
// clang-format on
constexpr auto signatures =
    std::to_array<std::string_view>({"dpop", "*signature", "*signature-256", "signature-input", "sig"});

// A route that holds or paces requests asks about every header, and the last two letters rule most out.
constexpr std::size_t ending_of(std::string_view name) {
  return (name[name.size() - 2] & 31) * 32 + (name.back() & 31);
}
constexpr auto credential_endings = [] {
  std::array<bool, 32 * 32> endings{};
  for (const std::string_view name : listed_credentials) endings[ending_of(name)] = true;
  return endings;
}();

bool is_listed(std::string_view name, std::span<const std::string_view> list) {
  const auto is_same = [](char listed, char given) {
    return listed == (given == '_' ? '-' : to_lower(given));
  };
  return std::ranges::any_of(list, [&](std::string_view listed) {
    const auto [in_listed, in_name] =
        std::mismatch(listed.rbegin(), listed.rend(), name.rbegin(), name.rend(), is_same);
    return in_listed == listed.rend() ? in_name == name.rend() : *in_listed == '*';
  });
}

bool is_credential_parameter(std::string_view parameter) {
  // Google calls its API key just "key", which elsewhere is data. Its keys all start alike.
  return parameter.starts_with("key=AIza") || is_credential(parameter.substr(0, parameter.find('=')));
}

}  // namespace

std::span<const std::string_view> credential_names() { return listed_credentials; }

bool is_credential(std::string_view name) {
  return name.size() >= 2 && credential_endings[ending_of(name)] && is_listed(name, listed_credentials);
}

std::string_view identity_in(std::string_view name, std::string_view value) {
  if (!is_credential(name) || is_listed(name, signatures)) return {};
  // AWS signs each request anew: "AWS4-HMAC-SHA256 Credential=KEY/DATE/..., Signature=...".
  constexpr std::string_view label = "Credential=";
  const std::size_t start = value.starts_with("AWS4-") ? value.find(label) : std::string_view::npos;
  if (start != std::string_view::npos) value.remove_prefix(start + label.size());
  const bool has_scope = start != std::string_view::npos || iequals(name, "x-amz-credential");
  return has_scope ? value.substr(0, value.find_first_of("/%")) : value;
}

std::string_view identity_in_parameter(std::string_view parameter) {
  if (!is_credential_parameter(parameter)) return {};
  const std::string_view name = next_item(parameter, '=');
  return is_credential(name) ? identity_in(name, parameter) : parameter;
}

std::string without_credentials(std::string_view target) {
  std::string kept(target.substr(0, target.find('?')));
  char joint = '?';
  for (target.remove_prefix(kept.size()); !target.empty();) {
    const std::string_view parameter = target.substr(0, target.find('&', 1)).substr(1);
    target.remove_prefix(1 + parameter.size());
    if (is_credential_parameter(parameter)) continue;
    kept.append(1, joint).append(parameter);
    joint = '&';
  }
  return kept;
}

bool signs_connection_in(std::string_view authorization) {
  static constexpr std::array<std::string_view, 5> schemes{"NTLM", "Negotiate", "Kerberos", "Nego2", "PKU2U"};
  return std::ranges::any_of(schemes,
                             [&](std::string_view scheme) { return istarts_with(authorization, scheme); });
}

}  // namespace retry_proxy
