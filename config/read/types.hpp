#pragma once

#include <cmath>

#include "config/read/table.hpp"

// The types that rows name. A type that only one key has is defined next to that key's table.
//
// Tables are built before main() starts, one file after another in no fixed order. So a type that one file
// offers to another is a function, and it keeps a table's address without reading the table.
namespace retry_proxy::config::type {

// Shows a setting that JSON can hold directly.
inline constexpr auto as_is = [](const auto& setting) { return json::value(setting); };
// Shows the text that a function, or a member of the setting, gives.
auto as_text(auto to_text) {
  return [to_text](const auto& setting) { return json::value(std::invoke(to_text, setting)); };
}
// Shows a word, or the boolean that it spells.
json::value show_word(std::string_view word);

inline const Type<bool> boolean{{.words = {"true", "false"}}, &Value::boolean, as_is};
inline const Type<std::string> text{{"text"}, &Value::text, as_is};
inline const Type<Pattern> pattern{{"text"}, &Value::pattern, as_text(&Pattern::source)};
inline const Type<Duration> duration{
    {.shape = "duration", .block = &duration_keys}, &Value::duration, as_text(format_duration)};

Type<double> number(double least, double most = HUGE_VAL);

template <class Integer = std::uint64_t>
Type<Integer> size(std::uint64_t least = 0, std::uint64_t most = largest_size) {
  return {{"size"}, [=](const Value& value) { return value.size(least, most); }, as_text(format_size)};
}

template <class Integer = int>
Type<Integer> whole_number(int least, int most = Value::largest_count) {
  return {{"whole_number", least}, [=](const Value& value) { return value.integer(least, most); }, as_is};
}

// One of a list of words, which must outlive the type. It is shown as the first word with its meaning.
template <class Meaning, std::size_t count>
Type<Meaning> choice(const Choices<Meaning, count>& choices) {
  const auto read = [&choices](const Value& value) -> std::optional<Meaning> {
    const auto word = value.text();
    const auto meaning = word ? meaning_of(*word, choices) : std::nullopt;
    return word && !meaning ? value.reject_word(names_of(choices)) : meaning;
  };
  const auto show = [&choices](const Meaning& meaning) { return show_word(name_of(meaning, choices)); };
  return {{.words = names_of(choices)}, read, show};
}

// For a std::optional member. `word` is "off" or "auto", and stands for no value; without one, the file
// cannot clear the member.
template <class Setting>
Type<std::optional<Setting>> optional(const Type<Setting>& type, std::string_view word = {}) {
  Form form = type.form;
  if (word == "off") form.words.insert(form.words.end(), {"false", "none"});
  if (word == "auto") form.words.push_back(word);
  const auto read = [type, word](const Value& value) -> std::optional<std::optional<Setting>> {
    if (word == "off" ? value.is_off() : word == "auto" && value.says(word)) return std::optional<Setting>();
    const auto found = type.read(value);
    return found ? std::make_optional(found) : std::nullopt;
  };
  const auto show = [type, word](const std::optional<Setting>& setting) {
    return setting ? type.show(*setting) : word.empty() ? json::value() : as_is(word);
  };
  return {form, read, show};
}

// A duration that refuses zero with this message.
Type<Duration> above_zero(const char* refusal);
inline const Type<Duration> positive_duration = above_zero("must be longer than zero");
inline const Type<Timeout> timeout =
    optional(above_zero("must be longer than zero; write off for no limit"), "off");

// A list, or one item alone. It replaces the inherited list.
template <class Item>
Type<std::vector<Item>> list_of(const Type<Item>& type) {
  Form form = type.form;
  form.is_list = true;
  const auto read = [type](const Value& value) {
    std::vector<Item> items;
    for (const Value& item : value.items()) {
      if (auto found = type.read(item)) items.push_back(std::move(*found));
    }
    return value ? std::optional(std::move(items)) : std::nullopt;
  };
  const auto show = [type](const std::vector<Item>& items) {
    json::array array;
    for (const Item& item : items) array.push_back(type.show(item));
    return array;
  };
  return {form, read, show};
}

// A nested map, which changes the inherited settings key by key.
template <class Settings>
Type<Settings> block(const Table<Settings>& table) {
  return {.form = {.block = &table},
          .show = [&table](const Settings& settings) { return table.show(settings); },
          .amend =
              [&table](const Value& map, Settings& settings) {
                table.read({map, table}, settings);
              }};
}

// Reads true, false, or a map, which counts as true.
std::optional<bool> read_switch(const Value& value);

// A nested map that `off` or `false` drops. Switching it on keeps the inherited settings.
template <class Settings>
Type<std::optional<Settings>> block_or_off(const Table<Settings>& table, Bare bare) {
  Form form{.words = {"false", "none"}, .block = &table, .bare = bare};
  if (bare == Bare::switches) form.words.insert(form.words.begin(), "true");
  const auto show = [&table](const std::optional<Settings>& settings) {
    return settings ? json::value(table.show(*settings)) : json::value(false);
  };
  const auto amend = [&table, bare](const Value& value, std::optional<Settings>& settings) {
    if (value.is_off()) return settings.reset();
    if (bare == Bare::switches && !read_switch(value)) return;
    table.read({value, table, bare}, settings ? *settings : settings.emplace());
  };
  return {.form = form, .show = show, .amend = amend};
}

// Puts "(hidden)" in place of a value, or of each value of a map. A setting that is not set stays as it is.
json::value hidden(json::value shown);

// The same type, whose values no description holds. Its reader must not quote them in an error either.
template <class Setting>
Type<Setting> secret(Type<Setting> type) {
  type.show = [show = type.show](const Setting& setting) { return hidden(show(setting)); };
  return type;
}

// The same type, whose description has its `tls` key only if `uses_tls` holds for the settings.
template <class Settings, class Predicate>
Type<std::optional<Settings>> showing_tls_if(Type<std::optional<Settings>> type, Predicate uses_tls) {
  type.show = [show = type.show, uses_tls](const std::optional<Settings>& settings) {
    json::value shown = show(settings);
    if (settings && !uses_tls(*settings)) shown.as_object().stable_erase("tls");
    return shown;
  };
  return type;
}

// The same type, for a key that a rule reads together with other keys.
template <class Setting>
Type<Setting> read_by_rule(const Type<Setting>& type) {
  return {.form = type.form, .show = type.show};
}

// The absolute path of a file that can be read.
Type<std::string> file_path();
Type<std::string> header_name();
// Whether the header frames a message or concerns one connection, so that only the proxy may set it.
bool is_per_connection(std::string_view name);
// Maps of header names to values. Edits add to the inherited ones, and null in one removes a header.
Type<std::vector<HeaderEdit>> header_edits();
enum class HeadersTo : std::uint8_t { send, match };
Type<std::vector<Header>> headers(HeadersTo purpose);

}  // namespace retry_proxy::config::type
