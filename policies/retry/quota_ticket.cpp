#include "policies/retry/quota_ticket.hpp"

#include <utility>

#include "policies/quota/quotas.hpp"

namespace retry_proxy {

Excuse QuotaTicket::report(const Leg& leg, const Applicant& asking, TimePoint turn,
                           const AttemptReport& result, TimePoint now) {
  if (turn == never) return Excuse::none;
  return leg.quotas->queue().report({applicant(leg, asking.id, asking.failures), 1, turn}, result, now);
}

bool QuotaTicket::has_turn_or_takes_one(const Leg& leg, TimePoint now) {
  if (leg.quotas == nullptr || turn_ != never) return true;
  if (const auto pass = leg.quotas->queue().pass_if_well(applicant(leg, {}, 0), now)) take(*pass);
  return turn_ != never;
}

TimePoint QuotaTicket::use(const Leg& leg, TimePoint now) {
  end_delay(leg, now);
  waiting_since_ = never;
  return std::exchange(turn_, never);
}

void QuotaTicket::give_back(const Leg& leg, TimePoint now) {
  end_delay(leg, now);
  report(leg, {}, std::exchange(turn_, never), unused_pass, now);
}

void QuotaTicket::delay(const Leg& leg, TimePoint now) {
  if (turn_ == never || std::exchange(is_delayed_, true)) return;
  leg.quotas->change_pacer(leg.caller.id, now, [](Pacer& pacer) { pacer.on_delay(); });
}

void QuotaTicket::end_delay(const Leg& leg, TimePoint now) {
  if (std::exchange(is_delayed_, false))
    leg.quotas->change_pacer(leg.caller.id, now, [now](Pacer& pacer) { pacer.on_release(now); });
}

}  // namespace retry_proxy
