#include "proxy/net/event_loop.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <optional>

namespace retry_proxy {

namespace asio = boost::asio;
using boost::system::error_code;

struct EventLoop::Asio {
  asio::io_context context{1};
  asio::steady_timer timer{context};
  asio::posix::stream_descriptor watches{context};
  std::optional<asio::signal_set> signals;
};

EventLoop::EventLoop() : asio_(std::make_unique<Asio>()) {
  exact_now();
  asio_->watches.assign(watches_.fd());
  await_descriptors();
  mailbox_ = std::make_shared<Mailbox>([this](Mailbox::Job job) {
    asio::post(asio_->context, [this, job = std::move(job)] {
      exact_now();
      job();
      run_ready_tasks();
    });
  });
}

EventLoop::~EventLoop() {
  mailbox_->close();
  asio_->watches.release();
}

void EventLoop::run() {
  run_ready_tasks();
  asio_->context.run();
  asio_->context.restart();
}

void EventLoop::stop() { asio_->context.stop(); }

void EventLoop::on_signals(std::initializer_list<int> signals, std::function<void(int)> handler) {
  asio_->signals.emplace(asio_->context);
  for (const int signal : signals) asio_->signals->add(signal);
  signal_handler_ = std::move(handler);
  await_signal();
}

void EventLoop::await_signal() {
  asio_->signals->async_wait([this](const error_code& error, int signal) {
    if (error) return;
    await_signal();
    exact_now();
    signal_handler_(signal);
    run_ready_tasks();
  });
}

TimePoint EventLoop::read_clock() const { return std::chrono::steady_clock::now(); }

void EventLoop::request_alarm(TimePoint time) {
  if (time >= alarm_set_for_) return;
  alarm_set_for_ = time;
  asio_->timer.expires_at(time);
  asio_->timer.async_wait([this](const error_code& error) {
    if (error) return;
    alarm_set_for_ = never;
    run_due_tasks();
  });
}

void EventLoop::request_turn() {
  if (std::exchange(turn_requested_, true)) return;
  asio::post(asio_->context, [this] {
    turn_requested_ = false;
    run_deferred_tasks();
  });
}

void EventLoop::await_descriptors() {
  asio_->watches.async_wait(asio::posix::descriptor_base::wait_read, [this](const error_code& error) {
    if (error) return;
    // Tasks that call wake_later() during this batch run at its end, so they need not post a turn of their
    // own.
    const bool had_turn = std::exchange(turn_requested_, true);
    // Going back to Asio costs two system calls, so it waits until a batch's worth of events has been served.
    for (int served = 0, ready = 1; ready > 0 && served < 128; served += ready) {
      ready = watches_.wake_ready();
      run_ready_tasks();
      run_deferred_tasks();
    }
    turn_requested_ = had_turn;
    if (has_deferred_tasks()) request_turn();
    await_descriptors();
  });
}

}  // namespace retry_proxy
