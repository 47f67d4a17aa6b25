#pragma once

#include "proxy/message/reply.hpp"
#include "proxy/net/failure.hpp"

namespace retry_proxy {

// What the client is told when the last attempt got no response, or its response broke off.
Problem problem_of(const Failure& failure);

}  // namespace retry_proxy
