#pragma once

#include "policies/retry/hint_forms.hpp"
#include "policies/retry/outcome.hpp"

// Finds the hint in a response: the time that the upstream asks us to wait before trying again.
namespace retry_proxy {

// How long a failed response asks us to wait, uncapped. A date in the past gives zero.
// Quotas and the body are read only if `rate_limited`: many services report their quotas on every response.
Hint read_hint(const HintPolicy& policy, const Evidence& evidence, bool rate_limited, WallTime now);

// The time until every spent quota that the headers report is renewed. A quota with some left did not cause
// the refusal, so its reset says nothing. One that does not say what is left is the suspect if none is spent.
Hint read_spent_quotas(const HeaderLookup& headers, Date now);

// Whether this is a refusal whose body may be all that says when to come back. It looks only at the head.
bool body_may_hold_hint(const Evidence& evidence);

// GitHub's 403 for too quick a pace may differ from one for a lack of rights only in its message.
bool is_secondary_rate_limit(const Evidence& evidence);

}  // namespace retry_proxy
