#include "proxy/tracing/span_queue.hpp"

#include <cassert>
#include <utility>

namespace retry_proxy::tracing {

void SpanQueue::set_bell(std::function<void()> bell) {
  const std::lock_guard lock(mutex_);
  bell_ = std::move(bell);
}

bool SpanQueue::turns_away(std::size_t count) {
  const std::lock_guard lock(mutex_);
  if (is_full_) counts_.queue_full += count;
  return is_full_;
}

void SpanQueue::add(std::string_view text, std::size_t count) {
  assert(text.size() < batch_size);
  const std::lock_guard lock(mutex_);
  if (batches_.empty() || batches_.back().text.size() + text.size() >= batch_size) {
    is_full_ = batches_.size() == most_batches;
    if (is_full_) return void(counts_.queue_full += count);
    // Growing would copy the batch while other workers wait. Pages that stay unused cost nothing.
    batches_.emplace_back().text.reserve(batch_size);
    if (batches_.size() <= 2 && bell_) bell_();
  }
  Batch& batch = batches_.back();
  if (batch.count > 0) batch.text += ',';
  batch.text += text;
  batch.count += count;
}

std::size_t SpanQueue::batches() const {
  const std::lock_guard lock(mutex_);
  return batches_.size();
}

Batch SpanQueue::take() {
  const std::lock_guard lock(mutex_);
  Batch batch = std::move(batches_.front());
  batches_.pop_front();
  is_full_ = false;
  return batch;
}

void SpanQueue::count(std::uint64_t SpanCounts::*fate, std::uint64_t spans) {
  const std::lock_guard lock(mutex_);
  counts_.*fate += spans;
}

SpanCounts SpanQueue::counts() const {
  const std::lock_guard lock(mutex_);
  return counts_;
}

}  // namespace retry_proxy::tracing
