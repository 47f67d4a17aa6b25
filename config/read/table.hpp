#pragma once

#include <boost/json/value.hpp>
#include <functional>

#include "config/read/value.hpp"

// How keys are declared. Each map of the file has a Table, with one Row for each key:
//
//   {"window", &ThrottleSettings::window, type::positive_duration, "How long a request counts."},
//
// The default is the member's initialiser. Reading, the errors about unknown keys, the JSON Schema and the
// description at /config all come from the rows, so nothing else may keep a list of keys.
namespace retry_proxy::config {

namespace json = boost::json;

struct Block;

// What a value means where a map is expected and something else is written.
enum class Bare : std::uint8_t {
  refused,
  switches,   // `hedge: true` switches the block on and sets none of its keys.
  first_key,  // `upstream: URL` is short for `upstream: {url: URL}`.
};

// The ways in which a value may be written, for the schema. Each member that is set adds one way.
struct Form {
  std::string_view shape;       // one of the shapes in emit/schema.cpp
  std::optional<double> least;  // the lower bound of a shape that is a number
  Words words;
  const Block* block = nullptr;  // a map with this block's keys
  Bare bare = Bare::refused;
  Words words_as_keys;                // a map whose only key is one of these, as in {linear: {...}}
  const Block* under_word = nullptr;  // what that key holds; null if nothing
  bool is_list = false;               // also a list of all the above
};

// A kind of value: how it is written, read and shown. The usual ones are in types.hpp.
// A type has `read` or `amend`. If it has neither, a row's rule must read the key.
template <class Setting>
struct Type {
  Form form;
  // Gives a setting that replaces the inherited one, or nothing if the value is absent or bad.
  std::function<std::optional<Setting>(const Value&)> read;
  std::function<json::value(const Setting&)> show;
  // Changes the inherited setting in part. It is called only for a value that is present.
  std::function<void(const Value&, Setting&)> amend;

  // Reads the spellings of one setting, which must agree. Returns the first one that could be read.
  std::optional<Value> read_agreed(const std::vector<Value>& spellings, Setting& setting) const {
    std::optional<Value> first;
    for (const Value& value : spellings) {
      auto found = read(value);
      if (found && !first) {
        first = value;
        setting = std::move(*found);
      } else if (found && show(*found) != show(setting)) {
        value.disagrees_with(*first);
      }
    }
    return first;
  }
};

// The part of a key's declaration that does not depend on the struct that holds its setting.
struct Key {
  // `spellings` is the name and then any aliases, with commas between them. The schema takes an alias that
  // ends in "_ms" for a number of milliseconds.
  Key(std::string_view spellings, Form key_form, std::string_view key_help);

  Words names;
  Form form;
  std::string_view help;
  std::function<json::value()> show_default;  // empty if the key has no member
};

// A map with fixed keys. Messages list the keys in this order.
struct Block {
  std::string_view name;   // its name in the schema
  std::string_view place;  // where it stands in the file, in words
  std::vector<Key> keys;

  // Finds a key by its name or an alias. Null if there is none.
  const Key* find(std::string_view spelling) const;
};

// The keys of a duration that is written as a map.
extern const Block duration_keys;

// Every block that a file can hold, the top level first.
std::vector<const Block*> all_blocks();

// A place in the file, seen as one block. Making it reports each key that the block does not declare.
class Section {
 public:
  Section(Value value, const Block& block, Bare bare = Bare::refused);

  // The value under exactly this spelling, which the block must declare.
  Value operator[](std::string_view key) const { return find(key, Value::Variables::expand); }
  Value verbatim(std::string_view key) const { return find(key, Value::Variables::leave); }
  // The values that are present under the key's name and its aliases.
  std::vector<Value> spellings(std::string_view key) const;
  // The first of those. Any other must have the same content.
  Value any_spelling(std::string_view key) const;

  const Value& value() const { return value_; }
  Context& context() const { return value_.context(); }

 private:
  Value find(std::string_view key, Value::Variables variables) const;

  Value value_;
  const Block* block_;
  Bare bare_;
};

// One key of a block whose settings are the members of a struct.
template <class Settings>
struct Row : Key {
  // Does what a type cannot, such as comparing two keys. Rules run in the order of their rows, after all the
  // rows are read, and also when their own key is absent.
  using Rule = void (*)(const Section&, Settings&);

  // `member` is a pointer to a member of Settings, or a function that returns a reference into Settings.
  // The row does not compile unless the member is a Setting.
  template <class Member, class Setting>
  Row(std::string_view spellings, Member member, const Type<Setting>& type, std::string_view key_help,
      Rule key_rule = nullptr)
      : Row({spellings, type.form, key_help}, key_rule) {
    read = [member, type, name = names[0]](const Section& section, Settings& settings) {
      Setting& setting = std::invoke(member, settings);
      if (type.read) type.read_agreed(section.spellings(name), setting);
      if (!type.amend) return;
      if (const Value value = section.any_spelling(name)) type.amend(value, setting);
    };
    show = [member, type](const Settings& settings) { return type.show(std::invoke(member, settings)); };
    show_default = [shown = show] { return shown(Settings{}); };
  }
  // A key with no member of its own. It is never shown, and a rule or the table's user must read it.
  Row(Key key, Rule key_rule = nullptr) : Key(std::move(key)), rule(key_rule) {}

  std::function<void(const Section&, Settings&)> read;
  std::function<json::value(const Settings&)> show;
  Rule rule;
};

// Whether a description holds the settings that are null or empty.
enum class Empty : std::uint8_t { shown, left_out };

bool is_empty(const json::value& value);

// A block together with the struct that it is read into and shown from.
template <class Settings>
struct Table : Block {
  Table(std::string_view block_name, std::string_view block_place, std::vector<Row<Settings>> all,
        Empty when_empty = Empty::shown)
      : Block{block_name, block_place, {all.begin(), all.end()}}, rows(std::move(all)), empty(when_empty) {}

  // A setting whose key is absent keeps its value. That is how defaults and inheritance work.
  void read(const Section& section, Settings& settings) const {
    for (const auto& row : rows) {
      if (row.read) row.read(section, settings);
    }
    for (const auto& row : rows) {
      if (row.rule) row.rule(section, settings);
    }
  }

  json::object show(const Settings& settings) const {
    json::object object;
    for (const auto& row : rows) {
      if (!row.show) continue;
      json::value shown = row.show(settings);
      if (empty == Empty::shown || !is_empty(shown)) object[row.names[0]] = std::move(shown);
    }
    return object;
  }

  std::vector<Row<Settings>> rows;
  Empty empty;
};

}  // namespace retry_proxy::config
