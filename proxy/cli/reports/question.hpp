#pragma once

#include "config/scalars.hpp"
#include "policies/retry/outcome.hpp"
#include "proxy/exchange/held_response.hpp"

namespace retry_proxy::cli {

struct ExplainArguments {
  std::string file;
  bool json = false;
  std::string route;
  // A request and its failure.
  std::string method;
  std::string path;
  std::string host;
  std::vector<std::string> headers;
  std::vector<std::string> request_headers;
  std::vector<std::string> response_headers;
  std::optional<int> status;
  std::string error;
  std::string body;
};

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
