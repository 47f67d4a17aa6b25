#pragma once

#include "proxy/telemetry/record.hpp"

// Which spans have failed, and their error.type. It is empty for one that has not.
namespace retry_proxy::tracing {

// A server has not failed by refusing a bad request, nor by an attempt that a later one made good.
std::string error_type_of(const RequestRecord& record);

// A client has failed by any status from 400, but not by being cancelled.
std::string error_type_of(const AttemptNote& note, std::optional<int> grpc_status);

// Absent if the attempt was no gRPC call, or ended before its status.
std::optional<int> grpc_status_of(const AttemptNote& note, const RequestRecord& record);

}  // namespace retry_proxy::tracing
