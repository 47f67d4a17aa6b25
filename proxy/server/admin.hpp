#pragma once

#include "proxy/message/reply.hpp"
#include "proxy/message/stream.hpp"
#include "proxy/status/chronicle.hpp"
#include "proxy/status/recent_requests.hpp"

// The admin port: its service, and the view of the server that it is given.
namespace retry_proxy {

using RouteFilter = std::function<bool(const config::Route&)>;

// What the admin port shows.
class Observable {
 public:
  virtual ~Observable() = default;
  virtual bool is_ready() const = 0;
  virtual const config::Config& configuration() const = 0;
  // Quotas are copied to each route that shares them, which is costly where those are many. So only the
  // wanted routes get them, and the first route that has them. With no filter they are not read at all.
  virtual Readings readings(const RouteFilter& wanted) = 0;
};

// Serves the probes, the metrics and the status page. No request to it changes anything.
class Admin final : public Service {
 public:
  Admin(Loop& loop, Observable& server, const status::RecentRequests& requests)
      : loop_(loop), server_(server), requests_(requests) {}
  // From now on it samples the counters for the status page.
  void keep_history() { sampler_.wake_at(loop_.now() + status::step_length); }
  std::unique_ptr<Task> serve(ClientStream& stream) override;

 private:
  Reply reply_to(const RequestHead& request);
  std::string status_as_asked(const RequestHead& request);
  void sample();

  Loop& loop_;
  Observable& server_;
  const status::RecentRequests& requests_;
  status::Chronicle chronicle_;
  Chore sampler_{loop_, [this] { sample(); }};
};

}  // namespace retry_proxy
