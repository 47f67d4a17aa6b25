#include "proxy/net/name_cache.hpp"

namespace retry_proxy {
namespace {

constexpr Duration patience_with_old_addresses{250};

}  // namespace

NameCache::NameCache(Loop& loop, std::shared_ptr<Name> name, std::uint16_t port, Listener on_answer)
    : loop_(loop), name_(std::move(name)), port_(port), on_answer_(std::move(on_answer)) {
  take_last_known();
}

bool NameCache::is_current_or_wait(WaitList::Place& place, TimePoint since) {
  if (loop_.now() < fresh_until_ || answered_at_ > since) return true;
  refresh_if_stale();
  if (asked_at_ == never || place.task.reached_or_wake_at(expiry(asked_at_, patience_))) return true;
  waiting_.join(place);
  return false;
}

void NameCache::refresh_if_stale() {
  if (loop_.now() < fresh_until_ || asked_at_ != never) return;
  const auto deliver = [mailbox = loop_.mailbox(), cache = std::weak_ptr(self_)](const Lookup& lookup) {
    mailbox->post([cache, lookup] {
      if (const auto self = cache.lock()) (*self)->finish_lookup(lookup);
    });
  };
  if (auto answer = name_->ask(loop_.now(), doubted_at_, deliver)) {
    fresh_until_ = answer->good_until;
    return take(std::move(answer->lookup));
  }
  asked_at_ = loop_.now();
  take_last_known();
}

void NameCache::expire() {
  fresh_until_ = {};
  doubted_at_ = loop_.now();
}

void NameCache::finish_lookup(const Lookup& lookup) {
  asked_at_ = never;
  answered_at_ = loop_.now();
  if (lookup.error.empty()) fresh_until_ = answered_at_ + Name::lifetime;
  take(lookup);
  waiting_.wake_all();
}

void NameCache::take_last_known() {
  if (Lookup known = name_->last_known(); !known.addresses.empty()) take(std::move(known));
}

void NameCache::take(Lookup lookup) {
  // A resolver that has just failed is not waited for again.
  patience_ = lookup.error.empty() ? patience_with_old_addresses : Duration::zero();
  if (lookup.addresses.empty()) patience_.reset();
  for (SocketAddress& address : lookup.addresses) address.set_port(port_);
  on_answer_(lookup);
}

}  // namespace retry_proxy
