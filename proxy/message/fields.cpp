#include "proxy/message/fields.hpp"

namespace retry_proxy {

void Fields::reserve(std::size_t count, std::size_t bytes) {
  entries_.reserve(entries_.size() + count);
  lines_.reserve(lines_.size() + bytes);
}

void Fields::shrink() {
  entries_.shrink_to_fit();
  lines_.shrink_to_fit();
}

void Fields::add(std::string_view name, std::string_view value) {
  entries_.emplace_back(static_cast<std::uint32_t>(lines_.size()), static_cast<std::uint32_t>(name.size()),
                        static_cast<std::uint32_t>(value.size()));
  // Growing the text once is much cheaper than four appends, and this runs for every field.
  const std::size_t start = lines_.size();
  lines_.resize(start + name.size() + value.size() + 4);
  char* end = &lines_[start];
  const auto put = [&end](std::string_view part) { end += part.copy(end, part.size()); };
  put(name);
  put(": ");
  put(value);
  put("\r\n");
}

void Fields::add(const Fields& others) {
  const auto start = static_cast<std::uint32_t>(lines_.size());
  for (const Entry& entry : others.entries_)
    entries_.emplace_back(start + entry.offset, entry.name_size, entry.value_size);
  lines_ += others.lines_;
}

void Fields::extend_last(std::string_view more) {
  if (more.empty()) return;
  Entry& last = entries_.back();
  const std::string_view gap = last.value_size > 0 ? " " : "";
  lines_.resize(lines_.size() - 2);
  lines_.append(gap).append(more).append("\r\n");
  last.value_size += static_cast<std::uint32_t>(gap.size() + more.size());
}

void Fields::set(std::string_view name, std::string_view value) {
  remove(name);
  add(name, value);
}

void Fields::remove(std::string_view name) {
  if (contains(name)) remove_if([name](std::string_view other) { return iequals(name, other); });
}

std::vector<std::string_view> Fields::find_all(std::string_view name) const {
  std::vector<std::string_view> values;
  for (const Entry& entry : entries_) {
    if (is_named(entry, name)) values.push_back(value_of(entry));
  }
  return values;
}

std::string Fields::join(std::string_view name, std::string_view separator) const {
  std::string joined;
  for (const std::string_view value : find_all(name))
    joined.append(joined.empty() ? "" : separator).append(value);
  return joined;
}

}  // namespace retry_proxy
