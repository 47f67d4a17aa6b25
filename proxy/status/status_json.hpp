#pragma once

#include <boost/json/fwd.hpp>

#include "proxy/status/troubles.hpp"

// The JSON of /status, and the parts of it that /status/overview shares.
namespace retry_proxy::status {

std::string status_json(const Scene& scene);

// Lists only the first `most_troubles`.
boost::json::object process_json(const Scene& scene, const std::vector<Trouble>& troubles,
                                 std::size_t most_troubles);
// These leave out what is long: a route's endpoints, quotas and settings, and every series.
boost::json::object route_json(const Scene& scene, const RouteReading& route);
boost::json::object endpoint_json(const Scene& scene, const std::string& upstream,
                                  const EndpointReading& endpoint);
// Adds all of those but the endpoints and series.
void add_details(boost::json::object& status, const RouteReading& route);

std::string_view name_of(Trouble::Level level);

}  // namespace retry_proxy::status
