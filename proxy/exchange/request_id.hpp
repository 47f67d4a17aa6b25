#pragma once

#include <string_view>

#include "proxy/message/fields.hpp"

namespace retry_proxy {

// Returns the id in this header of a request. One that is missing, very long or not printable ASCII is first
// replaced by a new UUID.
std::string_view settle_request_id(Fields& request, std::string_view header);

}  // namespace retry_proxy
