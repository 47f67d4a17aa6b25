#include "policies/admission/slots.hpp"

#include <cassert>
#include <utility>

namespace retry_proxy {
namespace {

constexpr Seconds longest_linger{1};
// A client that closes its side this soon has only finished sending.
constexpr Duration half_close_time{30};
constexpr Duration patience_memory{10'000};

}  // namespace

bool Slots::configure(const Protections& settings, const Moment& /*moment*/) {
  settings_ = settings.concurrency;
  if (!settings_ || settings_->limit) {
    learned_.reset();
  } else if (!learned_) {
    learned_.emplace();
  }
  return true;
}

Patience Slots::patience() const {
  const ConcurrencySettings settings = settings_.value_or(ConcurrencySettings{});
  // In a long overload, a request that is not served soon is not going to be. Its client had better learn
  // that now: the longer clients wait, the more of them are left to try again when the overload ends.
  const Duration wait = is_hopeless_ && !is_on_trial() ? settings.max_wait / 4 : settings.max_wait;
  return {Stop::overloaded, wait, settings.max_queued,
          is_lasting_ ? Eviction::of_oldest : Eviction::of_latest_turn};
}

Duration Slots::reply_time(const Applicant& applicant) const {
  return is_on_trial() ? Duration{0} : std::chrono::floor<Duration>(reply_times_.expected_of(applicant.kind));
}

std::optional<std::size_t> Slots::limit() const {
  if (learned_) return learned_->limit();
  return settings_ ? settings_->limit : std::nullopt;
}

Turn Slots::turn_of(const Applicant& applicant, TimePoint /*now*/) {
  return {skirts_jam(applicant) ? at_once : turn_since(applicant.id.arrived)};
}

TimePoint Slots::turn_since(TimePoint arrived) const {
  if (const auto probe = learned_ ? learned_->next_probe() : std::nullopt) return *probe;
  if (taken() < limit().value_or(SIZE_MAX)) return at_once;
  const TimePoint freed = lingering_.empty() ? never : lingering_.begin()->first;
  if (!is_on_trial() || !settings_) return freed;
  // A limit on trial sends what it would otherwise refuse.
  if (waiting_ >= settings_->max_queued) return at_once;
  return arrived == never ? freed : std::min(freed, arrived + settings_->max_wait);
}

// Served in order, all would wait this long, and those with little patience would be sent only to leave.
Seconds Slots::long_wait(TimePoint now) const {
  const Seconds half = max_wait() / 2.0;
  if (now >= patience_.second) return half;
  const Seconds spare = patience_.first - 2 * reply_times_.typical().value_or(Seconds{0});
  return std::min(half, std::max(spare * 0.6, patience_.first / 4));
}

void Slots::on_time(const Moment& moment) {
  lingering_.erase(lingering_.begin(), lingering_.upper_bound(moment.now));
  waiting_ = moment.waiting;
  oldest_ = moment.oldest;
  const bool has_long_wait = waiting_ > 0 && moment.now - oldest_ >= long_wait(moment.now);
  is_lasting_ = is_lasting_ || has_long_wait;
  if (has_new_loss_ && waiting_ > 0) {
    losing_since_ = std::min(losing_since_, moment.now);
    is_hopeless_ = moment.now - losing_since_ >= max_wait();
  }
  const bool is_pressing = std::exchange(has_new_loss_, false) || has_long_wait;
  if (learned_) learned_->on_time({taken(), waiting_, is_pressing}, moment.now);
  announce_change();
}

void Slots::announce_change() {
  const bool is_limiting = learned_ && learned_->may_refuse();
  if (std::exchange(has_announced_limit_, is_limiting) != is_limiting && listener_)
    listener_(is_limiting ? learned_->evidence() : std::nullopt);
}

void Slots::on_empty(const Moment& /*moment*/) {
  is_lasting_ = is_hopeless_ = false;
  losing_since_ = never;
  waiting_ = 0;
}

void Slots::on_pass(const Pass& pass, bool has_waited) {
  // One that did not wait comes with no on_time(), and must use up the slot that it was let in on.
  lingering_.erase(lingering_.begin(), lingering_.upper_bound(pass.issued));
  if (has_waited && waiting_ > 0) --waiting_;
  const Trip trip{++trips_, pass.issued, taken() + 1, pass.issued - pass.applicant.id.arrived,
                  pass.applicant.kind};
  open_.emplace(pass.tick, trip);
  if (learned_) learned_->on_send(trip);
}

Excuse Slots::on_report(const Pass& pass, const AttemptReport& report, const Moment& moment) {
  on_time(moment);
  const auto found = open_.extract(pass.tick);
  assert(found);
  const Trip& trip = found.mapped();
  // Each thread reads the clock for itself, so one may seem to be behind another.
  const TimePoint now = std::max(moment.now, trip.sent);
  if (report.succeeded()) {
    note_reply(trip, now);
  } else if (report.failed()) {
    if (learned_) learned_->on_failure(trip, now);
  } else if (report.was_sent) {
    linger(trip, now);
    if (!trip.is_forsaken) note_give_up(trip, now);
  }
  return Excuse::none;
}

void Slots::on_forsaken(const Pass& pass, const Moment& moment) {
  on_time(moment);
  Trip& trip = open_.at(pass.tick);
  if (moment.now - trip.sent < half_close_time) return;
  trip.is_forsaken = true;
  note_give_up(trip, moment.now);
}

void Slots::note_reply(const Trip& trip, TimePoint now) {
  reply_times_.note(trip.kind, std::max<Seconds>(now - trip.sent, Duration{1}));
  latest_answered_ = std::max(latest_answered_, trip.number);
  if (!learned_ || trip.is_forsaken) return;
  // The upstream has worked through all that was ahead of this one.
  if (learned_->next_probe())
    std::erase_if(lingering_, [&](const auto& entry) { return entry.second < trip.number; });
  learned_->on_reply(trip, now);
}

void Slots::linger(const Trip& trip, TimePoint now) {
  // The longer it has taken, the longer it is likely to go on. One that others have overtaken is at least not
  // still queued.
  const Seconds age = now - trip.sent;
  const Seconds stay = std::max(std::min(trip.number < latest_answered_ ? age / 4 : age, longest_linger),
                                reply_times_.typical().value_or(longest_linger));
  lingering_.emplace(now + std::chrono::ceil<Duration>(stay), trip.number);
}

void Slots::note_give_up(const Trip& trip, TimePoint now) {
  const Seconds age = now - trip.sent;
  if (trip.waited > age / 4) patience_ = {trip.waited + age, now + patience_memory};
  // One that spent most of its time here says little about the upstream.
  if (learned_ && trip.waited < age) learned_->on_give_up(trip, now);
}

}  // namespace retry_proxy
