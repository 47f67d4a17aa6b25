#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "policies/text.hpp"

// gRPC's status codes and their names.
namespace retry_proxy {

inline constexpr int grpc_cancelled = 1;
inline constexpr int grpc_unknown = 2;
inline constexpr int grpc_deadline_exceeded = 4;
inline constexpr int grpc_permission_denied = 7;
inline constexpr int grpc_resource_exhausted = 8;
inline constexpr int grpc_unimplemented = 12;
inline constexpr int grpc_internal = 13;
inline constexpr int grpc_unavailable = 14;
inline constexpr int grpc_status_count = 17;

inline constexpr std::array<std::string_view, grpc_status_count> grpc_names{
    "ok",        "cancelled",      "unknown",           "invalid_argument",   "deadline_exceeded",
    "not_found", "already_exists", "permission_denied", "resource_exhausted", "failed_precondition",
    "aborted",   "out_of_range",   "unimplemented",     "internal",           "unavailable",
    "data_loss", "unauthenticated"};

// Takes "resource_exhausted" in any letter case.
constexpr std::optional<int> grpc_status_named(std::string_view name) {
  for (int status = 0; status < grpc_status_count; ++status) {
    if (iequals(grpc_names[status], name)) return status;
  }
  return std::nullopt;
}

// Returns "unknown" for a number that gRPC does not define. The name has static storage.
constexpr std::string_view grpc_status_name(int status) {
  return status >= 0 && status < grpc_status_count ? grpc_names[status] : "unknown";
}

}  // namespace retry_proxy
