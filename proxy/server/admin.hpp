#pragma once

#include "proxy/message/reply.hpp"
#include "proxy/message/stream.hpp"
#include "proxy/telemetry/readings.hpp"

// The admin port: its service, and the view of the server that it is given.
namespace retry_proxy {

// What the admin port shows.
class Observable {
 public:
  virtual ~Observable() = default;
  virtual bool is_ready() const = 0;
  virtual const config::Config& configuration() const = 0;
  virtual Readings readings() = 0;
};

// Serves the probes, the metrics and the status page. No request to it changes anything.
class Admin final : public Service {
 public:
  Admin(Loop& loop, Observable& server) : loop_(loop), server_(server) {}
  std::unique_ptr<Task> serve(ClientStream& stream) override;

 private:
  Reply reply_to(const RequestHead& request);

  Loop& loop_;
  Observable& server_;
};

}  // namespace retry_proxy
