#include "config/read/section.hpp"

#include <algorithm>

#include "config/read/keys.hpp"

namespace retry_proxy::config {
namespace {

bool has_key(const Block& block, std::string_view name) {
  return std::ranges::any_of(block.keys, [name](const Key& key) { return key.name == name; });
}

std::string mend_for(const std::string& key, const Block& block) {
  const auto names = names_of(block.keys);
  if (auto suggestion = suggest(key, names); !suggestion.empty()) return suggestion;
  std::vector<std::string_view> places;
  for (const Block& other : all_blocks()) {
    if (has_key(other, key)) places.push_back(other.place);
  }
  constexpr std::size_t most_places = 2;
  if (!places.empty() && places.size() <= most_places) return "it belongs " + one_of(places);
  return "expected " + one_of(names);
}

void report_unknown(const Value& map, const Node& key, const Block& block) {
  // Past a colon or a space the text is a value that lost its way, and may be a secret.
  const std::string name = key.text.substr(0, key.text.find_first_of(":= "));
  const std::string mend = has_key(block, name) ? "put a colon and a space after it" : mend_for(name, block);
  map.context().report.error(
      key.at, child_path(map.path(), name),
      "unknown key " + in_quotes(name == key.text ? name : name + "...") + "; " + mend);
}

}  // namespace

Section::Section(Value value, std::string_view block_name) : value_(std::move(value)) {
  if (!value_) return;
  const Block& block = block_named(block_name);
  if (!value_.is_map()) {
    value_.error("expected a map with keys such as " + one_of({block.keys[0].name, block.keys[1].name}) +
                 ", each written as \"key: value\"");
    return;
  }
  for (const auto& child : value_.node()->children) {
    const std::string& key = child.key->text;
    const bool is_extension = block_name == "file" && (key.starts_with("x-") || key == "$schema");
    if (!is_extension && !has_key(block, key)) report_unknown(value_, *child.key, block);
  }
}

Value Section::find(std::string_view key, Value::Variables variables) const {
  if (value_.is_map()) {
    for (const auto& child : value_.node()->children) {
      if (child.key->text != key) continue;
      return {value_.context(), child.value, child_path(value_.path(), key), child.key->at, variables};
    }
  }
  return {value_.context(), nullptr, value_.path(), value_.position()};
}

std::optional<bool> read_switch(const Value& value) {
  if (value.is_map()) return true;
  if (value.is_off()) return false;
  if (value.is_list()) return value.expected("true, false or a map");
  return value.boolean();
}

Section settings_of_switch(const Value& value, std::string_view block_name) {
  return {value.is_map() ? value : Value(value.context(), nullptr, value.path(), value.position()),
          block_name};
}

}  // namespace retry_proxy::config
