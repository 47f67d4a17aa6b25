#include "config/placeholders.hpp"

#include <array>
#include <span>

namespace retry_proxy::config {
namespace {

using Topic = Placeholder::Topic;

// The names are parted by spaces. One that ends in "*" stands for all that start so.
struct KnownNames {
  Topic topic;
  std::string_view names;
};

constexpr auto nginx_variables = std::to_array<KnownNames>({
    {Topic::client_address,
     "remote_addr binary_remote_addr realip_remote_addr proxy_add_x_forwarded_for proxy_protocol_addr "
     "http_x_forwarded_for"},
    {Topic::client_host, "host http_host server_name server_port"},
    {Topic::upstream_host, "proxy_host proxy_port"},
    {Topic::scheme, "scheme https"},
    {Topic::upgrade, "http_upgrade connection_upgrade http_connection"},
    {Topic::target, "uri request_uri document_uri args is_args query_string arg_*"},
    {Topic::client_header, "content_type content_length http_* cookie_*"},
    {Topic::other,
     "remote_port remote_user request_id request_method request_time request_body request_length "
     "request_filename server_addr server_protocol hostname msec time_iso8601 time_local nginx_version "
     "document_root body_bytes_sent connection_requests upstream_* ssl_* sent_http_* geoip_* geoip2_* "
     "proxy_protocol_* fastcgi_* jwt_claim_*"},
});

constexpr auto envoy_operators = std::to_array<KnownNames>({
    {Topic::client_address,
     "DOWNSTREAM_REMOTE_ADDRESS DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT DOWNSTREAM_DIRECT_REMOTE_ADDRESS "
     "DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT"},
    {Topic::client_header, "REQ REQUEST_HEADER"},
    {Topic::other,
     "RESP START_TIME PROTOCOL HOSTNAME RESPONSE_CODE RESPONSE_FLAGS REQUESTED_SERVER_NAME DYNAMIC_METADATA "
     "LOCAL_REPLY_BODY DOWNSTREAM_* UPSTREAM_*"},
});

constexpr auto haproxy_samples = std::to_array<KnownNames>({
    {Topic::client_address, "src"},
    {Topic::scheme, "ssl_fc"},
    {Topic::client_header, "hdr req.hdr req.fhdr req.cook"},
    {Topic::target, "path pathq url query capture.req.uri"},
    {Topic::other, "src_port dst dst_port method date uuid unique var env ssl_* req.* res.* capture.*"},
});

constexpr auto caddy_placeholders = std::to_array<KnownNames>({
    {Topic::client_address, "remote_host http.request.remote http.request.remote.host"},
    {Topic::client_host, "http.request.host http.request.hostport"},
    {Topic::upstream_host, "upstream_hostport http.reverse_proxy.upstream.hostport"},
    {Topic::scheme, "http.request.scheme"},
    {Topic::target, "http.request.uri http.request.uri.*"},
    {Topic::client_header, "http.request.header.*"},
    {Topic::other, "remote_port tls_client_* http.request.* http.reverse_proxy.* http.vars.*"},
});

// A URI template has these too, so they count only as a header's whole value.
constexpr auto caddy_shorthands = std::to_array<KnownNames>({
    {Topic::client_address, "remote client_ip"},
    {Topic::client_host, "host hostport"},
    {Topic::scheme, "scheme"},
    {Topic::target, "uri path query"},
    {Topic::client_header, "header.*"},
    {Topic::environment, "env.*"},
});

bool is_upper_case(char c) { return c >= 'A' && c <= 'Z'; }
bool is_name_sign(char c) { return is_upper_case(c) || (c >= 'a' && c <= 'z') || is_digit(c) || c == '_'; }

std::string_view name_at_start(std::string_view text, bool with_dots = false) {
  std::size_t size = 0;
  while (size < text.size() && (is_name_sign(text[size]) || (with_dots && text[size] == '.'))) ++size;
  return text.substr(0, size);
}

// What follows the known start of a name is left out of the result if it could be a secret.
std::optional<Placeholder> look_up(std::string_view name, std::span<const KnownNames> known, TextKind kind) {
  constexpr std::size_t shortest = 3;
  constexpr std::size_t longest = 48;
  if (name.size() < shortest || name.size() > longest) return std::nullopt;
  for (const auto& [topic, names] : known) {
    for (std::string_view rest = names; !rest.empty();) {
      const std::string_view one = next_item(rest, ' ');
      const std::string_view start = one.substr(0, one.size() - 1);
      if (one == name) return Placeholder{std::string(one), topic};
      if (!one.ends_with('*') || name.size() == start.size() || !name.starts_with(start)) continue;
      const bool may_be_secret = kind == TextKind::credential || std::ranges::any_of(name, is_digit);
      return Placeholder{may_be_secret ? std::string(start) + "..." : std::string(name), topic};
    }
  }
  return std::nullopt;
}

std::optional<Placeholder> spelled(std::optional<Placeholder> found, const char* before, const char* after) {
  if (found) found->name = before + found->name + after;
  return found;
}

// One stretch of a text between spaces or quotes.
struct Word {
  std::string_view text;
  TextKind kind;
  bool is_whole_value;
  bool is_address = text.starts_with('/') || text.find("://") != std::string_view::npos;

