#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policies/admission/caller.hpp"
#include "policies/quota/caller_news.hpp"

namespace retry_proxy {

// What one member of a fleet posts in a round. Upstreams, routes and callers appear only as hashes.
struct Bulletin {
  // Of callers, and again of pauses.
  static constexpr std::size_t most_entries = 1'000;

  struct CallerEntry {
    std::uint64_t upstream = 0;
    Scope caller = whole_route;
    CallerNews news;
    std::optional<double> phase;  // of the caller's turns, as the next round begins
  };
  struct PauseEntry {
    std::uint64_t route = 0;
    Scope scope = whole_route;
    TimePoint until;
  };

  std::uint64_t member = 0;
  std::vector<CallerEntry> callers;
  std::vector<PauseEntry> pauses;
};

// Times are written as distances from the round's beginning, so members need no common clock.
std::string encode(const Bulletin& bulletin, TimePoint round_begins);
// Gives nothing for another version's bulletin, or a damaged one.
std::optional<Bulletin> decode(std::string_view bytes, TimePoint round_begins);

}  // namespace retry_proxy
