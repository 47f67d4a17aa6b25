#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "config/config.hpp"
#include "proxy/message/head.hpp"

// Chooses the route for a request, and guards against paths that would lead out of it.
namespace retry_proxy {

// Finds the first route in file order that takes a request, without trying each in turn.
class Router {
 public:
  // The routes must outlive the router.
  explicit Router(std::span<const config::Route> routes);

  // The index of the first match at or after `from`. The target's dot segments must be resolved.
  std::optional<std::size_t> find(const RequestHead& request, std::size_t from = 0) const;
  // The route that `on_failure: continue` leads to from this one.
  std::optional<std::size_t> find_after(std::size_t route, const RequestHead& request) const;

 private:
  // Routes are filed under their path or prefix, and each list is in file order. The keys point into the
  // routes.
  struct PathIndex {
    std::unordered_map<std::string_view, std::vector<std::size_t>> routes;
    std::size_t longest_key = 0;
  };

  std::span<const config::Route> routes_;
  std::unordered_map<std::string_view, PathIndex> by_host_;
  PathIndex any_host_;
};

// Whether an upstream could read the path as leading out of what the route matches, or out of a base path.
bool could_escape(const config::Route& route, std::string_view path);

inline constexpr Refusal escaping_path{400, "the path hides a .. segment, which could lead out of its route"};

}  // namespace retry_proxy
