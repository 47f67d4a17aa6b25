#pragma once

#include <optional>
#include <string_view>

namespace retry_proxy {

inline constexpr int grpc_resource_exhausted = 8;
inline constexpr int grpc_unavailable = 14;
inline constexpr int grpc_status_count = 17;

// Takes "resource_exhausted" in any letter case.
std::optional<int> grpc_status_named(std::string_view name);
// Lower case; "unknown" for a number that gRPC does not define. Static storage.
std::string_view grpc_status_name(int status);

}  // namespace retry_proxy
