#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace retry_proxy {

enum class EventFormat : std::uint8_t { server_sent, json_lines };

// One event, without the line ends, comments and optional spaces that it was sent with.
struct Event {
  std::string name;
  std::string id;
  std::optional<std::string> data;  // its lines, joined by LF
  bool is_bare = false;             // the data came as it is, in no field

  // What patterns search: the lines `event: `, `id: ` and `data: `, in that order, or else the bare data.
  std::string text() const;
};

// Splits text into events, in linear time. The events do not depend on how the text was split. The caller
// bounds the memory, by bounding the text.
class EventSplitter {
 public:
  explicit EventSplitter(EventFormat format) : format_(format) {}

  // Takes text up to the first byte that completes an event, or all of it if none does.
  std::optional<Event> next(std::string_view& text);
  // At the end of the text: the event that was begun and not completed, which may have nothing in it yet.
  std::optional<Event> finish();

 private:
  // Returns whether the line completes an event.
  bool take_line();
  void take_field(std::string_view line);
  void add_data(std::string_view line);

  std::string line_;
  Event event_;
  EventFormat format_;
  bool is_first_line_ = true;
  bool follows_cr_ = false;
  bool is_in_event_ = false;
};

}  // namespace retry_proxy
