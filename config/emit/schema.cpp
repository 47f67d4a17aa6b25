#include <boost/json/parse.hpp>
#include <span>

#include "config/emit/emit.hpp"
#include "config/read/blocks.hpp"

namespace retry_proxy::config {
namespace {

// The shapes that a Form can name. A "pattern" binds only a string, and a bound only a number.
constexpr const char* shapes = R"json({
  "unset": {"type": ["null", "string"], "pattern": "^$|\\$\\{"},
  "text": {"type": ["string", "number", "boolean"]},
  "text_map": {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean", "null"]}},
  "path": {"type": "string", "pattern": "^/"},
  "number": {"type": ["number", "string"], "pattern": "^\\+?[0-9.][0-9._]*([eE][-+]?[0-9]+)?$"},
  "fraction": {"allOf": [{"$ref": "#/definitions/number"}], "maximum": 1},
  "whole_number": {"allOf": [{"$ref": "#/definitions/number"}], "type": ["integer", "string"]},
  "size": {"type": ["integer", "string"], "minimum": 0,
           "pattern": "^[0-9][0-9._]* *([KkMmGgTt]([Ii][Bb]?|[Bb])|[Bb](ytes)?)?$"},
  "duration": {"type": ["number", "string"], "minimum": 0, "maximum": 0,
               "pattern": "^(0|([0-9]*\\.)?[0-9]+ *[A-Za-z\u00b5][A-Za-z\u00b50-9. ]*)$"},
  "rate": {"type": "string", "pattern": "^\\+?[0-9.].*(/.+| [Pp][Ee][Rr] .+|[Rr][Pp][SsMmHhDd])$"},
  "address": {"type": ["integer", "string"], "minimum": 0, "maximum": 65535,
              "pattern": "^([Uu][Nn][Ii][Xx]:.+|(.*:)?[0-9]+)$"},
  "status": {"type": ["integer", "string"], "minimum": 200, "maximum": 599, "pattern": "^[2-5][0-9]{2}$"},
  "status_range": {"type": ["integer", "string"], "minimum": 200, "maximum": 599,
                   "pattern": "^[2-5]([Xx]{2}|[0-9]{2}( *- *[2-5][0-9]{2})?)$"}
})json";

json::object reference(std::string_view name) { return {{"$ref", "#/definitions/" + std::string(name)}}; }

json::object any_of(json::array ways) { return {{"anyOf", std::move(ways)}}; }

// JSON Schema's patterns have no flag for ignoring case.
std::string in_any_case(const Words& names) {
  std::string pattern;
  for (const auto name : names) {
    if (!pattern.empty()) pattern += '|';
    for (const char c : name)
      pattern += c == '_' ? "[_-]?" : std::string{'[', c, static_cast<char>(c - 'a' + 'A'), ']'};
  }
  return "^(" + pattern + ")$";
}

// The pattern accepts every spelling. The plain names are listed too, for editors to offer.
void add_words(const Words& names, json::array& ways) {
  json::array offered;
  Words spellings = names;
  for (const auto name : names) {
    if (name == "true") spellings.insert(spellings.end(), {"yes", "on", "y"});
    if (name == "false") spellings.insert(spellings.end(), {"no", "off", "n"});
    offered.push_back(type::show_word(name));
  }
  ways.push_back(json::object{{"enum", offered}});
  ways.push_back(json::object{{"type", "string"}, {"pattern", in_any_case(spellings)}});
}

json::object schema_of(const Form& form);

// A map whose only key is one of the names, as in {linear: {...}}.
json::object word_as_key(const Words& names, const Block* under_word) {
  const json::object content = schema_of({.block = under_word});
  json::object offered;
  for (const auto name : names) offered[name] = content;
  return {{"type", "object"},
          {"maxProperties", 1},
          {"properties", offered},
          {"patternProperties", json::object{{in_any_case(names), content}}},
          {"additionalProperties", false}};
}

// Any value may also be empty or hold a variable, which is the shape "unset".
json::object schema_of(const Form& form) {
  json::array ways;
  if (!form.shape.empty()) ways.push_back(reference(form.shape));
  if (!form.words.empty()) add_words(form.words, ways);
  if (form.bare == Bare::first_key) ways.push_back(schema_of(form.block->keys[0].form));
  if (form.block != nullptr) ways.push_back(reference(form.block->name));
  if (!form.words_as_keys.empty()) ways.push_back(word_as_key(form.words_as_keys, form.under_word));
  ways.push_back(reference("unset"));
  json::object one = any_of(std::move(ways));
  if (form.least) one["minimum"] = *form.least;
  return form.is_list ? any_of({one, json::object{{"type", "array"}, {"items", one}}}) : one;
}

// The default is in the description too, as few editors show the keyword "default".
json::object schema_of(const Key& key) {
  json::object property = schema_of(key.form);
  json::string& description = property["description"].emplace_string() = key.help;
  json::value preset = key.show_default ? key.show_default() : nullptr;
  if (preset.is_object() && key.form.bare == Bare::first_key)
    preset = preset.at(key.form.block->keys[0].names[0]);
  if (is_empty(preset) || preset.is_object()) return property;
  description.append(" Default: " + compact(preset) + ".");
  property["default"] = preset;
  return property;
}

json::object schema_of(const Block& block) {
  json::object properties;
  for (const Key& key : block.keys) {
    const std::string name(key.names[0]);
    properties[name] = schema_of(key);
    for (const std::string_view alias : std::span(key.names).subspan(1)) {
      const bool in_ms = alias.ends_with("_ms");
      json::object property = schema_of(in_ms ? type::number(0).form : key.form);
      property["description"] = in_ms ? name + " in milliseconds." : "Another name for " + name + ".";
      properties[alias] = std::move(property);
    }
  }
  return {{"type", "object"}, {"properties", properties}, {"additionalProperties", false}};
}

}  // namespace

std::string json_schema() {
  json::object schema{{"$schema", "http://json-schema.org/draft-07/schema#"},
                      {"title", "retry-proxy configuration"}};
  for (const auto& member : schema_of(file_keys())) schema[member.key()] = member.value();
  schema["type"] = json::array{"object", "null"};
  schema["patternProperties"] = json::object{{"^(x-|\\$schema$)", true}};
  json::object& definitions = (schema["definitions"] = json::parse(shapes)).as_object();
  for (const Block* block : all_blocks()) {
    assert(!definitions.contains(block->name));
    if (block != &file_keys()) definitions[block->name] = schema_of(*block);
  }
  return indented(schema);
}

}  // namespace retry_proxy::config
