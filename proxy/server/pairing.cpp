#include "proxy/server/pairing.hpp"

#include <algorithm>
#include <cstdint>
#include <map>
#include <string_view>

namespace retry_proxy {

std::vector<std::optional<std::size_t>> pair_up(const std::vector<Keys>& olds,
                                                const std::vector<Keys>& news) {
  std::multimap<std::string_view, std::size_t> index;
  for (std::size_t old = 0; old < olds.size(); ++old) {
    for (const std::string& key : olds[old]) index.emplace(key, old);
  }
  std::vector<std::optional<std::size_t>> pairs(news.size());
  std::vector<bool> is_taken(olds.size());
  for (const std::size_t most_keys : {std::size_t{1}, std::size_t{2}, SIZE_MAX}) {
    for (std::size_t i = 0; i < news.size(); ++i) {
      for (std::size_t key = 0; !pairs[i] && key < std::min(most_keys, news[i].size()); ++key) {
        auto [found, end] = index.equal_range(news[i][key]);
        while (found != end && is_taken[found->second]) found = index.erase(found);
        if (found != end) is_taken[pairs[i].emplace(found->second)] = true;
      }
    }
  }
  return pairs;
}

}  // namespace retry_proxy
