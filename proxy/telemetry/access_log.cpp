#include "proxy/telemetry/access_log.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "policies/grpc_status.hpp"
#include "proxy/telemetry/log.hpp"

namespace retry_proxy {
namespace {

constexpr std::size_t longest_logged_text = 2'048;

std::string printable(std::string_view text, char lowest = '!') {
  std::string result;
  for (const char c : text.substr(0, longest_logged_text)) append_printable(result, c, lowest);
  return result;
}

// Referer, Location and their kin hold addresses, whose queries and passwords may be secret.
std::string quoted_header(std::string_view value) {
  constexpr auto none = std::string_view::npos;
  const std::size_t query = value.find_first_of("?#");
  const bool has_address = value.starts_with('/') || value.starts_with('<') || value.find("//") < query ||
                           (query != none && value.find('=', query) != none);
  std::string text(value.substr(0, std::min(has_address ? query : none, 2 * longest_logged_text)));
  for (std::size_t host = text.find("//"); host != none; host = text.find("//", host)) {
    host += 2;
    const std::size_t user_end = std::string_view(text).substr(host, text.find('/', host) - host).rfind('@');
    if (user_end != none) text.erase(host, user_end + 1);
  }
  return log::quoted(printable(text, ' '));
}

std::string quoted_unless_plain(std::string_view text) {
  return text.find_first_of(" \"\n\r\t\x1b") == std::string_view::npos ? std::string(text)
                                                                       : log::quoted(text);
}

std::vector<config::Header> logged_headers_of(const RequestHead& request, const config::Log& settings) {
  std::vector<config::Header> headers;
  for (const std::string& name : settings.headers) {
    if (request.fields.contains(name)) headers.push_back({name, request.fields.join(name, ", ")});
  }
  return headers;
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

// The time from the response's head to its end, less any attempts to resume it.
std::int64_t body_ms_of(const RequestRecord& record, Elapsed took) {
  if (!record.answered) return 0;
  Elapsed body = took - *record.answered;
  for (const AttemptNote& note : record.notes) {
    if (note.began > *record.answered) body -= note.before.total() + note.facts.took;
  }
  return whole_ms(body);
}

// Returns "held 100ms, queued 3ms", or nothing.
std::string gates_as_text(const Waits& waits) {
  std::string text;
  for (const auto& [word, time] :
       {std::pair{"held", waits.hold}, {"quota", waits.quota}, {"queued", waits.queue}}) {
    if (whole_ms(time) > 0) text += fmt::format("{}{} {}ms", text.empty() ? "" : ", ", word, whole_ms(time));
  }
  return text;
}

void add_as_text(Line& line, const AttemptNote& note) {
  if (const std::string gates = gates_as_text(note.before); !gates.empty()) line.add("{}, ", gates);
  line.add("{}{}{}{}{}{} {}ms", note.is_fallback ? "fallback " : "", note.hedge ? "hedge " : "",
           note.probe ? "probe " : "", note.echo ? "echo " : "", note.facts.injected ? "injected " : "",
           outcome_of(note.facts), whole_ms(note.facts.took));
  if (note.facts.had_choice)
    line.add(" at {}", note.facts.address.empty() ? note.facts.upstream : note.facts.address);
  if (note.wait) line.add(", wait {}ms{}", note.wait->count(), note.hinted ? " as asked" : "");
}

std::string text_line(const RequestHead& request, const RequestRecord& record, Elapsed took,
                      const config::Log& settings) {
  // Most bodies take a moment, which is not worth a word in every line.
  constexpr std::int64_t notable_body_ms = 100;
  Line line;
  line.add("{} {} {} {}ms route={} attempts={} [", printable(request.method), printable(request.path()),
           record.status, whole_ms(took), quoted_unless_plain(record.route), record.attempts);
  for (const AttemptNote& note : record.notes) {
    if (&note != record.notes.data()) line.add("; ");
    add_as_text(line, note);
  }
  if (const std::string gates = gates_as_text(record.after_attempts); !gates.empty())
    line.add("{}{}", record.notes.empty() ? "" : "; ", gates);
  line.add("]");
  if (const auto body = body_ms_of(record, took); body >= notable_body_ms) line.add(" body={}ms", body);
  if (record.grpc_status) line.add(" grpc={}", grpc_status_label(*record.grpc_status));
  if (record.stop) line.add(" stop={}", name_of(*record.stop));
  if (!record.extras->fallback.empty()) line.add(" fallback={}", record.extras->fallback);
  if (whole_ms(record.extras->command_took) > 0)
    line.add(" command={}ms", whole_ms(record.extras->command_took));
  if (!record.extras->fail_over.empty()) line.add(" fail_over={}", record.extras->fail_over);
  if (!record.extras->error.empty()) line.add(" error={}", log::quoted(record.extras->error));
  if (!record.id.empty()) line.add(" id={}", quoted_unless_plain(record.id));
  if (const auto trace = trace_id_of(request); !trace.empty()) line.add(" trace={}", trace);
  for (const auto& [name, value] : logged_headers_of(request, settings))
    line.add(" >{}={}", name, quoted_header(value));
  for (const auto& [name, value] : record.extras->response_headers)
    line.add(" <{}={}", name, quoted_header(value));
  return line.text();
}

void add_as_json(Line& line, std::string_view key, const Waits& waits) {
  if (whole_ms(waits.total()) == 0) return;
  line.add(R"(,"{}":{{"backoff":{},"hold":{},"quota":{},"queue":{}}})", key, whole_ms(waits.backoff),
           whole_ms(waits.hold), whole_ms(waits.quota), whole_ms(waits.queue));
}

void add_as_json(Line& line, std::string_view key, const std::vector<config::Header>& headers) {
  if (headers.empty()) return;
  line.add(R"(,"{}":{{)", key);
  for (const config::Header& header : headers)
    line.add(R"({}"{}":{})", &header == headers.data() ? "" : ",", header.name, quoted_header(header.value));
  line.add("}}");
}

void add_as_json(Line& line, const AttemptNote& note) {
  line.add(R"({{"outcome":"{}","upstream":{},"duration_ms":{})", outcome_of(note.facts),
           log::quoted(note.facts.upstream), whole_ms(note.facts.took));
  if (!note.facts.address.empty()) line.add(R"(,"address":{})", log::quoted(note.facts.address));
  if (note.before.at_gates() > Elapsed::zero())
    line.add(R"(,"held_ms":{})", whole_ms(note.before.at_gates()));
  if (note.wait) line.add(R"(,"wait_ms":{})", note.wait->count());
  if (note.hinted) line.add(R"(,"hinted":true)");
  if (note.hedge) line.add(R"(,"hedge":true)");
  if (note.probe) line.add(R"(,"probe":true)");
  if (note.echo) line.add(R"(,"echo":true)");
  if (note.facts.injected) line.add(R"(,"injected":true)");
  line.add("}}");
}

std::string json_line(const RequestHead& request, const RequestRecord& record, Elapsed took,
                      const config::Log& settings) {
  Line line;
  line.add(R"("method":{},"path":{},"route":{},"status":{},"duration_ms":{},"attempts":[)",
           log::quoted(printable(request.method)), log::quoted(printable(request.path())),
           log::quoted(record.route), record.status, whole_ms(took));
  std::string_view joint;
  for (const AttemptNote& note : record.notes) {
    if (note.is_fallback) continue;
    line.add("{}", std::exchange(joint, ","));
    add_as_json(line, note);
  }
  line.add("]");
  const auto fallback =
      std::ranges::find_if(record.notes.rbegin(), record.notes.rend(), &AttemptNote::is_fallback);
  if (fallback != record.notes.rend()) {
    line.add(R"(,"fallback_attempt":)");
    add_as_json(line, *fallback);
  }
  add_as_json(line, "waited_ms", record.waited);
  if (const auto body = body_ms_of(record, took); body > 0) line.add(R"(,"body_ms":{})", body);
  if (record.grpc_status) line.add(R"(,"grpc_status":"{}")", grpc_status_label(*record.grpc_status));
  if (record.stop) line.add(R"(,"stop":"{}")", name_of(*record.stop));
  if (!record.extras->fallback.empty()) line.add(R"(,"fallback":"{}")", record.extras->fallback);
  if (whole_ms(record.extras->command_took) > 0)
    line.add(R"(,"command_ms":{})", whole_ms(record.extras->command_took));
  if (!record.extras->fail_over.empty()) line.add(R"(,"fail_over":"{}")", record.extras->fail_over);
  if (!record.extras->error.empty()) line.add(R"(,"error":{})", log::quoted(record.extras->error));
  if (!record.id.empty()) line.add(R"(,"request_id":{})", log::quoted(record.id));
  if (const auto trace = trace_id_of(request); !trace.empty()) line.add(R"(,"trace_id":"{}")", trace);
  add_as_json(line, "headers", logged_headers_of(request, settings));
  add_as_json(line, "response_headers", record.extras->response_headers);
  return line.text();
}

}  // namespace

void append_printable(std::string& text, char byte, char lowest) {
  if (byte >= lowest && byte <= '~') {
    text += byte;
  } else {
    text += fmt::format("%{:02X}", static_cast<unsigned char>(byte));
  }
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

std::string access_line(const RequestHead& request, const RequestRecord& record, Elapsed took,
                        const config::Log& settings) {
  return (settings.format == config::LogFormat::json ? json_line : text_line)(request, record, took,
                                                                              settings);
}

}  // namespace retry_proxy
