#include "proxy/exchange/stream_watch.hpp"

#include <array>
#include <boost/json/parse.hpp>

namespace retry_proxy {
namespace {

boost::json::value parse_event_data(std::string_view data, boost::system::error_code& error) {
  boost::json::parse_options options;
  options.max_depth = 128;
  options.allow_invalid_utf8 = true;
  return boost::json::parse(data, error, {}, options);
}

bool has_top_level_error(std::string_view data) {
  // Most events are spared the parser.
  if (data.find(R"("error")") == std::string_view::npos) return false;
  boost::system::error_code ignored;
  const boost::json::value json = parse_event_data(data, ignored);
  const boost::json::value* error = json.is_object() ? json.get_object().if_contains("error") : nullptr;
  if (error == nullptr || error->is_null()) return false;
  // Some APIs send the member in every event, with one of these when all is well.
  if (error->is_string()) return !error->get_string().empty();
  if (error->is_int64()) return error->get_int64() != 0;
  return !error->is_bool() || error->get_bool();
}

// An event that lacks only its line ends can be judged. One that stops short of that would match a pattern
// for its name, and reach the client as a broken answer.
bool is_visibly_cut(const Event& event) {
  if (!event.data || event.data->empty()) return true;
  if (!event.data->starts_with('{')) return false;
  boost::system::error_code error;
  parse_event_data(*event.data, error);
  return error == boost::json::error::incomplete || (error && !event.data->ends_with('}'));
}

}  // namespace

void StreamWatch::take(std::string_view bytes) {
  bytes = bytes.substr(0, room_for_bytes_);
  room_for_bytes_ -= bytes.size();
  std::array<char, 4 << 10> buffer;
  while (finding_ == Finding::none_yet && room_for_text_ > 0) {
    const std::string_view text = inflater_.next(bytes, buffer);
    if (text.empty()) break;
    take_text(text.substr(0, room_for_text_));
  }
  if (finding_ == Finding::none_yet &&
      (room_for_bytes_ == 0 || room_for_text_ == 0 || inflater_.is_corrupt()))
    finding_ = Finding::unreadable;
}

void StreamWatch::take_text(std::string_view text) {
  room_for_text_ -= text.size();
  while (finding_ == Finding::none_yet && !text.empty()) {
    if (const auto event = splitter_.next(text)) judge(*event);
  }
}

void StreamWatch::take_end(bool is_marked) {
  if (finding_ != Finding::none_yet) return;
  const std::optional<Event> last = splitter_.finish();
  if (last && !is_visibly_cut(*last)) judge(*last);
  if (finding_ != Finding::none_yet) return;
  finding_ = is_marked && !last && !inflater_.is_unfinished() ? Finding::empty_answer : Finding::cut;
}

void StreamWatch::judge(const Event& event) {
  has_seen_data_ = has_seen_data_ || event.data;
  std::string text = event.text();
  const bool is_error = settings_.error
                            ? settings_.error->found_in(text)
                            : event.name == "error" || (event.data && has_top_level_error(*event.data));
  if (is_error) {
    finding_ = Finding::error;
    error_ = std::move(text);
  } else if (settings_.content ? settings_.content->found_in(text) : event.data.has_value()) {
    finding_ = Finding::content;
  }
}

}  // namespace retry_proxy
