#include <set>
#include <vector>

#include "policies/text.hpp"
#include "proxy/routing/path.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace retry_proxy::fuzz::path_fuzz {
namespace {

// RFC 3986, section 5.2.4, on a stack of segments.
std::string resolve_plainly(std::string_view path) {
  static const std::set<std::string> same{".", "%2e"};
  static const std::set<std::string> up{"..", ".%2e", "%2e.", "%2e%2e"};
  std::vector<std::string> segments;
  for (const char c : path) {
    if (c == '/') {
      segments.emplace_back();
    } else {
      segments.back() += c;
    }
  }
  std::vector<std::string> kept;
  for (const std::string& segment : segments) {
    const bool goes_up = up.contains(to_lower(segment));
    if (goes_up && !kept.empty()) kept.pop_back();
    if (!goes_up && !same.contains(to_lower(segment))) {
      kept.push_back(segment);
    } else if (&segment == &segments.back()) {
      kept.emplace_back();
    }
  }
  std::string resolved;
  for (const std::string& segment : kept) resolved += '/' + segment;
  return resolved;
}

void check(std::string_view text) {
  std::string target(text);
  remove_dot_segments(target);
  if (!text.starts_with('/')) return require_same(target, text, "what is no path stays");

  const std::string_view path = text.substr(0, text.find('?'));
  const std::string resolved = resolve_plainly(path);
  require_same(target, resolved + std::string(text.substr(path.size())),
               "only the path's dot segments change");
  require(is_under(resolve_plainly("/base" + resolved), "/base"), "no request leaves its base path");
  require(hides_parent_segment(resolved + "%2f..%5C"), "nothing before a parent segment conceals it");
  require(hides_parent_segment("/..;" + resolved), "nothing after a parent segment conceals it");
  for (std::size_t size = 1; size <= resolved.size(); ++size) {
    if (resolved[size - 1] == '/') continue;
    const bool ends_a_segment = (resolved + '/')[size] == '/';
    require(is_under(resolved, resolved.substr(0, size)) == ends_a_segment, "a prefix takes whole segments");
  }
}

const Fuzzer fuzzer("path", check);

}  // namespace
}  // namespace retry_proxy::fuzz::path_fuzz
