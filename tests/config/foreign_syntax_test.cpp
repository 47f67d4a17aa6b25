#include "tests/config/loading.hpp"

namespace retry_proxy::config::testing {
namespace {

std::string with_request_header(const std::string& line) {
  return "upstream:\n  url: http://a\n  headers:\n    " + line;
}

std::string with_fallback(const std::string& keys) {
  return "retry_config:\n  on_failure:\n    fallback:\n      " + keys;
}

TEST_CASE("another proxy's variable in a request header is named, with its line and what to do") {
  for (const auto& [line, part] : std::initializer_list<std::pair<const char*, const char*>>{
           {"X-Real-IP: $remote_addr",
            "f.yaml:4:16: warning: upstream.headers.X-Real-IP: nginx's $remote_addr"},
           {"X-Forwarded-For: $proxy_add_x_forwarded_for", "adds the client's address to X-Forwarded-For"},
           {"Host: $host", "preserve_host: true"},
           {"Host: $HTTP_HOST", "preserve_host: true"},
           {"Host: $host:$server_port", "$host is not filled in"},
           {"Host: $proxy_host", "the upstream's by default"},
           {"X-Proto: $scheme", "adds X-Forwarded-Proto"},
           {"X-Upgrade: $http_upgrade", "upgrades need no setting"},
           {"X-Agent: $http_user_agent", "$http_user_agent is not filled in here; remove this header"},
           {"Authorization: Bearer $cookie_token", "$cookie_... is"},
           {"Forwarded: for=$remote_addr;proto=https", "$remote_addr"},
           {"X-Request-Id: $request_id", "write a fixed value"},
           {"X-Original: https://a.test$request_uri", "$request_uri"},
           {"X-User: $1", "nginx's $1"},
           {"X-Path: /v2/$1/x", "nginx's $1"},
           {"X-Client: $${remote_addr}", "${remote_addr}"},
           {"Authorization: Bearer $API_KEY", "write ${NAME}"},
           {"X-Client: '%DOWNSTREAM_REMOTE_ADDRESS%'", "Envoy's %DOWNSTREAM_REMOTE_ADDRESS%"},
           {"X-Id: '%REQ(x-id)%'", "Envoy's %REQ%"},
           {"X-Client: '%[src]'", "HAProxy's %[src]"},
           {"X-Id: '%[req.hdr(x-id)]'", "HAProxy's %[req.hdr]"},
           {"X-Client: '{remote_host}'", "Caddy's {remote_host}"},
           {"Host: '{host}'", "preserve_host: true"},
           {"X-Id: '{http.request.header.X-Id}'", "Caddy's"},
           {"X-Proto: $forwarded_proto", "an nginx variable is not filled in"},
           {"Accept-Encoding: ''", "write null to remove it"},
           {"X-Env: production;", "the \";\" at its end"}}) {
    check_warned(with_request_header(line), part);
  }
}

TEST_CASE("so is one in a URL, a fixed response, a match or a health check") {
  check_warned("upstream: http://a/$request_uri", "put after the URL's path");
  check_warned("routes: [{upstream: {url: ['http://a', 'http://b/v2/$1']}}]",
               "routes[0].upstream.url[1]: nginx's $1");
  check_warned("upstream: http://a/v2;", "remove it");
  check_warned("upstream: {url: http://a, health_check: /$uri}", "write a fixed value");
  check_warned("routes: [{match: {host: _}}]", "leave host out");
  check_warned("routes: [{match: {regex: '~* [.]png$'}}]", "nginx's ~");
  check_warned("routes: [{match: {prefix: /api;}}]", "remove it");
  check_warned("routes: [{match: {headers: {X-Host: $host}}}]", "the exact text to match");
  check_warned(with_fallback("upstream: http://b/$1"), "strip_prefix");
  check_warned(with_fallback("response: {headers: {Location: 'https://$host$request_uri'}}"),
               "the same for every");
  check_warned(with_fallback(R"(response: {body: '{"ip":"$remote_addr"}'})"), "$remote_addr");
  check_warned("x-up: &up {url: http://a, headers: {A: $host}}\nupstream: *up\nroutes: [{upstream: *up}]",
               ":1:");
}

TEST_CASE("a value that is refused anyway also gets the advice") {
  for (const auto& [text, part] : std::initializer_list<std::pair<std::string, const char*>>{
           {with_request_header("X-Real-IP: ${remote_addr}"), "nginx's ${remote_addr}"},
           {with_request_header("Upgrade: $http_upgrade"), "upgrades need no setting"},
           {"upstream: http://$host", "write a fixed URL"},
           {"upstream: 'http://unix:/a.sock:/'", "as unix:/path"},
           {"upstream: b:80 weight=3", "no parameters"},
           {"listen: 8080;", "the \";\" at its end"}}) {
    CHECK_FALSE(load_text(text, "f.yaml", with_environment()).config);
    CHECK_MESSAGE(messages(text).find(part) != std::string::npos, messages(text));
  }
}

TEST_CASE("what only looks like another proxy's syntax gets no warning") {
  const LoadOptions options = with_environment({{"SECRET", "$remote_addr;"}, {"host", "a.test"}});
  for (const char* line : {"X-Price: $1",
                           "X-Limit: $5",
                           "X-Limit: $1.50",
                           "X-Note: from $1 a day, or $5/$9",
                           "X-Currency: US$",
                           "X-Hash: $2b$12$uri.N9qo8uLOickgx2ZMRZoMye",
                           "X-Hash: $1$host$qjXMvbEw8oaL.CzflDtaK/",
                           "X-Hash: bob:$apr1$args$x",
                           "X-Api-Key: my$host",
                           "X-Api-Key: $ECRET9",
                           "X-Query: $filter=a&$top=1",
                           "X-Thing: $hostile",
                           "X-Api-Key: $my_secret",
                           "X-Gone: null",
                           "X-Secret: ${SECRET}",
                           "X-Host: ${host}",
                           "X-Text: 100%25%20%DE%AD",
                           "Link: <https://{host}/a{?uri}>",
                           "Cookie: a=1;",
                           "Content-Security-Policy: default-src 'self';",
                           "Accept: a/b; q=1;",
                           "Command: ls"}) {
    CHECK(messages(with_request_header(line), options) == "");
  }
  for (const std::string& text :
       {std::string("upstream: 'http://a/odata/$metadata/$batch'"),
        std::string("upstream: 'http://u:p$host@a'"), std::string("routes: [{match: {regex: '^/$uri;'}}]"),
        std::string("x-unused: $host;"),
        std::string("retry_config: {retry_on: [{pattern: '$host;'}], stream: {error: 'a;'}}"),
        with_fallback("command: echo /$1 $host ${remote_addr};"),
        with_fallback(R"(response: {body: '{"$ref": "{host}", "price": "$1"};'})"),
        with_fallback(R"(response: {body: "#!/bin/sh\necho $host"})")}) {
    CHECK(messages(text, options) == "");
  }
}

TEST_CASE("a warning repeats nothing of a value but the variable") {
  for (const std::string& text :
       {with_request_header("Authorization: Bearer HUNTER;"), with_request_header("X-A: HUNTER $host HUNTER"),
        with_request_header("Authorization: $HUNTER_KEY"), with_request_header("X-A: $http_HUNTER2"),
        with_request_header("X-Token: $ssl_HUNTER"), std::string("upstream: 'http://u:HUNTER@a/$uri'")}) {
    const std::string said = to_lower(messages(text));
    CHECK_MESSAGE(said.find("warning") != std::string::npos, text);
    CHECK_MESSAGE(said.find("hunter") == std::string::npos, said);
  }
}

}  // namespace
}  // namespace retry_proxy::config::testing
