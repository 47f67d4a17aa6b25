#include <algorithm>

#include "config/read/readers.hpp"
#include "policies/text.hpp"

namespace retry_proxy::config {
namespace {

std::optional<Endpoint> read_endpoint(const Value& value) {
  const auto text = value.text();
  auto endpoint = text ? value.accept(parse_endpoint(*text)) : std::nullopt;
  if (endpoint && !endpoint->address.unix_path.empty()) {
    assign(endpoint->address, value.accept(locate(endpoint->address, value.context())));
    endpoint->url = to_string(endpoint->address);
  }
  return endpoint;
}

std::vector<Endpoint> read_endpoints(const Value& urls) {
  if (urls.is_list() && urls.node()->children.empty()) urls.error("needs at least one URL");
  std::vector<Endpoint> endpoints;
  for (const Value& url : urls.items()) {
    if (auto endpoint = read_endpoint(url)) endpoints.push_back(std::move(*endpoint));
  }
  return endpoints;
}

// Returns whether the file, if one is named, can be read.
bool read_certificate_path(const Value& value, std::string& path) {
  const auto written = value.text();
  if (!written) return !value;
  NamedFiles& files = value.context().files;
  path = files.absolute(*written);
  const auto* fault = std::get_if<std::string>(&files.read(path));
  if (fault != nullptr) value.error("cannot read " + in_quotes(value.node()->text) + ": " + *fault);
  return fault == nullptr;
}

void read_tls(const Value& value, Upstream& upstream) {
  if (!value) return;
  const Section section(value, "upstream_tls");
  UpstreamTls& tls = upstream.tls;
  const bool has_authorities = read_certificate_path(section["ca_file"], tls.ca_file);
  read_certificates(section, tls, has_authorities);
  assign(tls.server_name, section["server_name"].text());
  if (section["server_name"] && !is_host(tls.server_name)) section["server_name"].expected("a host name");
  const auto verify = section["verify"].boolean();
  assign(tls.verify, verify);
  if (verify == false) section["verify"].warn("anyone on the way can pose as this upstream; prefer ca_file");
  if (!upstream.endpoints.empty() && std::ranges::none_of(upstream.endpoints, &Endpoint::tls)) {
    value.warn("has no effect, as no URL starts with https://");
  }
}

void read_headers(const Value& value, std::vector<HeaderEdit>& headers) {
  std::map<std::string, std::size_t> inherited;
  for (std::size_t i = 0; i < headers.size(); ++i) inherited[to_lower(headers[i].name)] = i;
  for (HeaderEdit& edit : read_header_edits(value)) {
    const auto found = inherited.find(to_lower(edit.name));
    (found != inherited.end() ? headers[found->second] : headers.emplace_back()) = std::move(edit);
  }
}

void read_options(const Section& section, Upstream& upstream) {
  assign(upstream.preserve_host, section["preserve_host"].boolean());
  assign(upstream.forwarded_headers, section["forwarded_headers"].boolean());
  assign(upstream.forward_credentials, section["forward_credentials"].boolean());
  assign(upstream.http2, section["http2"].choice(http2_modes));
  assign(upstream.idle_timeout, section["idle_timeout"].duration());
  if (const Value most = section["max_connections"])
    upstream.max_connections = most.is_off() ? std::nullopt : most.integer(1);
  read_headers(section["headers"], upstream.headers);
  read_tls(section["tls"], upstream);
  if (section["preserve_host"] && upstream.preserve_host && upstream.edit_of("Host") != nullptr) {
    section["preserve_host"].error("disagrees with the Host in headers; keep one of them");
  }
}

// `flagged` takes the place of the value's own URLs.
std::shared_ptr<const Upstream> read(const Value& value, const Upstream* inherited,
                                     const std::optional<std::vector<Endpoint>>& flagged) {
  const Section section = settings_of_switch(value, "upstream");
  const Value urls = value.is_map() ? section["url"] : value;
  // Headers and certificates are credentials, so they never follow a route to another URL.
  Upstream upstream = !urls && inherited != nullptr ? *inherited : Upstream{};
  if (urls) upstream.endpoints = read_endpoints(urls);
  assign(upstream.endpoints, flagged);
  if (!urls && !flagged && inherited == nullptr) value.error("needs a url");
  read_options(section, upstream);
  return std::make_shared<const Upstream>(std::move(upstream));
}

}  // namespace

Parsed<Address> locate(const Address& address, const Context& context) {
  if (address.unix_path.empty()) return address;
  return parse_listen_address("unix:" + context.files.absolute(address.unix_path));
}

void read_certificates(const Section& tls, UpstreamTls& files, bool rest_is_readable) {
  const bool has_certificate = read_certificate_path(tls["cert_file"], files.cert_file);
  const bool has_key = read_certificate_path(tls["key_file"], files.key_file);
  if (!rest_is_readable || !has_certificate || !has_key) return;
  if (files.cert_file.empty() != files.key_file.empty()) {
    tls.value().error("cert_file and key_file go together; give both");
    return;
  }
  Context& context = tls.value().context();
  if (!context.options.check_certificates || (files.ca_file.empty() && files.cert_file.empty())) return;
  const auto [fault, is_new] =
      context.certificate_faults.try_emplace(files.ca_file + '\n' + files.cert_file + '\n' + files.key_file);
  if (is_new) fault->second = context.options.check_certificates(files);
  if (!fault->second.empty()) tls.value().error(fault->second);
}

std::shared_ptr<const Upstream> read_upstream(const Value& value, const Upstream* inherited) {
  return read(value, inherited, std::nullopt);
}

std::shared_ptr<const Upstream> read_default_upstream(const Value& value) {
  Context& context = value.context();
  if (!context.options.upstream) return value ? read_upstream(value, nullptr) : nullptr;
  std::vector<Endpoint> flagged;
  const auto parsed = parse_endpoint(*context.options.upstream);
  if (const auto* endpoint = std::get_if<Endpoint>(&parsed)) {
    flagged.push_back(*endpoint);
  } else {
    context.report.outside_error("--upstream", std::get<std::string>(parsed));
  }
  return read(value, nullptr, flagged);
}

}  // namespace retry_proxy::config
