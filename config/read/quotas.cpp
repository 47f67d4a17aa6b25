#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "config/quota_key.hpp"
#include "config/read/blocks.hpp"

// The keys of `rate_limit` and of `fleet`, and the checks that concern them across routes.
namespace retry_proxy::config {
namespace {

std::optional<Rate> read_rate(const Value& value) {
  const auto text = value.text();
  if (!text) return std::nullopt;
  if (const auto rate = parse_rate(*text)) return value.accept(*rate);
  if (parse_typed_number(*text) > 0.0) {
    return value.error(
        fmt::format("a rate needs a period, as in {0}/s or {0}/min", printable(value.node()->text)));
  }
  return value.expected("a rate such as 20/s or 1200/min, or auto");
}

std::optional<Store> read_store(const Value& value) {
  const auto text = value.text();
  return text ? value.accept(parse_store(*text)) : std::nullopt;
}

const Type<Rate> rate_type{{"rate"}, read_rate, type::as_text(format_rate)};
// Store::url holds no user or password, so it is safe to show.
const Type<Store> store_type{{"text"}, read_store, type::as_text(&Store::url)};

// A burst that a route only inherits goes with the stated rate that it belonged to.
void keep_burst_to_stated_rates(const Section& section, RateLimitSettings& limit) {
  if (limit.rate) return;
  const bool is_rate_bad = section["rate"] && !section["rate"].says("auto");
  if (section["burst"] && limit.burst != 1 && !is_rate_bad)
    section["burst"].error("applies only to a stated rate; write one, as in rate: 20/s, or remove burst");
  limit.burst = 1;
}

void check_store(const Section& section, Fleet& fleet) {
  if (!section["url"]) section.value().error("needs a url, as in {url: \"redis://valkey:6379\"}");
  if (section["tls"] && !fleet.store.url.empty() && !fleet.store.tls)
    section["tls"].warn("has no effect, as the URL does not start with rediss://");
}

// clang-format off
const Table<RateLimitSettings> rate_limit_keys{"rate_limit", "under upstream.rate_limit", {
  {"rate", &RateLimitSettings::rate, type::optional(rate_type, "auto"),
   "Most attempts of each caller, as in 20/s or 1200/min. auto learns it from headers and refusals."},
  {"burst", &RateLimitSettings::burst, type::whole_number(1),
   "Attempts that may go at once after a quiet time. Only for a stated rate.", keep_burst_to_stated_rates},
  {"max_wait", &RateLimitSettings::max_wait, type::duration, "How long a request may wait for its turn."},
  {"max_queued", &RateLimitSettings::max_queued, type::whole_number<std::size_t>(0),
   "Most requests that wait."}}};

const Table<Fleet> fleet_keys{"fleet", "under fleet", {
  {"url", &Fleet::store, store_type,
   "The Valkey or Redis server: redis://[user:password@]host[:port][/db], or rediss:// for TLS.", check_store},
  {"name", &Fleet::name, type::text, "Proxies with the same store and name share their quotas and pauses."},
  {"tls", &Fleet::tls, client_tls_type(), "Certificates for a rediss URL."}}};
// clang-format on

bool wait_alike(const RateLimitSettings& one, const RateLimitSettings& other) {
  return one.burst == other.burst && one.max_wait == other.max_wait && one.max_queued == other.max_queued;
}

}  // namespace

Type<std::optional<RateLimitSettings>> rate_limit_type() {
  return type::block_or_off(rate_limit_keys, Bare::first_key);
}

Type<std::optional<Fleet>> fleet_type() {
  return type::showing_tls_if(type::block_or_off(fleet_keys, Bare::first_key),
                              [](const Fleet& fleet) { return fleet.store.tls; });
}

void warn_of_quotas(const Section& file, const Config& config) {
  struct First {
    const Route* route;
    const RateLimitSettings* limit;
    bool is_disputed = false;
  };
  const std::vector<Value> places = file["routes"].items();
  std::map<QuotaKey, First> firsts;
  for (std::size_t i = 0; i < config.routes.size(); ++i) {
    const Route& route = config.routes[i];
    for (const Upstream* upstream : {route.upstream.get(), route.fallback_upstream()}) {
      if (upstream == nullptr || !upstream->rate_limit) continue;
      const RateLimitSettings& limit = *upstream->rate_limit;
      First& first = firsts.try_emplace(quota_key_of(*upstream), First{&route, &limit}).first->second;
      if (wait_alike(*first.limit, limit) || std::exchange(first.is_disputed, true)) continue;
      (route.is_default ? file["upstream"] : places[i])
          .warn(fmt::format("shares its rate_limit with route {}, whose burst, max_wait and max_queued apply",
                            in_quotes(first.route->name)));
    }
  }
  if (config.fleet && firsts.empty() && std::ranges::none_of(config.routes, &Route::holds_requests))
    file["fleet"].warn("has no effect, as no route has upstream.rate_limit or when_open: hold");
}

}  // namespace retry_proxy::config
