#pragma once

#include "proxy/message/reply.hpp"
#include "proxy/message/stream.hpp"
#include "proxy/telemetry/metrics.hpp"

namespace retry_proxy {

// What the admin port shows.
class Observable {
 public:
  virtual ~Observable() = default;
  virtual bool is_ready() const = 0;
  virtual const config::Config& configuration() const = 0;
  virtual Readings readings() = 0;
};

// Probes, metrics and the status page. It changes nothing.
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
