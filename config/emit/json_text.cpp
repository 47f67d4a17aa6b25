#include "config/emit/json_text.hpp"

#include <fmt/core.h>

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <utility>

namespace retry_proxy::config {
namespace {

namespace json = boost::json;

void write(std::string& text, const json::value& value, std::size_t depth) {
  const auto new_line = [&text](std::size_t level) { text.append("\n").append(2 * level, ' '); };
  char before = value.is_object() ? '{' : '[';
  if (const auto* object = value.if_object(); object != nullptr && !object->empty()) {
    for (const auto& member : *object) {
      text += std::exchange(before, ',');
      new_line(depth + 1);
      text.append(json::serialize(member.key())).append(": ");
      write(text, member.value(), depth + 1);
    }
    new_line(depth);
    text += '}';
  } else if (const auto* array = value.if_array(); array != nullptr && !array->empty()) {
    for (const auto& item : *array) {
      text += std::exchange(before, ',');
      new_line(depth + 1);
      write(text, item, depth + 1);
    }
    new_line(depth);
    text += ']';
  } else {
    text += value.is_double() ? fmt::format("{}", value.get_double()) : json::serialize(value);
  }
}

}  // namespace

std::string indented(const json::value& value) {
  std::string text;
  write(text, value, 0);
  return text + '\n';
}

}  // namespace retry_proxy::config
