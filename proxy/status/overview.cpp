#include "proxy/status/overview.hpp"

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <set>

#include "proxy/status/history_json.hpp"
#include "proxy/status/status_json.hpp"
#include "proxy/status/words.hpp"

namespace retry_proxy::status {
namespace {

// So few are all in sight, and are calmer to watch if they keep their places.
constexpr std::size_t few_routes = 5;

// A route's own trouble goes before one that it only shares.
int gravity_of(const Trouble* trouble) {
  if (trouble == nullptr) return 0;
  return 2 * static_cast<int>(trouble->level) + (trouble->routes.size() == 1 ? 2 : 1);
}

struct Row {
  std::size_t place = 0;
  const Trouble* trouble = nullptr;  // its gravest
  std::uint64_t requests = 0;
  bool is_opened = false;

  int gravity() const { return gravity_of(trouble); }
};

bool has_text(const std::string& text, const std::string& lower_filter) {
  return to_lower(text).find(lower_filter) != std::string::npos;
}

void keep_those_found_by(const std::string& lower_filter, const Readings& readings, std::vector<Row>& rows) {
  std::set<std::string_view> upstreams;
  for (const UpstreamReading& upstream : readings.upstreams) {
    for (const EndpointReading& endpoint : upstream.endpoints) {
      if (has_text(endpoint.url + '\n' + endpoint.ip, lower_filter)) upstreams.insert(upstream.name);
    }
  }
  std::erase_if(rows, [&](const Row& row) {
    const RouteReading& route = readings.routes[row.place];
    const config::Match& match = route.settings->match;
    return !upstreams.contains(route.upstream) && !upstreams.contains(route.fallback_upstream) &&
           !has_text(route.settings->name + '\n' + match.host + '\n' + match.prefix + '\n' + match.path,
                     lower_filter);
  });
}

// A slow endpoint is no trouble of a route that shares it and is still quick.
bool is_slowed(std::span<const Slice> slices) {
  const auto latest = sum_up(slices.last(std::min<std::size_t>(slices.size(), least_lull))).mean;
  return latest >= least_slowdown.count();
}

std::vector<Row> matching_rows(const Scene& scene, const View& view, const std::vector<Trouble>& troubles) {
  std::vector<Row> rows;
  rows.reserve(scene.readings.routes.size());
  for (const RouteReading& route : scene.readings.routes) {
    rows.push_back({.place = rows.size(),
                    .requests = sum_up(scene.chronicle.of(route)).counts[Count::all],
                    .is_opened = view.has_opened(*route.settings)});
  }
  for (const Trouble& trouble : troubles) {
    for (const std::size_t place : trouble.routes) {
      if (trouble.kind == "slow" && !is_slowed(scene.chronicle.of(scene.readings.routes[place]))) continue;
      if (gravity_of(&trouble) > rows[place].gravity()) rows[place].trouble = &trouble;
    }
  }
  if (!view.filter.empty()) keep_those_found_by(to_lower(view.filter), scene.readings, rows);
  return rows;
}

void choose_and_order(std::vector<Row>& rows, std::size_t limit) {
  const auto sort = [&rows](bool (*goes_before)(const Row&, const Row&)) {
    std::sort(rows.begin(), rows.end(), goes_before);
  };
  if (rows.size() <= std::min(few_routes, limit)) return;
  sort([](const Row& a, const Row& b) {
    return std::tuple(a.gravity(), a.requests, b.place) > std::tuple(b.gravity(), b.requests, a.place);
  });
  std::size_t rank = 0;
  std::erase_if(rows, [&](const Row& row) { return rank++ >= limit && !row.is_opened; });
  sort([](const Row& a, const Row& b) {
    return std::tuple(a.gravity(), a.requests > 0, b.place) >
           std::tuple(b.gravity(), b.requests > 0, a.place);
  });
}

boost::json::value badge_of(const Trouble* trouble) {
  if (trouble == nullptr) return nullptr;
  return {{"level", name_of(trouble->level)}, {"kind", trouble->kind}};
}

// Where there are too many, those in trouble stay.
boost::json::array endpoints_with_series(const Scene& scene, const std::string& upstream,
                                         std::span<const EndpointReading> all) {
  boost::json::array badges;
  std::size_t troubled = 0;
  for (const EndpointReading& endpoint : all) {
    const auto troubles = find_endpoint_troubles(scene, upstream, endpoint, all.size() == 1);
    badges.push_back(badge_of(troubles.empty() ? nullptr : troubles.data()));
    troubled += troubles.empty() ? 0 : 1;
  }
  std::size_t room_for_others = View::most_endpoints - std::min(troubled, View::most_endpoints);
  boost::json::array endpoints;
  for (std::size_t i = 0; i < all.size() && endpoints.size() < View::most_endpoints; ++i) {
    if (badges[i].is_null() && room_for_others == 0) continue;
    if (badges[i].is_null()) --room_for_others;
    const EndpointReading& endpoint = all[i];
    boost::json::object status = endpoint_json(scene, upstream, endpoint);
    status["trouble"] = badges[i];
    status["is_silent"] = scene.chronicle.of(upstream, endpoint).watch.spells.present("silent") != nullptr;
    status["series"] =
        series_json(scene.chronicle.of(upstream, endpoint).history.slices(), Subject::endpoint, scene.step());
    endpoints.push_back(std::move(status));
  }
  return endpoints;
}

boost::json::object row_json(const Scene& scene, const Row& row) {
  const RouteReading& route = scene.readings.routes[row.place];
  boost::json::object status = route_json(scene, route);
  status["trouble"] = badge_of(row.trouble);
  status["series"] = series_json(scene.chronicle.of(route), Subject::route, scene.step());
  if (row.is_opened) {
    status["endpoints"] = endpoints_with_series(scene, route.upstream, route.endpoints);
    status["endpoint_count"] = route.endpoints.size();
    status["fallback_endpoints"] =
        endpoints_with_series(scene, route.fallback_upstream, route.fallback_endpoints);
    status["fallback_endpoint_count"] = route.fallback_endpoints.size();
    add_details(status, route);
  }
  return status;
}

}  // namespace

std::string overview_json(const Scene& scene, const View& view) {
  const std::vector<Trouble> troubles = find_troubles(scene);
  std::vector<Row> rows = matching_rows(scene, view, troubles);
  const Step now = scene.step();

  boost::json::object overview = process_json(scene, troubles, View::most_troubles);
  overview["trouble_count"] = troubles.size();
  overview["step_ms"] = step_length.count();
  overview["series_end"] = timestamp(scene.time_at(now * step_length));
  overview["series"] = series_json(scene.chronicle.of_process(), Subject::route, now);
  overview["route_count"] = scene.readings.routes.size();
  overview["matching"] = rows.size();
  choose_and_order(rows, std::min(view.limit, View::most_routes));
  boost::json::array& routes = overview["routes"].emplace_array();
  for (const Row& row : rows) routes.push_back(row_json(scene, row));
  return boost::json::serialize(overview);
}

}  // namespace retry_proxy::status
