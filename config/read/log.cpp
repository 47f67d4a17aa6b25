#include "config/read/blocks.hpp"
#include "policies/credentials.hpp"

// The keys under `log`, and `request_id`.
namespace retry_proxy::config {
namespace {

constexpr auto log_levels = std::to_array<Choice<LogLevel>>({
    {"trace", LogLevel::trace},
    {"debug", LogLevel::debug},
    {"info", LogLevel::info},
    {"warn", LogLevel::warn},
    {"warning", LogLevel::warn},
    {"error", LogLevel::error},
    {"off", LogLevel::off},
    {"false", LogLevel::off},
});

constexpr auto log_formats =
    std::to_array<Choice<LogFormat>>({{"text", LogFormat::text}, {"json", LogFormat::json}});

constexpr auto access_logs = std::to_array<Choice<AccessLog>>({
    {"all", AccessLog::all},
    {"failures", AccessLog::failures},
    {"off", AccessLog::off},
    {"true", AccessLog::all},
    {"false", AccessLog::off},
});

std::optional<std::string> read_logged_header(const Value& value) {
  auto name = type::header_name().read(value);
  if (name && (is_credential(*name) || iequals(*name, "Set-Cookie")))
    return value.error("this header holds credentials, which are never logged");
  return name;
}

std::optional<std::vector<std::string>> read_logged_headers(const Value& value) {
  if (value.is_off()) return std::vector<std::string>();
  std::vector<std::string> names;
  for (const Value& item : value.items()) {
    const auto name = read_logged_header(item);
    if (name && std::ranges::none_of(names, [&](const auto& known) { return iequals(known, *name); }))
      names.push_back(*name);
  }
  return value ? std::optional(std::move(names)) : std::nullopt;
}

std::optional<std::string> read_id_header(const Value& value) {
  static constexpr auto taken = std::to_array<std::string_view>(
      {"Host", "Via", "Date", "Expect", "Content-Type", "traceparent", "tracestate", "baggage"});
  if (value.is_on()) return "X-Request-Id";
  auto name = read_logged_header(value);
  const auto is_it = [&](std::string_view other) { return iequals(other, *name); };
  if (name && (type::is_per_connection(*name) || istarts_with(*name, "X-Retry-") ||
               std::ranges::any_of(taken, is_it)))
    return value.error("this header has a meaning of its own; choose one such as X-Request-Id");
  return name;
}

const Type<std::vector<std::string>> logged_headers_type{
    {.shape = "text", .words = {"false", "none"}, .is_list = true},
    read_logged_headers,
    type::list_of(type::text).show};

// clang-format off
const Table<Log> log_keys{"log", "under log", {
  {"level", &Log::level, type::choice(log_levels), "The least severe diagnostics shown."},
  {"format", &Log::format, type::choice(log_formats), "text or json."},
  {"access", &Log::access, type::choice(access_logs),
   "all, failures (requests that were retried, held or slow, or failed) or off."},
  {"slower_than", &Log::slower_than, type::timeout, "With access: failures, slower requests are logged too."},
  {"headers", &Log::headers, logged_headers_type, "Headers of the request and the response to log."}}};
// clang-format on

}  // namespace

Type<Log> log_type() { return type::block(log_keys); }

Type<std::optional<std::string>> request_id_type() {
  return type::optional<std::string>({{.shape = "text", .words = {"true"}}, read_id_header, type::as_is},
                                     "off");
}

}  // namespace retry_proxy::config
