#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "proxy/message/fields.hpp"

// Heads as every protocol shares them. Codecs take framing and hop-by-hop fields out and write them afresh.
namespace retry_proxy {

struct Head {
  Fields fields;
  // Also set where it describes a body that is not sent, as in the answer to HEAD.
  std::optional<std::uint64_t> content_length;
  bool has_body = false;
  std::string upgrade;  // the protocol asked for, or switched to
};

struct RequestHead : Head {
  std::string method;
  std::string target;  // path and query, or "*"
  std::string authority;
  std::string_view version = "1.1";
  bool secure = false;

  std::string_view path() const { return std::string_view(target).substr(0, target.find('?')); }
  bool is_grpc() const;
};

struct ResponseHead : Head {
  int status = 0;
  std::string reason;  // empty: the usual phrase for the status

  std::string_view reason_phrase() const;
};

std::string_view usual_reason_phrase(int status);

// The type and subtype of Content-Type, without parameters.
std::string_view media_type(const Fields& fields);

}  // namespace retry_proxy
