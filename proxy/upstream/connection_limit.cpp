#include "proxy/upstream/connection_limit.hpp"

#include <cassert>
#include <utility>

namespace retry_proxy {
namespace {

// Handing room over costs a new connection, so it is done only for a request that is this much older.
constexpr Duration head_start{100};

}  // namespace

void ConnectionLimit::set(std::size_t most) {
  const std::lock_guard lock(mutex_);
  if (most_() == most) return;
  most_ = [most] { return most; };
  wake_members();
}

void ConnectionLimit::join(Member& member) {
  const std::lock_guard lock(mutex_);
  members_.push_back(&member);
}

void ConnectionLimit::leave(Member& member) {
  const std::lock_guard lock(mutex_);
  std::erase(members_, &member);
  if (member.waiting_since == never) return;
  --members_waiting_;
  wake_members();
}

ConnectionLimit::Slot ConnectionLimit::take(const Member& member, TimePoint waiting_since,
                                            std::size_t grace) {
  const std::lock_guard lock(mutex_);
  const std::size_t most = most_();
  const Member* rival = most == SIZE_MAX ? nullptr : longest_waiting(&member);
  if (open_ >= most && open_ - most >= grace) return nullptr;
  if (grace == 0 && rival != nullptr && rival->waiting_since < waiting_since) return nullptr;
  Slot slot = count(open_);
  // The rival may have been woken for this very room, and now needs a connection closed for it.
  if (rival != nullptr) wake_members();
  return slot;
}

bool ConnectionLimit::review(Member& member, TimePoint waiting_since, bool has_spare) {
  const std::lock_guard lock(mutex_);
  member.has_spare = has_spare;
  if (member.waiting_since != never) --members_waiting_;
  if (waiting_since != never) ++members_waiting_;
  if (std::exchange(member.waiting_since, waiting_since) != waiting_since) wake_members();
  const Member* rival = longest_waiting(&member);
  const bool is_needed = rival != nullptr && rival->waiting_since + head_start < waiting_since;
  return has_spare && open_ - closing_ + (is_needed ? 1 : 0) > most_();
}

ConnectionLimit::Slot ConnectionLimit::promise_room() {
  const std::lock_guard lock(mutex_);
  return count(closing_);
}

std::size_t ConnectionLimit::call_in_excess() {
  const std::lock_guard lock(mutex_);
  const std::size_t most = most_();
  if (open_ - closing_ > most) wake_members();
  return open_ - std::min(open_, most);
}

std::size_t ConnectionLimit::open() {
  const std::lock_guard lock(mutex_);
  return open_;
}

ConnectionLimit::Slot ConnectionLimit::count(std::size_t& counter) {
  ++counter;
  return {&counter, [this](std::size_t* counted) {
            const std::lock_guard lock(mutex_);
            assert(*counted > 0);
            --*counted;
            if (most_() != SIZE_MAX && longest_waiting() != nullptr) wake_members();
          }};
}

ConnectionLimit::Member* ConnectionLimit::longest_waiting(const Member* except) const {
  if (members_waiting_ == 0) return nullptr;
  Member* longest = nullptr;
  for (Member* member : members_) {
    if (member != except && member->waiting_since < (longest != nullptr ? longest->waiting_since : never))
      longest = member;
  }
  return longest;
}

void ConnectionLimit::wake_members() const {
  const Member* next = open_ < most_() ? longest_waiting() : nullptr;
  for (const Member* member : members_) {
    if (member == next || member->has_spare) member->wake();
  }
}

}  // namespace retry_proxy
