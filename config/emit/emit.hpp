#pragma once

#include <boost/json/fwd.hpp>

#include "config/config.hpp"

// The JSON that is made from the tables of keys. Nothing here needs a change when a key is added.
namespace retry_proxy::config {

// Describes the effective settings, for /config and `explain`. A description uses the file's own key names,
// and it must never hold the value of a key that is declared secret.
boost::json::object describe(const Route& route);
boost::json::object describe(const Config& config);
std::string describe_as_text(const Config& config);

// The file's JSON Schema, which is a help for editors. Only a load decides whether a file is right, as the
// schema checks no rule between keys and few upper bounds.
std::string json_schema();

// Writes JSON on one line. A lone number is written 0.2, where Boost.JSON would write 2E-1.
std::string compact(const boost::json::value& value);
// Writes JSON with indents and a final line break, and every number in that way.
std::string indented(const boost::json::value& value);

}  // namespace retry_proxy::config
