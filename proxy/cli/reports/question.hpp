#pragma once

#include "config/scalars.hpp"
#include "policies/outcome.hpp"
#include "proxy/cli/commands.hpp"
#include "proxy/exchange/held_response.hpp"

namespace retry_proxy::cli {

// The request, and perhaps its failure, that `explain` is asked about.
struct Question {
  RequestHead request;
  HeldResponse response;  // its status is 0 if none was given
  Fault fault = Fault::none;

  bool has_result() const { return response.head.status != 0 || fault != Fault::none; }
  // What an attempt would show the policy. It refers to this question and to `text`.
  Evidence evidence(const RetryPolicy& policy, std::string& text) const;
};

bool asks_question(const ExplainArguments& arguments);
config::Parsed<Question> read_question(const ExplainArguments& arguments);

}  // namespace retry_proxy::cli
