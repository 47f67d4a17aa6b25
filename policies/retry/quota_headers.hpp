#pragma once

#include "policies/retry/hint_forms.hpp"
#include "policies/retry/outcome.hpp"

namespace retry_proxy {

// The time until every spent quota that the headers report is renewed. A quota with some left did not cause
// the refusal, so its reset says nothing. One that does not say what is left is the suspect if none is spent.
Hint read_spent_quotas(const HeaderLookup& headers, Date now);

}  // namespace retry_proxy
