#pragma once

#include <span>
#include <string>
#include <string_view>

// Recognises credentials, so that they are not passed to an origin or a client that they were not meant for.
namespace retry_proxy {

// The names that hold credentials, in lower case. A leading "*" stands for any start, or none.
std::span<const std::string_view> credential_names();

// Whether a header or query parameter of this name proves who is asking. "_" counts as "-".
bool is_credential(std::string_view name);

// The request target without the query parameters that are credentials. Every other byte stays.
std::string without_credentials(std::string_view target);

// Whether a server that accepts this Authorization value takes every later request on the connection to be
// from the same user.
bool signs_connection_in(std::string_view authorization);

}  // namespace retry_proxy
