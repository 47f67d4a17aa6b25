#include "proxy/exchange/event_splitter.hpp"

#include <algorithm>
#include <utility>

#include "policies/text.hpp"

namespace retry_proxy {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
constexpr char record_separator = '\x1E';  // begins each item of application/json-seq

}  // namespace

std::string Event::text() const {
  if (is_bare) return data.value_or("");
  std::string text;
  const auto add_line = [&text](std::string_view field, std::string_view value) {
    text.append(text.empty() ? "" : "\n").append(field).append(value);
  };
  if (!name.empty()) add_line("event: ", name);
  if (!id.empty()) add_line("id: ", id);
  for (std::size_t start = 0; data && start <= data->size();) {
    const std::size_t end = std::min(data->find('\n', start), data->size());
    add_line("data: ", std::string_view(*data).substr(start, end - start));
    start = end + 1;
  }
  return text;
}

std::optional<Event> EventSplitter::next(std::string_view& text) {
  while (!text.empty()) {
    // A CR ends its line at once, since no LF may ever follow. One that does follow is skipped here.
    if (std::exchange(follows_cr_, false) && text.front() == '\n') text.remove_prefix(1);
    const auto* const end = std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; });
    const auto size = static_cast<std::size_t>(end - text.begin());
    line_.append(text.substr(0, size));
    text.remove_prefix(size);
    if (text.empty()) break;
    follows_cr_ = text.front() == '\r';
    text.remove_prefix(1);
    const bool completes_event = take_line();
    line_.clear();
    if (!completes_event) continue;
    is_in_event_ = false;
    Event event = std::exchange(event_, {});
    if (event.data || !event.name.empty()) return event;
  }
  return std::nullopt;
}

std::optional<Event> EventSplitter::finish() {
  take_line();
  return is_in_event_ ? std::optional(std::move(event_)) : std::nullopt;
}

bool EventSplitter::take_line() {
  std::string_view line = line_;
  if (std::exchange(is_first_line_, false) && line.starts_with(byte_order_mark))
    line.remove_prefix(byte_order_mark.size());
  if (line.empty()) return true;
  if (line.front() == record_separator) line.remove_prefix(1);
  if (trim(line).empty() || line.front() == ':') return false;
  // Gemini reports a failure as plain JSON, over several lines, in the midst of server-sent events.
  if (!is_in_event_) event_.is_bare = format_ == EventFormat::json_lines || line.front() == '{';
  is_in_event_ = true;
  event_.is_bare ? add_data(line) : take_field(line);
  return format_ == EventFormat::json_lines;
}

void EventSplitter::take_field(std::string_view line) {
  const std::string_view field = line.substr(0, line.find(':'));
  line.remove_prefix(std::min(field.size() + 1, line.size()));
  if (line.starts_with(' ')) line.remove_prefix(1);
  if (field == "event") event_.name = line;
  if (field == "id") event_.id = line;
  if (field == "data") add_data(line);
}

void EventSplitter::add_data(std::string_view line) {
  (event_.data ? event_.data->append("\n") : event_.data.emplace()).append(line);
}

}  // namespace retry_proxy
