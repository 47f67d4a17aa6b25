#include "proxy/message/grpc.hpp"

#include <fmt/core.h>

#include "policies/grpc_status.hpp"
#include "proxy/message/head.hpp"

namespace retry_proxy {

GrpcForm grpc_form_of(const Fields& fields) {
  constexpr std::string_view stem = "application/grpc";
  const std::string_view type = media_type(fields);
  if (!istarts_with(type, stem)) return GrpcForm::none;
  const std::string_view variant = type.substr(0, type.find('+')).substr(stem.size());
  if (variant.empty()) return GrpcForm::native;
  if (iequals(variant, "-web")) return GrpcForm::web;
  return iequals(variant, "-web-text") ? GrpcForm::web_text : GrpcForm::none;
}

std::optional<int> grpc_status_in(const Fields& fields) {
  const auto text = fields.find("grpc-status");
  return text ? std::optional(parse_grpc_status(*text)) : std::nullopt;
}

void add_grpc_status(Fields& fields, int status, std::string_view message) {
  std::string encoded;
  for (std::size_t i = 0; i < message.size(); ++i) {
    const auto byte = static_cast<unsigned char>(message[i]);
    // HTTP/2 allows no space at either end of a value.
    const bool is_inner_space = byte == ' ' && i > 0 && i + 1 < message.size();
    const bool is_plain = is_inner_space || (byte > ' ' && byte <= '~' && byte != '%');
    encoded += is_plain ? std::string(1, message[i]) : fmt::format("%{:02X}", byte);
  }
  fields.add("grpc-status", std::to_string(status));
  fields.add("grpc-message", encoded);
}

}  // namespace retry_proxy
