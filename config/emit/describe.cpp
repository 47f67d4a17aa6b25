#include "config/emit/describe.hpp"

#include <fmt/core.h>

#include <boost/json/serialize.hpp>
#include <utility>

#include "config/read/blocks.hpp"

namespace retry_proxy::config {
namespace {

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

json::object describe(const Route& route) { return route_keys.show(route); }

json::object describe(const Config& config) {
  json::object object = file_keys().show(config);
  // In the format of /config, `tls` is null when it is off, although other blocks are false.
  if (!config.tls) object["tls"] = nullptr;
  json::array& routes = object["routes"].emplace_array();
  for (const Route& route : config.routes) routes.emplace_back(describe(route));
  return object;
}

std::string describe_as_text(const Config& config) { return indented(describe(config)); }

}  // namespace retry_proxy::config
