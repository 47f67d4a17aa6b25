#include "config/emit/schema.hpp"

#include <boost/json/parse.hpp>

#include "config/emit/json_text.hpp"
#include "config/read/choices.hpp"
#include "config/read/keys.hpp"

namespace retry_proxy::config {
namespace {

namespace json = boost::json;

// The types that keys.cpp names, each as a list of its forms. A string is a reference to another type.
constexpr const char* types = R"json({
  "unset": [{"type": "null"}, {"type": "string", "pattern": "^$|\\$\\{"}],
  "text": [{"type": ["string", "number", "boolean"]}],
  "text_map": [{"type": "object", "additionalProperties": {"type": ["string", "number", "boolean", "null"]}}],
  "path": [{"type": "string", "pattern": "^/"}],
  "boolean": ["true", "false"],
  "off": ["false", "none"],
  "quoted_number": [{"type": "string", "pattern": "^\\+?[0-9.][0-9._]*([eE][-+]?[0-9]+)?$"}],
  "number": [{"type": "number", "minimum": 0}, "quoted_number"],
  "fraction": [{"type": "number", "minimum": 0, "maximum": 1}, "quoted_number"],
  "base": [{"type": "number", "minimum": 1}, "quoted_number"],
  "whole_number": [{"type": "integer", "minimum": 0}, "quoted_number"],
  "count": [{"type": "integer", "minimum": 1}, "quoted_number"],
  "count_or_auto": ["count", "auto"],
  "count_or_off": ["count", "off"],
  "size": [{"type": "integer", "minimum": 0},
           {"type": "string", "pattern": "^[0-9][0-9._]* *([KkMmGgTt]([Ii][Bb]?|[Bb])|[Bb](ytes)?)?$"}],
  "duration": [{"type": "string", "pattern": "^(0|([0-9]*\\.)?[0-9]+ *[A-Za-z\u00b5][A-Za-z\u00b50-9. ]*)$"},
               {"const": 0}, "secs_and_nanos"],
  "duration_or_off": ["duration", "off"],
  "address": [{"type": "integer", "minimum": 0, "maximum": 65535},
              {"type": "string", "pattern": "^([Uu][Nn][Ii][Xx]:.+|(.*:)?[0-9]+)$"}],
  "address_or_off": ["address", "off"],
  "status": [{"type": "integer", "minimum": 200, "maximum": 599}, {"type": "string", "pattern": "^[2-5][0-9]{2}$"}],
  "status_range": ["status", {"type": "string", "pattern": "^[2-5]([Xx]{2}|[0-9]{2} *- *[2-5][0-9]{2})$"}],
  "any_matcher": ["failure_kind", "status_range", "matcher", "failure_kind_as_key"],
  "any_upstream": ["texts", "upstream"],
  "any_backoff": ["strategy", "backoff", "strategy_as_key"],
  "any_on_failure": ["stop", "continue", "failure_action_as_key"],
  "any_retry_after": ["true", "off", "retry_after"],
  "any_throttle": ["true", "off", "throttle"],
  "any_hedge": ["true", "off", "hedge"],
  "any_circuit_breaker": ["true", "off", "circuit_breaker"],
  "any_server_tls": ["off", "server_tls"]
})json";

json::object reference(std::string_view type) { return {{"$ref", "#/definitions/" + std::string(type)}}; }

json::object any_of(json::array forms) { return {{"anyOf", std::move(forms)}}; }

json::object or_unset(std::string_view type) { return any_of({reference(type), reference("unset")}); }

json::object one_or_many(std::string_view type) {
  return any_of({reference(type), json::object{{"type", "array"}, {"items", or_unset(type)}}});
}

// JSON Schema's patterns have no flag for ignoring case.
std::string in_any_case(const std::vector<std::string_view>& names) {
  std::string pattern;
  for (const auto name : names) {
    if (!pattern.empty()) pattern += '|';
    for (const char c : name)
      pattern += c == '_' ? "[_-]?" : std::string{'[', c, static_cast<char>(c - 'a' + 'A'), ']'};
  }
  return "^(" + pattern + ")$";
}

// The plain names are listed too, for editors to offer.
json::object words(const std::vector<std::string_view>& names) {
  json::array offered;
  std::vector<std::string_view> spellings = names;
  for (const auto name : names) {
    if (name == "true") spellings.insert(spellings.end(), {"yes", "on", "y"});
    if (name == "false") spellings.insert(spellings.end(), {"no", "off", "n"});
    offered.push_back(name == "true" || name == "false" ? json::value(name == "true")
                                                        : json::value(std::string(name)));
  }
  return any_of({json::object{{"enum", offered}},
                 json::object{{"type", "string"}, {"pattern", in_any_case(spellings)}}});
}

// {linear: {...}}: one of the names as the only key.
json::object as_key(const std::vector<std::string_view>& names, std::string_view content) {
  json::object offered;
  for (const auto name : names) offered[std::string(name)] = or_unset(content);
  return {{"type", "object"},
          {"maxProperties", 1},
          {"properties", offered},
          {"patternProperties", json::object{{in_any_case(names), or_unset(content)}}},
          {"additionalProperties", false}};
}

json::object block_schema(const Block& block) {
  json::object properties;
  for (const Key& key : block.keys) {
    json::object property = or_unset(key.type);
    property["description"] = std::string(key.description);
    properties[std::string(key.name)] = std::move(property);
  }
  return {{"type", "object"}, {"properties", properties}, {"additionalProperties", false}};
}

json::object definitions() {
  json::object all{{"addresses", one_or_many("address")},
                   {"durations", one_or_many("duration")},
                   {"matchers", one_or_many("any_matcher")},
                   {"routes", one_or_many("route")},
                   {"statuses", one_or_many("status_range")},
                   {"texts", one_or_many("text")},
                   {"access_log", words(names_of(access_logs))},
                   {"failure_kind", words(names_of(failure_kinds))},
                   {"http2", words(names_of(http2_modes))},
                   {"jitter", words(names_of(jitters))},
                   {"log_format", words(names_of(log_formats))},
                   {"log_level", words(names_of(log_levels))},
                   {"over_max", words(names_of(gives_up_over_max))},
                   {"strategy", words(names_of(strategies))},
                   {"when_open", words(names_of(holds_when_open))},
                   {"failure_action_as_key", as_key(names_of(failure_actions), "fallback")},
                   {"failure_kind_as_key", as_key(names_of(failure_kinds), "unset")},
                   {"strategy_as_key", as_key(names_of(strategies), "backoff")}};
  for (const char* word : {"true", "false", "none", "auto", "stop", "continue"}) all[word] = words({word});
  json::value listed = json::parse(types);
  for (auto& type : listed.as_object()) {
    for (json::value& form : type.value().as_array()) {
      if (form.is_string()) form = reference(form.as_string().c_str());
    }
    all[type.key()] = any_of(type.value().as_array());
  }
  for (const Block& block : all_blocks()) {
    if (block.name != "file") all[std::string(block.name)] = block_schema(block);
  }
  return all;
}

}  // namespace

std::string json_schema() {
  json::object schema{{"$schema", "http://json-schema.org/draft-07/schema#"},
                      {"title", "retry-proxy configuration"}};
  for (const auto& member : block_schema(block_named("file"))) schema[member.key()] = member.value();
  schema["type"] = json::array{"object", "null"};
  schema["patternProperties"] = json::object{{"^(x-|\\$schema$)", true}};
  schema["definitions"] = definitions();
  return indented(schema);
}

}  // namespace retry_proxy::config
