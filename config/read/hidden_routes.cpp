#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "config/read/blocks.hpp"

// A route hides a later one if each of its conditions follows from the later one's. To avoid comparing every
// pair, each route is filed under its rarest condition. Reaching a bound below can only lose a warning.
namespace retry_proxy::config {
namespace {

constexpr std::size_t most_filed_together = 64;
constexpr std::size_t most_segments = 32;

using Conditions = std::set<std::string>;

// Methods are not among the conditions, because a request needs only one of them.
Conditions conditions_of(const Match& match) {
  Conditions conditions{"prefix " + match.prefix};
  if (!match.path.empty()) conditions.insert("path " + match.path);
  if (match.regex) conditions.insert("regex " + match.regex->source());
  if (!match.host.empty()) conditions.insert("host " + match.host);
  for (const Header& header : match.headers)
    conditions.insert("header " + to_lower(header.name) + ' ' + header.value);
  return conditions;
}

// Every condition that holds whenever the match does, such as each shorter prefix and each wider host.
Conditions consequences_of(const Match& match) {
  Conditions conditions = conditions_of(match);
  const std::string path = (match.path.empty() ? match.prefix : match.path) + '/';
  std::size_t end = 0;
  for (std::size_t i = 0; i <= most_segments && end != std::string::npos; ++i) {
    conditions.insert("prefix " + path.substr(0, end));
    end = path.find('/', end + 1);
  }
  for (const std::string& host : {match.host, std::string(without_port(match.host))}) {
    conditions.insert("host " + host);
    for (auto dot = host.find('.'); dot != std::string::npos; dot = host.find('.', dot + 1))
      conditions.insert("host *" + host.substr(dot));
  }
  return conditions;
}

struct Earlier {
  std::size_t index;
  Conditions conditions;
  Conditions methods;
};

using Filed = std::unordered_map<std::string, std::vector<Earlier>>;

bool all_in(const Conditions& few, const Conditions& many) {
  return std::ranges::all_of(few, [&](const std::string& one) { return many.contains(one); });
}

std::optional<std::size_t> find_hiding(const Match& match, const Conditions& methods, const Filed& filed) {
  const Conditions consequences = consequences_of(match);
  for (const std::string& condition : consequences) {
    if (!filed.contains(condition)) continue;
    for (const Earlier& earlier : filed.at(condition)) {
      if (!all_in(earlier.conditions, consequences)) continue;
      if (earlier.methods.empty() || (!methods.empty() && all_in(methods, earlier.methods)))
        return earlier.index;
    }
  }
  return std::nullopt;
}

}  // namespace

void warn_of_hidden_routes(const std::vector<Route>& routes, const std::vector<Value>& places) {
  assert(routes.size() == places.size());
  Filed filed;
  std::unordered_map<std::string, std::size_t> uses;
  for (std::size_t i = 0; i < routes.size(); ++i) {
    const Match& match = routes[i].match;
    const Conditions methods(match.methods.begin(), match.methods.end());
    if (const auto hiding = find_hiding(match, methods, filed)) {
      places[i].warn(fmt::format(
          "route {} is never reached: the earlier route {} on line {} hides it; put this one first",
          in_quotes(routes[i].name), in_quotes(routes[*hiding].name), places[*hiding].position().line));
      continue;
    }
    // A route that continues hands its failures on, so the ones behind it are reached.
    if (std::holds_alternative<ContinueOnFailure>(routes[i].on_failure)) continue;
    Conditions conditions = conditions_of(match);
    for (const std::string& condition : conditions) ++uses[condition];
    auto& together =
        filed[*std::ranges::min_element(conditions, {}, [&](const auto& one) { return uses[one]; })];
    if (together.size() < most_filed_together) together.push_back({i, std::move(conditions), methods});
  }
}

}  // namespace retry_proxy::config
