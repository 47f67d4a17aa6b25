#pragma once

#include "proxy/exchange/answer.hpp"
#include "proxy/exchange/context.hpp"
#include "proxy/exchange/grpc_body.hpp"

namespace retry_proxy {

// Carries the chosen answer to the client, and the rest of the request to the upstream. Making one is the
// commit point: it sends the head.
class Relay {
 public:
  enum class State : std::uint8_t { running, done, answer_broke, client_stalled };

  Relay(Context& context, std::unique_ptr<Answer> answer, Timeout idle);

  State poll();
  // Why poll() said answer_broke.
  const Failure& failure() const { return failure_; }
  std::uint64_t bytes_sent() const { return download_.bytes_moved(); }
  bool is_tunnel() const { return status_ == 101; }
  // Whether it is the client, not the upstream, that is being waited for.
  bool awaits_client() const { return awaits_client_; }
  // The status of a gRPC call, once the client has been sent it.
  std::optional<int> grpc_status() const;
  // Goes on with the body of another answer, which is the rest of a download that broke.
  void continue_with(std::unique_ptr<Answer> rest);
  // Gives up the rest of a gRPC call's answer, for a status. False if the client cannot be sent one.
  bool end_with_status(const Problem& problem);

 private:
  Pump::State continue_download();
  State break_off(Failure failure);

  Context& context_;
  std::unique_ptr<Answer> answer_;
  std::unique_ptr<GrpcBody> grpc_body_;  // if set, it is read instead of the answer
  Timeout idle_;
  Pump download_;
  Failure failure_;
  int status_;
  std::optional<int> grpc_status_;
  bool awaits_client_ = false;
};

}  // namespace retry_proxy
