#pragma once

#include "proxy/upstream/balanced_lease.hpp"

namespace retry_proxy::cli {

// One request from a command to the running proxy, on its admin port or its control socket. Its calls block,
// and nothing moves between them. The connection is not passed on to child processes.
class LocalCall {
 public:
  LocalCall(const config::Address& address, RequestHead request);

  // These two give nothing if the call has failed.
  std::optional<int> await_status(Duration patience);
  std::optional<std::string> await_body(Duration patience);
  const std::string& failure() const { return failure_; }
  // For a request that has a body, once there is a status.
  void end_request() { stream_->finish({}); }

 private:
  IoStatus poll_head();
  IoStatus poll_body(std::string& body);
  IoStatus fail(const Failure& failure);
  bool await(Duration patience, const std::function<IoStatus()>& poll);

  RequestHead request_;
  EventLoop loop_;
  std::function<void()> step_;
  Chore task_{loop_, [this] { step_(); }};
  Network network_ = real_network(loop_);
  DescriptorBudget descriptors_{DescriptorBudget::least_grace};
  Balancer balancer_;
  Visits visits_;
  Ties ties_;
  BalancedLease lease_{balancer_, task_, {}, visits_, ties_};
  std::unique_ptr<UpstreamStream> stream_;
  std::string failure_;
};

}  // namespace retry_proxy::cli
