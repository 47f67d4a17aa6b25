#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/report.hpp"

namespace retry_proxy::config {

// A YAML value with aliases and merges resolved and no key twice. A tag is spelled as a key:
// `!linear {...}` is `{linear: {...}}`, and `!fixed` alone is `fixed`.
struct Node {
  enum class Kind : std::uint8_t { empty, scalar, list, map };
  struct Child {
    const Node* key;  // a scalar; null in a list
    const Node* value;
  };

  Kind kind = Kind::empty;
  std::uint8_t levels = 0;
  Position at;
  // With aliases expanded, this node included.
  std::uint32_t total_nodes = 1;
  std::uint32_t total_bytes = 0;
  std::string text;
  std::vector<Child> children;
};

// Whether the two say the same, in any order of keys.
bool same_content(const Node& a, const Node& b);

struct Tree {
  std::deque<Node> nodes;
  const Node* root = nullptr;  // null if the file holds nothing
};

// Nothing if the text is not YAML or breaks a limit. Faults that leave a usable tree are only reported.
std::optional<Tree> parse_yaml(std::string_view bytes, Report& report);

}  // namespace retry_proxy::config
