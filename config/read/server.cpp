#include <set>

#include "config/read/readers.hpp"
#include "policies/text.hpp"

namespace retry_proxy::config {
namespace {

constexpr int most_workers = 1'024;

std::optional<Address> read_address(const Value& value) {
  const auto text = value.text();
  const auto address = text ? value.accept(parse_listen_address(*text)) : std::nullopt;
  return address ? value.accept(locate(*address, value.context())) : std::nullopt;
}

std::optional<Address> read_outside_address(std::string_view source, const std::string& text,
                                            Report& report) {
  const auto parsed = parse_listen_address(text);
  if (const auto* address = std::get_if<Address>(&parsed)) return *address;
  report.outside_error(source, std::get<std::string>(parsed));
  return std::nullopt;
}

std::vector<Address> read_listen(const Value& value) {
  Context& context = value.context();
  std::vector<Address> addresses;
  const auto add = [&](std::optional<Address> address) {
    if (address) addresses.push_back(std::move(*address));
  };
  for (const Value& item : value.items()) add(read_address(item));
  if (!context.options.listen.empty()) {
    addresses.clear();
    for (const auto& flag : context.options.listen)
      add(read_outside_address("--listen", flag, context.report));
  } else if (addresses.empty()) {
    const std::string variable = context.options.environment("RETRY_PROXY_LISTEN").value_or("");
    add(read_outside_address("RETRY_PROXY_LISTEN", variable.empty() ? "127.0.0.1:8080" : variable,
                             context.report));
  }
  return addresses;
}

std::optional<Address> read_admin(const Value& value) {
  Context& context = value.context();
  auto written = value.is_off() ? std::nullopt : read_address(value);
  const auto& flag = context.options.admin;
  if (value && !flag) return written;
  const std::string text = flag ? *flag : context.options.environment("RETRY_PROXY_ADMIN").value_or("");
  if (text.empty() || parse_boolean(text) == false) return std::nullopt;
  return read_outside_address(flag ? "--admin" : "RETRY_PROXY_ADMIN", text, context.report);
}

void check_distinct(const Section& file, const Config& config) {
  std::set<std::string> taken;
  const auto take = [&](const Address& address, const Value& place) {
    const bool is_picked_by_system = address.unix_path.empty() && address.port == 0;
    if (!is_picked_by_system && !taken.insert(to_string(address)).second) {
      place.error(printable(to_string(address)) +
                  " is used twice; each listener and admin needs its own address");
    }
  };
  for (const Address& address : config.listen) take(address, file["listen"]);
  if (config.admin) take(*config.admin, file["admin"]);
}

std::optional<std::size_t> read_count_or_auto(const Value& value, int most) {
  return value.says("auto") ? std::nullopt : value.integer(1, most);
}

std::optional<std::size_t> read_workers(const Value& value) {
  const auto written = read_count_or_auto(value, most_workers);
  const auto& flag = value.context().options.workers;
  if (!flag) return written;
  if (iequals(*flag, "auto")) return std::nullopt;
  if (const auto count = parse_number<int>(*flag); count >= 1 && count <= most_workers) return count;
  value.context().report.outside_error("--workers", "expected auto or a whole number from 1 to " +
                                                        std::to_string(most_workers) + ", not " +
                                                        in_quotes(*flag));
  return std::nullopt;
}

std::optional<ServerTls> read_server_tls(const Value& value) {
  if (!value || value.is_off()) return std::nullopt;
  const Section section(value, "server_tls");
  if (value.is_map() && !section["cert_file"] && !section["key_file"])
    return value.error("needs cert_file and key_file");
  UpstreamTls files;
  read_certificates(section, files);
  return ServerTls{files.cert_file, files.key_file};
}

void read_log(const Section& section, Log& log) {
  assign(log.level, section["level"].choice(log_levels));
  assign(log.format, section["format"].choice(log_formats));
  assign(log.access, section["access"].choice(access_logs));
}

void read_limits(const Section& section, Limits& limits) {
  assign(limits.header_size, section["header_size"].size(256, 16 << 20));
  assign(limits.header_timeout, section["header_timeout"].timeout());
  assign(limits.client_idle, section["client_idle"].timeout());
  limits.connections = read_count_or_auto(section["connections"], Value::largest_count);
  assign(limits.replay_body, section["replay_body"].size(0, largest_size));
  assign(limits.replay_memory, section["replay_memory"].size(0, largest_size));
  assign(limits.replay_disk, section["replay_disk"].size(0, largest_size));
}

}  // namespace

void read_server(const Section& file, Config& config) {
  config.listen = read_listen(file["listen"]);
  config.admin = read_admin(file["admin"]);
  check_distinct(file, config);
  config.workers = read_workers(file["workers"]);
  config.tls = read_server_tls(file["tls"]);
  read_log({file["log"], "log"}, config.log);
  read_limits({file["limits"], "limits"}, config.limits);
  const Section shutdown(file["shutdown"], "shutdown");
  assign(config.shutdown.delay, shutdown["delay"].duration());
  assign(config.shutdown.timeout, shutdown["timeout"].duration());
}

}  // namespace retry_proxy::config
