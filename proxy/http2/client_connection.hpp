#pragma once

#include <memory>
#include <string_view>

#include "proxy/message/stream.hpp"
#include "proxy/net/wire.hpp"

// Serves clients that speak HTTP/2.
namespace retry_proxy::http2 {

inline constexpr std::string_view client_preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

// Makes the task that serves an HTTP/2 client, with a handler for each stream. It asks its owner to remove it
// only after every handler has closed its stream. The preface may already be in the wire's input.
std::unique_ptr<Task> make_client_connection(Loop& loop, ConnectionOwner& owner, std::unique_ptr<Wire> wire,
                                             ClientInfo client);

}  // namespace retry_proxy::http2