  bool is_in_header() const { return kind != TextKind::setting && kind != TextKind::body; }
};

// In a path, $1 is what a location's regex has captured. Elsewhere it is mostly money.
bool is_capture(const Word& word, std::string_view name, std::string_view after) {
  if (name.size() != 1 || name[0] < '1' || name[0] > '9') return false;
  const bool has_cents = after.size() > 1 && (after[0] == '.' || after[0] == ',') && is_digit(after[1]);
  if (word.is_address) return !has_cents;
  return word.kind == TextKind::header && word.is_whole_value && word.text.size() == 2 && name[0] <= '3';
}

bool is_shell_variable(const Word& word, std::string_view name, const Environment& environment) {
  if (!word.is_in_header() || word.text.size() != name.size() + 1) return false;
  if (name.empty() || !is_upper_case(name[0]) ||
      name.find_first_of("abcdefghijklmnopqrstuvwxyz") != name.npos)
    return false;
  return environment(std::string(name)) || name.ends_with("_KEY") || name.ends_with("TOKEN");
}

// A configuration can define variables of its own, with `map` or `set`.
bool is_own_variable(const Word& word, std::string_view name) {
  return word.kind == TextKind::header && word.is_whole_value && word.text.size() == name.size() + 1 &&
         name.find('_') != name.npos && name.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") == name.npos;
}

std::optional<Placeholder> after_dollar(const Word& word, std::string_view rest,
                                        const Environment& environment) {
  if (rest.starts_with('{')) {
    const std::string_view name = name_at_start(rest.substr(1));
    if (!rest.substr(name.size() + 1).starts_with('}')) return std::nullopt;
    const auto found = spelled(look_up(name, nginx_variables, word.kind), "nginx's ${", "}");
    return found && !environment(std::string(name)) ? found : std::nullopt;
  }
  const std::string_view name = name_at_start(rest);
  if (is_capture(word, name, rest.substr(name.size())))
    return Placeholder{"nginx's $" + std::string(name), Topic::target};
  if (is_shell_variable(word, name, environment)) return Placeholder{"a shell's $NAME", Topic::environment};
  const auto known = spelled(look_up(to_lower(name), nginx_variables, word.kind), "nginx's $", "");
  return known || !is_own_variable(word, name) ? known : Placeholder{"an nginx variable"};
}

std::optional<Placeholder> after_percent(const Word& word, std::string_view rest) {
  if (rest.starts_with('['))
    return spelled(look_up(name_at_start(rest.substr(1), true), haproxy_samples, word.kind), "HAProxy's %[",
                   "]");
  const std::string_view name = name_at_start(rest);
  rest.remove_prefix(name.size());
  if (!rest.starts_with('%') && !rest.starts_with('(')) return std::nullopt;
  return spelled(look_up(name, envoy_operators, word.kind), "Envoy's %", "%");
}

std::optional<Placeholder> after_brace(const Word& word, std::string_view rest) {
  const std::string_view name = name_at_start(rest, true);
  const std::string_view after = rest.substr(name.size());
  // A header's name may go on after a hyphen.
  if (!after.starts_with('}') && !after.starts_with('-')) return std::nullopt;
  auto found = look_up(name, caddy_placeholders, word.kind);
  const bool stands_alone = word.is_whole_value && word.text.size() == rest.size() + 1 && rest.ends_with('}');
  if (!found && stands_alone && word.is_in_header()) found = look_up(name, caddy_shorthands, word.kind);
  return spelled(found, "Caddy's {", "}");
}

// As in $2b$12$..., $argon2id$v=19$... and $1$salt$...
bool is_password_hash(std::string_view word) {
  const auto at = word.find('$');
  if (at == std::string_view::npos || (at > 0 && word[at - 1] != ':')) return false;
  word.remove_prefix(at + 1);
  const std::string_view scheme = word.substr(0, word.find('$'));
  return std::ranges::count(word, '$') >= 2 && !scheme.empty() &&
         (is_digit(scheme[0]) || scheme == "y" || scheme == "apr1" || scheme == "scrypt" ||
          scheme.starts_with("argon2") || scheme.starts_with("pbkdf2"));
}

// A password may hold anything, so the search starts after that of a URL.
std::size_t end_of_password(std::string_view word) {
  const auto at = word.rfind('@');
  return at != std::string_view::npos && word.find(':') < at ? at : 0;
}

std::optional<Placeholder> find_in(const Word& word, const Environment& environment) {
  const std::string_view text = word.text;
  if (is_password_hash(text)) return std::nullopt;
  for (std::size_t at = end_of_password(text); at < text.size(); ++at) {
    if (word.kind == TextKind::credential && at > 0 && text[at - 1] != '=') continue;
    const std::string_view rest = text.substr(at + 1);
    std::optional<Placeholder> found;
    if (text[at] == '$') found = after_dollar(word, rest, environment);
    if (text[at] == '%') found = after_percent(word, rest);
    if (text[at] == '{' && (at == 0 || text[at - 1] != '$')) found = after_brace(word, rest);
    if (found) return found;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Placeholder> find_placeholder(std::string_view text, TextKind kind,
                                            const Environment& environment) {
  text = trim(text);
  // A script has variables of its own.
  if (kind == TextKind::body && (text.starts_with("#!") || text.starts_with("<?php"))) return std::nullopt;
  if (text.ends_with(';')) text.remove_suffix(1);
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find_first_of(" \t\r\n\"'"));
    if (auto found = find_in({word, kind, word.size() == text.size()}, environment)) return found;
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  }
  return std::nullopt;
}

}  // namespace retry_proxy::config
