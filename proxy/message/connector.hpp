#pragma once

#include <boost/container/small_vector.hpp>
#include <memory>

#include "proxy/message/booking.hpp"
#include "proxy/message/stream.hpp"
#include "proxy/net/transport.hpp"

// How an exchange gets a stream to an upstream.
namespace retry_proxy {

// How often one request has been sent to each list and endpoint, so that a retry can prefer another.
// NOLINTNEXTLINE(bugprone-exception-escape): moving a small_vector of plain values allocates nothing.
class Visits {
 public:
  int count(std::size_t place) const {
    for (const auto& [key, visits] : counts_) {
      if (key == place) return visits;
    }
    return 0;
  }
  bool is_empty() const { return counts_.empty(); }
  void note(std::size_t place) {
    for (auto& [key, visits] : counts_) {
      if (key == place) return void(++visits);
    }
    counts_.emplace_back(place, 1);
  }

 private:
  boost::container::small_vector<std::pair<std::size_t, int>, 2> counts_;
};

// What one attempt needs of its connection.
struct LeaseTerms {
  Timeout connect_timeout;
  Timeout queue_timeout;  // for a turn under max_connections
  bool fresh = false;     // not from the pool
  bool http1_only = false;
  bool has_authorization = false;
  bool signs_in = false;  // the request may make the connection its client's own
  bool may_move = false;  // to an endpoint other than the one that its client signed in at
  // The request cannot be resent, so finding out that a pooled connection is dead is worth a system call.
  bool check_alive = false;
  Stakes stakes = Stakes::once;
  // These are the client's, and must outlive the lease.
  std::string_view method;
  std::string_view path;
};

// A connection on its way to one attempt. Nothing of the request is sent until open().
class Lease {
 public:
  virtual ~Lease() = default;
  // ok, blocked or failed. After ok, call open() in the same run.
  virtual IoStatus poll() = 0;
  virtual std::unique_ptr<UpstreamStream> open(const RequestHead& request) = 0;
  virtual Failure failure() const = 0;
  // Which of the upstream's URLs it leads to, which may change until poll() gives ok.
  virtual std::size_t endpoint() const = 0;
  // The IP address that it leads to, if that URL has a name and one was chosen. It may change likewise.
  virtual std::string_view address() const { return {}; }
  // When it was last waiting for room under max_connections.
  virtual TimePoint queued_until() const { return TimePoint::min(); }
  // The attempt takes this over after open(), and lets the lease go: kept through the wait for a reply, its
  // memory would go cold, at a cost that shows.
  Booking& booking() { return booking_; }

 private:
  Booking booking_;
};

// One worker's way to one upstream.
class Connector {
 public:
  virtual ~Connector() = default;
  // The connector, `visits` and the client's `ties` must outlive the lease and its stream.
  virtual std::unique_ptr<Lease> lease(Task& task, const LeaseTerms& terms, Visits& visits, Ties& ties) = 0;
};

}  // namespace retry_proxy
