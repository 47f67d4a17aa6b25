#pragma once

#include "policies/retry/retry_run.hpp"
#include "proxy/message/head.hpp"

// SDKs retry by themselves, which multiplies the proxy's attempts and can undo its protections.
namespace retry_proxy {

// How a request that failed came to its end.
struct Ending {
  Stop stop = Stop::attempts;
  int attempts = 0;
  bool ruled_out = false;        // by retry_unless
  bool has_alternative = false;  // on_failure can send such a request elsewhere
};

// Tells an SDK that will listen not to send the request again, unless the choice is better left to it.
void advise_sdk(const RequestHead& request, const Ending& ending, Fields& response);

}  // namespace retry_proxy
