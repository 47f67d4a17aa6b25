#include "config/yaml/tree.hpp"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <sstream>
#include <unordered_map>
#include <utility>

#include "config/scalars.hpp"
#include "config/yaml/text.hpp"
#include "policies/text.hpp"

namespace retry_proxy::config {
namespace {

using Kind = Node::Kind;

constexpr std::size_t most_levels = 32;
constexpr std::size_t most_nodes = 1'000'000;
constexpr std::size_t most_expanded_bytes = 64 << 20;
// yaml-cpp lets an unclosed quote run to the end of the text. This comment is appended to the text, so a
// value that holds it has such a quote.
constexpr std::string_view last_line = "#\x7f the end \x7f";

// Thrown to stop the parser.
struct Refusal {
  Position at;
  std::string cause;
  bool over_limit = false;
};

Position to_position(const YAML::Mark& mark) { return {mark.line + 1, mark.column + 1}; }

// Works from the parser's events, as YAML::Node hides duplicate keys and is built before any limit is
// checked.
class TreeBuilder final : public YAML::EventHandler {
 public:
  explicit TreeBuilder(Report& report) : report_(report) {}

  // Throws a Refusal if the text is not YAML or breaks a limit.
  Tree parse(const std::string& text) && {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    try {
      while (parser.HandleNextDocument(*this)) anchors_.clear();
    } catch (const YAML::Exception& error) {
      throw Refusal{to_position(error.mark), "not valid YAML: " + printable(error.msg)};
    }
    return std::move(tree_);
  }

 private:
  struct Open {
    Node* node;
    std::string tag;
    YAML::anchor_t anchor;
    const Node* key = nullptr;  // waits for its value
  };

