#pragma once

#include <boost/json/fwd.hpp>
#include <string>

#include "config/config.hpp"

// What `explain` says about upstream.proxy.
namespace retry_proxy::cli {

// Says for each URL of the route's upstream and fallback which egress proxy it goes through and how, or why
// it goes direct. Both are empty if neither has `proxy`.
std::string egress_as_text(const config::Route& route);
boost::json::array egress_as_json(const config::Route& route);

}  // namespace retry_proxy::cli
