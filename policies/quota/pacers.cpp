#include "policies/quota/pacers.hpp"

#include <algorithm>
#include <utility>

namespace retry_proxy {
namespace {

constexpr Duration caller_memory = std::chrono::hours(1);
// A caller counts as active for this long, so that its share does not come and go between requests.
constexpr Duration activity_memory{2'000};

QuotaAnswer::Kind kind_of_answer(const AttemptReport& report) {
  using Kind = QuotaAnswer::Kind;
  if (!report.was_sent) return report.failed() ? Kind::undeliverable : Kind::unsent;
  if (report.is_rate_limit) return Kind::refused;
  return report.succeeded() ? Kind::served : Kind::unknown;
}

}  // namespace

bool Pacers::configure(const Protections& settings, const Moment& moment) {
  const std::optional<Rate> before = settings_.rate;
  settings_ = settings.rate_limit.value_or(RateLimitSettings{});
  if (before != settings_.rate) {
    for (Entry& entry : entries_) entry.pacer.on_rate_change(before, moment.now);
  }
  return true;
}

bool Pacers::is_well(const Applicant& applicant) const {
  const Entry* const entry = find(applicant.caller.id);
  return entry == nullptr || entry->waiting == 0;
}

Turn Pacers::turn_of(const Applicant& applicant, TimePoint now) {
  const TimePoint turn = pacer_of(applicant.caller.id, now).turn(now);
  return turn > now ? Turn{turn, applicant.caller.id} : Turn{};
}

TimePoint Pacers::shut_until(const Applicant& applicant) const {
  const Entry* const entry = find(applicant.caller.id);
  return entry != nullptr ? entry->pacer.forecast(0, now_) : at_once;
}

TimePoint Pacers::forecast(const Applicant& applicant, TimePoint now) {
  const Entry& entry = use(applicant.caller.id, now);
  // A retry keeps its place, which is before all that came while its last attempt was out.
  const bool is_last = applicant.failures == 0 || entry.newest < applicant.id;
  return entry.pacer.forecast(is_last ? entry.waiting : 0, now);
}

void Pacers::on_seated(const Applicant& applicant) {
  Entry& entry = use(applicant.caller.id, now_);
  ++entry.waiting;
  entry.newest = std::max(entry.newest, applicant.id);
}

void Pacers::on_pass(const Pass& pass, bool has_waited) {
  pacer_of(pass.applicant.caller.id, pass.issued).on_send(has_waited, pass.issued);
}

Excuse Pacers::on_report(const Pass& pass, const AttemptReport& report, const Moment& moment) {
  Entry* const entry = find(pass.applicant.caller.id);
  if (entry == nullptr) return Excuse::none;
  const QuotaAnswer answer{kind_of_answer(report), report.hint, report.quotas, pass.applicant.id.arrived,
                           pass.applicant.failures};
  return entry->pacer.on_answer(pass.issued, answer, moment.now) ? Excuse::misjudged : Excuse::none;
}

RateLimitReading Pacers::read(TimePoint now) const {
  RateLimitReading reading{.callers = entries_.size()};
  std::vector<const Entry*> shown;
  for (const Entry& entry : entries_) {
    reading.queued += entry.waiting;
    if (entry.waiting > 0 || shown.size() < RateLimitReading::most_shown) shown.push_back(&entry);
  }
  std::ranges::stable_sort(shown, std::greater{}, &Entry::waiting);
  shown.resize(std::min(shown.size(), RateLimitReading::most_shown));
  for (const Entry* entry : shown) {
    CallerReading& caller = reading.busiest.emplace_back(entry->pacer.read(now));
    caller.id = entry->id;
    caller.queued = entry->waiting;
  }
  return reading;
}

void Pacers::allot_by_default(const std::optional<Allotment>& allotment, bool replaces, TimePoint now) {
  default_allotment_ = allotment;
  if (!replaces) return;
  for (Entry& entry : entries_) entry.pacer.allot(allotment, now);
}

std::vector<std::pair<Scope, CallerNews>> Pacers::tell(Seconds round, std::size_t most, TimePoint now) {
  std::vector<std::pair<Scope, CallerNews>> told;
  for (Entry& entry : entries_) {
    if (entry.waiting == 0 && !entry.pacer.has_news(now - activity_memory, now)) continue;
    CallerNews news = entry.pacer.tell(round, now);
    news.waiting = static_cast<double>(entry.waiting);
    if (told.size() < most) told.emplace_back(entry.id, news);
  }
  return told;
}

Pacers::Entry* Pacers::find(Scope caller) const {
  const auto found = index_.find(caller);
  return found == index_.end() ? nullptr : &*found->second;
}

Pacers::Entry& Pacers::use(Scope caller, TimePoint now) {
  if (entries_.empty() || entries_.front().id != caller) {
    if (const auto found = index_.find(caller); found != index_.end()) {
      entries_.splice(entries_.begin(), entries_, found->second);
    } else {
      forget_idle(now);
      entries_.emplace_front(caller, settings_).pacer.allot(default_allotment_, now);
      index_.emplace(caller, entries_.begin());
    }
  }
  entries_.front().used = now;
  return entries_.front();
}

// Callers with requests waiting are bounded by max_queued, and are never forgotten.
void Pacers::forget_idle(TimePoint now) {
  for (std::size_t looked_at = 0; looked_at < entries_.size(); ++looked_at) {
    Entry& oldest = entries_.back();
    const bool is_full = entries_.size() >= most_callers;
    if (!is_full && now - oldest.used < caller_memory) return;
    if (oldest.waiting > 0 || (!is_full && oldest.pacer.forecast(0, now) > now)) {
      oldest.used = now;
      entries_.splice(entries_.begin(), entries_, std::prev(entries_.end()));
    } else {
      index_.erase(oldest.id);
      entries_.pop_back();
    }
  }
}

}  // namespace retry_proxy
