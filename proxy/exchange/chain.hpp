#pragma once

#include "config/config.hpp"
#include "proxy/message/head.hpp"

// What the proxies of a chain tell each other: that it is a retry, and how long it has left.
// A header that the route's upstream removes or sets is not believed, which is how an edge shuts outsiders
// out.
namespace retry_proxy {

// Which attempt the request is at an earlier layer, or 1 if it bears no mark.
int earlier_attempt_of(const RequestHead& request, const config::Upstream* upstream);
Timeout time_allowed_for(const RequestHead& request, const config::Upstream* upstream);

void mark_as_retry(Fields& fields, int attempt);
void state_time_left(Fields& fields, Elapsed left);

// Whether the next proxy made this error itself, because its own upstream was out of reach or shut out.
bool is_from_a_cut_off_proxy(const ResponseHead& response);

}  // namespace retry_proxy
