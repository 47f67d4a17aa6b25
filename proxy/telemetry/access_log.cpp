#include "proxy/telemetry/access_log.hpp"

#include <fmt/format.h>

#include "policies/grpc_status.hpp"
#include "proxy/telemetry/log.hpp"

namespace retry_proxy {
namespace {

constexpr std::size_t longest_logged_text = 2'048;

// Percent-encodes every byte that is not visible ASCII.
std::string printable(std::string_view text) {
  std::string result;
  for (const char c : text.substr(0, longest_logged_text)) {
    if (c > ' ' && c <= '~') {
      result += c;
    } else {
      result += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return result;
}

std::string_view trace_id_of(const RequestHead& request) {
  std::string_view parent = request.fields.find("traceparent").value_or("");
  next_item(parent, '-');
  const std::string_view id = next_item(parent, '-');
  return id.size() == 32 && id.find_first_not_of("0123456789abcdef") == std::string_view::npos ? id : "";
}

std::string outcome_of(const AttemptFacts& facts) {
  if (facts.fault != Fault::none) return std::string(describe(facts.fault));
  if (facts.stream_failed) return "error event";
  if (facts.grpc_status != 0) return fmt::format("grpc {}", grpc_status_name(facts.grpc_status));
  return facts.status != 0 ? std::to_string(facts.status) : "cancelled";
}

std::int64_t whole_ms(Elapsed time) { return std::chrono::round<Duration>(time).count(); }

class Line {
 public:
  template <class... Values>
  void add(fmt::format_string<Values...> format, Values&&... values) {
    fmt::format_to(fmt::appender(text_), format, std::forward<Values>(values)...);
  }
  std::string text() const { return fmt::to_string(text_); }

 private:
  fmt::memory_buffer text_;
};

std::string text_line(const RequestHead& request, const RequestRecord& record, Elapsed took) {
  Line line;
  const bool plain_name = record.route.find_first_of(" \"\n\r\t\x1b") == std::string_view::npos;
  line.add("{} {} {} {}ms route={} attempts={} [", printable(request.method), printable(request.path()),
           record.status, whole_ms(took), plain_name ? std::string(record.route) : log::quoted(record.route),
           record.attempts);
  for (const AttemptNote& note : record.notes) {
    if (&note != record.notes.data()) line.add("; ");
    if (note.held > Elapsed::zero()) line.add("held {}ms, ", whole_ms(note.held));
    line.add("{}{}{}{} {}ms", note.hedge ? "hedge " : "", note.probe ? "probe " : "",
             note.echo ? "echo " : "", outcome_of(note.facts), whole_ms(note.facts.took));
    if (note.wait) line.add(", wait {}ms{}", note.wait->count(), note.hinted ? " as asked" : "");
  }
  line.add("]");
  if (record.stop) line.add(" stop={}", name_of(*record.stop));
  if (!record.fallback.empty()) line.add(" fallback={}", record.fallback);
  if (!record.fail_over.empty()) line.add(" fail_over={}", record.fail_over);
  if (!record.error.empty()) line.add(" error={}", log::quoted(record.error));
  if (const auto trace = trace_id_of(request); !trace.empty()) line.add(" trace={}", trace);
  return line.text();
}

std::string json_line(const RequestHead& request, const RequestRecord& record, Elapsed took) {
  Line line;
  line.add(R"("method":{},"path":{},"route":{},"status":{},"duration_ms":{},"attempts":[)",
           log::quoted(printable(request.method)), log::quoted(printable(request.path())),
           log::quoted(record.route), record.status, whole_ms(took));
  for (const AttemptNote& note : record.notes) {
    line.add(R"({}{{"outcome":"{}","upstream":{},"duration_ms":{})", &note == record.notes.data() ? "" : ",",
             outcome_of(note.facts), log::quoted(note.facts.upstream), whole_ms(note.facts.took));
    if (note.held > Elapsed::zero()) line.add(R"(,"held_ms":{})", whole_ms(note.held));
    if (note.wait) line.add(R"(,"wait_ms":{})", note.wait->count());
    if (note.hinted) line.add(R"(,"hinted":true)");
    if (note.hedge) line.add(R"(,"hedge":true)");
    if (note.probe) line.add(R"(,"probe":true)");
    if (note.echo) line.add(R"(,"echo":true)");
    line.add("}}");
  }
  line.add("]");
  if (record.stop) line.add(R"(,"stop":"{}")", name_of(*record.stop));
  if (!record.fallback.empty()) line.add(R"(,"fallback":"{}")", record.fallback);
  if (!record.fail_over.empty()) line.add(R"(,"fail_over":"{}")", record.fail_over);
  if (!record.error.empty()) line.add(R"(,"error":{})", log::quoted(record.error));
  if (const auto trace = trace_id_of(request); !trace.empty()) line.add(R"(,"trace_id":"{}")", trace);
  return line.text();
}

}  // namespace

std::string access_line(const RequestHead& request, const RequestRecord& record, Elapsed took,
                        config::LogFormat format) {
  return format == config::LogFormat::json ? json_line(request, record, took)
                                           : text_line(request, record, took);
}

}  // namespace retry_proxy
