#pragma once

#include <string>

#include "config/config.hpp"
#include "proxy/message/head.hpp"
#include "proxy/telemetry/record.hpp"

namespace retry_proxy {

// Words one finished request as a line for log::access(). Queries, bodies and headers may hold secrets, so
// the line has none of them but ids and the headers that the settings name.
std::string access_line(const RequestHead& request, const RequestRecord& record, Elapsed took,
                        const config::Log& settings);

// Empty unless the request has a traceparent with one.
std::string_view trace_id_of(const RequestHead& request);
// "503", "grpc unavailable" or "connection refused".
std::string outcome_of(const AttemptFacts& facts);

// Percent-encodes the byte if it is below `lowest`, or is not printable ASCII.
void append_printable(std::string& text, char byte, char lowest);

}  // namespace retry_proxy
