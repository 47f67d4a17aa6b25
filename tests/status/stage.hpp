#pragma once

#include <doctest/doctest.h>

#include <boost/json/parse.hpp>
#include <deque>

#include "proxy/status/overview.hpp"

namespace retry_proxy::status {

using namespace std::chrono_literals;

// Counters that a test moves by hand, and a chronicle that samples them on a fake clock.
class Stage {
 public:
  static constexpr WallTime start{std::chrono::hours(24 * 365 * 50)};

  UpstreamReading& add_upstream(const std::string& name, int endpoints) {
    UpstreamReading& upstream = readings.upstreams.emplace_back();
    upstream.name = name;
    upstream.identity = new_identity();
    for (int i = 0; i < endpoints; ++i) {
      const std::string host = name + std::to_string(i);
      upstream.endpoints.push_back({.url = "http://" + host, .name = host});
    }
    return upstream;
  }
  RouteReading& add_route(const std::string& name, const std::string& upstream = "app") {
    if (readings.upstreams.empty()) add_upstream(upstream, 1);
    RouteReading& route = readings.routes.emplace_back();
    route.settings =
        &settings.emplace_back(config::Route{.name = name, .upstream = std::make_shared<config::Upstream>()});
    route.upstream = upstream;
    route.identity = new_identity();
    return route;
  }
  Identity new_identity() { return identities_.emplace_back(std::make_shared<int>()); }

  RouteCounts& counts(std::size_t route = 0) { return readings.routes.at(route).counts; }
  EndpointReading& endpoint(std::size_t place = 0) { return readings.upstreams.front().endpoints.at(place); }

  void serve(int requests, int failed = 0, Duration each = 20ms, std::size_t route = 0) {
    counts(route).requests.add(200, requests);
    counts(route).results.add("failed", failed);
    for (int i = 0; i < requests; ++i) counts(route).duration.observe(each);
  }
  void attempt(std::size_t place, int attempts, int failed = 0, Duration each = 20ms) {
    endpoint(place).counts.attempts.add("success", attempts);
    endpoint(place).counts.failures += failed;
    endpoint(place).counts.replies += attempts;
    for (int i = 0; i < attempts; ++i) endpoint(place).counts.reply_time.observe(each);
  }
  void abandon(std::size_t place, int attempts) {
    endpoint(place).counts.attempts.add("cancelled", attempts);
    endpoint(place).counts.unanswered += attempts;
  }
  // Has the traffic happen in each step of that time.
  void play(
      Duration time, const std::function<void()>& traffic = [] {}) {
    for (const Duration end = readings.uptime + time; readings.uptime < end;) {
      traffic();
      readings.uptime += step_length;
      chronicle.sample(readings);
    }
  }

  WallTime now() const { return start + readings.uptime; }
  Scene scene() {
    chronicle.sample(readings);
    return {readings, chronicle, now()};
  }
  std::vector<Trouble> troubles() { return find_troubles(scene()); }
  Trouble only_trouble() {
    const std::vector<Trouble> all = troubles();
    REQUIRE(all.size() == 1);
    return all.front();
  }
  boost::json::value overview(const View& view = {}) {
    return boost::json::parse(overview_json(scene(), view));
  }

  Readings readings;
  Chronicle chronicle;
  std::deque<config::Route> settings;

 private:
  std::vector<std::shared_ptr<int>> identities_;
};

}  // namespace retry_proxy::status
