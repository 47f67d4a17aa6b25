#pragma once

#include "policies/admission/gate.hpp"
#include "policies/retry/actions.hpp"

// What an attempt's end means to each of its upstream's limits.
namespace retry_proxy {

AttemptReport slot_report_of(const AttemptEnd& end);
AttemptReport quota_report_of(const AttemptEnd& end, const RetryPolicy& policy);
// Adds what failed, if anything did.
AttemptReport with_symptom(AttemptReport report, const AttemptEnd& end);

}  // namespace retry_proxy
