#include "proxy/net/watch.hpp"

#include <poll.h>
#include <sys/epoll.h>

#include <system_error>

namespace retry_proxy {

WatchSet::WatchSet() : epoll_(::epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) throw std::system_error(errno, std::generic_category(), "epoll");
}

int WatchSet::wake_ready() {
  std::array<epoll_event, 128> events;
  const int count = ::epoll_wait(fd(), events.data(), events.size(), 0);
  for (int i = 0; i < count; ++i) {
    if (Watch* watch = watches_[events[i].data.fd]) watch->notify(events[i].events);
  }
  return count;
}

Watch::Watch(WatchSet& set, Descriptor descriptor) : set_(set), descriptor_(std::move(descriptor)) {
  if (!subscribe(EPOLL_CTL_ADD)) throw std::system_error(errno, std::generic_category(), "epoll");
  if (set_.watches_.size() <= static_cast<std::size_t>(fd())) set_.watches_.resize(fd() + 1);
  set_.watches_[fd()] = this;
}

// Each call makes epoll report the present state again, although it has not changed.
bool Watch::subscribe(int operation) {
  epoll_event event{.events = EPOLLIN | EPOLLRDHUP | EPOLLET, .data = {.fd = fd()}};
  if (asks_about_writing_) event.events |= EPOLLOUT;
  return ::epoll_ctl(set_.fd(), operation, fd(), &event) == 0;
}

void Watch::notify(std::uint32_t events) {
  const bool broke = (events & (EPOLLERR | EPOLLHUP)) != 0;
  hung_up_ = hung_up_ || broke || (events & EPOLLRDHUP) != 0;
  const auto was_waiting = waiting_;
  if (broke || (events & (EPOLLIN | EPOLLRDHUP)) != 0) waiting_[static_cast<int>(Direction::read)] = false;
  if (broke || (events & EPOLLOUT) != 0) waiting_[static_cast<int>(Direction::write)] = false;
  if (waiting_ != was_waiting && task_ != nullptr) task_->wake();
}

void Watch::wait(Direction direction) {
  waiting_[static_cast<int>(direction)] = true;
  if (direction == Direction::write && !std::exchange(asks_about_writing_, true)) subscribe(EPOLL_CTL_MOD);
}

void Watch::take_turns() {
  wait(Direction::read);
  subscribe(EPOLL_CTL_MOD);
}

Io Watch::outcome_or_wait(ssize_t result, Direction direction) {
  if (result > 0) return {IoStatus::ok, static_cast<std::size_t>(result)};
  if (result == 0) return {IoStatus::end};
  if (errno != EAGAIN) return {IoStatus::failed};
  wait(direction);
  return {IoStatus::blocked};
}

bool Watch::polls(short events) const {
  pollfd query{.fd = fd(), .events = events};
  return ::poll(&query, 1, 0) > 0;
}

}  // namespace retry_proxy
