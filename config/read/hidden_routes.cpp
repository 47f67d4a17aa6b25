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

// Methods are compared apart, as they are alternatives.
Conditions conditions_of(const Match& match) {
  Conditions conditions{"prefix " + match.prefix};
  if (!match.path.empty()) conditions.insert("path " + match.path);
  if (match.regex) conditions.insert("regex " + match.regex->source());
  if (!match.host.empty()) conditions.insert("host " + match.host);
  for (const Header& header : match.headers)
    conditions.insert("header " + to_lower(header.name) + ' ' + header.value);
  return conditions;
}

void add_wider_hosts(std::string_view host, Conditions& conditions) {
  conditions.insert("host " + std::string(host));
  for (auto dot = host.find('.'); dot != std::string_view::npos; dot = host.find('.', dot + 1)) {
    conditions.insert("host *" + std::string(host.substr(dot)));
  }
}

Conditions consequences_of(const Match& match) {
  Conditions conditions = conditions_of(match);
  const std::string path = (match.path.empty() ? match.prefix : match.path) + '/';
  std::size_t end = 0;
  for (std::size_t i = 0; i <= most_segments && end != std::string::npos; ++i) {
    conditions.insert("prefix " + path.substr(0, end));
    end = path.find('/', end + 1);
  }
  if (!match.host.empty()) {
    add_wider_hosts(match.host, conditions);
    add_wider_hosts(without_port(match.host), conditions);
  }
  return conditions;
}

struct Earlier {
  std::size_t index;
  Conditions conditions;
  Conditions methods;
};

bool covers(const Earlier& earlier, const Conditions& consequences, const Conditions& methods) {
  const auto all_in = [](const Conditions& few, const Conditions& many) {
    return std::ranges::all_of(few, [&](const std::string& one) { return many.contains(one); });
  };
  return all_in(earlier.conditions, consequences) &&
         (earlier.methods.empty() || (!methods.empty() && all_in(methods, earlier.methods)));
}

class EarlierRoutes {
 public:
  std::optional<std::size_t> find_hiding(const Match& match) const {
    const Conditions consequences = consequences_of(match);
    const Conditions methods(match.methods.begin(), match.methods.end());
    for (const std::string& condition : consequences) {
      const auto found = filed_.find(condition);
      if (found == filed_.end()) continue;
      for (const Earlier& earlier : found->second) {
        if (covers(earlier, consequences, methods)) return earlier.index;
      }
    }
    return std::nullopt;
  }

  void add(std::size_t index, const Match& match) {
    Conditions conditions = conditions_of(match);
    for (const std::string& condition : conditions) ++uses_[condition];
    auto& drawer =
        filed_[*std::ranges::min_element(conditions, {}, [this](const auto& one) { return uses_[one]; })];
    if (drawer.size() < most_filed_together) {
      drawer.push_back({index, std::move(conditions), {match.methods.begin(), match.methods.end()}});
    }
  }

 private:
  std::unordered_map<std::string, std::vector<Earlier>> filed_;
  std::unordered_map<std::string, std::size_t> uses_;
};

}  // namespace

std::vector<std::optional<std::size_t>> find_hiding_routes(std::span<const Route> routes) {
  std::vector<std::optional<std::size_t>> hiding(routes.size());
  EarlierRoutes earlier;
  for (std::size_t i = 0; i < routes.size(); ++i) {
    hiding[i] = earlier.find_hiding(routes[i].match);
    // A route that continues hands its failures on, so the ones behind it are reached.
    const bool continues = std::holds_alternative<ContinueOnFailure>(routes[i].on_failure);
    if (!hiding[i] && !continues) earlier.add(i, routes[i].match);
  }
  return hiding;
}

}  // namespace retry_proxy::config
