#pragma once

#include <boost/json/fwd.hpp>
#include <string>

namespace retry_proxy::config {

// Indented JSON with a line break at its end, and 0.2 where Boost.JSON would write 2E-1.
std::string indented(const boost::json::value& value);

}  // namespace retry_proxy::config
