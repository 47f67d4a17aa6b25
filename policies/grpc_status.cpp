#include "policies/grpc_status.hpp"

#include <array>

#include "policies/text.hpp"

namespace retry_proxy {
namespace {

constexpr std::array<std::string_view, grpc_status_count> grpc_names{
    "ok",        "cancelled",      "unknown",           "invalid_argument",   "deadline_exceeded",
    "not_found", "already_exists", "permission_denied", "resource_exhausted", "failed_precondition",
    "aborted",   "out_of_range",   "unimplemented",     "internal",           "unavailable",
    "data_loss", "unauthenticated"};

}  // namespace

std::optional<int> grpc_status_named(std::string_view name) {
  for (int status = 0; status < grpc_status_count; ++status) {
    if (iequals(grpc_names[status], name)) return status;
  }
  return std::nullopt;
}

std::string_view grpc_status_name(int status) {
  return status >= 0 && status < grpc_status_count ? grpc_names[status] : "unknown";
}

}  // namespace retry_proxy
