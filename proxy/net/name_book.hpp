#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "policies/time.hpp"
#include "proxy/net/address.hpp"

namespace retry_proxy {

// What the whole process knows of one host name, and how often it may ask the resolver. Each lookup has a
// thread of its own, since it cannot be cancelled and one slow name must not delay another. Any thread may
// call it.
class Name : public std::enable_shared_from_this<Name> {
 public:
  using Resolver = std::function<Lookup(const std::string& host)>;
  struct Answer {
    Lookup lookup;  // while the resolver is down, its error and the last known addresses
    TimePoint good_until;
  };
  // It runs on the lookup's thread, so it may only post a message.
  using Listener = std::function<void(const Lookup&)>;

  static constexpr Duration lifetime{5'000};

  Name(std::string host, Resolver resolver) : host_(std::move(host)), resolver_(std::move(resolver)) {}

  Lookup last_known() const;
  // Gives the last answer if it was asked for after `doubted_at` and is fresh, or if the resolver has been
  // asked too often. Otherwise the listener gets the next.
  std::optional<Answer> ask(TimePoint now, TimePoint doubted_at, Listener listener);

 private:
  void begin_lookup();
  void finish_lookup(Lookup lookup);

  const std::string host_;
  const Resolver resolver_;
  mutable std::mutex mutex_;
  Lookup last_;
  TimePoint asked_at_;
  TimePoint next_turn_;              // before which the resolver is not asked again
  std::vector<Listener> listeners_;  // of the lookup that is under way
};

// The names in use. A name is remembered for as long as anybody holds it, and so across a reload.
class NameBook {
 public:
  explicit NameBook(Name::Resolver resolver) : resolver_(std::move(resolver)) {}
  std::shared_ptr<Name> find(const std::string& host);

 private:
  Name::Resolver resolver_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<Name>> names_;
};

}  // namespace retry_proxy
