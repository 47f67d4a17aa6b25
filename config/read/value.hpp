#pragma once

#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/load.hpp"
#include "config/read/choices.hpp"
#include "config/read/files.hpp"
#include "config/report.hpp"
#include "config/yaml/tree.hpp"

namespace retry_proxy::config {

// What the readers of one file share.
struct Context {
  LoadOptions options;  // its `environment` is never empty
  Report report;
  NamedFiles files;
  // By source and by paths: many routes may name the same.
  std::map<std::string, Pattern> patterns;
  std::map<std::string, std::string> certificate_faults;
};

// A place in the file, which may hold nothing. Each reader gives nothing if the value is absent, and also if
// it is bad, which it reports. So reading goes on past an error, and all of them are found in one pass.
class Value {
 public:
  enum class Variables : std::uint8_t { expand, leave };
  struct Entry;
  static constexpr int largest_count = std::numeric_limits<int>::max();

  Value(Context& context, const Node* node, std::string path, Position key_at,
        Variables variables = Variables::expand);

  // An empty value counts as absent.
  explicit operator bool() const { return is_list() || is_map() || unreadable_ || !text_.empty(); }
  bool is_scalar() const { return is(Node::Kind::scalar); }
  bool is_list() const { return is(Node::Kind::list); }
  bool is_map() const { return is(Node::Kind::map); }
  // Whether it is that word, or any word for "off".
  bool says(std::string_view word) const { return is_spelling_of(text_, word); }
  bool is_off() const { return parse_boolean(text_) == false || says("none"); }

  // Any text, which is "" for a quoted empty value.
  std::optional<std::string> lines() const;
  // One line, without the spaces around it.
  std::optional<std::string> text() const;
  std::optional<bool> boolean() const;
  std::optional<int> integer(int least, int most = largest_count) const;
  std::optional<double> number(double least, double most) const;
  std::optional<std::uint64_t> size(std::uint64_t least, std::uint64_t most) const;
  std::optional<Duration> duration() const;
  std::optional<Duration> positive_duration() const;
  std::optional<Duration> milliseconds() const;
  std::optional<Timeout> timeout() const;
  std::optional<Pattern> pattern() const;

  template <class Meaning, std::size_t count>
  std::optional<Meaning> choice(const Choices<Meaning, count>& choices) const {
    const auto word = text();
    if (!word) return std::nullopt;
    const auto meaning = meaning_of(*word, choices);
    if (!meaning) reject_word(names_of(choices));
    return meaning;
  }

  // The value that a parser gave for this one's text, or else its refusal as an error.
  template <class Result>
  std::optional<Result> accept(Parsed<Result> parsed) const {
    if (auto* result = std::get_if<Result>(&parsed)) return std::move(*result);
    return error(std::get<std::string>(parsed));
  }

  // A list's items, or the value itself as the only item.
  std::vector<Value> items() const;
  // A map's keys and values, for maps whose keys the user chooses.
  std::vector<Entry> entries() const;
  // The one entry of a map such as {linear: {...}}, if it has just one.
  std::optional<Entry> sole_entry() const;

  std::nullopt_t error(const std::string& cause) const;
  void warn(const std::string& cause) const;
  // `expected WHAT, not "..."`. It quotes the file's text, never what the environment put in its place.
  std::nullopt_t expected(std::string_view what) const;
  void reject_word(const std::vector<std::string_view>& known) const;

  Context& context() const { return *context_; }
  const Node* node() const { return node_; }
  const std::string& path() const { return path_; }
  Position position() const { return at_; }

 private:
  bool is(Node::Kind kind) const { return node_ != nullptr && node_->kind == kind; }
  Entry entry(const Node::Child& child) const;
  std::optional<std::string> line(std::string_view what) const;

  Context* context_;
  const Node* node_;
  std::string path_;
  Position at_;
  std::string text_;
  bool unreadable_ = false;  // already reported
};

struct Value::Entry {
  Value key;
  Value value;
};

// Leaves the default or inherited setting in place if nothing was read.
template <class Setting, class Read>
void assign(Setting& setting, std::optional<Read> read) {
  if (read) setting = std::move(*read);
}

}  // namespace retry_proxy::config
