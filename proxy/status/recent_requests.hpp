#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <vector>

#include "proxy/status/kept_request.hpp"
#include "proxy/telemetry/counters.hpp"

namespace retry_proxy::status {

// The last requests that were retried, failed, held or slow. All workers share it. Requests of one route with
// one result are a group, and the largest groups give way first, so that a storm pushes out only its own
// kind.
class RecentRequests {
 public:
  static constexpr std::size_t most_kept = 1'000;
  static constexpr std::size_t most_bytes = 1 << 20;

  struct Search {
    std::string_view text;    // a whole request id or trace id, or else part of those, a route or a path
    std::string_view result;  // empty for any
    std::size_t limit = 20;
  };

  // One worker's way in. It counts each request's result, but stores only the start of each second of a
  // storm, so that the rest cost no shared lock and no allocation.
  class Intake {
   public:
    static constexpr int most_of_a_group = 500;
    // Past this many, a group gets only its first two.
    static constexpr int most_of_all = 1'000;

    explicit Intake(RecentRequests& store) : store_(&store) {}
    void operator()(const RequestHead& request, const RequestRecord& record, RouteCounters& counters,
                    TimePoint now);

   private:
    RecentRequests* store_;
    TimePoint second_ends_;
    int taken_ = 0;
    std::array<std::uint16_t, 256> taken_by_group_{};
  };

  // Returns the JSON of /status/requests. Where more match than the limit, each group has an equal share.
  std::string find(const Search& search) const;

 private:
  struct Entry {
    std::shared_ptr<const KeptRequest> request;
    std::uint64_t number = 0;
    std::size_t group = 0;
    TimePoint ended;
  };

  void add(Entry entry);
  // Keeps the newest of each group, then the second newest of each, and so on. Those that ended before
  // `stale` come last.
  static void thin_out(std::vector<Entry>& entries, std::size_t count, std::size_t bytes, TimePoint stale);

  mutable std::mutex mutex_;
  std::vector<Entry> entries_;  // oldest first
  std::size_t bytes_ = 0;
  std::uint64_t added_ = 0;
};

}  // namespace retry_proxy::status
