#pragma once

#include "proxy/message/reply.hpp"

namespace retry_proxy::status {

// The status page, under a policy that lets it run only its own script and ask only its own origin.
Reply page_reply();

}  // namespace retry_proxy::status
