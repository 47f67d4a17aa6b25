#include "proxy/routing/path.hpp"

#include "policies/text.hpp"

namespace retry_proxy {

void remove_dot_segments(std::string& target) {
  std::string_view path = std::string_view(target).substr(0, target.find('?'));
  const bool may_have_any =
      path.find("/.") != std::string_view::npos || path.find("/%2") != std::string_view::npos;
  if (!may_have_any || !path.starts_with('/')) return;

  const std::size_t path_size = path.size();
  std::string resolved;
  while (!path.empty()) {
    const std::string_view slash_and_segment = path.substr(0, path.find('/', 1));
    path.remove_prefix(slash_and_segment.size());
    const int dots = dots_in(slash_and_segment.substr(1));
    if (dots == 0) resolved += slash_and_segment;
    if (dots == 2 && !resolved.empty()) resolved.erase(resolved.rfind('/'));
    if (dots != 0 && path.empty()) resolved += '/';
  }
  target.replace(0, path_size, resolved);
}

bool is_under(std::string_view path, std::string_view prefix) {
  return prefix.empty() ||
         (path.starts_with(prefix) && (path.size() == prefix.size() || path[prefix.size()] == '/'));
}

}  // namespace retry_proxy
