#include "proxy/net/name_book.hpp"

#include <system_error>
#include <thread>
#include <utility>

namespace retry_proxy {
namespace {

// A few lookups may follow each other at once, so that a request's own retries see a name that has just
// changed. After that, failures of the name or of its addresses must not become a flood of lookups.
constexpr Duration between_lookups{1'000};
constexpr int lookups_in_a_burst = 5;

}  // namespace

Lookup Name::last_known() const {
  const std::lock_guard lock(mutex_);
  return last_;
}

std::optional<Name::Answer> Name::ask(TimePoint now, TimePoint doubted_at, Listener listener) {
  std::unique_lock lock(mutex_);
  const bool is_under_way = !listeners_.empty();
  if (!is_under_way) {
    if (last_.error.empty() && asked_at_ > doubted_at && now < asked_at_ + lifetime)
      return Answer{last_, asked_at_ + lifetime};
    if (now < next_turn_) return Answer{last_, next_turn_};
    asked_at_ = now;
    next_turn_ = std::max(next_turn_, now - (lookups_in_a_burst - 1) * between_lookups) + between_lookups;
  }
  listeners_.push_back(std::move(listener));
  lock.unlock();
  if (!is_under_way) begin_lookup();
  return std::nullopt;
}

void Name::begin_lookup() {
  try {
    std::thread([self = shared_from_this()] { self->finish_lookup(self->resolver_(self->host_)); }).detach();
  } catch (const std::system_error& error) {
    finish_lookup({.error = error.what()});
  }
}

void Name::finish_lookup(Lookup lookup) {
  std::unique_lock lock(mutex_);
  // A resolver that is down says nothing about where the service is.
  if (lookup.addresses.empty() && !lookup.name_unknown) lookup.addresses = last_.addresses;
  last_ = lookup;
  const std::vector<Listener> listeners = std::exchange(listeners_, {});
  lock.unlock();
  for (const Listener& listener : listeners) listener(lookup);
}

std::shared_ptr<Name> NameBook::find(const std::string& host) {
  const std::lock_guard lock(mutex_);
  if (auto known = names_[host].lock()) return known;
  std::erase_if(names_, [](const auto& entry) { return entry.second.expired(); });
  auto name = std::make_shared<Name>(host, resolver_);
  names_[host] = name;
  return name;
}

}  // namespace retry_proxy
