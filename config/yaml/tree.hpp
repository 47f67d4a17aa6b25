#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/report.hpp"

// Parses YAML into a tree of plain nodes, so that no other code needs yaml-cpp. A tree has no cycles, and its
// size and depth are bounded even with its aliases expanded, so readers may walk it freely.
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
  std::uint8_t levels = 0;  // how many lists and maps are nested here; 0 for a scalar
  Position at;
  // The totals count this node and all that is under it, with aliases expanded.
  std::uint32_t total_nodes = 1;
  std::uint32_t total_bytes = 0;
  std::string text;
  std::vector<Child> children;
};

// Whether the two say the same, in any order of keys.
bool same_content(const Node& a, const Node& b);

// Owns the nodes. They point at one another, so a tree may be moved but must not be copied.
struct Tree {
  std::deque<Node> nodes;
  const Node* root = nullptr;  // null if the file holds nothing
};

// Reports each fault. Returns nothing if the text is not YAML or breaks a limit; after a lesser fault, such
// as a duplicate key, it still returns a tree.
std::optional<Tree> parse_yaml(std::string_view bytes, Report& report);

}  // namespace retry_proxy::config
