#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "policies/time.hpp"

namespace retry_proxy {

// Bounds the connections of the pools of all workers: those to one URL under max_connections, or all of them
// under the budget of descriptors. A connection belongs to one pool for life, so a pool gets room from
// another only by having it close one. Connections are counted even with no limit, so that a limit which a
// reload brings in holds at once.
class ConnectionLimit {
 public:
  // What the limit knows of one pool. Only the limit reads or writes it between join() and leave().
  struct Member {
    // Asks the pool to call review(). It runs on any thread, under the lock, so it may only post a message.
    std::function<void()> wake;
    TimePoint waiting_since = never;  // of its oldest request that needs a connection
    bool has_spare = true;            // it may have a connection that it could close
  };
  // Counts for as long as it lives, which must not be longer than the limit.
  using Slot = std::shared_ptr<void>;

  explicit ConnectionLimit(std::size_t most) : most_([most] { return most; }) {}
  // A limit that moves. Nobody is woken when it does.
  explicit ConnectionLimit(std::function<std::size_t()> most) : most_(std::move(most)) {}
  // SIZE_MAX is no limit.
  void set(std::size_t most);
  void join(Member& member);
  void leave(Member& member);

  // Room for one connection, or null if there is none or another pool's request has waited longer. With
  // `grace` it waits for nobody, and may go that far past the limit.
  Slot take(const Member& member, TimePoint waiting_since, std::size_t grace = 0);
  // Takes note of how a pool stands, and returns whether it should close a connection.
  bool review(Member& member, TimePoint waiting_since, bool has_spare);
  // Marks one connection as closing, so that no other is closed for the same request.
  Slot promise_room();
  // Returns how many connections are past the limit, and asks the pools to close that many.
  std::size_t call_in_excess();

  // These are only for the metrics. `queued` counts the attempts that wait for room.
  std::size_t open();
  std::atomic<std::size_t>& queued() { return queued_; }

 private:
  Slot count(std::size_t& counter);
  Member* longest_waiting(const Member* except = nullptr) const;
  void wake_members() const;

  std::mutex mutex_;
  std::function<std::size_t()> most_;
  std::size_t open_ = 0;
  std::size_t closing_ = 0;  // of the open ones
  std::vector<Member*> members_;
  std::size_t members_waiting_ = 0;
  std::atomic<std::size_t> queued_ = 0;
};

}  // namespace retry_proxy
