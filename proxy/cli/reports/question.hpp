#pragma once

#include "config/scalars.hpp"
#include "policies/outcome.hpp"
#include "proxy/cli/commands.hpp"
#include "proxy/message/head.hpp"

namespace retry_proxy::cli {

// The request, and perhaps its failure, that `explain` is asked about.
struct Question {
  RequestHead request;
  ResponseHead response;  // its status is 0 if none was given
  std::string body;
  Fault fault = Fault::none;

  bool has_result() const { return response.status != 0 || fault != Fault::none; }
  // Refers to this question.
  Evidence evidence() const;
};

bool asks_question(const ExplainArguments& arguments);
config::Parsed<Question> read_question(const ExplainArguments& arguments);

}  // namespace retry_proxy::cli