  void OnDocumentStart(const YAML::Mark& mark) override {
    // On a stray comma the parser would report empty documents for ever.
    if (std::exchange(document_offset_, mark.pos) == mark.pos) {
      throw Refusal{to_position(mark), "not valid YAML: unexpected character"};
    }
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    finish(make(Kind::empty, to_position(mark)), "", anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    if (text.find(last_line) != std::string::npos)
      throw Refusal{to_position(mark), "this quote is never closed"};
    finish(make(tag == "tag:yaml.org,2002:null" ? Kind::empty : Kind::scalar, to_position(mark), text), tag,
           anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end())
      throw Refusal{to_position(mark), "this alias is inside the value that it names"};
    const Node& node = *found->second;
    count(to_position(mark), node.total_nodes, node.total_bytes, node.levels);
    attach(node);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open_.push_back({&make(Kind::list, to_position(mark)), tag, anchor});
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open_.push_back({&make(Kind::map, to_position(mark)), tag, anchor});
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

  void count(Position at, std::size_t nodes, std::size_t bytes, std::size_t levels) {
    nodes_ += nodes;
    bytes_ += bytes;
    if (open_.size() + levels > most_levels) throw Refusal{at, "nested more than 32 levels deep", true};
    if (nodes_ > most_nodes) throw Refusal{at, "more than 1,000,000 nodes, with aliases expanded", true};
    if (bytes_ > most_expanded_bytes)
      throw Refusal{at, "more than 64 MiB of text, with aliases expanded", true};
  }

  Node& make(Kind kind, Position at, std::string text = {}) {
    const std::uint8_t levels = kind == Kind::list || kind == Kind::map ? 1 : 0;
    count(at, 1, text.size(), levels);
    const auto bytes = static_cast<std::uint32_t>(text.size());
    return tree_.nodes.emplace_back(Node{kind, levels, at, 1, bytes, std::move(text)});
  }

  static void adopt(Node& parent, const Node* key, const Node& value) {
    parent.children.push_back({key, &value});
    parent.levels = std::max(parent.levels, static_cast<std::uint8_t>(value.levels + 1));
    parent.total_nodes += value.total_nodes + (key != nullptr ? 1 : 0);
    parent.total_bytes += value.total_bytes + (key != nullptr ? key->total_bytes : 0);
  }

  void close() {
    const Open closed = std::move(open_.back());
    open_.pop_back();
    if (closed.node->kind == Kind::map) settle_keys(*closed.node);
    finish(*closed.node, closed.tag, closed.anchor);
  }

  void finish(const Node& node, std::string_view tag, YAML::anchor_t anchor) {
    if (tag == "tag:yaml.org,2002:binary") throw Refusal{node.at, "!!binary values are not supported"};
    const Node& result = tag.size() > 1 && tag[0] == '!' ? spell_out(tag.substr(1), node) : node;
    if (anchor != YAML::NullAnchor) anchors_[anchor] = &result;
    attach(result);
  }

  const Node& spell_out(std::string_view tag, const Node& node) {
    const Node& name = make(Kind::scalar, node.at, to_lower(tag));
    if (node.levels == 0 && node.text.empty()) return name;
    Node& map = make(Kind::map, node.at);
    adopt(map, &name, node);
    return map;
  }

  void attach(const Node& node) {
    if (open_.empty()) return end_document(node);
    Open& parent = open_.back();
    if (parent.node->kind == Kind::list || parent.key != nullptr) {
      adopt(*parent.node, std::exchange(parent.key, nullptr), node);
    } else if (node.kind == Kind::scalar) {
      parent.key = &node;
    } else {
      throw Refusal{node.at, "not valid YAML: a key must be a name"};
    }
  }

  void end_document(const Node& node) {
    if (node.kind == Kind::empty) return;
    if (tree_.root == nullptr) {
      tree_.root = &node;
    } else {
      report_.error(
          node.at, "",
          "a second document starts here; remove the \"---\" before it, or mend the first line's indent");
    }
  }

  // Drops and reports repeated keys, then adds what `<<` brings: the map's own keys win, then the first
  // source.
  void settle_keys(Node& map) {
    std::unordered_map<std::string_view, int> lines;
    std::vector<const Node*> sources;
    for (const auto& child : std::exchange(map.children, {})) {
      if (child.key->text == "<<") {
        add_merge_sources(child, sources);
      } else if (const auto [first, is_new] = lines.emplace(child.key->text, child.key->at.line); is_new) {
        map.children.push_back(child);
      } else {
        report_.error(child.key->at, path_to(*child.key),
                      "duplicate key " + in_quotes(shown(*child.key)) + "; it is first set on line " +
                          std::to_string(first->second));
      }
    }
    for (const Node* source : sources) {
      for (const auto& child : source->children) {
        if (lines.emplace(child.key->text, 0).second) map.children.push_back(child);
      }
    }
  }

  void add_merge_sources(const Node::Child& merge, std::vector<const Node*>& sources) {
    const bool is_list = merge.value->kind == Kind::list;
    for (const auto& source : is_list ? merge.value->children : std::vector{merge}) {
      if (source.value->kind == Kind::map) {
        sources.push_back(source.value);
      } else {
        report_.error(merge.key->at, path_to(*merge.key), "only maps can be merged, as in <<: *name");
      }
    }
  }

  // A key that is not a plain name may be a whole header line with its secret, so it is not shown.
  static std::string_view shown(const Node& key) {
    return is_token(key.text) || key.text == "<<" ? std::string_view(key.text) : "...";
  }

  std::string path_to(const Node& key) const {
    std::string path;
    for (const Open& open : open_) {
      path = open.key != nullptr ? child_path(path, shown(*open.key))
                                 : item_path(path, open.node->children.size());
    }
    return child_path(path, shown(key));
  }

  Report& report_;
  Tree tree_;
  std::vector<Open> open_;
  std::unordered_map<YAML::anchor_t, const Node*> anchors_;
  int document_offset_ = -1;
  std::size_t nodes_ = 0;
  std::size_t bytes_ = 0;
};

// Throws a Refusal for a text that yaml-cpp would misread, or would need too much memory to refuse.
void refuse_early(const std::string& text) {
  // yaml-cpp takes these two characters for the end of the text.
  if (const auto at = text.find_first_of(std::string_view("\0\4", 2)); at != std::string::npos)
    throw Refusal{position_of(text, at), "a control character; save the file as UTF-8 text"};
  for (const auto start : suspect_starts(text, most_nodes)) {
    try {
      Report ignored("");
      TreeBuilder(ignored).parse(std::string(start));
    } catch (const Refusal& refusal) {
      // Any other fault may come from cutting the text short.
      if (refusal.over_limit) throw;
    }
  }
}

}  // namespace

bool same_content(const Node& a, const Node& b) {
  const auto in_order = [](const Node& node) {
    auto children = node.children;
    if (node.kind == Kind::map)
      std::ranges::sort(children, {}, [](const auto& child) { return child.key->text; });
    return children;
  };
  return a.kind == b.kind && a.text == b.text &&
         std::ranges::equal(in_order(a), in_order(b), [](const Node::Child& x, const Node::Child& y) {
           return (x.key == nullptr || x.key->text == y.key->text) && same_content(*x.value, *y.value);
         });
}

std::optional<Tree> parse_yaml(std::string_view bytes, Report& report) {
  if (bytes.size() > largest_file) {
    report.error({}, "", "larger than 8 MiB");
    return std::nullopt;
  }
  const std::string text = normalize_text(bytes);
  try {
    refuse_early(text);
    return TreeBuilder(report).parse(text + std::string(last_line) + '\n');
  } catch (const Refusal& refusal) {
    const Position at = std::clamp(refusal.at, Position{1, 1}, position_of(text, text.size() - 1));
    const auto hint = refusal.over_limit ? "" : syntax_hint(text, at.line);
    report.error(at, "", refusal.cause + (hint.empty() ? "" : "; ") + std::string(hint));
    return std::nullopt;
  }
}

}  // namespace retry_proxy::config
