#include "proxy/status/endpoint_watch.hpp"

#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "proxy/status/words.hpp"

namespace retry_proxy::status {
namespace {

// At least half of a healthy service's replies are no slower than usual, whatever its mix of paths. So chance
// gives such a run less than once in ten thousand.
constexpr ShareWatch::Rule rule_of_slowness{.share = 0.9, .least_bad = 20, .least_steps = 3};
// An endpoint that the balancer finds slow gets few requests, and its verdict is evidence too.
constexpr std::uint64_t least_slow_if_it_lags = 5;
constexpr double slow_factor = 4;

constexpr std::uint64_t least_unanswered = 5;
constexpr Duration least_silence{10'000};
// Long polls last up to a minute, and until the first has ended they look like a hang.
constexpr Duration longest_poll{65'000};

bool has_mostly_failed(std::uint64_t failed, std::uint64_t all) { return 2 * failed >= all; }

}  // namespace

void EndpointWatch::see(const Look& look, const EndpointReading& endpoint, const Totals& in_step,
                        const Peers& peers) {
  const bool is_ejected = endpoint.state == EndpointState::ejected;
  const bool is_unhealthy = endpoint.state == EndpointState::unhealthy;
  const bool has_ejection = is_ejected || in_step.counts[Count::ejections] > ejections_seen_;
  ejections_seen_ = look.ends_step ? 0 : in_step.counts[Count::ejections];
  was_out_ = was_out_ || has_ejection || is_unhealthy;
  see_failures(look, endpoint, in_step, is_ejected || is_unhealthy);
  see_silence(look, endpoint, is_ejected || is_unhealthy, peers);
  if (look.ends_step) see_pace(look, endpoint, in_step, peers);

  const auto note_state = [&](std::string_view kind) {
    const bool is_out = is_ejected || is_unhealthy;
    spells.note({kind, is_out ? fmt::format("Cause: {}.", clipped(endpoint.cause, 200)) : "",
                 look.step * step_length, look.uptime});
  };
  const bool is_told = spells.present("failing") != nullptr || spells.present("silent") != nullptr ||
                       spells.present("slow") != nullptr;
  if (is_unhealthy) note_state("unhealthy");
  if (has_ejection && (!is_told || spells.present("ejected") != nullptr)) note_state("ejected");
  if (has_ejection) spells.note_ejection();
  if (!is_unhealthy) spells.end("unhealthy");
  if (!is_ejected) spells.end("ejected");

  // It has passed its trial or its check, though it may get too little traffic to show that it is well.
  if (!is_ejected && !is_unhealthy && std::exchange(was_out_, false) && !endpoint.failing_since) {
    failed_.dismiss(look.ends_step
                        ? ShareWatch::Sample{}
                        : ShareWatch::Sample{in_step.counts[Count::failed], in_step.counts[Count::all]});
    spells.end("failing");
  }
  spells.forget_old(look.uptime);
}

void EndpointWatch::see_failures(const Look& look, const EndpointReading& endpoint, const Totals& in_step,
                                 bool is_out) {
  ShareWatch::Rule rule = rule_of_failures;
  // A lack of traffic does not end a run of failures.
  if (is_out || endpoint.failing_since) rule.longest_idle = steps_kept;
  const auto run = failed_.see(look, {in_step.counts[Count::failed], in_step.counts[Count::all]}, rule);
  if (run && run->last == look.step) {
    const Sign sign = endpoint.counts.last_failure;
    Spell spell = run->as_spell("failing",
                                fmt::format("{} of {} failed{}.", run->during.bad,
                                            counted(run->during.all, "attempt"), the_last_with(sign)),
                                look);
    spell.sign = sign;
    spells.note(std::move(spell));
  }
  if (!run && look.ends_step) spells.end("failing");
}

void EndpointWatch::see_silence(const Look& look, const EndpointReading& endpoint, bool is_out,
                                const Peers& peers) {
  const std::uint64_t attempts = endpoint.counts.attempts.total();
  if (!silence_) silence_ = {look.step * step_length, look.uptime, look.uptime};
  Silence& silence = *silence_;
  if (attempts != attempts_ || endpoint.in_flight > 0) silence.last_activity = look.uptime;
  const bool is_idle = endpoint.in_flight == 0 && (attempts == silence.attempts_before ||
                                                   look.uptime - silence.last_activity >= time_kept);
  if (endpoint.counts.replies != replies_ || attempts < attempts_ || is_idle)
    silence = {look.uptime, look.uptime, look.uptime, attempts, endpoint.counts.unanswered};
  if (endpoint.in_flight == 0) silence.waiting_since = look.uptime;
  attempts_ = attempts;
  replies_ = endpoint.counts.replies;

  const std::uint64_t given_up =
      endpoint.counts.unanswered - std::min(endpoint.counts.unanswered, silence.unanswered_before);
  const Duration waited = look.uptime - silence.waiting_since;
  const bool is_overdue = waited >= least_silence && waited >= Seconds(2 * slowest_);
  const bool is_abandoned =
      look.uptime - silence.since >= least_silence &&
      given_up >= (is_out ? 1 : std::max<std::uint64_t>(least_unanswered, endpoint.in_flight));
  // While its peers answer, the balancer may just have sent it all the long polls.
  const bool has_stopped = is_overdue && usual_ && endpoint.in_flight >= least_unanswered && look.ends_step &&
                           size_of(peers.in_step) == 0;
  silence.is_grave = silence.is_grave || is_abandoned || has_stopped;
  if (!silence.is_grave && !(is_overdue && waited >= longest_poll)) return spells.end("silent");
  const std::uint64_t sent = attempts - silence.attempts_before + endpoint.in_flight;
  spells.note({"silent",
               fmt::format("It answered none of {}: {} given up, {} waiting.", counted(sent, "attempt"),
                           given_up, endpoint.in_flight),
               silence.since, look.uptime, silence.is_grave});
}

void EndpointWatch::see_pace(const Look& look, const EndpointReading& endpoint, const Totals& in_step,
                             const Peers& peers) {
  const std::uint64_t timed = in_step.counts[Count::timed];
  const bool is_telling =
      timed > 0 && !has_mostly_failed(in_step.counts[Count::failed], in_step.counts[Count::all]);
  if (is_telling || timed == 0) {
    const auto slowest = static_cast<float>(time_at_rank(peers.in_step, INFINITY));
    if (slowest >= slowest_ || look.step - slowest_at_ >= steps_kept) {
      slowest_ = slowest;
      slowest_at_ = look.step;
    }
  }
  // A spell must not become the usual while it lasts, but after ten minutes it is how things are.
  const Spell* spell = spells.present("slow");
  if (peers.usual && (spell == nullptr || look.uptime - spell->since >= time_kept)) standard_ = *peers.usual;
  ShareWatch::Sample sample{.all = is_telling ? timed : 0, .sum = in_step.time.sum};
  if (is_telling && standard_ > 0) {
    // Slow requests that come on top of the usual quick ones do not make the endpoint slow.
    const double replies = std::min<double>(static_cast<double>(timed), usual_ ? usual_replies_ : INFINITY);
    const auto is_slow = [this](const Histogram& times, double of) {
      const double quick = time_at_rank(times, (1 - rule_of_slowness.share) * of);
      return quick >= std::max(slow_factor * standard_, standard_ + least_slowdown.count());
    };
    // The balancer may send one endpoint all the slow requests, and only it can compare like with like.
    const bool is_confirmed =
        endpoint.lags || is_slow(peers.in_step, static_cast<double>(size_of(peers.in_step)));
    if (is_confirmed && is_slow(in_step.time, replies)) sample.bad = timed;
  }
  ShareWatch::Rule rule = rule_of_slowness;
  if (endpoint.lags) rule.least_bad = least_slow_if_it_lags;
  const auto run = slow_.see(look, sample, rule);
  if (!run) return spells.end("slow");
  if (run->last != look.step) return;
  Spell slow = run->as_spell(
      "slow",
      fmt::format("Replies took {} on average, where about {} is usual.",
                  rough_duration(Seconds(run->during.sum / static_cast<double>(run->during.bad))),
                  rough_duration(Seconds(standard_))),
      look);
  slow.is_grave = false;
  spells.note(std::move(slow));
}

void EndpointWatch::learn(std::span<const Slice> slices) {
  std::vector<float> times;
  std::vector<float> replies;
  std::uint64_t total = 0;
  for (const Slice& slice : slices) {
    // Failures are often quick.
    if (slice.median == 0 || has_mostly_failed(slice.counts[Count::failed], slice.counts[Count::all]))
      continue;
    times.push_back(slice.median);
    replies.push_back(static_cast<float>(slice.counts[Count::timed]));
    total += slice.counts[Count::timed];
  }
  usual_.reset();
  if (std::ssize(times) < rule_of_slowness.least_steps || total < rule_of_slowness.least_bad) return;
  usual_ = value_at(times, times.size() / 2);
  usual_replies_ = value_at(replies, replies.size() / 2);
}

}  // namespace retry_proxy::status
