
#include "config/read/blocks.hpp"

// The keys of an upstream and of its `tls` block.
namespace retry_proxy::config {
namespace {

constexpr auto http2_modes = std::to_array<Choice<Http2>>(
    {{"auto", Http2::automatic}, {"true", Http2::always}, {"false", Http2::never}});

std::optional<Endpoint> read_endpoint(const Value& value) {
  const auto text = value.text();
  auto endpoint = text ? value.accept(parse_endpoint(*text)) : std::nullopt;
  if (endpoint && !endpoint->address.unix_path.empty()) {
    endpoint->address = value.accept(locate(endpoint->address, value.context())).value_or(endpoint->address);
    endpoint->url = to_string(endpoint->address);
  }
  return endpoint;
}

// Endpoint::url holds no user or password, so it is safe to show.
const Type<Endpoint> endpoint_type{{"text"}, read_endpoint, type::as_text(&Endpoint::url)};

// This one rule serves the whole block.
void check_upstream_tls(const Section& section, UpstreamTls& tls) {
  if (const Value authorities = section["ca_file"]; !authorities || authorities.named_file())
    check_certificates(section, tls);
  if (section["server_name"] && !is_host(tls.server_name)) section["server_name"].expected("a host name");
  const std::string& path = section.value().path();
  std::string peer = path.starts_with("fleet") ? "store" : "upstream";
  if (path.starts_with("tracing")) peer = "collector";
  if (section["verify"].boolean() == false)
    section["verify"].warn("anyone on the way can pose as this " + peer + "; prefer ca_file");
}

void refuse_no_urls(const Section& section, Upstream& /*upstream*/) {
  if (section["url"].is_list() && section["url"].is_empty()) section["url"].error("needs at least one URL");
}

void refuse_two_hosts(const Section& section, Upstream& upstream) {
  if (section["preserve_host"] && upstream.preserve_host && upstream.edit_of("Host") != nullptr)
    section["preserve_host"].error("disagrees with the Host in headers; keep one of them");
}

void refuse_unused_warm_up(const Section& section, Upstream& upstream) {
  const Balancing& balancing = upstream.balancing;
  if (section["warm_up"] && balancing.warm_up > Duration::zero() && balancing.balance == Balance::round_robin)
    section["warm_up"].error("has no effect with round_robin; set balance: least_loaded, or remove it");
}

void check_health_check(const Section& section, Upstream& upstream) {
  if (!upstream.health_check || !upstream.health_check->grpc) return;
  const bool has_http2 =
      upstream.http2 == Http2::always ||
      (upstream.http2 == Http2::automatic && std::ranges::all_of(upstream.endpoints, &Endpoint::tls));
  const Value blamed = section["health_check"] ? section["health_check"] : section["http2"];
  if (!has_http2 && blamed) blamed.error("a gRPC health check needs HTTP/2; set http2: true on the upstream");
}

constexpr auto caller_words =
    std::to_array<Choice<CallerRule::By>>({{"credentials", CallerRule::By::credentials},
                                           {"client_address", CallerRule::By::client_address},
                                           {"none", CallerRule::By::none},
                                           {"false", CallerRule::By::none}});

const Block caller_keys{"caller",
                        "under upstream.caller",
                        {{"header", type::text.form, "The request header that names the caller."}}};

std::optional<CallerRule> read_caller(const Value& value) {
  if (!value.is_map()) {
    const auto word = value.text();
    if (!word) return std::nullopt;
    if (const auto by = meaning_of(*word, caller_words)) return CallerRule{*by};
    return value.expected("credentials, client_address, none, or a header as in {header: X-Tenant}");
  }
  const Value header = Section(value, caller_keys)["header"];
  if (!header) return value.error("needs a header, as in {header: X-Tenant}");
  const auto name = type::header_name().read(header);
  return name ? std::optional(CallerRule{CallerRule::By::header, *name}) : std::nullopt;
}

json::value show_caller(const CallerRule& rule) {
  if (rule.by == CallerRule::By::header) return json::object{{"header", rule.header}};
  return json::value(name_of(rule.by, caller_words));
}

const Type<CallerRule> caller_type{
    {.words = names_of(caller_words), .block = &caller_keys}, read_caller, show_caller};

// clang-format off
const Table<UpstreamTls> upstream_tls_keys{"upstream_tls", "under upstream.tls", {
  {"ca_file", &UpstreamTls::ca_file, type::file_path(),
   "PEM file of the authorities to trust, in place of the system's.", check_upstream_tls},
  {"cert_file", &UpstreamTls::cert_file, type::file_path(), "PEM file of the client certificate."},
  {"key_file", &UpstreamTls::key_file, type::file_path(), "PEM file of the client certificate's key."},
  {"server_name", &UpstreamTls::server_name, type::text,
   "The name sent in SNI and verified, in place of the URL's host."},
  {"verify", &UpstreamTls::verify, type::boolean, "Checks the server's certificate."}},
  Empty::left_out};

const Table<Upstream> upstream_keys{"upstream", "under upstream", {
  {"url", &Upstream::endpoints, type::list_of(endpoint_type),
   "http://, https://, unix:/path or host:port. Several URLs share the requests.", refuse_no_urls},
  {"balance", [](auto& upstream) -> auto& { return upstream.balancing.balance; }, balance_type(),
   "How an endpoint is chosen: least_loaded or round_robin."},
  {"eject", [](auto& upstream) -> auto& { return upstream.balancing.eject; }, eject_type(),
   "Takes out an endpoint that is clearly worse than its peers."},
  {"warm_up", [](auto& upstream) -> auto& { return upstream.balancing.warm_up; }, type::duration,
   "How long the share of a new or returning endpoint takes to grow to the whole.", refuse_unused_warm_up},
  {"health_check", &Upstream::health_check, health_check_type(),
   "Asks each endpoint whether it is ready for requests.", check_health_check},
  {"concurrency", &Upstream::concurrency, concurrency_type(),
   "Most attempts that await a response, over all endpoints: a number or auto."},
  {"rate_limit", &Upstream::rate_limit, rate_limit_type(),
   "Paces each caller's attempts: a rate such as 20/s, or auto to follow the upstream's headers."},
  {"preserve_host", &Upstream::preserve_host, type::boolean,
   "Sends the client's Host instead of the upstream's.", refuse_two_hosts},
  {"headers", &Upstream::headers, type::secret(type::header_edits()),
   "Request headers to set; null removes one. Values are never printed."},
  {"forwarded_headers", &Upstream::forwarded_headers, type::boolean,
   "Adds X-Forwarded-For, -Proto and -Host."},
  {"forward_credentials", &Upstream::forward_credentials, type::boolean,
   "After on_failure, gets the client's credentials too."},
  {"caller", &Upstream::caller, caller_type,
   "Whose quota a request counts against, and whom a hint pauses: credentials, client_address, none, or "
   "{header: NAME}."},
  {"http2", &Upstream::http2, type::choice(http2_modes),
   "auto: by ALPN. true: also without TLS. false: never."},
  {"idle_timeout", &Upstream::idle_timeout, type::duration, "How long an unused connection is kept."},
  {"dead_after", &Upstream::dead_after, type::timeout,
   "How long a connection that is in use may give no sign of life."},
  {"max_connections", &Upstream::max_connections, type::optional(type::whole_number<std::size_t>(1), "off"),
   "Most connections to each URL, from all workers."},
  {"proxy", &Upstream::proxy, egress_rule_type(),
   "The egress proxy to go through: http://[user:password@]host:port, environment, or off."},
  {"tls", &Upstream::tls, client_tls_type(), "Certificates for https URLs."}}};
// clang-format on

using SharedUpstream = std::shared_ptr<const Upstream>;

// `flag` is the URL of --upstream, which takes the place of the value's own.
SharedUpstream read_upstream(const Value& value, const SharedUpstream& inherited,
                             const std::optional<std::string>& flag = std::nullopt) {
  const Section section(value, upstream_keys, Bare::first_key);
  // Headers and certificates are credentials, so they never follow a route to another URL.
  Upstream upstream = !section["url"] && inherited ? *inherited : Upstream{};
  if (!section["url"] && !flag && !inherited) value.error("needs a url");
  upstream_keys.read(section, upstream);
  if (flag) {
    const auto endpoint = value.context().report.accept_outside("--upstream", parse_endpoint(*flag));
    upstream.endpoints = endpoint ? std::vector{*endpoint} : std::vector<Endpoint>{};
  }
  assign_proxies(section["proxy"], upstream);
  if (section["tls"] && !upstream.endpoints.empty() && !upstream.uses_tls())
    section["tls"].warn("has no effect, as no URL starts with https://");
  return std::make_shared<const Upstream>(std::move(upstream));
}

json::value show_upstream(const SharedUpstream& upstream) {
  if (!upstream) return nullptr;
  json::object shown = upstream_keys.show(*upstream);
  if (!upstream->uses_tls()) shown.stable_erase("tls");
  return shown;
}

}  // namespace

Type<SharedUpstream> upstream_type() {
  const auto amend = [](const Value& value, SharedUpstream& upstream) {
    upstream = read_upstream(value, upstream);
  };
  return {.form = {.block = &upstream_keys, .bare = Bare::first_key}, .show = show_upstream, .amend = amend};
}

Type<UpstreamTls> client_tls_type() { return type::block(upstream_tls_keys); }

Parsed<Address> locate(const Address& address, const Context& context) {
  if (address.unix_path.empty()) return address;
  return parse_listen_address("unix:" + context.absolute(address.unix_path));
}

void check_certificates(const Section& tls, const UpstreamTls& files) {
  for (const Value& path : {tls["cert_file"], tls["key_file"]}) {
    if (path && !path.named_file()) return;
  }
  if (files.cert_file.empty() != files.key_file.empty()) {
    tls.value().error("cert_file and key_file go together; give both");
    return;
  }
  Context& context = tls.context();
  if (!context.options.check_certificates || (files.ca_file.empty() && files.cert_file.empty())) return;
  const auto [fault, is_new] =
      context.certificate_faults.try_emplace(files.ca_file + '\n' + files.cert_file + '\n' + files.key_file);
  if (is_new) fault->second = context.options.check_certificates(files);
  if (!fault->second.empty()) tls.value().error(fault->second);
}

std::shared_ptr<const Upstream> read_default_upstream(const Value& value) {
  const auto& flag = value.context().options.upstream;
  return value || flag ? read_upstream(value, nullptr, flag) : nullptr;
}

}  // namespace retry_proxy::config
