#pragma once

#include <boost/json/fwd.hpp>

#include "config/config.hpp"

// Describes the effective settings as JSON, for /config and `explain`. A description uses the file's own key
// names, so it can be loaded again, and it never holds the value of a key that is declared secret.
namespace retry_proxy::config {

boost::json::object describe(const Route& route);
boost::json::object describe(const Config& config);
std::string describe_as_text(const Config& config);

// Writes JSON with indents and a final line break, and 0.2 where Boost.JSON would write 2E-1.
std::string indented(const boost::json::value& value);

}  // namespace retry_proxy::config
