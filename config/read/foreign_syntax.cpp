#include "config/placeholders.hpp"
#include "config/read/blocks.hpp"
#include "policies/credentials.hpp"

// Warns of what people bring from other proxies' files, and is only text here. It looks at each value as it
// was written, so what comes from the environment is never judged.
namespace retry_proxy::config {
namespace {

using Topic = Placeholder::Topic;

// The innermost of the blocks that change the advice.
enum class Within : std::uint8_t { other, upstream, response, match };

struct Place {
  Within within = Within::other;
  std::string_view key;
  bool is_header = false;  // `key` is then its name
};

bool has_any(std::string_view name, std::initializer_list<std::string_view> parts) {
  const std::string lower = to_lower(name);
  return std::ranges::any_of(parts, [&](auto part) { return lower.find(part) != std::string::npos; });
}

// Under these keys are commands and regular expressions, where "$" and ";" have meanings of their own.
bool holds_code(std::string_view key) {
  return key == "command" || key == "regex" || key == "retry_on" || key == "retry_unless" ||
         key == "fail_over_on" || key == "stream";
}

TextKind kind_of(const Place& place) {
  if (!place.is_header) return place.key == "body" ? TextKind::body : TextKind::setting;
  if (is_credential(place.key) || has_any(place.key, {"auth", "key", "token", "secret", "passw"}))
    return TextKind::credential;
  const bool is_money = has_any(place.key, {"price", "cost", "amount", "fee", "charge", "budget", "total"});
  return is_money ? TextKind::price : TextKind::header;
}

std::string_view advice_for_request_header(Topic topic) {
  switch (topic) {
    case Topic::client_address:
      return "remove this header, as the proxy adds the client's address to X-Forwarded-For";
    case Topic::client_host:
      return "remove this header: preserve_host: true sends the client's Host, and the proxy adds "
             "X-Forwarded-Host";
    case Topic::upstream_host: return "remove this header, as Host is the upstream's by default";
    case Topic::scheme: return "remove this header, as the proxy adds X-Forwarded-Proto";
    case Topic::upgrade: return "remove this header, as WebSocket and other upgrades need no setting";
    case Topic::client_header: return "remove this header, as the client's own headers are passed on";
    case Topic::target: return "remove this header, as the upstream gets the path and query in the request";
    default: return {};
  }
}

std::string_view advice_for(Topic topic, const Place& place) {
  if (topic == Topic::environment) return "write ${NAME} for an environment variable";
  if (place.within == Within::response)
    return "a fixed response is the same for every request, so write the text itself, or fall back on an "
           "upstream";
  if (place.within == Within::match) return "write the exact text to match, or use regex for a path";
  const bool is_upstream = place.within == Within::upstream;
  if (is_upstream && place.is_header && !advice_for_request_header(topic).empty())
    return advice_for_request_header(topic);
  const bool is_url = is_upstream && !place.is_header && (place.key == "url" || place.key == "upstream");
  if (is_url && topic == Topic::target)
    return "remove it, as the request's path and query are put after the URL's path; strip_prefix drops a "
           "route's prefix";
  if (is_url) return "write a fixed URL, and a route for each upstream";
  return "write a fixed value, or ${NAME} for an environment variable";
}

// A list of directives, as in a cookie or a security policy, may well end in a semicolon.
bool has_stray_semicolon(std::string_view text, const Place& place) {
  text = trim(text);
  if (!text.ends_with(';') || kind_of(place) == TextKind::body) return false;
  if (!place.is_header) return true;
  return text.find(';') == text.size() - 1 && !has_any(place.key, {"cookie", "policy", "security"});
}

void warn_of_scalar(Context& context, const Node& node, const std::string& path, const Place& place) {
  if (const auto found = find_placeholder(node.text, kind_of(place), context.options.environment)) {
    context.report.warning(
        node.at, path,
        found->name + " is not filled in here; " + std::string(advice_for(found->topic, place)));
  }
  if (has_stray_semicolon(node.text, place)) {
    context.report.warning(node.at, path,
                           "the \";\" at its end is part of the value here, unlike in nginx; remove it");
  }
}

// These are good values here too, but mean something else.
std::string_view misread_idiom(const Node& node, const Place& place) {
  if (node.kind != Node::Kind::scalar) return {};
  if (place.within == Within::upstream && place.is_header && node.text.empty())
    return "this sends an empty header, where nginx sends none; write null to remove it";
  if (place.within != Within::match || place.is_header) return {};
  if (place.key == "host" && node.text == "_")
    return "this matches only a host named _; leave host out to match any";
  if (place.key == "regex" && (node.text.starts_with("~ ") || node.text.starts_with("~* ")))
    return "nginx's ~ is part of the pattern here; remove it";
  return {};
}

Place place_under(const Place& parent, std::string_view key) {
  if (parent.key == "headers" && !parent.is_header) return {parent.within, key, true};
  if (key == "upstream") return {Within::upstream, key};
  if (key == "response") return {Within::response, key};
  return {key == "match" ? Within::match : parent.within, key};
}

void warn_under(Context& context, const Node& node, const std::string& path, const Place& place) {
  if (node.kind == Node::Kind::scalar) return warn_of_scalar(context, node, path, place);
  for (std::size_t i = 0; i < node.children.size(); ++i) {
    const auto& [key, value] = node.children[i];
    const auto idiom =
        key != nullptr && is_token(key->text) ? misread_idiom(*value, place_under(place, key->text)) : "";
    if (!idiom.empty()) context.report.warning(value->at, child_path(path, key->text), std::string(idiom));
    if (value->children.empty() && value->text.find_first_of("$%{;") == std::string::npos) continue;
    if (key == nullptr) {
      warn_under(context, *value, item_path(path, i), place);
      continue;
    }
    const Place inner = place_under(place, key->text);
    const bool is_ignored = path.empty() && (key->text.starts_with("x-") || key->text == "$schema");
    // A key that is not a plain name is an error, and may hold a secret.
    if (is_ignored || !is_token(key->text) || (!inner.is_header && holds_code(key->text))) continue;
    warn_under(context, *value, child_path(path, key->text), inner);
  }
}

}  // namespace

void warn_of_foreign_syntax(const Value& file) {
  if (file.is_map()) warn_under(file.context(), *file.node(), "", {});
}

}  // namespace retry_proxy::config
