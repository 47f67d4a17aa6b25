#include "proxy/tracing/span_errors.hpp"

#include <algorithm>

#include "policies/grpc_status.hpp"

namespace retry_proxy::tracing {
namespace {

bool blames_grpc_server(int status) {
  constexpr int data_loss = *grpc_status_named("data_loss");
  return status == grpc_unknown || status == grpc_deadline_exceeded || status == grpc_unimplemented ||
         status == grpc_internal || status == grpc_unavailable || status == data_loss;
}

}  // namespace

std::string error_type_of(const RequestRecord& record) {
  if (const auto status = record.grpc_status)
    return blames_grpc_server(*status) ? std::string(grpc_status_label(*status)) : "";
  if (!record.answered) return "client_gone";
  if (record.status >= 400) return record.status >= 500 ? std::to_string(record.status) : "";
  const bool was_cut_by_shutdown = record.stop == Stop::draining && record.extras->fallback.empty();
  return record.failed || was_cut_by_shutdown ? "response_cut" : "";
}

std::string error_type_of(const AttemptNote& note, std::optional<int> grpc_status) {
  const AttemptFacts& facts = note.facts;
  if (facts.fault != Fault::none) {
    std::string type = to_lower(describe(facts.fault));
    std::ranges::replace(type, ' ', '_');
    return type;
  }
  if (facts.stream_failed) return "error_event";
  if (grpc_status > 0) return std::string(grpc_status_label(*grpc_status));
  if (facts.status >= 400) return std::to_string(facts.status);
  return note.label == "success" || note.label == "cancelled" ? "" : "matched_failure";
}

std::optional<int> grpc_status_of(const AttemptNote& note, const RequestRecord& record) {
  if (!record.grpc_status) return std::nullopt;
  if (note.facts.grpc_status != 0) return note.facts.grpc_status;
  // A success was judged by its head. The status that followed is the client's, unless the proxy made one up.
  const bool was_passed_on = note.label == "success" && !record.failed && record.stop != Stop::client_gone &&
                             record.stop != Stop::draining;
  return was_passed_on ? record.grpc_status : std::nullopt;
}

}  // namespace retry_proxy::tracing
