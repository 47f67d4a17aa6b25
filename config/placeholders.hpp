#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "config/scalars.hpp"

// Finds what other proxies would fill in, such as nginx's $remote_addr. It goes by their known names, because
// a "$" alone is as likely to be part of a price, a hash or a password.
namespace retry_proxy::config {

struct Placeholder {
  // What it stands for.
  enum class Topic : std::uint8_t {
    client_address,
    client_host,
    upstream_host,
    scheme,
    upgrade,
    client_header,
    target,
    environment,
    other,
  };

  std::string name;  // as in "nginx's $host"; never any other part of the text, which may be a secret
  Topic topic = Topic::other;
};

// How likely a text is to hold something that only looks like a placeholder.
enum class TextKind : std::uint8_t { setting, header, credential, price, body };

// `text` is as it was written, with its ${NAME} not yet filled in.
std::optional<Placeholder> find_placeholder(std::string_view text, TextKind kind,
                                            const Environment& environment);

}  // namespace retry_proxy::config
