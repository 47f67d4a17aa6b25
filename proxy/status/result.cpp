#include "proxy/status/result.hpp"

#include "policies/grpc_status.hpp"

namespace retry_proxy::status {
namespace {

constexpr int client_left = 499;
constexpr int grpc_data_loss = 15;

bool shows_trouble(int status, int grpc_status) {
  // A gRPC client leaves at its deadline, and its call has failed all the same.
  if (status >= 400 && status != client_left) return status >= 500 || status == 429;
  return grpc_status == grpc_unknown || grpc_status == grpc_deadline_exceeded ||
         grpc_status == grpc_resource_exhausted ||
         (grpc_status >= grpc_internal && grpc_status <= grpc_data_loss);
}

}  // namespace

Result result_of(const RequestRecord& record) {
  const int grpc_status = record.grpc_status.value_or(0);
  const bool is_error = record.status >= 400 || grpc_status != 0;
  if (shows_trouble(record.status, grpc_status)) return Result::failed;
  if (record.stop == Stop::client_gone || !record.answered) return Result::left;
  if (record.failed && !is_error) return Result::failed;
  if (!record.extras->fallback.empty() && !is_error) return Result::fallback;
  // Only what retry_on matches gets as far as these other reasons, whatever its status.
  if (record.stop && record.stop != Stop::not_retryable && record.extras->fallback.empty() &&
      record.stop != Stop::upstream_said_no)
    return Result::failed;
  if (is_error) return Result::rejected;
  if (record.attempts > 1) return Result::retried;
  if (record.waited.hold >= Duration{1}) return Result::held;
  return 2 * record.waited.total() > *record.answered ? Result::queued : Result::slow;
}

std::string_view name_of(Result result) {
  static constexpr std::array<std::string_view, 8> names{"failed",  "left", "fallback", "rejected",
                                                         "retried", "held", "queued",   "slow"};
  return names.at(static_cast<std::size_t>(result));
}

}  // namespace retry_proxy::status
