#include "proxy/exchange/addresses.hpp"

namespace retry_proxy {

std::string_view stripped_prefix(const config::Route& route) {
  return route.strip_prefix ? std::string_view(route.match.prefix) : std::string_view();
}

std::string rebased(std::string_view target, std::string_view old_prefix, std::string_view new_prefix) {
  std::string result(new_prefix);
  target.remove_prefix(std::min(old_prefix.size(), target.size()));
  if (result.empty() && !target.starts_with('/')) result = "/";
  return result.append(target);
}

std::string target_to_send(const RequestHead& request, const config::Route& route,
                           const config::Endpoint& endpoint) {
  return request.target == "*" ? "*" : rebased(request.target, stripped_prefix(route), endpoint.base_path);
}

const std::string& authority_to_send(const RequestHead& request, const config::Upstream& upstream,
                                     const config::Endpoint& endpoint) {
  if (const auto* edit = upstream.edit_of("Host"); edit != nullptr && edit->value) return *edit->value;
  return upstream.preserve_host && !request.authority.empty() ? request.authority : endpoint.authority;
}

}  // namespace retry_proxy
