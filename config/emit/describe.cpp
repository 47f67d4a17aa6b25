#include <fmt/core.h>

#include <boost/json/serialize.hpp>
#include <utility>

#include "config/emit/emit.hpp"
#include "config/read/blocks.hpp"

namespace retry_proxy::config {
namespace {

std::string write(const json::value& value, const std::string& margin) {
  const bool is_object = value.is_object();
  if (!value.is_structured() || is_empty(value)) return compact(value);
  std::string text;
  char before = is_object ? '{' : '[';
  const auto add = [&](const std::string& label, const json::value& item) {
    text += std::exchange(before, ',') + ("\n" + margin + "  ") + label + write(item, margin + "  ");
  };
  if (is_object) {
    for (const auto& member : value.get_object()) add(json::serialize(member.key()) + ": ", member.value());
  } else {
    for (const auto& item : value.get_array()) add("", item);
  }
  return text + '\n' + margin + (is_object ? '}' : ']');
}

}  // namespace

std::string compact(const json::value& value) {
  return value.is_double() ? fmt::format("{}", value.get_double()) : json::serialize(value);
}

std::string indented(const json::value& value) { return write(value, "") + '\n'; }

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
