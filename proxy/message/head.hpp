#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "proxy/message/fields.hpp"

// The heads of requests and responses, in the one form that all protocols share. A codec takes the framing
// and hop-by-hop fields out of what it reads and writes its own, so `fields` never holds them.
namespace retry_proxy {

struct Head {
  Fields fields;
  // This is also set where it describes a body that is not sent, as in the answer to HEAD.
  std::optional<std::uint64_t> content_length;
  bool has_body = false;
  bool ends_at_close = false;  // nothing marks the end of the body, so a cut looks like one
  std::string upgrade;         // the protocol asked for or switched to, or those that a response offers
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
  std::string reason;  // if empty, the usual phrase for the status is sent

  std::string_view reason_phrase() const;
};

std::string_view usual_reason_phrase(int status);

// Returns the type and subtype of Content-Type, without parameters.
std::string_view media_type(const Fields& fields);

// Whether the field concerns one connection or a message's framing, and so is never passed on.
bool is_hop_by_hop(std::string_view name);

// Whether a response with this status ends at its head, whatever its fields say.
constexpr bool is_bodiless(int status) { return status < 200 || status == 204 || status == 304; }

// Why a request is refused before any route sees it.
struct Refusal {
  int status = 400;
  std::string_view detail;  // must have static storage
};

inline constexpr Refusal head_too_large{431, "the head is larger than limits.header_size"};
inline constexpr Refusal head_too_slow{408, "the head did not arrive within limits.header_timeout"};
inline constexpr Refusal unknown_expectation{417, "no expectation but 100-continue is supported"};

// Makes the checks of method, target and authority that hold in every protocol.
std::optional<Refusal> find_fault(const RequestHead& request);

}  // namespace retry_proxy
