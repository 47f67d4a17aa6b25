#pragma once

#include "proxy/cli/demo/services.hpp"
#include "proxy/cli/demo/traffic.hpp"

namespace retry_proxy::cli {

// The services that the story's mishaps befall.
struct DemoCast {
  explicit DemoCast(EventLoop& loop)
      : replicas{PlainService(loop), PlainService(loop), PlainService(loop)}, orders(loop), api(loop) {}

  std::array<PlainService, 3> replicas;
  PlainService orders;
  LimitedService api;
};

// Sends steady traffic, and plays the same three mishaps in each round. It tells the first round in full, and
// each later one in a line.
class DemoStory final : public Task {
 public:
  DemoStory(EventLoop& loop, DemoCast& cast, const config::Address& proxy);
  void run() override;

 private:
  void send_traffic();
  void play_cues();
  void end_round();
  void tell(const std::string& news) const;

  DemoCast& cast_;
  DemoTraffic::Score shop_;
  DemoTraffic::Score orders_;
  DemoTraffic::Score api_;
  DemoTraffic traffic_;
  TimePoint next_beat_;
  int beat_ = 0;  // within the round
  int round_ = 1;
};

}  // namespace retry_proxy::cli
