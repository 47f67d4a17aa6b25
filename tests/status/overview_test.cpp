#include <boost/json/serialize.hpp>

#include "proxy/status/query.hpp"
#include "tests/status/stage.hpp"

namespace retry_proxy::status {
namespace {

std::string route_names(const boost::json::value& overview) {
  std::string names;
  for (const auto& route : overview.at("routes").as_array())
    names += std::string(route.at("name").as_string()) + ' ';
  return names;
}

TEST_CASE("of many routes the overview has those in trouble, the busiest and the opened") {
  Stage stage;
  for (int i = 0; i < 1'000; ++i) stage.add_route("r" + std::to_string(i));
  stage.attempt(0, 3, 3);
  stage.serve(3, 3, 20ms, 900);
  stage.serve(50, 0, 20ms, 700);
  stage.serve(40, 0, 20ms, 600);
  stage.serve(30, 0, 20ms, 500);

  const auto overview = stage.overview({.limit = 3, .opened = {"r42", "no such route"}});
  CHECK(route_names(overview) == "r900 r600 r700 r42 ");
  CHECK(overview.at("matching") == 1'000);
  CHECK_FALSE(overview.at("routes").at(0).as_object().contains("settings"));
  CHECK(overview.at("routes").at(3).as_object().contains("settings"));
  CHECK(route_names(stage.overview({.filter = "R90", .limit = 2})) == "r900 r90 ");
  CHECK(stage.overview({.limit = 5'000}).at("routes").as_array().size() == View::most_routes);
}

TEST_CASE("a series has a place for each step that has ended, with or without traffic") {
  Stage stage;
  stage.add_route("shop");
  stage.play(5s, [&] { stage.serve(2); });
  stage.play(5s);
  stage.play(5s, [&] { stage.serve(3, 1, 40ms); });
  stage.serve(9);
  const auto overview = stage.overview();
  CHECK(serialize(overview.at("series").at("requests")) == "[2,0,3]");
  CHECK(serialize(overview.at("series").at("failed")) == "[0,0,1]");
  CHECK(serialize(overview.at("series").at("mean_us")) == "[20000,null,40000]");
  CHECK(overview.at("last_10m").at("requests") == 14);
  stage.play(1h);
  CHECK(stage.overview().at("series").at("requests").as_array().size() == steps_kept - 1);
}

TEST_CASE("of many endpoints an opened route shows those in trouble") {
  Stage stage;
  stage.add_upstream("app", 100);
  stage.add_route("shop");
  stage.attempt(77, 5, 5);
  stage.readings.routes[0].endpoints = stage.readings.upstreams[0].endpoints;
  const auto endpoints = stage.overview({.opened = {"shop"}}).at("routes").at(0).at("endpoints").as_array();
  CHECK(endpoints.size() == View::most_endpoints);
  CHECK(endpoints.back().at("url") == "http://app77");
}

TEST_CASE("a route that is still quick has no badge for a slow endpoint that it shares") {
  Stage stage;
  stage.add_route("quick");
  stage.add_route("slowed");
  stage.play(1min, [&] { stage.attempt(0, 100); });
  stage.play(20s, [&] {
    stage.attempt(0, 1);
    stage.serve(1);
    stage.attempt(0, 99, 0, 2s);
    stage.serve(99, 0, 2s, 1);
  });
  const auto routes = stage.overview().at("routes").as_array();
  CHECK(routes.at(0).at("trouble").is_null());
  CHECK(routes.at(1).at("trouble").at("kind") == "slow");
}

TEST_CASE("many problems do not push a notice out of the overview") {
  Stage stage;
  for (std::size_t i = 0; i < 100; ++i) {
    stage.add_route("r" + std::to_string(i));
    stage.serve(5, 5, 20ms, i);
  }
  stage.add_route("last").is_paused = true;
  CHECK(stage.overview().at("troubles").at(View::most_troubles).at("kind") == "paused");
}

TEST_CASE("a query is decoded as a form is, and a broken escape stays as it is") {
  const Query query("/status/overview?open=a+b%26c&filter=100%&open=%3d%zz%2&limit");
  CHECK(query.all("open") == std::vector<std::string>{"a b&c", "=%zz%2"});
  CHECK(query.first("filter") == "100%");
  CHECK(query.first("limit").empty());
  CHECK(Query("/status").all("/status").empty());
}

}  // namespace
}  // namespace retry_proxy::status
