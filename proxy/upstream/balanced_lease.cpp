#include "proxy/upstream/balanced_lease.hpp"

#include <algorithm>

#include "policies/retry/matcher.hpp"
#include "proxy/upstream/egress.hpp"

namespace retry_proxy {
namespace {

// When a whole list is down, each attempt must not knock at every door.
constexpr int most_long_shots = 8;
constexpr Duration between_looks_at_checks{2};

}  // namespace

BalancedLease::BalancedLease(Balancer& balancer, Task& task, const LeaseTerms& terms, Visits& visits,
                             Ties& ties)
    : balancer_(balancer),
      task_(task),
      terms_(terms),
      visits_(visits),
      ties_(ties),
      began_(task.now()),
      deadline_(expiry(began_, terms.connect_timeout)),
      place_(task) {
  if (!ties.empty() && !terms.may_move) return_to_signed_in_host();
}

IoStatus BalancedLease::poll() {
  place_.unlink();
  while (true) {
    const State before = state_;
    const IoStatus status = before == State::choosing     ? choose()
                            : before == State::looking_up ? await_addresses()
                                                          : poll_connection();
    if (status == IoStatus::blocked || (status == IoStatus::ok && before == State::connecting)) return status;
    if (status == IoStatus::failed && (before == State::choosing || !give_up_endpoint())) {
      // The service may have moved.
      if (NameCache* const names = pool().names(); names != nullptr && !failure_.was_queued) names->expire();
      failure_.sent = false;
      return status;
    }
  }
}

void BalancedLease::return_to_signed_in_host() {
  const auto& pools = balancer_.pools();
  const Reserve* reserve = Reserve::latest_in(ties_, pools);
  if (reserve == nullptr) return;
  const auto pool = std::ranges::find(pools, reserve->pool(), &std::shared_ptr<Pool>::get);
  chosen_ = balancer_.entry_for(pool - pools.begin(), reserve->host());
  const auto listed = std::ranges::find(balancer_.entries(), chosen_.place, &Balancer::Entry::place);
  if (listed != balancer_.entries().end()) chosen_.meter = listed->meter;
  connect();
}

// With an egress proxy, the hosts are the proxy's.
std::string_view BalancedLease::address() const {
  if (!chosen_.host || pool().names() == nullptr || pool().proxy()) return {};
  return chosen_.host->ip;
}

void BalancedLease::settle_on(const Balancer::Entry& entry) {
  chosen_ = {.url = entry.url, .host = entry.host, .place = entry.place, .meter = entry.meter};
}

IoStatus BalancedLease::choose() {
  balancer_.follow_names(task_.now());
  const auto& entries = balancer_.entries();
  std::size_t index = 0;
  if (entries.size() > 1 || !ruled_out_.empty()) {
    const Roster::Choice choice = ask_roster();
    if (choice.awaits_check) {
      queued_until_ = task_.now();
      task_.wake_at(task_.now() + between_looks_at_checks);
      const IoStatus status = wait_for("waiting for the first health check");
      failure_.was_queued = status == IoStatus::failed;
      return status;
    }
    if (!choice.candidate) return IoStatus::failed;
    index = *choice.candidate;
    book(entries[index], choice);
    if (choice.was_unreachable) ++long_shots_;
  }
  settle_on(entries[index]);
  address_changes_ = pool().address_changes();
  state_ = State::looking_up;
  return IoStatus::ok;
}

Roster::Choice BalancedLease::ask_roster() {
  Errand errand{.kind = kind_of(terms_.method, terms_.path), .stakes = terms_.stakes};
  Roster& roster = balancer_.roster();
  if (visits_.is_empty() && ruled_out_.empty())
    return roster.choose(balancer_.candidates(), errand, task_.now());
  errand.is_first = ruled_out_.empty() && visits_.count(std::hash<Balancer*>{}(&balancer_)) == 0;
  std::vector<Roster::Candidate> candidates;
  for (const Balancer::Entry& entry : balancer_.entries()) {
    candidates.push_back({entry.replica.get(), visits_.count(entry.place),
                          std::ranges::find(ruled_out_, entry.place) != ruled_out_.end()});
  }
  return roster.choose(candidates, errand, task_.now());
}

IoStatus BalancedLease::await_addresses() {
  if (NameCache* const names = pool().names()) {
    if (!names->is_current_or_wait(place_, began_)) {
      // With old addresses to fall back on, the wait is the resolver's fault and not the endpoint's.
      booking().set_delayed(chosen_.host != nullptr);
      return wait_for("looking up the name") == IoStatus::blocked ? IoStatus::blocked : fail_lookup();
    }
    if (pool().address_changes() != address_changes_) {
      booking().report(Showing::nothing, task_.now());
      state_ = State::choosing;
      return IoStatus::ok;
    }
    if (!chosen_.host) {
      failure_ = {.fault = Fault::lookup_failed, .detail = pool().lookup_error()};
      return fail_lookup();
    }
  }
  connect();
  return IoStatus::ok;
}

IoStatus BalancedLease::fail_lookup() {
  // It counts against the name's stand-in, and never against an address.
  if (!chosen_.host) booking().stint().begin(chosen_.meter, task_);
  if (const auto& proxy = pool().proxy()) failure_ = egress_failure(*proxy, failure_);
  return IoStatus::failed;
}

void BalancedLease::book(const Balancer::Entry& entry, const Roster::Choice& choice) {
  booking() = Booking(balancer_.roster(), task_, entry.replica, choice.claim);
  patience_ = choice.patience;
}

void BalancedLease::connect() {
  const std::size_t endpoints = balancer_.entries().size();
  if (endpoints > 1) {
    visits_.note(std::hash<Balancer*>{}(&balancer_));
    visits_.note(chosen_.place);
  }
  connection_.emplace(pool(), chosen_.host, task_, terms_, ties_,
                      PoolLease::Time{began_, deadline_, ruled_out_.size() + 1 < endpoints, patience_});
  state_ = State::connecting;
}

IoStatus BalancedLease::poll_connection() {
  IoStatus status = connection_->poll();
  queued_until_ = std::max(queued_until_, connection_->queued_until());
  if (status == IoStatus::blocked && connection_->is_queued() && move_to_open_connection())
    status = connection_->poll();
  deadline_ = connection_->deadline();
  booking().set_delayed(connection_->is_queued());
  if (status != IoStatus::ok && connection_->is_queued()) {
    booking().stint().withdraw();
  } else {
    booking().stint().begin(chosen_.meter, task_);
  }
  if (status == IoStatus::failed) failure_ = connection_->failure();
  return status;
}

// A name's addresses share one max_connections, and an HTTP/2 connection to another of them may never empty.
bool BalancedLease::move_to_open_connection() {
  if (pool().hosts().size() < 2 || booking().is_empty()) return false;
  balancer_.follow_names(task_.now());
  const auto is_in_service = [this](const Balancer::Entry& entry) {
    return balancer_.roster().is_in_service(*entry.replica);
  };
  const auto own = std::ranges::find(balancer_.entries(), chosen_.place, &Balancer::Entry::place);
  std::vector<Roster::Candidate> candidates;
  for (const Balancer::Entry& entry : balancer_.entries()) {
    bool is_open = entry.url == chosen_.url && entry.host && connection_->could_share(*entry.host);
    // If both were out of service, each request would take the room from the other, without end.
    if (is_open && !is_in_service(entry) && own != balancer_.entries().end() && is_in_service(*own)) {
      pool().retire_shared(*entry.host);
      is_open = false;
    }
    candidates.push_back({entry.replica.get(), visits_.count(entry.place), !is_open});
  }
  if (std::ranges::all_of(candidates, &Roster::Candidate::is_ruled_out)) return false;
  const Errand errand{
      .kind = kind_of(terms_.method, terms_.path), .stakes = terms_.stakes, .is_first = false};
  const Roster::Choice choice = balancer_.roster().choose(candidates, errand, task_.now());
  if (!choice.candidate) return false;
  const Balancer::Entry& entry = balancer_.entries()[*choice.candidate];
  booking().report(Showing::nothing, task_.now());
  book(entry, choice);
  settle_on(entry);
  connect();
  return true;
}

bool BalancedLease::give_up_endpoint() {
  connection_.reset();
  const bool is_our_doing = failure_.was_queued || failure_.fault == Fault::out_of_resources;
  booking().report(is_our_doing ? Showing::nothing : Showing::unreachable, task_.now(),
                   {.fault = failure_.fault});
  is_our_doing ? booking().stint().withdraw() : count_failure();
  ruled_out_.push_back(chosen_.place);
  state_ = State::choosing;
  return !is_our_doing && task_.now() < deadline_ && long_shots_ < most_long_shots &&
         ruled_out_.size() < balancer_.entries().size();
}

void BalancedLease::count_failure() {
  const bool timed_out = is_timeout(failure_.fault);
  const std::string_view label =
      is_of_kind(FailureKind::network, {.fault = failure_.fault}) ? "network" : "other";
  booking().stint().end(timed_out ? "timeout" : label, true, timed_out && chosen_.host, task_.now(),
                        {.fault = failure_.fault});
}

IoStatus BalancedLease::wait_for(std::string_view what) {
  if (!task_.reached_or_wake_at(deadline_)) return IoStatus::blocked;
  failure_ = {.fault = Fault::connect_timeout, .detail = std::string(what)};
  return IoStatus::failed;
}

std::unique_ptr<UpstreamStream> BalancedLease::open(const RequestHead& request) {
  std::unique_ptr<UpstreamStream> stream = connection_->open(request);
  connection_.reset();
  state_ = State::open;
  booking().on_sent();
  return stream;
}

}  // namespace retry_proxy
