#pragma once

#include <atomic>
#include <unordered_map>

#include "config/config.hpp"
#include "proxy/message/stream.hpp"
#include "proxy/net/listener.hpp"
#include "proxy/net/tls.hpp"

namespace retry_proxy {

// One service's client connections on one loop.
class Connections final : public ConnectionOwner {
 public:
  // Whoever accepts a connection adds it to `count`; it is taken off here.
  Connections(EventLoop& loop, Service& service, std::atomic<std::size_t>& count)
      : loop_(loop), service_(service), count_(count) {}

  // Finds out what the client speaks, then serves it.
  void adopt(Descriptor socket, std::string ip, const TlsContext* tls);
  void drain();

  Service& service() override { return service_; }
  bool draining() const override { return draining_; }
  void remove(Task& connection) override;

 private:
  class Greeting;
  void add(std::unique_ptr<Task> connection);

  EventLoop& loop_;
  Service& service_;
  std::atomic<std::size_t>& count_;
  std::unordered_map<Task*, std::unique_ptr<Task>> connections_;
  bool draining_ = false;
};

Descriptor listen_on(const config::Address& address);

// A small service with a port of its own.
class Site {
 public:
  Site(EventLoop& loop, Service& service, const config::Address& address);
  std::string address() const { return listener_.address().to_string(); }

 private:
  std::atomic<std::size_t> count_{0};
  Connections connections_;
  Listener listener_;
};

}  // namespace retry_proxy
