#include <fmt/core.h>

#include "tests/status/service.hpp"

namespace retry_proxy::status {
namespace {

struct Mix {
  Duration quick;
  double slow_share = 0;
  Duration slow{0};
};

// Runs the check on a service of each rate, mix and size, once with the page open and once without.
void for_each_service(std::initializer_list<Mix> mixes,
                      const std::function<void(Service&, const Workload&)>& check) {
  unsigned seed = 0;
  for (const double rate : {0.3, 2.0, 7.0, 30.0}) {
    for (const Mix& mix : mixes) {
      for (const int endpoints : {1, 1, 2, 2, 3, 3, 10, 10}) {
        const Workload workload{rate, mix.quick, mix.slow_share, mix.slow, endpoints};
        const std::string cell =
            fmt::format("{}/s at {} endpoints: {} ms, and {} of {} ms; seed {}", rate, endpoints,
                        mix.quick.count(), mix.slow_share, mix.slow.count(), ++seed);
        INFO(cell);
        Service service(workload, seed);
        check(service, workload);
      }
    }
  }
}

Duration time_for(double requests, const Workload& workload) {
  return std::chrono::ceil<Duration>(Seconds(requests / workload.rate));
}

// The present troubles of that kind.
std::vector<Trouble> present(Service& service, std::string_view kind) {
  std::vector<Trouble> troubles = service.troubles();
  std::erase_if(troubles, [kind](const Trouble& trouble) { return trouble.kind != kind || trouble.until; });
  return troubles;
}

TEST_CASE("a healthy service raises no alarm, whatever its rate, mix of paths and size") {
  for_each_service({{5ms},
                    {2s},
                    {25s},
                    {10ms, 0.03, 3s},
                    {5ms, 0.15, 1'500ms},
                    {5ms, 0.5, 1s},
                    {5ms, 0.8, 1s},
                    {20ms, 0.1, 25s},
                    {5ms, 0.95, 25s}},
                   [](Service& service, const Workload& /*workload*/) {
                     service.fickle_share = 0.02;
                     // Whatever was shown for a moment is still listed.
                     service.run(9min);
                     std::string alarms;
                     for (const Trouble& trouble : service.troubles()) {
                       // An ejection is the roster's verdict, which the page must report.
                       if (trouble.kind != "ejected") alarms += trouble.title + ": " + trouble.detail + '\n';
                     }
                     CHECK(alarms == "");
                   });
}

TEST_CASE("a hang is a problem soon, for as long as it lasts, however soon its clients leave") {
  for (const Duration patience : {500ms, 2'000ms, 30'000ms}) {
    for_each_service({{5ms}, {5ms, 0.15, 300ms}}, [patience](Service& service, const Workload& workload) {
      if (workload.endpoints > 3 || workload.rate > 7) return;
      service.run(workload.endpoints == 2 ? 0s : 1min);
      const WallTime began = service.now();
      service.patience = patience;
      std::ranges::fill(service.delays, 1h);
      service.run(15s + 2 * patience + time_for(12 * workload.endpoints, workload));
      for (const Duration later : {0min, 11min}) {
        service.run(later);
        const std::vector<Trouble> silent = present(service, "silent");
        REQUIRE(!silent.empty());
        CHECK(silent[0].level == Trouble::Level::problem);
        CHECK(std::chrono::abs(*silent[0].since - began) <= 5s + time_for(5 * workload.endpoints, workload));
        CHECK(present(service, "slow").empty());
      }
      REQUIRE(present(service, "left").size() == 1);
      CHECK(present(service, "left")[0].level == Trouble::Level::problem);
    });
  }
}

TEST_CASE("endpoints that all slow down are slow soon, and until they are well") {
  for_each_service({{5ms}, {300ms}, {10ms, 0.03, 3s}, {5ms, 0.2, 1'500ms}},
                   [](Service& service, const Workload& workload) {
                     // Each needs 20 replies to know the usual, and 20 more within the same ten minutes.
                     const Duration enough = time_for(30 * workload.endpoints, workload);
                     if (enough > 4min) return;
                     service.run(1min + 2 * enough);
                     std::ranges::fill(service.delays, 3s);
                     service.run(25s + enough);
                     CHECK(!present(service, "slow").empty());
                     service.run(3min);
                     CHECK(std::ssize(present(service, "slow")) == workload.endpoints);
                     std::ranges::fill(service.delays, 0s);
                     service.run(70s + enough);
                     CHECK(present(service, "slow").empty());
                   });
}

TEST_CASE("a replica that is slow or hangs among others is named, and no other is") {
  for (const Duration delay : {Duration(1s), Duration(1h)}) {
    for_each_service({{5ms}, {10ms, 0.03, 3s}}, [delay](Service& service, const Workload& workload) {
      if (workload.endpoints == 1 || workload.rate < 2) return;
      service.stop_ejecting();
      service.patience = 5s;
      service.run(3min);
      service.delays[1] = delay;
      service.run(2min);
      std::vector<Trouble> troubles = service.troubles();
      std::erase_if(troubles, [](const Trouble& trouble) { return trouble.kind == "left"; });
      REQUIRE(troubles.size() == 1);
      CHECK(troubles[0].title ==
            (delay == 1s ? "Endpoint http://app1 is slow" : "Endpoint http://app1 is not answering"));
    });
  }
}

}  // namespace
}  // namespace retry_proxy::status
