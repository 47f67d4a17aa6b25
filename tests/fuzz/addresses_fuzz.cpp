#include "proxy/exchange/address_fields.hpp"
#include "proxy/routing/path.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace retry_proxy::fuzz::addresses_fuzz {
namespace {

config::Route make_route(const std::string& prefix, bool strip_prefix, const std::string& base_path) {
  config::Upstream upstream;
  upstream.endpoints = {{.address = {"app", 80}, .authority = "app", .base_path = base_path},
                        {.address = {"two", 81}, .authority = "two:81", .base_path = "/v3"}};
  return {.name = prefix,
          .match = {.prefix = prefix},
          .upstream = std::make_shared<config::Upstream>(std::move(upstream)),
          .strip_prefix = strip_prefix};
}

void check_passage(const Passage& passage, std::string_view value) {
  Fields fields;
  for (const char* name : {"Location", "X-Other", "Link", "Refresh", "Set-Cookie", "WWW-Authenticate"})
    fields.add(name, value);
  rewrite_addresses(fields, passage);
  require(fields.size() == 6, "no field comes or goes");
  require(*fields.find("X-Other") == value || value.starts_with("http"),
          "other fields stay, unless they are a URL");
  for (const Field field : fields) require(fits_on_a_line(field.value), "a value stays one line");
  require(fields.find("Set-Cookie")->starts_with(value.substr(0, value.find(';'))),
          "a cookie keeps its value");

  const std::string_view location = *fields.find("Location");
  if (location == value) return;
  const UrlParts before(value);
  const UrlParts after(location);
  require(after.origin.empty() || after.authority == "proxy" || after.origin == before.origin,
          "a turned address names no new host but the proxy");
  require(!after.origin.empty() || (location.starts_with('/') && !location.starts_with("/\\")),
          "a turned path stays a path");
  require_same(after.rest, before.rest, "the query and the fragment stay");
  if (passage.request.fields.contains("X-Forwarded-Prefix")) return;
  // A URL may be turned to another route.
  require(is_under(after.path, passage.route.match.prefix) || !passage.route.strip_prefix ||
              !before.origin.empty(),
          "a turned path is on the route");
}

// The input's lines are the rest of the request's path, its X-Forwarded-Prefix, and a field's value.
void check(std::string_view text) {
  static const std::vector<config::Route> routes{
      make_route("/shop", true, "/v2"), make_route("/bare", true, ""), make_route("/kept", false, ""),
      make_route("", false, "/v2")};
  static const Router router(routes);
  const std::string_view page = next_item(text, '\n');
  const std::string_view outer_prefix = next_item(text, '\n');
  if (!fits_on_a_line(page) || !fits_on_a_line(outer_prefix) || !fits_on_a_line(text)) return;
  for (const config::Route& route : routes) {
    RequestHead request{{}, "GET", route.match.prefix + std::string(page), "proxy"};
    remove_dot_segments(request.target);
    if (find_fault(request) || !is_under(request.path(), route.match.prefix)) continue;
    if (!outer_prefix.empty()) request.fields.add("X-Forwarded-Prefix", outer_prefix);
    check_passage({request, route, *route.upstream, route.upstream->endpoints.front(), router, routes},
                  trim(text));
  }
}

const Fuzzer fuzzer("addresses", check);

}  // namespace
}  // namespace retry_proxy::fuzz::addresses_fuzz
