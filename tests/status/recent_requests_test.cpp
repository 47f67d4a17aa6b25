#include "proxy/status/recent_requests.hpp"

#include "tests/status/stage.hpp"

namespace retry_proxy::status {
namespace {

RequestRecord record_of(std::string_view route, int status, const std::string& id = "") {
  RequestRecord record{.route = route, .id = id, .answered = 1ms, .status = status, .attempts = 1};
  record.notes.push_back({.facts = {.status = status}, .number = 1});
  return record;
}

struct Keeper {
  void finish(RequestRecord record, const std::string& target = "/") {
    request.target = target;
    record.began = now - 1ms;
    intake(request, record, counters, now);
  }
  boost::json::value find(const RecentRequests::Search& search) const {
    return boost::json::parse(store.find(search));
  }
  std::int64_t matching(std::string_view text) const { return find({text}).at("matching").as_int64(); }

  RecentRequests store;
  RecentRequests::Intake intake{store};
  RouteCounters counters;
  RequestHead request{.method = "GET"};
  TimePoint now = TimePoint() + 1h;
};

TEST_CASE("a storm on one route, or of 404s, pushes out only its own kind") {
  Keeper keeper;
  for (int i = 0; i < 30; ++i) keeper.finish(record_of("shop", 503, "rare-" + std::to_string(i)));
  for (int i = 0; i < 3'000; ++i, keeper.now += 10ms) {
    keeper.finish(record_of("shop", 404));
    keeper.finish(record_of("search", 503, "storm-" + std::to_string(i)));
  }
  CHECK(keeper.matching("rare-") == 30);
  CHECK(keeper.matching("storm-2999") == 1);
  CHECK(keeper.find({}).at("kept").as_int64() <= 1'000);
  CHECK(keeper.find({.limit = 3}).at("requests").at(2).at("id") == "rare-29");
  CHECK(keeper.find({.result = "rejected", .limit = 1}).at("requests").at(0).at("status") == 404);
}

TEST_CASE("requests from long ago give way to a new incident, however many groups they are in") {
  Keeper keeper;
  for (int i = 0; i < 900; ++i, keeper.now += 1s) keeper.finish(record_of("route " + std::to_string(i), 503));
  keeper.now += 10min;
  for (int i = 0; i < 400; ++i) keeper.finish(record_of("shop", 503));
  CHECK(keeper.matching("shop") == 400);
}

TEST_CASE("a worker stores only so many of a storm each second, counts them all, and still takes others") {
  Keeper keeper;
  for (int i = 0; i < 20'000; ++i) keeper.finish(record_of("shop", 404));
  keeper.finish(record_of("shop", 503, "other"));
  CHECK(keeper.find({"other"}).at("requests").at(0).at("number") ==
        RecentRequests::Intake::most_of_a_group + 1);
  keeper.counters.update([](const RouteCounts& counts) { CHECK(counts.results.total() == 20'001); });
  keeper.now += 1s;
  keeper.finish(record_of("shop", 404, "later"));
  CHECK(keeper.matching("later") == 1);
}

TEST_CASE("huge requests are cut short, keep their first and last attempts, and fill a bounded store") {
  Keeper keeper;
  const std::string long_text(5'000, '"');
  RequestRecord record = record_of("shop", 502);
  record.extras.edit().error = long_text;
  record.notes.clear();
  for (int number = 1; number <= 1'000; ++number)
    record.notes.push_back({.facts = {.upstream = long_text, .status = 502}, .number = number});
  for (int i = 0; i < 150; ++i) keeper.finish(record, "/" + long_text);

  CHECK(keeper.store.find({.limit = 1'000}).size() <= RecentRequests::most_bytes);
  const auto request = keeper.find({.limit = 1}).at("requests").at(0);
  CHECK(request.at("attempt_count") == 1'000);
  CHECK(request.at("attempts").as_array().size() == KeptRequest::most_attempts);
  CHECK(request.at("attempts").at(9).at("number") == 10);
  CHECK(request.at("attempts").at(10).at("number") == 991);
}

TEST_CASE("a kept request owns its text, and has no query, header or byte that is not ASCII") {
  Keeper keeper;
  keeper.request.fields.add("Authorization", "Bearer s3cret");
  {
    const std::string route = "a route whose name is on the heap";
    RequestRecord record = record_of(route, 503);
    record.extras.edit().response_headers.push_back({"X-Logged", "s3cret"});
    keeper.finish(record, "/caf\xe9\x1b?key=s3cret");
  }
  const auto request = keeper.find({}).at("requests").at(0);
  CHECK(request.at("route") == "a route whose name is on the heap");
  CHECK(request.at("path") == "/caf%E9%1B");
  CHECK(keeper.store.find({}).find("s3cret") == std::string::npos);
  CHECK(keeper.matching("s3cret") == 0);
}

TEST_CASE("a whole id finds just its request") {
  Keeper keeper;
  for (const char* id : {"order-1", "order-10", "order-11"}) keeper.finish(record_of("shop", 503, id));
  CHECK(keeper.matching("order-1") == 1);
  CHECK(keeper.matching("ORDER-") == 3);
}

TEST_CASE("a request has failed only if the upstream or the proxy is to blame") {
  const auto result = [](int status, const std::function<void(RequestRecord&)>& change) {
    RequestRecord record = record_of("shop", status);
    change(record);
    return name_of(result_of(record));
  };
  CHECK(result(404, [](auto& record) { record.stop = Stop::not_retryable; }) == "rejected");
  CHECK(result(500, [](auto& record) { record.stop = Stop::not_retryable; }) == "failed");
  CHECK(result(429, [](auto& record) { record.stop = Stop::rate_limited; }) == "failed");
  CHECK(result(403, [](auto& record) { record.stop = Stop::attempts; }) == "failed");
  CHECK(result(200, [](auto& record) { record.grpc_status = 14; }) == "failed");
  CHECK(result(200, [](auto& record) { record.grpc_status = 5; }) == "rejected");
  CHECK(result(200, [](auto& record) { record.failed = true; }) == "failed");
  CHECK(result(499, [](auto& record) { record.stop = Stop::client_gone; }) == "left");
  for (const auto& [grpc_status, name] : {std::pair(1, "left"), std::pair(4, "failed")}) {
    CHECK(result(499, [status = grpc_status](auto& record) {
            record.stop = Stop::client_gone;
            record.grpc_status = status;
          }) == std::string_view(name));
  }
  CHECK(result(200, [](auto& record) {
          record.stop = Stop::attempts;
          record.extras.edit().fallback = "response";
        }) == "fallback");
  CHECK(result(200, [](auto& record) { record.waited.hold = 1s; }) == "held");
  CHECK(result(200, [](auto& record) { record.waited.quota = 1s; }) == "queued");
}

}  // namespace
}  // namespace retry_proxy::status
