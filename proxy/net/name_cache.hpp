#pragma once

#include "proxy/net/name_book.hpp"
#include "proxy/net/task.hpp"

namespace retry_proxy {

// One loop's view of a name. It takes no lock while its answer is fresh, and requests that need a new one
// wait for it together.
class NameCache {
 public:
  using Listener = std::function<void(const Lookup&)>;

  // The listener is told at once of any addresses that the process already knows.
  NameCache(Loop& loop, std::shared_ptr<Name> name, std::uint16_t port, Listener on_answer);

  // Whether the last answer is fresh enough for a request that began at `since`. If not, this looks the name
  // up and wakes the place's task later. With addresses to fall back on, a slow lookup is awaited only
  // briefly.
  bool is_current_or_wait(WaitList::Place& place, TimePoint since);
  // Looks the name up, with nobody waiting for the answer.
  void refresh_if_stale();
  // The addresses have failed, so the service may have moved.
  void expire();

 private:
  void finish_lookup(const Lookup& lookup);
  void take_last_known();
  void take(Lookup lookup);

  Loop& loop_;
  std::shared_ptr<Name> name_;
  std::uint16_t port_;
  Listener on_answer_;
  WaitList waiting_;
  // Lets an answer find out that the cache is gone.
  std::shared_ptr<NameCache*> self_ = std::make_shared<NameCache*>(this);
  Timeout patience_;  // with a lookup; unlimited while there is no address to fall back on
  TimePoint fresh_until_;
  TimePoint doubted_at_;
  TimePoint answered_at_;
  TimePoint asked_at_ = never;
};

}  // namespace retry_proxy
