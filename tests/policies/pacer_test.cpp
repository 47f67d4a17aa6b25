#include "policies/quota/pacer.hpp"

#include <algorithm>

#include "policies/simulation/limiter.hpp"
#include "tests/policies/support.hpp"

namespace retry_proxy::test {
namespace {

struct Paced {
  // Sends as soon as it may, and returns how long that took.
  Duration send() {
    const TimePoint asked = now;
    for (TimePoint turn = pacer.turn(now); turn > now; turn = pacer.turn(now)) now = turn;
    pacer.on_send(now > asked, now);
    sent = now;
    return std::chrono::round<Duration>(now - asked);
  }
  void answer(const QuotaReports& reports, bool is_refusal = false, Duration hint = {}) {
    now += 30ms;
    const QuotaSource source = [&] { return reports; };
    using Kind = QuotaAnswer::Kind;
    pacer.on_answer(sent, {is_refusal ? Kind::refused : Kind::served, hint, &source, sent}, now);
  }
  int send_all_that_may_go() {
    int count = 0;
    for (; count < 10'000 && pacer.turn(now) <= now; ++count) send();
    return count;
  }
  static QuotaReport window(double limit, double remaining, Duration reset, const char* name = "requests") {
    return {.name = name, .limit = limit, .remaining = remaining, .reset = reset, .reset_error = 1s};
  }
  static QuotaReport bucket(double limit, double remaining, bool counts_requests = true) {
    return {.name = counts_requests ? "requests" : "tokens",
            .counts_requests = counts_requests,
            .is_usually_bucket = true,
            .limit = limit,
            .remaining = remaining,
            .reset = std::chrono::ceil<Duration>(60s * (limit - remaining) / limit),
            .reset_error = 1ms};
  }

  RateLimitSettings settings;
  Pacer pacer{settings};
  TimePoint now{1h};
  TimePoint sent;
};

TEST_CASE_FIXTURE(Paced, "a stated rate spaces attempts evenly, after its burst") {
  settings = {.rate = Rate{20, 1s}, .burst = 3};
  CHECK(send_all_that_may_go() == 3);
  CHECK(std::chrono::round<Duration>(pacer.forecast(9, now) - now) == 510ms);
  for (int attempt = 0; attempt < 5; ++attempt) CHECK(send() == 51ms);
  now += 1h;
  CHECK(send_all_that_may_go() == 3);
}

TEST_CASE("no traffic and no late timer takes a stated rate past a window or a bucket of that rate") {
  using simulation::LimiterKind;
  Random random(15);
  for (int round = 0; round < 300; ++round) {
    Paced paced;
    const Rate rate{static_cast<double>(std::array{1, 3, 20, 190, 1'000}.at(round % 5)),
                    coin(random) ? 1s : 60s};
    paced.settings.rate = rate;
    simulation::Limiter limiter(static_cast<LimiterKind>(round % 4), rate.count, rate.per,
                                rate.per * random.fraction());
    paced.now = {};
    int refused = 0;
    for (int attempt = 0; attempt < 3 * rate.count + 20; ++attempt) {
      if (random.below(200) == 0) paced.now += random.between(0ms, 2 * rate.per);
      paced.now = std::max(paced.now, later(paced.pacer.turn(paced.now), Seconds{0.008 * random.fraction()}));
      paced.send();
      refused += limiter.wait_for(1, paced.now) > 0s ? 1 : 0;
      limiter.take(1, paced.now);
    }
    CAPTURE(round);
    REQUIRE(refused == 0);
  }
}

TEST_CASE_FIXTURE(Paced, "a raised rate applies at once") {
  settings.rate = Rate{1, 1h};
  send();
  const std::optional<Rate> before = std::exchange(settings.rate, Rate{1, 1s});
  pacer.on_rate_change(before, now);
  CHECK(send() == 1'020ms);
}

TEST_CASE_FIXTURE(Paced, "with no limit known, a thousand attempts are gone within a second") {
  const TimePoint began = now;
  CHECK(send() == 0ms);
  CHECK(send() == 35ms);
  for (int attempt = 0; attempt < 1'000; ++attempt) send();
  CHECK(now - began < 1s);
}

TEST_CASE_FIXTURE(Paced, "a queue that could not wait out the slow start has none") {
  SUBCASE("for time") { settings.max_wait = 100ms; }
  SUBCASE("for room") { settings.max_queued = 10; }
  CHECK(send_all_that_may_go() == 10'000);
}

TEST_CASE_FIXTURE(Paced, "what is left of a window goes at once, less what is in flight") {
  send();
  const TimePoint first = std::exchange(sent, {});
  send();
  send();
  sent = first;
  answer({window(11, 10, 40s)});
  CHECK(send_all_that_may_go() == 8);
  CHECK(pacer.read(now).quotas.at(0).left == 0);
  send();
  CHECK(std::chrono::floor<std::chrono::seconds>(now - first) >= 39s);
  CHECK(now - first < 41s);
}

TEST_CASE_FIXTURE(Paced,
                  "the last of a window that others have used goes one at a time, as each is answered") {
  for (int remaining = 10; remaining > 0; --remaining) {
    CHECK(send() == 0ms);
    answer({window(5'000, remaining, 20s)});
  }
}

TEST_CASE_FIXTURE(Paced, "a report that was overtaken by a later one changes nothing") {
  send();
  const TimePoint first = sent;
  send();
  answer({window(5, 3, 40s)});
  sent = first;
  answer({window(5, 4, 40s)});
  CHECK(send_all_that_may_go() == 3);
}

TEST_CASE_FIXTURE(Paced, "an empty bucket is used at its refill, not when it is full again") {
  send();
  answer({bucket(600, 0)}, true);
  for (int attempt = 0; attempt < 5; ++attempt) CHECK(send() <= 102ms);
  CHECK(send() == 102ms);
}

TEST_CASE_FIXTURE(Paced, "the cost in tokens is learned from how the quota falls") {
  send();
  answer({bucket(600, 599), bucket(60'000, 58'000, false)});
  // A twentieth is kept back.
  CHECK(send_all_that_may_go() == 27);
  answer({bucket(600, 572), bucket(60'000, 4'000, false)});
  CHECK(pacer.read(now).rate == doctest::Approx(0.5).epsilon(0.03));
}

TEST_CASE_FIXTURE(Paced, "a reported quota binds beside a stated rate") {
  settings.rate = Rate{100, 1s};
  send();
  answer({window(60, 0, 20s)});
  CHECK(send() > 18s);
}

TEST_CASE_FIXTURE(Paced, "a quota for one kind of request does not count the others") {
  send();
  answer({window(30, 2, 50s, "search")});
  send();
  answer({window(901, 900, 1h, "core")});
  CHECK(send_all_that_may_go() == 900);
}

TEST_CASE_FIXTURE(Paced, "a quota that is said to be spent is tried after max_wait, and dropped if untrue") {
  settings.max_wait = 5s;
  send();
  answer({window(100, 0, 24h)});
  CHECK(pacer.forecast(0, now) > now + 23h);
  CHECK(send() <= 5s);
  SUBCASE("it is true") {
    answer({window(100, 0, 24h - 5s)}, true);
    CHECK(send() > 4s);
  }
  SUBCASE("it is not") {
    answer({window(100, 0, 24h)});
    for (int attempt = 0; attempt < 50; ++attempt) {
      CHECK(send() < 50ms);
      answer({window(100, 0, 24h)});
    }
  }
}

TEST_CASE("whatever a provider says, no attempt waits longer than max_wait") {
  Random random(7);
  const auto any_number = [&] { return std::array{0.0, 0.5, 1.0, 2.0, 20.0, 1e4, 1e15}.at(random.below(7)); };
  const auto any_time = [&] {
    return std::array<Duration, 6>{0ms, 1ms, 1s, 59s, 24h, longest_duration}.at(random.below(6));
  };
  for (int round = 0; round < 200; ++round) {
    Paced paced;
    paced.settings.max_wait = random.between(1s, 90s);
    for (int attempt = 0; attempt < 60; ++attempt) {
      CAPTURE(round);
      REQUIRE(paced.send() <= paced.settings.max_wait);
      QuotaReports reports(random.below(3));
      for (QuotaReport& report : reports) {
        report = {coin(random) ? "a" : "b", coin(random), coin(random), std::nullopt, any_number()};
        if (coin(random)) report.limit = std::max({any_number(), report.remaining, 0.5});
        report.is_reset_dated = coin(random);
        if (coin(random)) report.reset = any_time() * (report.is_reset_dated && coin(random) ? -1 : 1);
        if (coin(random)) report.window = std::max(any_time(), 1ms);
      }
      paced.answer(reports, random.below(3) == 0, coin(random) ? any_time() : 0ms);
      const CallerReading reading = paced.pacer.read(paced.now);
      REQUIRE((std::isfinite(reading.rate.value_or(1)) && reading.rate.value_or(1) > 0));
      for (const QuotaReading& quota : reading.quotas)
        REQUIRE((quota.left >= 0 && quota.left <= quota.limit));
    }
  }
}

TEST_CASE_FIXTURE(Paced, "a refusal's hint is waited out, and a learned rate is forgotten in time") {
  for (int attempt = 0; attempt < 30; ++attempt) send();
  answer({}, true, 3s);
  CHECK(send() == 3s);
  for (int attempt = 0; attempt < 30; ++attempt) send();
  answer({}, true, 1s);
  send();
  CHECK(pacer.read(now).rate < 30);
  now += 1h;
  send();
  CHECK(!pacer.read(now).rate);
}

TEST_CASE_FIXTURE(Paced, "one refusal in light traffic does not slow a later burst") {
  for (const Duration hint : {0s, 1s, 20s}) {
    for (int attempt = 0; attempt < 30; ++attempt, now += 2s) {
      send();
      answer({}, attempt == 10, hint);
    }
    const TimePoint began = now;
    for (int attempt = 0; attempt < 100; ++attempt) send();
    CHECK(now - began < 1s);
    now += 1h;
  }
}

TEST_CASE_FIXTURE(Paced, "after twenty seconds of refusing everybody, a provider soon has its traffic back") {
  for (const Duration hint : {0s, 1s}) {
    for (int attempt = 0; attempt < 300; ++attempt, now += 170ms) {
      send();
      answer({});
    }
    const TimePoint mended = now + 20s;
    for (send(); now < mended; send()) answer({}, true, hint);
    for (int attempt = 0; attempt < 200; ++attempt) send();
    CHECK(now - mended < 12s);
    now += 1h;
  }
}

TEST_CASE_FIXTURE(Paced,
                  "what was used of a long window before the proxy began is not held against the next") {
  send();
  answer({window(5'000, 20, 10s)});
  now += 11s;
  for (int attempt = 1; attempt < 2'000; ++attempt) {
    REQUIRE(send() == 0ms);
    answer({window(5'000, 5'000 - attempt, 1h - attempt * 30ms)});
  }
}

TEST_CASE_FIXTURE(Paced, "a count that never moves is not believed") {
  for (const double remaining : {0, 1, 5}) {
    for (int attempt = 0; attempt < 100; ++attempt) {
      const Duration waited = send();
      if (attempt > 3) REQUIRE(waited < 50ms);
      answer({window(100 + remaining, remaining, 50s)});
    }
    now += 1h;
  }
}

TEST_CASE_FIXTURE(Paced, "one large request does not have small ones turned away") {
  send();
  answer({bucket(30'000, 10'000, false)});
  // The next may be as large, so it waits for room for a quarter of the bucket. The rest are not counted.
  CHECK(pacer.forecast(100, now) < now + 3s);
  const TimePoint began = now;
  for (int attempt = 1; attempt <= 100; ++attempt) {
    send();
    answer({bucket(30'000, 10'000 - 50 * attempt + 500 * Seconds(sent - began).count(), false)});
  }
  CHECK(now - began < 3s + 100 * 30ms);
}

TEST_CASE("a fleet keeps the pace of its shortest quota until a longer one runs low") {
  for (const Duration period : {1s, 60s}) {
    CAPTURE(period.count());
    const auto rate_with = [&](double left_today) {
      Paced paced;
      paced.pacer.allot(Allotment{.begins = paced.now, .to = 0.25, .members = 4, .is_sole = false},
                        paced.now);
      paced.send();
      const double limit = 20 * Seconds(period).count();
      paced.answer({Paced::window(limit, 1, period), Paced::window(86'400, left_today, 24h, "day")});
      return paced.pacer.read(paced.now).rate;
    };
    CHECK(rate_with(86'000) == doctest::Approx(20 / quota_margin));
    CHECK(rate_with(1'000) == doctest::Approx(20 / quota_margin));
    CHECK(rate_with(10) == doctest::Approx(1 / quota_margin));
  }
}

TEST_CASE("the log of attempts stays exact in total and close in time when it is merged") {
  SendLog log;
  const TimePoint start{1h};
  for (int attempt = 0; attempt < 100'000; ++attempt) log.add(start + attempt * 7ms);
  log.on_answer(start + 99'999 * 7ms, true);
  CHECK(log.total() == 99'999);
  for (const int attempt : {10, 5'000, 90'000, 99'900}) {
    CHECK(std::abs(log.total_at(start + attempt * 7ms) - attempt) <= 3);
    CHECK(std::chrono::abs(log.time_of(attempt) - (start + attempt * 7ms)) <= 21ms);
  }
}

}  // namespace
}  // namespace retry_proxy::test
