#include "policies/quota/quota_headers.hpp"
#include "tests/fuzz/paced_caller.hpp"

// The input is the "Name: value" lines of one response after another, with a blank line after each. A line
// "429" makes its response a refusal. What `hints` reads from one response, this gives to a pacer.
namespace retry_proxy::fuzz::quota_pacing_fuzz {
namespace {

using namespace std::chrono_literals;

void play(std::string_view text, std::optional<Rate> rate) {
  constexpr TimePoint start{1h};
  TimePoint now = start;
  PacedCaller paced(rate, now);
  while (!text.empty() && now < start + 24h * 365) {
    QuotaHeaders headers;
    bool is_refusal = false;
    for (std::string_view line; !(line = next_item(text, '\n')).empty();) {
      const std::string_view name = next_item(line, ':');
      is_refusal = is_refusal || name == "429";
      headers.add(name, trim(line));
    }
    const QuotaSource source = [&] { return headers.reports(WallTime{1'700'000'000s} + (now - start)); };
    const AttemptReport report{
        .kind = is_refusal ? AttemptReport::Kind::failure : AttemptReport::Kind::success,
        .is_rate_limit = is_refusal,
        .quotas = &source,
        .status = is_refusal ? 429 : 200};
    for (int tries = 0; tries < 8 && now < start + 24h * 365 && !paced.send(report, now); ++tries) {
      const TimePoint turn = paced.next_turn(now);
      require(turn != never, "with nothing in flight, the caller has a next turn");
      now = std::max(turn, now + 1ms * (1 << tries));
    }
  }
}

void check(std::string_view text) {
  play(text, std::nullopt);
  play(text, PacedCaller::stated);
}

const Fuzzer fuzzer("quota_pacing", check);

}  // namespace
}  // namespace retry_proxy::fuzz::quota_pacing_fuzz
