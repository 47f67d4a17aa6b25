#include "config/read/readers.hpp"

namespace retry_proxy::config {
namespace {

FileContent read_body(const Section& response) {
  const Value file = response["file"];
  if (file && response["body"]) file.error("give a body or a file, not both");
  if (const auto path = file.text()) {
    NamedFiles& files = file.context().files;
    const auto& content = files.read(files.absolute(*path));
    if (const auto* body = std::get_if<FileContent>(&content)) return *body;
    file.error("cannot read " + in_quotes(file.node()->text) + ": " + std::get<std::string>(content));
  }
  return std::make_shared<const std::string>(response["body"].lines().value_or(""));
}

FallbackResponse read_response(const Value& value) {
  const Section section(value, "response");
  FallbackResponse response{.headers = read_headers_to_send(section["headers"]), .body = read_body(section)};
  assign(response.status, section["status"].integer(200, 599));
  const bool is_bodiless = response.status == 204 || response.status == 205 || response.status == 304;
  if (is_bodiless && !response.body->empty())
    section["status"].error("a response with this status cannot have a body");
  return response;
}

FallbackCommand read_command(const Value& value) {
  FallbackCommand fallback{value.lines().value_or("")};
  if (fallback.command.find('\0') != std::string::npos) value.error("cannot hold a NUL character");
  if (!value.context().options.allow_commands)
    value.error("commands run only with the flag --allow-commands");
  return fallback;
}

std::optional<OnFailure> read_fallback(const Value& value) {
  const Section section(value, "fallback");
  std::vector<OnFailure> kinds;
  if (const Value upstream = section["upstream"])
    kinds.emplace_back(FallbackUpstream{read_upstream(upstream, nullptr)});
  if (const Value response = section["response"]) kinds.emplace_back(read_response(response));
  if (const Value command = section.verbatim("command")) kinds.emplace_back(read_command(command));
  if (kinds.size() == 1) return kinds.front();
  return value.error("needs exactly one of upstream, response and command");
}

}  // namespace

std::optional<OnFailure> read_on_failure(const Value& value) {
  const auto entry = value.sole_entry();
  if (value.is_map() && !entry)
    return value.error("expected stop, continue, or a map whose only key is fallback");
  const auto action = (entry ? entry->key : value).choice(failure_actions);
  if (!action) return std::nullopt;
  if (*action == FailureAction::fallback) {
    if (entry) return read_fallback(entry->value);
    return value.error("say what to fall back on, as in {fallback: {upstream: URL}}");
  }
  if (entry && entry->value) return entry->value.error("takes no settings");
  return *action == FailureAction::stop ? OnFailure(StopOnFailure{}) : OnFailure(ContinueOnFailure{});
}

}  // namespace retry_proxy::config
