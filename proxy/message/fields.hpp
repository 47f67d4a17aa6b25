#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policies/text.hpp"

// The storage of a message's header and trailer fields.
namespace retry_proxy {

struct Field {
  std::string_view name;
  std::string_view value;
};

// Header or trailer fields in order, stored as HTTP/1.1 lines so that sending them is one copy. Names match
// in any letter case, and any change invalidates the views handed out. Nothing here checks a name or a value:
// a caller that let a line break in would let a peer forge fields.
class Fields {
 public:
  class Iterator {
   public:
    Iterator(const Fields& fields, std::size_t index) : fields_(&fields), index_(index) {}
    Field operator*() const { return fields_->at(index_); }
    void operator++() { ++index_; }
    bool operator==(const Iterator&) const = default;

   private:
    const Fields* fields_;
    std::size_t index_;
  };

  // Makes room for this many more.
  void reserve(std::size_t count, std::size_t bytes);
  // Gives back the room that is not in use.
  void shrink();
  void add(std::string_view name, std::string_view value);
  void add(const Fields& others);
  // Adds a space and the text to the value of the last field.
  void extend_last(std::string_view more);
  void set(std::string_view name, std::string_view value);
  void remove(std::string_view name);
  template <class Predicate>
  void remove_if(Predicate unwanted_name) {
    Fields kept;
    kept.reserve(entries_.capacity(), lines_.capacity());
    for (const Field field : *this) {
      if (!unwanted_name(field.name)) kept.add(field.name, field.value);
    }
    *this = std::move(kept);
  }

  std::optional<std::string_view> find(std::string_view name) const {
    for (const Entry& entry : entries_) {
      if (is_named(entry, name)) return value_of(entry);
    }
    return std::nullopt;
  }
  bool contains(std::string_view name) const { return find(name).has_value(); }
  std::vector<std::string_view> find_all(std::string_view name) const;
  std::string join(std::string_view name, std::string_view separator) const;

  bool empty() const { return entries_.empty(); }
  std::size_t size() const { return entries_.size(); }
  Field at(std::size_t index) const { return {name_of(entries_[index]), value_of(entries_[index])}; }
  Iterator begin() const { return {*this, 0}; }
  Iterator end() const { return {*this, entries_.size()}; }
  // Returns "Name: value\r\n" for each field.
  std::string_view lines() const { return lines_; }

 private:
  struct Entry {
    std::uint32_t offset;
    std::uint32_t name_size;
    std::uint32_t value_size;
  };

  std::string_view name_of(const Entry& entry) const { return {&lines_[entry.offset], entry.name_size}; }
  std::string_view value_of(const Entry& entry) const {
    return {&lines_[entry.offset + entry.name_size + 2], entry.value_size};
  }
  bool is_named(const Entry& entry, std::string_view name) const {
    return entry.name_size == name.size() && iequals(name_of(entry), name);
  }

  std::string lines_;
  std::vector<Entry> entries_;
};

}  // namespace retry_proxy
