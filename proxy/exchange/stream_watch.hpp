#pragma once

#include "policies/policy.hpp"
#include "proxy/exchange/event_splitter.hpp"
#include "proxy/exchange/inflater.hpp"

namespace retry_proxy {

// Follows the start of an event stream until something in it decides the attempt, under `stream`. It does no
// I/O, and its finding does not depend on how the bytes were split. The first finding stands.
class StreamWatch {
 public:
  enum class Finding : std::uint8_t {
    none_yet,
    content,
    error,
    cut,
    empty_answer,  // it ended properly, with neither content nor an error
    unreadable,    // it is over the bound, or its coding is corrupt
  };

  // This bounds the bytes both as sent and as decoded. OpenAI's Responses API echoes a request's instructions
  // and tools twice before any content, which for an agent can be hundreds of KiB.
  static constexpr std::size_t most_watched = 1 << 20;

  // The settings must outlive it.
  StreamWatch(const StreamSettings& settings, EventFormat format, Coding coding)
      : settings_(settings), inflater_(coding), splitter_(format) {}

  void take(std::string_view bytes);
  // `is_marked` says that the protocol marked the end, so that it cannot be a lost connection.
  void take_end(bool is_marked);

  Finding finding() const { return finding_; }
  // The text of the event, once the finding is `error`.
  const std::string& error() const { return error_; }
  bool has_seen_data() const { return has_seen_data_; }
  Timeout timeout() const { return settings_.timeout; }

 private:
  void take_text(std::string_view text);
  void judge(const Event& event);

  const StreamSettings& settings_;
  Inflater inflater_;
  EventSplitter splitter_;
  std::string error_;
  std::size_t room_for_bytes_ = most_watched;
  std::size_t room_for_text_ = most_watched;
  Finding finding_ = Finding::none_yet;
  bool has_seen_data_ = false;
};

}  // namespace retry_proxy
