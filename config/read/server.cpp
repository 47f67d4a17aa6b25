#include <fmt/core.h>

#include <algorithm>
#include <cassert>
#include <set>

#include "config/authorities.hpp"
#include "config/read/blocks.hpp"

// The keys at the top level of the file, and those of the blocks that concern the whole server.
namespace retry_proxy::config {
namespace {

constexpr int most_workers = 1'024;

using AddressParser = Parsed<Address> (*)(std::string_view);

template <AddressParser parse>
std::optional<Address> read_address(const Value& value) {
  const auto text = value.text();
  const auto address = text ? value.accept(parse(*text)) : std::nullopt;
  return address ? value.accept(locate(*address, value.context())) : std::nullopt;
}

const Type<Address> address_type{{"address"}, read_address<parse_listen_address>, type::as_text(to_string)};
const Type<Address> socket_path_type{
    {"text"}, read_address<parse_socket_path>, type::as_text(&Address::unix_path)};

// A flag wins over the file, and the file wins over an environment variable.
void apply_listen_flag(const Section& file, Config& config) {
  Context& context = file.context();
  const auto add = [&](std::string_view source, const std::string& text) {
    if (auto address = context.report.accept_outside(source, parse_listen_address(text)))
      config.listen.push_back(std::move(*address));
  };
  if (!context.options.listen.empty()) {
    config.listen.clear();
    for (const auto& flag : context.options.listen) add("--listen", flag);
  } else if (config.listen.empty()) {
    const std::string variable = context.options.environment("RETRY_PROXY_LISTEN").value_or("");
    add("RETRY_PROXY_LISTEN", variable.empty() ? "127.0.0.1:8080" : variable);
  }
}

// For a key that is one address or off. Its flag has the key's name.
void apply_address_flag(const Section& file, const std::string& key, const std::optional<std::string>& flag,
                        const std::string& variable, AddressParser parse, std::optional<Address>& address) {
  Context& context = file.context();
  if (file[key] && !flag) return;
  const std::string text = flag ? *flag : context.options.environment(variable).value_or("");
  address.reset();
  if (text.empty() || parse_boolean(text) == false) return;
  address = context.report.accept_outside(flag ? "--" + key : variable, parse(text));
}

void apply_workers_flag(const Section& file, Config& config) {
  const auto& flag = file.context().options.workers;
  if (!flag) return;
  const auto count = parse_number<int>(*flag);
  config.workers = count;
  if (iequals(*flag, "auto") || (count >= 1 && count <= most_workers)) return;
  file.context().report.outside_error(
      "--workers",
      fmt::format("expected auto or a whole number from 1 to {}, not {}", most_workers, in_quotes(*flag)));
}

void settle_addresses(const Section& file, Config& config) {
  apply_listen_flag(file, config);
  const LoadOptions& flags = file.context().options;
  apply_address_flag(file, "admin", flags.admin, "RETRY_PROXY_ADMIN", parse_listen_address, config.admin);
  apply_address_flag(file, "control", flags.control, "RETRY_PROXY_CONTROL", parse_socket_path,
                     config.control);
  std::set<std::string> taken;
  const auto take = [&](const Address& address, const Value& place) {
    const bool is_picked_by_system = address.unix_path.empty() && address.port == 0;
    if (!is_picked_by_system && !taken.insert(to_string(address)).second) {
      place.error(printable(to_string(address)) +
                  " is used twice; each listener, admin and control needs its own address");
    }
  };
  for (const Address& address : config.listen) take(address, file["listen"]);
  if (config.admin) take(*config.admin, file["admin"]);
  if (config.control) take(*config.control, file["control"]);
}

void check_server_tls(const Section& section, ServerTls& tls) {
  if (section.value().is_map() && !section["cert_file"] && !section["key_file"])
    section.value().error("needs cert_file and key_file");
  check_certificates(section, {.cert_file = tls.cert_file, .key_file = tls.key_file});
}

void read_client_authorities(const Section& section, ServerTls& tls) {
  const Value path = section["client_ca_file"];
  // A variable that came out empty must not open the door.
  if (!path && path.node() != nullptr)
    path.error("is empty; name a file, or write off if clients need no certificate");
  const FileContent file = tls.client_ca_file ? path.named_file() : nullptr;
  if (!file) return;
  auto parsed = parse_authorities(*file);
  if (const auto* cause = std::get_if<std::string>(&parsed)) {
    path.error(in_quotes(path.node()->text) + ' ' + *cause);
  } else {
    tls.client_authorities = std::move(std::get<0>(parsed));
  }
}

// clang-format off
const Table<ServerTls> server_tls_keys{"server_tls", "under tls", {
  {"cert_file", &ServerTls::cert_file, type::file_path(), "PEM file of the certificate and its chain.",
   check_server_tls},
  {"key_file", &ServerTls::key_file, type::file_path(), "PEM file of the certificate's key."},
  {"client_ca_file", &ServerTls::client_ca_file, type::optional(type::file_path(), "off"),
   "PEM file of authorities. Every client must present a certificate from one of them.",
   read_client_authorities}}};

const Table<Shutdown> shutdown_keys{"shutdown", "under shutdown", {
  {"delay", &Shutdown::delay, type::duration, "How long new requests are still served."},
  {"timeout", &Shutdown::timeout, type::duration, "How long requests in flight then have to finish."}}};

const Table<Limits> limits_keys{"limits", "under limits", {
  {"header_size", &Limits::header_size, type::size<std::size_t>(256, 16 << 20),
   "Largest head of a request or response."},
  {"header_timeout", &Limits::header_timeout, type::timeout, "Time a client has to send a request's head."},
  {"client_idle", &Limits::client_idle, type::timeout, "How long an unused client connection is kept."},
  {"connections", &Limits::connections, type::optional(type::whole_number<std::size_t>(1), "auto"),
   "Most client connections; auto is what the descriptor limit allows."},
  {"replay_body", &Limits::replay_body, type::size(), "Largest request body kept for a retry."},
  {"replay_memory", &Limits::replay_memory, type::size(), "Memory for all kept bodies."},
  {"replay_disk", &Limits::replay_disk, type::size(), "Temporary files for all kept bodies."}}};
// clang-format on

// A key of a route that may also stand at the top level, where read_routes reads it for all the routes.
Key handed_down(std::string_view name) {
  assert(route_keys.find(name) != nullptr);
  return *route_keys.find(name);
}

void add_with_nested(const Block* block, std::vector<const Block*>& blocks) {
  if (block == nullptr || std::ranges::count(blocks, block) > 0) return;
  blocks.push_back(block);
  for (const Key& key : block->keys) {
    add_with_nested(key.form.block, blocks);
    add_with_nested(key.form.under_word, blocks);
  }
}

}  // namespace

// This table copies rows from another file, so it is built on first use and not before main().
const Table<Config>& file_keys() {
  // clang-format off
  static const Table<Config> keys{"file", "at the top level", {
    {"listen", &Config::listen, type::list_of(address_type),
     "Where clients connect: one address or a list. Without it, 127.0.0.1:8080.", settle_addresses},
    {"admin", &Config::admin, type::optional(address_type, "off"),
     "Where probes, metrics and the status page are served."},
    {"control", &Config::control, type::optional(socket_path_type, "off"),
     "The path of a Unix socket for the commands pause, resume and drain."},
    {"workers", &Config::workers, type::optional(type::whole_number<std::size_t>(1, most_workers), "auto"),
     "Threads that serve requests; auto is one for each usable core.", apply_workers_flag},
    {"tls", &Config::tls, type::block_or_off(server_tls_keys, Bare::refused), "Serves TLS to clients."},
    handed_down("upstream"),
    handed_down("retry_config"),
    handed_down("timeouts"),
    handed_down("circuit_breaker"),
    handed_down("fault"),
    Key{"routes", {.block = &route_keys, .is_list = true}, "The first route that matches a request takes it."},
    {"fleet", &Config::fleet, fleet_type(),
     "Shares quotas and pauses with other proxies, through Valkey or Redis."},
    {"tracing", &Config::tracing, tracing_type(), "Exports a span for each request and attempt, by OTLP."},
    {"request_id", &Config::request_id, request_id_type(),
     "The header with each request's id, which is kept or made, sent, returned and logged."},
    {"log", &Config::log, log_type(), "Diagnostics and the access log."},
    {"shutdown", &Config::shutdown, type::block(shutdown_keys), "What happens after SIGTERM."},
    {"limits", &Config::limits, type::block(limits_keys), "Bounds on what clients can make the proxy hold."}}};
  // clang-format on
  return keys;
}

// A message that names two places for a key names them in this order.
std::vector<const Block*> all_blocks() {
  std::vector<const Block*> blocks{&file_keys()};
  add_with_nested(&route_keys, blocks);
  for (const Key& key : file_keys().keys) add_with_nested(key.form.block, blocks);
  return blocks;
}

}  // namespace retry_proxy::config
