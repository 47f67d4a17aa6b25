#pragma once

#include <boost/json/fwd.hpp>

#include "config/config.hpp"

// The effective settings as JSON, under the file's own key names, with secrets hidden.
namespace retry_proxy::config {

boost::json::object describe(const Route& route);
boost::json::object describe(const Config& config);

// The same for a whole file, as text.
std::string describe_as_text(const Config& config);

}  // namespace retry_proxy::config
