#pragma once

#include "proxy/message/reply.hpp"
#include "proxy/server/connections.hpp"

// The services that the demo stands in front of. Each listens on a loopback port that the system picks.
namespace retry_proxy::cli {

class DemoService : public Service {
 public:
  explicit DemoService(EventLoop& loop) : loop_(loop), site_(loop, *this, {.host = "127.0.0.1"}) {}

  std::string address() const { return site_.address(); }
  std::unique_ptr<Task> serve(ClientStream& stream) override;

 protected:
  virtual Reply reply_to(const RequestHead& request, TimePoint now) = 0;

 private:
  EventLoop& loop_;
  Site site_;
};

// Fails in the way that the path asks for, for the curl lines.
class FlakyService final : public DemoService {
 public:
  using DemoService::DemoService;

 private:
  Reply reply_to(const RequestHead& request, TimePoint now) override;

  TimePoint back_at_;
};

// Is well, unless it has been told to be down.
class PlainService final : public DemoService {
 public:
  using DemoService::DemoService;

  void go_down_until(TimePoint time) { back_at_ = time; }

 private:
  Reply reply_to(const RequestHead& request, TimePoint now) override;

  TimePoint back_at_;
};

// Serves so many requests in each window, says so in its headers, and refuses the rest.
class LimitedService final : public DemoService {
 public:
  static constexpr int quota = 20;
  static constexpr std::chrono::seconds window{5};

  using DemoService::DemoService;

  int refusals() const { return refusals_; }

 private:
  Reply reply_to(const RequestHead& request, TimePoint now) override;

  TimePoint window_ends_;
  int left_ = 0;
  int refusals_ = 0;
};

}  // namespace retry_proxy::cli
