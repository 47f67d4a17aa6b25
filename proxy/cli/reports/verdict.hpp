#pragma once

#include <optional>
#include <string>
#include <vector>

#include "policies/retry/schedule.hpp"
#include "proxy/cli/reports/question.hpp"

namespace retry_proxy::cli {

// What a route does when a request's first attempt ends as the question says.
struct Verdict {
  bool failed = false;
  std::optional<Stop> stop;
  std::optional<WaitRange> wait;  // set if it is retried
  std::vector<std::string> reasons;
  std::string then;  // if it is not retried: what the client gets
};

// `next` is the route that `on_failure: continue` would hand the request to, if there is one.
Verdict judge(const Question& question, const config::Route& route, const config::Route* next);

}  // namespace retry_proxy::cli
