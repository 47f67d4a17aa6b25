#pragma once

#include <boost/json/fwd.hpp>
#include <string>

#include "config/config.hpp"
#include "policies/retry/schedule.hpp"

// What `explain` says about a route.
namespace retry_proxy::cli {

std::string route_as_text(const config::Route& route, const std::optional<config::Fleet>& fleet);
boost::json::object route_as_json(const config::Route& route);

// Returns text such as "850ms to 1.15s" or "2s".
std::string wait_as_text(WaitRange wait);
boost::json::object wait_as_json(WaitRange wait);

// An item of retry_on or retry_unless as a file would have it.
std::string matcher_as_text(const config::Route& route, const Matcher& matcher);
// Puts "a" or "an" before the name of a header.
std::string with_article(std::string_view header);
// Returns text such as "an Idempotency-Key or X-Request-Id", or nothing if the policy knows no key.
std::string key_headers_as_text(const RetryPolicy& policy);
// What the client gets once the attempts at a retryable failure are over.
std::string on_failure_as_text(const config::OnFailure& on_failure);

}  // namespace retry_proxy::cli
