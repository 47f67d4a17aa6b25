#include "config/read/table.hpp"

#include <algorithm>
#include <cassert>

namespace retry_proxy::config {
namespace {

Words spellings_in(const Block& block) {
  Words all;
  for (const Key& key : block.keys) all.insert(all.end(), key.names.begin(), key.names.end());
  return all;
}

std::string mend_for(const std::string& key, const Block& block) {
  if (block.find(key) != nullptr) return "put a colon and a space after it";
  const Words names = spellings_in(block);
  const std::string suggestion = suggest(key, names);
  Words places;
  for (const Block* other : all_blocks()) {
    if (other->find(key) != nullptr) places.push_back(other->place);
  }
  constexpr std::size_t most_places = 2;
  const bool is_misplaced = !places.empty() && places.size() <= most_places;
  if (is_misplaced) return "it belongs " + one_of(places) + (suggestion.empty() ? "" : "; or " + suggestion);
  return suggestion.empty() ? "expected " + one_of(names) : suggestion;
}

void report_unknown(const Value& map, const Node& key, const Block& block) {
  // What follows a colon or a space is a misplaced value. It may be a secret, so it is not quoted.
  const std::string name = key.text.substr(0, key.text.find_first_of(":= "));
  const std::string shown = in_quotes(name == key.text ? name : name + "...");
  map.context().report.error(key.at, child_path(map.path(), name),
                             "unknown key " + shown + "; " + mend_for(name, block));
}

}  // namespace

Key::Key(std::string_view spellings, Form key_form, std::string_view key_help)
    : form(std::move(key_form)), help(key_help) {
  while (!spellings.empty()) names.push_back(next_item(spellings));
}

const Key* Block::find(std::string_view spelling) const {
  for (const Key& key : keys) {
    if (std::ranges::count(key.names, spelling) > 0) return &key;
  }
  return nullptr;
}

Section::Section(Value value, const Block& block, Bare bare)
    : value_(std::move(value)), block_(&block), bare_(bare) {
  if (value_.is_map()) {
    for (const auto& child : value_.node()->children) {
      const std::string& key = child.key->text;
      const bool is_extension = block.name == "file" && (key.starts_with("x-") || key == "$schema");
      if (!is_extension && block.find(key) == nullptr) report_unknown(value_, *child.key, block);
    }
  } else if (value_ && bare == Bare::refused) {
    Words examples = spellings_in(block);
    if (examples.size() > 2) examples.resize(2);
    value_.error("expected a map with keys such as " + one_of(examples) + ", each written as \"key: value\"");
  }
}

Value Section::find(std::string_view key, Value::Variables variables) const {
  assert(block_->find(key) != nullptr);
  if (value_.is_map()) {
    for (const auto& child : value_.node()->children) {
      if (child.key->text != key) continue;
      return {context(), child.value, child_path(value_.path(), key), child.key->at, variables};
    }
  } else if (bare_ == Bare::first_key && key == block_->keys[0].names[0]) {
    return value_;
  }
  return {context(), nullptr, value_.path(), value_.position()};
}

std::vector<Value> Section::spellings(std::string_view key) const {
  assert(block_->find(key) != nullptr);
  std::vector<Value> present;
  for (const std::string_view name : block_->find(key)->names) {
    if (Value value = (*this)[name]) present.push_back(std::move(value));
  }
  return present;
}

Value Section::any_spelling(std::string_view key) const {
  const std::vector<Value> present = spellings(key);
  for (std::size_t i = 1; i < present.size(); ++i) {
    if (same_content(*present[0].node(), *present[i].node())) continue;
    present[i].error("disagrees with " + std::string(key) + ", which sets the same thing; keep one of them");
  }
  return present.empty() ? (*this)[key] : present[0];
}

bool is_empty(const json::value& value) {
  return value.is_null() || value == "" || value == json::array() || value == json::object();
}

}  // namespace retry_proxy::config
