#include "proxy/net/linger.hpp"

namespace retry_proxy {
namespace {

constexpr Duration longest_linger{30'000};
constexpr Duration silence{2'000};
constexpr Duration hurried_silence{250};

}  // namespace

bool Linger::poll(Task& task, bool hurry) {
  wire_.flush();
  IoStatus status = IoStatus::ok;
  while (status == IoStatus::ok) {
    if (!wire_.input().take().empty()) last_heard_ = task.now();
    status = wire_.fill();
  }
  if (wire_.write_failed() || task.reached_or_wake_at(began_ + longest_linger)) return true;
  if (!wire_.backlog().empty()) return false;
  if (status != IoStatus::blocked) return true;
  return task.reached_or_wake_at(last_heard_ + (hurry ? hurried_silence : silence));
}

}  // namespace retry_proxy
