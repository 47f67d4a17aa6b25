#include "tests/policies/crowd.hpp"

// Detours over a range of rates, reply times and failure shares. A request that does not succeed at the first
// provider has gone to the second.
namespace retry_proxy::test {
namespace {

struct DetourCell {
  int rate;
  Duration reply_time;
  bool holds;

  std::string name() const {
    return std::to_string(rate) + "/s, replies in " + format_duration(reply_time) + (holds ? ", hold" : "");
  }
};

std::vector<DetourCell> detour_cells() {
  std::vector<DetourCell> cells;
  for (const int rate : {1, 10, 100, 500}) {
    for (const Duration reply_time : {2ms, 200ms, 5000ms}) {
      for (const bool holds : {false, true}) cells.push_back({rate, reply_time, holds});
    }
  }
  return cells;
}

class TwoProviders : public Crowd {
 public:
  explicit TwoProviders(const DetourCell& cell)
      : Crowd(cell.holds ? std::optional(holding_circuit_defaults) : std::nullopt), cell_(cell) {
    policy.fail_over_on = {{.statuses = {{402, 402}}}};
    policy.fail_over_after = 2s;
  }

  // Calls `arrive` at random moments, and then lets all requests end.
  void play(Duration length, const std::function<void()>& arrive) {
    for (double due = 0; due < static_cast<double>(length.count());) {
      pass(Duration{static_cast<int>(due)} - clock());
      arrive();
      due -= std::log(1 - luck.fraction()) * 1'000 / cell_.rate;
    }
    pass(1min);
  }
  Reply served() const { return {.takes = cell_.reply_time}; }
  double share(const std::function<bool(const Request&)>& among,
               const std::function<bool(const Request&)>& is_counted) const {
    const auto both = [&](const Request& request) { return among(request) && is_counted(request); };
    return static_cast<double>(std::ranges::count_if(requests, both)) /
           static_cast<double>(std::max<std::ptrdiff_t>(std::ranges::count_if(requests, among), 1));
  }

  Random luck{11};

 private:
  DetourCell cell_;
};

bool went_elsewhere(const Crowd::Request& request) { return !request.succeeded(); }
bool was_detoured(const Crowd::Request& request) {
  return request.ending->fail_over == FailOverCause::detour;
}
auto arriving(Duration from, Duration to) {
  return [=](const Crowd::Request& request) {
    return request.arrived >= TimePoint{from} && request.arrived < TimePoint{to};
  };
}

}  // namespace

TEST_CASE("while the first provider is down or spent requests go straight on, and they return when it does") {
  for (const DetourCell& cell : detour_cells()) {
    for (const int status : {0, 503, 402}) {
      INFO(cell.name(), ", status ", status);
      TwoProviders crowd(cell);
      crowd.upstream = [&](const Crowd::Request&) {
        return crowd.clock() >= 10s && crowd.clock() < 70s ? Crowd::Reply{status} : crowd.served();
      };
      crowd.play(100s, [&] { crowd.send(tenant(1)); });
      const auto outage = arriving(20s + cell.reply_time, 69s);
      CHECK(crowd.share(outage, [](const auto& request) { return request.took > 10ms; }) == 0);
      // Only a trial a second reaches it.
      CHECK(crowd.share(outage, [](const auto& request) { return request.attempts > 0; }) <= 1.1 / cell.rate);
      CHECK(crowd.share(arriving(72s + cell.reply_time, 100s), went_elsewhere) == 0);
      CHECK(crowd.share(arriving(0s, 10s), went_elsewhere) == 0);
    }
  }
}

TEST_CASE("a provider that fails a steady share keeps the requests that it would have served") {
  for (const DetourCell& cell : detour_cells()) {
    for (const double failing : {0.01, 0.1, 0.3, 0.5}) {
      for (const int status : {503, 402}) {
        INFO(cell.name(), ", status ", status, " for ", failing);
        const auto lost = [&](bool fails_over) {
          TwoProviders crowd(cell);
          if (!fails_over) crowd.policy = {.attempts = 4, .backoff = {.initial_delay = 100ms}};
          crowd.upstream = [&](const Crowd::Request&) {
            return crowd.luck.fraction() < failing ? Crowd::Reply{status} : crowd.served();
          };
          const Duration length = std::max<Duration>(60s, 3000s / cell.rate);
          crowd.play(length, [&] { crowd.send(tenant(1)); });
          // Until the first slow reply comes, quick failures look like an outage.
          return crowd.share(arriving(4 * cell.reply_time, length), went_elsewhere);
        };
        CHECK(lost(true) <= lost(false) + 0.04);
      }
    }
  }
}

TEST_CASE("a quiet bystander stays with the first provider, beside a busy caller or path that it refuses") {
  for (const DetourCell& cell : detour_cells()) {
    for (const auto& [status, is_by_path] :
         {std::pair{402, false}, {429, false}, {500, false}, {500, true}}) {
      INFO(cell.name(), ", status ", status, ", for one path: ", is_by_path);
      const auto is_bystander = [](const Crowd::Request& request) {
        return request.caller.id == 1 && request.kind == 0;
      };
      TwoProviders crowd(cell);
      crowd.upstream = [&, refusal = status](const Crowd::Request& request) {
        return is_bystander(request) ? crowd.served() : Crowd::Reply{refusal};
      };
      crowd.play(std::max<Duration>(30s, 2000s / cell.rate), [&, by_path = is_by_path] {
        const bool is_other = crowd.luck.fraction() < 0.9;
        crowd.send(tenant(is_other && !by_path ? 2 : 1), true, is_other && by_path ? 1 : 0);
      });
      CHECK(crowd.share(is_bystander, was_detoured) == 0);
      const auto is_refused = [&](const Crowd::Request& request) {
        return !is_bystander(request) && request.arrived > TimePoint{10s};
      };
      CHECK(crowd.share(is_refused, [](const auto& request) { return request.attempts > 0; }) <=
            1.2 / cell.rate);
    }
  }
}

}  // namespace retry_proxy::test
