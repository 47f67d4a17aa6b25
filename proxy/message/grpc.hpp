#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "proxy/message/fields.hpp"

// How gRPC shows in a message's fields.
namespace retry_proxy {

// gRPC-Web has its trailers in the body, and its text form has that body in base64.
enum class GrpcForm : std::uint8_t { none, native, web, web_text };

// Goes by Content-Type.
GrpcForm grpc_form_of(const Fields& fields);

// Absent if there is none.
std::optional<int> grpc_status_in(const Fields& fields);

// The message may be any text.
void add_grpc_status(Fields& fields, int status, std::string_view message);

}  // namespace retry_proxy
