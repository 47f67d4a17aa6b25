#include <algorithm>
#include <boost/url/pct_string_view.hpp>

#include "config/read/blocks.hpp"

// The keys of `tracing`, and the variables of OpenTelemetry that name the service.
namespace retry_proxy::config {
namespace {

constexpr std::string_view traces_path = "/v1/traces";
constexpr std::uint16_t otlp_grpc_port = 4317;
constexpr std::size_t largest_resource = 16 << 10;

std::optional<Endpoint> read_collector(const Value& value) {
  const auto text = value.text();
  if (!text) return std::nullopt;
  const bool has_scheme = istarts_with(*text, "http://") || istarts_with(*text, "https://");
  if (istarts_with(*text, "unix:") || (!has_scheme && text->find("://") != std::string::npos))
    return value.error("spans go by OTLP over HTTP; write a URL such as http://127.0.0.1:4318");
  auto endpoint = value.accept(parse_endpoint(*text));
  if (!endpoint) return std::nullopt;
  if (!endpoint->base_path.ends_with(traces_path)) {
    endpoint->base_path += traces_path;
    endpoint->url += traces_path;
  }
  // It is no error, since a server may take both on one port.
  if (endpoint->address.port == otlp_grpc_port)
    value.warn("port 4317 is usually for OTLP over gRPC, and spans go over HTTP; write 4318");
  return endpoint;
}

// Endpoint::url holds no user or password, so it is safe to show.
const Type<Endpoint> collector_type{{"text"}, read_collector, type::as_text(&Endpoint::url)};

void check_collector(const Section& section, Tracing& tracing) {
  if (!section["endpoint"])
    section.value().error("needs an endpoint, as in {endpoint: \"http://127.0.0.1:4318\"}");
  if (section["tls"] && !tracing.endpoint.url.empty() && !tracing.endpoint.tls)
    section["tls"].warn("has no effect, as the endpoint does not start with https://");
}

void refuse_body_headers(const Section& section, Tracing& tracing) {
  for (const auto& [name, value] : tracing.headers) {
    if (iequals(name, "Content-Type") || iequals(name, "Content-Encoding"))
      section["headers"].error("spans always go as plain JSON; remove " + name);
  }
}

// Reads "key=value,key=value", with any signs percent-encoded. Of two with one key, the later wins.
std::optional<std::vector<Header>> parse_resource(std::string_view list) {
  if (list.size() > largest_resource) return std::nullopt;
  std::vector<Header> attributes;
  while (!list.empty()) {
    const std::string_view item = next_item(list);
    if (item.empty()) continue;
    const std::size_t equals = item.find('=');
    if (equals == 0 || equals == std::string_view::npos) return std::nullopt;
    const auto key = boost::urls::make_pct_string_view(trim(item.substr(0, equals)));
    const auto value = boost::urls::make_pct_string_view(trim(item.substr(equals + 1)));
    if (!key || !value) return std::nullopt;
    Header attribute{key->decode(), value->decode()};
    std::erase_if(attributes, [&](const Header& known) { return known.name == attribute.name; });
    attributes.push_back(std::move(attribute));
  }
  return attributes;
}

// The file wins over OTEL_SERVICE_NAME, and that over OTEL_RESOURCE_ATTRIBUTES.
void name_service(const Section& section, Tracing& tracing) {
  const Environment& environment = section.context().options.environment;
  const auto attributes = parse_resource(environment("OTEL_RESOURCE_ATTRIBUTES").value_or(""));
  if (!attributes) {
    section.value().warn(
        "OTEL_RESOURCE_ATTRIBUTES is ignored; write it as key=value,key=value in at most 16KiB, and "
        "percent-encode any other signs");
  }
  std::string name = environment("OTEL_SERVICE_NAME").value_or("");
  for (const Header& attribute : attributes.value_or(std::vector<Header>{})) {
    if (attribute.name != "service.name") {
      tracing.resource.push_back(attribute);
    } else if (name.empty()) {
      name = attribute.value;
    }
  }
  if (section["service_name"]) return;
  const Tracing defaults;
  tracing.service_name = name.empty() || !is_utf8(name) ? defaults.service_name : name;
}

// clang-format off
const Table<Tracing> tracing_keys{"tracing", "under tracing", {
  {"endpoint", &Tracing::endpoint, collector_type,
   "The collector's URL for OTLP over HTTP. /v1/traces is appended.", check_collector},
  {"sample", &Tracing::sample, type::number(0, 1),
   "The share of requests with no traceparent that is traced. The others follow their sampled flag."},
  {"service_name", &Tracing::service_name, type::text,
   "The proxy's name in traces, in place of OTEL_SERVICE_NAME.", name_service},
  {"headers", &Tracing::headers, type::secret(type::headers(type::HeadersTo::send)),
   "Headers for the collector, such as its key. Values are never printed.", refuse_body_headers},
  {"tls", &Tracing::tls, client_tls_type(), "Certificates for an https endpoint."}}};
// clang-format on

}  // namespace

Type<std::optional<Tracing>> tracing_type() {
  return type::showing_tls_if(type::block_or_off(tracing_keys, Bare::first_key),
                              [](const Tracing& tracing) { return tracing.endpoint.tls; });
}

}  // namespace retry_proxy::config
