#pragma once

#include <array>
#include <optional>
#include <string>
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
inline constexpr int grpc_unauthenticated = 16;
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

// Reads the value of grpc-status. One that gRPC does not define is UNKNOWN.
inline int parse_grpc_status(std::string_view text) {
  const int status = parse_number<int>(trim(text)).value_or(-1);
  return status >= 0 && status < grpc_status_count ? status : grpc_unknown;
}

// What a library makes of a response with no grpc-status, by gRPC's http-grpc-status-mapping.md.
constexpr int grpc_status_of_http(int status) {
  switch (status) {
    case 400: return grpc_internal;
    case 401: return grpc_unauthenticated;
    case 403: return grpc_permission_denied;
    case 404: return grpc_unimplemented;
    case 429:
    case 502:
    case 503:
    case 504: return grpc_unavailable;
    default: return grpc_unknown;
  }
}

// A status's name in capitals, as gRPC's own metrics spell it.
inline std::string_view grpc_status_label(int status) {
  static const auto labels = [] {
    std::array<std::string, grpc_status_count> all;
    for (int i = 0; i < grpc_status_count; ++i) {
      for (const char c : grpc_names[i]) all[i] += c == '_' ? c : static_cast<char>(c - 'a' + 'A');
    }
    return all;
  }();
  return labels[status >= 0 && status < grpc_status_count ? status : grpc_unknown];
}

}  // namespace retry_proxy
