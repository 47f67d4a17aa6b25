#include "tests/config/loading.hpp"

namespace retry_proxy::config::testing {
namespace {

Tracing tracing_of(const std::string& value, const std::map<std::string, std::string>& variables = {}) {
  return load("tracing: " + value, with_environment(variables)).tracing.value();
}

TEST_CASE("tracing is off unless the file names a collector") {
  const LoadOptions options = with_environment({{"OTEL_EXPORTER_OTLP_ENDPOINT", "http://otel:4318"}});
  for (const std::string text : {"", "tracing: off", "tracing: false"}) CHECK(!load(text, options).tracing);
  CHECK(tracing_of("'http://otel:4318'").sample == 1);
  CHECK(tracing_of("{endpoint: 'otel:4318', sample: 0.01}").sample == 0.01);
}

TEST_CASE("the collector's path ends in /v1/traces once") {
  for (const std::string path : {"", "/", "/v1/traces", "/v1/traces/"})
    CHECK(tracing_of("'http://otel:4318" + path + "'").endpoint.url == "http://otel:4318/v1/traces");
  CHECK(tracing_of("'https://hosted/otlp'").endpoint.base_path == "/otlp/v1/traces");
}

TEST_CASE("a slip under tracing is told with its mend") {
  check_refused("tracing: {sample: 0.5}", "needs an endpoint, as in");
  check_refused("tracing: true", "tracing: ");
  check_refused("tracing: {endpoint: 'a:1', sample: 10}", "tracing.sample");
  check_refused("tracing: 'grpc://otel:4317'", "write a URL such as http://127.0.0.1:4318");
  check_refused("tracing: 'unix:/run/otel'", "write a URL such as http://127.0.0.1:4318");
  check_refused("tracing: {endpoint: 'a:1', headers: {content-type: a/b}}", "remove content-type");
  check_warned("tracing: 'http://otel:4317'", "write 4318");
  check_warned("tracing: {endpoint: 'a:1', tls: {server_name: b}}", "has no effect");
  check_warned("tracing: {endpoint: 'https://a', tls: {verify: false}}", "pose as this collector");
}

TEST_CASE("the description of tracing holds no secret") {
  const std::string text = described("tracing: {endpoint: 'https://me:s3cret@a', headers: {X-Key: s3cret}}");
  CHECK(text.find("https://a/v1/traces") != std::string::npos);
  CHECK(text.find("X-Key") != std::string::npos);
  CHECK(text.find("s3cret") == std::string::npos);
}

TEST_CASE("the service is named by the file, then by OTEL_SERVICE_NAME, then by the resource") {
  std::map<std::string, std::string> variables;
  CHECK(tracing_of("'a:1'", variables).service_name == "retry-proxy");
  variables["OTEL_RESOURCE_ATTRIBUTES"] = "zone=a, service.name = third ,team=x%2Cy+z,zone=b,";
  CHECK(tracing_of("'a:1'", variables).service_name == "third");
  CHECK(tracing_of("'a:1'", variables).resource == std::vector<Header>{{"team", "x,y+z"}, {"zone", "b"}});
  variables["OTEL_SERVICE_NAME"] = "second";
  CHECK(tracing_of("'a:1'", variables).service_name == "second");
  CHECK(tracing_of("{endpoint: 'a:1', service_name: first}", variables).service_name == "first");
}

TEST_CASE("malformed resource attributes are left out together, with a warning") {
  for (const std::string list : {"a=1,b", "a=1,=2", "a=1,b=100%"}) {
    const LoadOptions options = with_environment({{"OTEL_RESOURCE_ATTRIBUTES", list}});
    CHECK(messages("tracing: 'a:1'", options).find("RESOURCE_ATTRIBUTES is ignored") != std::string::npos);
    CHECK(load("tracing: 'a:1'", options).tracing->resource.empty());
    CHECK(messages("", options).empty());
  }
}

}  // namespace
}  // namespace retry_proxy::config::testing
