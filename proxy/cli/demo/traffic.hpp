#pragma once

#include <list>

#include "proxy/net/event_loop.hpp"
#include "proxy/upstream/balancer.hpp"

namespace retry_proxy::cli {

// The demo's own clients, which send GETs to the proxy and count how they end.
class DemoTraffic {
 public:
  struct Score {
    int served = 0;
    int lost = 0;
    int retried = 0;  // of those served
    int waited = 0;   // likewise
  };

  DemoTraffic(EventLoop& loop, const config::Address& proxy);
  ~DemoTraffic();

  // Does nothing while too many are under way. The score must outlive this object.
  void get(std::string path, Score& score);

 private:
  class Call;

  EventLoop& loop_;
  Network network_;
  DescriptorBudget descriptors_;
  Balancer balancer_;
  std::list<Call> calls_;
};

}  // namespace retry_proxy::cli
