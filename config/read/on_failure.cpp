#include <fmt/core.h>

#include "config/read/blocks.hpp"

// The keys under on_failure.
namespace retry_proxy::config {
namespace {

enum class FailureAction : std::uint8_t { stop, next_route, fallback };

constexpr auto failure_actions = std::to_array<Choice<FailureAction>>({
    {"stop", FailureAction::stop},
    {"continue", FailureAction::next_route},
    {"fallback", FailureAction::fallback},
});

void read_body(const Section& section, FallbackResponse& response) {
  const Value file = section["file"];
  if (file && section["body"]) file.error("give a body or a file, not both");
  response.body = file.named_file();
  if (!response.body) response.body = std::make_shared<std::string>(section["body"].lines().value_or(""));
  const bool is_bodiless = response.status == 204 || response.status == 205 || response.status == 304;
  if (is_bodiless && !response.body->empty())
    section["status"].error("a response with this status cannot have a body");
}

json::value show_body(const FileContent& body) {
  return body ? type::as_is(fmt::format("({} bytes)", body->size())) : json::value();
}

const Type<int> status_type{{"status"}, type::whole_number(200, 599).read, type::as_is};
const Type<FileContent> body_type{.form = {"text"}, .show = show_body};

// clang-format off
const Table<FallbackResponse> response_keys{"response", "under retry_config.on_failure.fallback.response", {
  {"status", &FallbackResponse::status, status_type, "From 200 to 599."},
  {"headers", &FallbackResponse::headers, type::secret(type::headers(type::HeadersTo::send)),
   "Response headers."},
  {"body", &FallbackResponse::body, body_type, "The body, as text.", read_body},
  Key{"file", type::text.form, "A file of up to 8 MiB that holds the body."}}};

// These keys are alternatives, each with a struct of its own, so read_fallback reads them.
const Block fallback_keys{"fallback", "under retry_config.on_failure.fallback", {
  {"upstream", upstream_type().form, "Another upstream, tried once."},
  {"response", {.block = &response_keys}, "A fixed response."},
  {"command", type::text.form, "A shell command whose output is the body. Needs --allow-commands."}}};
// clang-format on

FallbackCommand read_command(const Value& value) {
  FallbackCommand fallback{value.lines().value_or("")};
  if (fallback.command.find('\0') != std::string::npos) value.error("cannot hold a NUL character");
  if (!value.context().options.allow_commands)
    value.error("commands run only with the flag --allow-commands");
  return fallback;
}

std::optional<OnFailure> read_fallback(const Value& value) {
  const Section section(value, fallback_keys);
  const Value upstream = section["upstream"];
  const Value response = section["response"];
  const Value command = section.verbatim("command");
  OnFailure result;
  if (upstream) upstream_type().amend(upstream, result.emplace<FallbackUpstream>().upstream);
  if (response) response_keys.read({response, response_keys}, result.emplace<FallbackResponse>());
  if (command) result = read_command(command);
  if (std::ranges::count(std::array{bool(upstream), bool(response), bool(command)}, true) == 1) return result;
  return value.error("needs exactly one of upstream, response and command");
}

std::optional<OnFailure> read_on_failure(const Value& value) {
  const auto entry = value.sole_entry();
  if (value.is_map() && !entry)
    return value.error("expected stop, continue, or a map whose only key is fallback");
  const auto action = type::choice(failure_actions).read(entry ? entry->key : value);
  if (!action) return std::nullopt;
  if (*action == FailureAction::fallback) {
    if (entry) return read_fallback(entry->value);
    return value.error("say what to fall back on, as in {fallback: {upstream: URL}}");
  }
  if (entry && entry->value) return entry->value.error("takes no settings");
  return *action == FailureAction::stop ? OnFailure(StopOnFailure{}) : OnFailure(ContinueOnFailure{});
}

json::value show_on_failure(const OnFailure& on_failure) {
  json::object fallback;
  if (const auto* other = std::get_if<FallbackUpstream>(&on_failure))
    fallback["upstream"] = upstream_type().show(other->upstream);
  if (const auto* response = std::get_if<FallbackResponse>(&on_failure))
    fallback["response"] = response_keys.show(*response);
  if (const auto* command = std::get_if<FallbackCommand>(&on_failure)) fallback["command"] = command->command;
  if (!fallback.empty()) return json::object{{"fallback", fallback}};
  return std::holds_alternative<StopOnFailure>(on_failure) ? "stop" : "continue";
}

}  // namespace

Type<OnFailure> on_failure_type() {
  const Form form{.words = {"stop", "continue"},
                  .words_as_keys = names_of(failure_actions),
                  .under_word = &fallback_keys};
  return {form, read_on_failure, show_on_failure};
}

}  // namespace retry_proxy::config
