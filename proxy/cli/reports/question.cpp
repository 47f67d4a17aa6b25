#include "proxy/cli/reports/question.hpp"

#include <algorithm>
#include <array>

#include "config/report.hpp"
#include "config/scalars.hpp"
#include "policies/retry/named_faults.hpp"
#include "proxy/routing/path.hpp"

namespace retry_proxy::cli {
namespace {

// Why an argument is refused; empty if it is not.
using Complaint = std::string;

Complaint read_error(const std::string& text, Fault& fault) {
  std::string words = text;
  std::ranges::replace_if(
      words, [](char c) { return c == '_' || c == '-'; }, ' ');
  std::vector<std::string_view> names;
  for (const NamedFault& known : named_faults) {
    if (iequals(words, describe(known.fault)) || iequals(words, known.short_name)) fault = known.fault;
    names.push_back(describe(known.fault));
  }
  if (fault != Fault::none) return {};
  return "--error: unknown error " + config::in_quotes(text) + "; expected " + config::one_of(names);
}

Complaint add_headers(const char* flag, const std::vector<std::string>& lines, Fields& fields) {
  for (const std::string_view line : lines) {
    const std::size_t colon = line.find(':');
    const std::string_view name = trim(line.substr(0, colon));
    if (colon == std::string_view::npos || !config::is_token(name) ||
        line.find_first_of("\r\n") != std::string_view::npos) {
      return std::string(flag) + R"(: expected "Name: value" on one line)";
    }
    fields.add(name, trim(line.substr(colon + 1)));
  }
  return {};
}

Complaint read_request(const ExplainArguments& arguments, RequestHead& request) {
  request.method = arguments.method.empty() ? "GET" : arguments.method;
  for (char& c : request.method) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  if (!config::is_token(request.method))
    return "--method: " + config::in_quotes(arguments.method) + " is not a method";
  request.target = arguments.path.empty() ? "/" : arguments.path;

  Complaint complaint = add_headers("--header", arguments.headers, request.fields);
  if (complaint.empty())
    complaint = add_headers("--request-header", arguments.request_headers, request.fields);
  if (!complaint.empty()) return complaint;
  request.authority = arguments.host.empty() ? request.fields.find("Host").value_or("") : arguments.host;
  if (const auto refusal = find_fault(request))
    return "the proxy would refuse this request: " + std::string(refusal->detail);
  remove_dot_segments(request.target);
  return {};
}

Complaint read_result(const ExplainArguments& arguments, Question& question) {
  if (!arguments.status) {
    if (!arguments.body.empty() || !arguments.response_headers.empty())
      return "--body and --response-header need --status";
    return arguments.error.empty() ? Complaint() : read_error(arguments.error, question.fault);
  }
  if (!arguments.error.empty()) return "give --status or --error, not both";
  if (*arguments.status < 200 || *arguments.status > 599)
    return "--status: expected a number from 200 to 599";
  HeldResponse& response = question.response;
  Fields& fields = response.head.fields;
  response.head.status = *arguments.status;
  if (question.request.method != "HEAD" && !is_bodiless(*arguments.status)) response.bytes = arguments.body;
  response.is_given = true;
  Complaint complaint = add_headers("--header", arguments.headers, fields);
  if (complaint.empty()) complaint = add_headers("--response-header", arguments.response_headers, fields);
  // With no Content-Type to say otherwise, whoever asks about a grpc-status means a gRPC call.
  const bool is_typed = question.request.fields.contains("Content-Type");
  response.is_grpc =
      is_typed ? question.request.is_grpc() : !istarts_with(media_type(fields), "application/grpc-web");
  return complaint;
}

}  // namespace

Evidence Question::evidence(const RetryPolicy& policy, std::string& text) const {
  if (fault == Fault::none) return response.evidence(policy, text);
  return {.fault = fault,
          .sent = may_follow_sending(fault),
          .stream_failed = policy.stream && fault == Fault::content_timeout};
}

bool asks_question(const ExplainArguments& arguments) {
  return !arguments.method.empty() || !arguments.path.empty() || !arguments.host.empty() ||
         arguments.status || !arguments.error.empty() || !arguments.body.empty() ||
         !arguments.headers.empty() || !arguments.request_headers.empty() ||
         !arguments.response_headers.empty();
}

config::Parsed<Question> read_question(const ExplainArguments& arguments) {
  Question question;
  Complaint complaint = read_request(arguments, question.request);
  if (complaint.empty()) complaint = read_result(arguments, question);
  if (!complaint.empty()) return complaint;
  return question;
}

}  // namespace retry_proxy::cli
