#pragma once

#include <optional>
#include <string_view>

#include "config/read/value.hpp"

namespace retry_proxy::config {

// A map with the keys of one block in keys.cpp. Making it reports every other key.
class Section {
 public:
  Section(Value value, std::string_view block_name);

  Value operator[](std::string_view key) const { return find(key, Value::Variables::expand); }
  Value verbatim(std::string_view key) const { return find(key, Value::Variables::leave); }
  const Value& value() const { return value_; }

 private:
  Value find(std::string_view key, Value::Variables variables) const;

  Value value_;
};

// One setting that has several spellings, which must agree.
template <class Setting>
class Agreed {
 public:
  void add(const Value& place, std::optional<Setting> read) {
    if (!read) return;
    if (!setting_) {
      setting_ = std::move(read);
      place_ = place;
    } else if (*setting_ != *read) {
      place.error("disagrees with " + place_->path() + " on line " + std::to_string(place_->position().line) +
                  ", which sets the same thing; keep one of them");
    }
  }

  const std::optional<Setting>& setting() const { return setting_; }
  // Where it was first set, if it was.
  const std::optional<Value>& place() const { return place_; }

 private:
  std::optional<Setting> setting_;
  std::optional<Value> place_;
};

// For what is written true, false, or as a map that switches it on.
std::optional<bool> read_switch(const Value& value);
// That map, which is empty for true and false.
Section settings_of_switch(const Value& value, std::string_view block_name);

}  // namespace retry_proxy::config
