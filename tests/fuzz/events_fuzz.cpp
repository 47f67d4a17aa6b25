#include <string>

#include "proxy/exchange/stream_watch.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace retry_proxy::fuzz::events_fuzz {
namespace {

// What the watch has found before the end of the bytes and after it.
std::string findings(std::string_view bytes, std::size_t piece_size, const StreamSettings& settings,
                     EventFormat format, Coding coding) {
  StreamWatch watch(settings, format, coding);
  for (std::size_t at = 0; at < bytes.size(); at += piece_size) watch.take(bytes.substr(at, piece_size));
  const StreamWatch::Finding before = watch.finding();
  watch.take_end(true);
  const StreamWatch::Finding after = watch.finding();
  require(after != StreamWatch::Finding::none_yet, "an end decides");
  require(before == StreamWatch::Finding::none_yet || before == after, "the first finding stands");
  require(watch.error().find('\r') == std::string::npos, "patterns see no CR");
  return std::to_string(static_cast<int>(before)) + std::to_string(static_cast<int>(after)) + watch.error();
}

void check(std::string_view bytes) {
  static const StreamSettings settings{.content = Pattern("delta")};
  for (const EventFormat format : {EventFormat::server_sent, EventFormat::json_lines}) {
    for (const Coding coding : {Coding::identity, Coding::gzip, Coding::deflate}) {
      const std::string whole = findings(bytes, bytes.size(), settings, format, coding);
      for (const std::size_t piece_size : {std::size_t{1}, 2 + bytes.size() % 13})
        require_same(whole, findings(bytes, piece_size, settings, format, coding),
                     "splitting changes nothing");
    }
  }
}

const Fuzzer fuzzer("events", check);

}  // namespace
}  // namespace retry_proxy::fuzz::events_fuzz
