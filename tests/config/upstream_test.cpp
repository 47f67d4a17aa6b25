#include "tests/config/loading.hpp"

namespace retry_proxy::config::testing {
namespace {

Upstream upstream_of(const std::string& value, const LoadOptions& options = with_environment()) {
  return *load("upstream: " + value, options).routes.at(0).upstream;
}

TEST_CASE("an upstream is a URL, a list or a map") {
  CHECK(upstream_of("[http://a, 'b:1']").endpoints.at(1).url == "http://b:1");
  const Upstream upstream = upstream_of(
      "{url: [https://a], preserve_host: yes, forwarded_headers: no, http2: on, idle_timeout: 0, "
      "max_connections: 9, headers: {A: ' b ', C: null, D: ''}, tls: {server_name: n.test}}");
  CHECK((upstream.preserve_host && !upstream.forwarded_headers && upstream.http2 == Http2::always));
  CHECK(
      (upstream.idle_timeout == 0s && upstream.max_connections == 9 && upstream.tls.server_name == "n.test"));
  CHECK(upstream.headers.at(0).value == "b");
  CHECK(!upstream.headers.at(1).value);
  CHECK(upstream.headers.at(2).value.value().empty());
  check_refused("upstream: {http2: true}", "needs a url");
  check_refused("upstream: []", "at least one URL");
}

TEST_CASE("balancing, checks and limits are written short or in full, and inherited key by key") {
  CHECK(upstream_of("'a:1'").balancing == Balancing{Balance::least_loaded, EjectSettings{3, 5s}, 5s});
  CHECK(upstream_of("{url: 'a:1', warm_up: 0s}").balancing.warm_up == 0s);
  const auto routes = load(R"(
upstream: {url: 'https://a', balance: round-robin, eject: {after: 7}, health_check: /up, concurrency: 8}
routes:
  - match: {prefix: /changed}
    upstream: {eject: {for: 1m}, health_check: {grpc: true, every: 5s}, concurrency: {max_wait: 2s}}
  - match: {prefix: /dropped}
    upstream: {eject: off, health_check: false, concurrency: off}
  - match: {prefix: /learned}
    upstream: {health_check: {grpc: shop.Cart}, concurrency: auto}
)")
                          .routes;
  const Upstream& changed = *routes.at(0).upstream;
  CHECK(changed.balancing == Balancing{Balance::round_robin, EjectSettings{7, 1min}});
  CHECK(changed.health_check == HealthCheck{.grpc = "", .every = 5s});
  CHECK(changed.concurrency == ConcurrencySettings{8, 2s});
  const Upstream& dropped = *routes.at(1).upstream;
  CHECK((!dropped.balancing.eject && !dropped.health_check && !dropped.concurrency));
  CHECK(routes.at(2).upstream->health_check == HealthCheck{.grpc = "shop.Cart"});
  CHECK(routes.at(2).upstream->concurrency == ConcurrencySettings{});
  CHECK(routes.at(3).upstream->health_check == HealthCheck{.path = "/up"});
}

TEST_CASE("a check or a limit that could not work is refused with its mend") {
  const auto refused = [](const std::string& keys, const std::string& part) {
    check_refused("upstream: {url: 'a:1', " + keys + "}", part);
  };
  refused("health_check: true", "a path such as /healthz");
  refused("health_check: {path: healthz}", "a path such as /healthz");
  refused("health_check: {path: '/a b'}", "percent-encoded");
  refused("health_check: {every: 1s}", "needs a path");
  refused("health_check: {grpc: false}", "needs a path");
  refused("health_check: {grpc: true}", "set http2: true");
  refused("http2: true, health_check: {path: /, grpc: true}", "keep one of them");
  refused("health_check: {path: /, every: 0}", "longer than zero");
  refused("concurrency: 0", "1");
  refused("concurrency: many", "auto");
  refused("balance: leastconn", "least_loaded");
  refused("balance: round_robin, warm_up: 1m", "no effect with round_robin");
  refused("eject: 3", "{after: 3, for: 5s}");
  refused("eject: {after: 0}", "1");
}

TEST_CASE("callers are told apart by a word or a header, which a route inherits") {
  using By = CallerRule::By;
  CHECK(upstream_of("'a:1'").caller.by == By::credentials);
  CHECK(upstream_of("{url: 'a:1', caller: Client-Address}").caller.by == By::client_address);
  for (const std::string off : {"none", "off", "false"})
    CHECK(upstream_of("{url: 'a:1', caller: " + off + "}").caller.by == By::none);
  const std::string file =
      "upstream: {url: 'a:1', caller: {header: X-Tenant}}\nroutes: [{upstream: {http2: true}}]";
  CHECK(load(file).routes.at(0).upstream->caller == CallerRule{By::header, "X-Tenant"});
  check_refused("upstream: {url: 'a:1', caller: X-Tenant}", "as in {header: X-Tenant}");
  check_refused("upstream: {url: 'a:1', caller: {}}", "needs a header");
  check_refused("upstream: {url: 'a:1', caller: {header: 'X Tenant'}}", "a header's name");
}

TEST_CASE("--upstream replaces the URLs and keeps the rest") {
  LoadOptions options = with_environment();
  options.upstream = "flag:1";
  const Upstream upstream = upstream_of("{url: ['a:1', 'b:1'], http2: true}", options);
  REQUIRE(upstream.endpoints.size() == 1);
  CHECK(upstream.endpoints[0].url == "http://flag:1");
  CHECK(upstream.http2 == Http2::always);
}

TEST_CASE("headers that would corrupt a request are refused") {
  const auto refused = [](const std::string& headers, const std::string& part) {
    check_refused("upstream: {url: 'a:1', headers: {" + headers + "}}", part);
  };
  refused(R"(A: "b\r\nC: d")", "line break");
  refused(R"(A: "b\0")", "control character");
  refused("'A B': c", "a header's name");
  refused("'': c", "a header's name");
  refused("Transfer-Encoding: chunked", "sets this header itself");
  refused("Host: null", "cannot be empty or removed");
  refused("A: 1, a: 2", "duplicate header");
  check_refused("upstream: {url: 'a:1', headers: {A: '${KEY}'}}", "line break",
                with_environment({{"KEY", "k\n"}}));
}

TEST_CASE("secrets appear in no description and no message") {
  const LoadOptions options = with_environment({{"KEY", "hunter2"}});
  const std::string description = described(R"(
upstream: {url: 'http://hunter2:hunter2@a', headers: {A: hunter2, B: '${KEY}'}}
routes:
  - match: {headers: {A: hunter2}}
    retry_config: {on_failure: {fallback: {response: {headers: {A: hunter2}, body: hunter2}}}}
  - retry_config: {on_failure: {fallback: {upstream: {url: 'http://u:hunter2@b', headers: {A: hunter2}}}}}
)",
                                            options);
  CHECK(description.find("hunter2") == std::string::npos);
  for (const std::string text :
       {"upstream: http://u:hunter2@@a", "upstream: ftp://u:hunter2@a", "listen: http://u:hunter2@a",
        "workers: http://u:hunter2@a", "workers: ${KEY}", "timeouts: {total: '${KEY}'}",
        "log: {level: '${KEY}'}", "routes: [{match: {regex: '(${KEY}'}}]",
        "upstream: {url: 'a:1', headers: 'A: hunter2'}", "upstream: {url: 'a:1', headers: ['A: hunter2']}",
        "upstream: {url: 'a:1', headers: {A:hunter2, A:hunter2}}", "upstream: {url: 'a:1', A:hunter2}",
        "upstream: {url: 'a:1', headers: {A: \"hunter2\\n\"}}",
        "upstream: {url: 'a:1', headers: {A: '${hunter2'}}"}) {
    const std::string said = messages(text, options);
    CHECK_MESSAGE((!said.empty() && said.find("hunter2") == std::string::npos), text, " gave ", said);
  }
}

TEST_CASE("certificates are found beside the configuration and checked once") {
  const TemporaryFolder folder;
  const auto certificate = folder.write("a.pem", "");
  const auto key = folder.write("b.pem", "");
  const auto path = folder.write("c.yaml", R"(
tls: &tls {cert_file: a.pem, key_file: b.pem}
upstream: {url: [https://a, 'unix:s'], tls: *tls}
)");
  LoadOptions options = with_environment();
  const Loaded loaded = load_file(path, options);
  REQUIRE(loaded.config);
  CHECK(loaded.config->tls->key_file == key);
  CHECK(loaded.config->routes[0].upstream->tls.cert_file == certificate);
  CHECK(loaded.config->routes[0].upstream->endpoints[1].address.unix_path == folder.write("s", ""));
  CHECK(loaded.files == std::vector{certificate, key});

  int checks = 0;
  options.check_certificates = [&checks](const UpstreamTls&) {
    return ++checks > 0 ? "no certificate in it" : "";
  };
  CHECK(load_file(path, options).diagnostics.at(0).text == path + ":2:1: tls: no certificate in it");
  CHECK(checks == 1);
  check_refused("tls: {cert_file: " + certificate + "}", "give both");
  check_refused("upstream: {url: https://a, tls: {ca_file: nonexistent}}", "cannot read \"nonexistent\"");
}

TEST_CASE("TLS settings that are unsafe or unused draw a warning") {
  check_warned("upstream: {url: https://a, tls: {verify: false}}", "pose as this upstream");
  check_warned("upstream: {url: http://a, tls: {server_name: b}}", "no effect");
}

}  // namespace
}  // namespace retry_proxy::config::testing
