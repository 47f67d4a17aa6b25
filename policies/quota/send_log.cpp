#include "policies/quota/send_log.hpp"

#include <algorithm>

namespace retry_proxy {
namespace {

constexpr Duration batch_length{20};
constexpr std::size_t most_batches = 256;

}  // namespace

void SendLog::add(TimePoint now) {
  if (batches_.empty() || now >= batches_.back().first + batch_length) {
    if (batches_.size() >= most_batches) merge_oldest();
    batches_.push_back({now, now, total()});
  }
  Batch& batch = batches_.back();
  batch.last = std::max(batch.last, now);
  ++batch.total;
  ++batch.unanswered;
}

void SendLog::add_past(TimePoint sent, double count) {
  if (batches_.size() >= most_batches) merge_oldest();
  auto next = first_after(sent);
  const bool has_batch = next != batches_.begin() && sent < std::prev(next)->last + batch_length;
  add_from(has_batch ? std::prev(next) : batches_.insert(next, {sent, sent, total_before(next)}), count);
}

void SendLog::on_answer(TimePoint sent, bool was_refused) {
  const auto next = first_after(sent);
  if (next == batches_.begin()) return;
  Batch& batch = batches_[next - batches_.begin() - 1];
  batch.unanswered = std::max(batch.unanswered - 1, 0.0);
  if (was_refused && batch.total >= total_before(std::prev(next)) + 1) add_from(std::prev(next), -1);
}

void SendLog::forget_before(TimePoint time) {
  // Erasing moves the rest, so it waits until half can go.
  const auto kept = batches_.begin() + std::ssize(batches_) / 2;
  if (kept == batches_.end() || kept->last >= time) return;
  forgotten_ = total_before(kept);
  batches_.erase(batches_.begin(), kept);
}

double SendLog::total_at(TimePoint time) const {
  const auto next = first_after(time);
  if (next == batches_.begin()) return forgotten_;
  const Batch& batch = *std::prev(next);
  if (time >= batch.last) return batch.total;
  const double before = total_before(std::prev(next));
  return before + (batch.total - before) * (Seconds(time - batch.first) / (batch.last - batch.first));
}

double SendLog::total_before(TimePoint sent) const {
  const auto next = first_after(sent);
  return next == batches_.begin() ? forgotten_ : total_before(std::prev(next));
}

TimePoint SendLog::time_of(double count) const {
  if (count <= forgotten_) return at_once;
  const auto batch = std::ranges::lower_bound(batches_, count, {}, &Batch::total);
  if (batch == batches_.end()) return never;
  const double before = total_before(batch);
  return later(batch->first,
               Seconds(batch->last - batch->first) * (count - before) / (batch->total - before));
}

TimePoint SendLog::first_from(TimePoint time) const {
  const auto batch = std::ranges::lower_bound(batches_, time, {}, &Batch::last);
  return batch == batches_.end() ? never : std::max(batch->first, time);
}

SendLog::Batch SendLog::batch_of(TimePoint sent) const {
  const auto next = first_after(sent);
  return next == batches_.begin() ? Batch{sent, sent, forgotten_} : *std::prev(next);
}

SendLog::Batches::const_iterator SendLog::first_after(TimePoint time) const {
  if (batches_.empty() || batches_.back().first <= time) return batches_.end();
  return std::ranges::upper_bound(batches_, time, {}, &Batch::first);
}

double SendLog::total_before(Batches::const_iterator batch) const {
  return batch == batches_.begin() ? forgotten_ : std::prev(batch)->total;
}

void SendLog::add_from(Batches::const_iterator batch, double count) {
  for (auto index = batch - batches_.begin(); index < std::ssize(batches_); ++index)
    batches_[index].total += count;
}

// Merges neighbours that together span little of their age.
void SendLog::merge_oldest() {
  const TimePoint now = batches_.back().last;
  for (double share = 0.01; batches_.size() > most_batches * 7 / 8; share *= 1.5) {
    auto kept = batches_.begin();
    for (auto batch = kept + 1; batch != batches_.end(); ++batch) {
      if (batch->last - kept->first > Seconds(now - batch->last) * share) {
        *++kept = *batch;
      } else {
        *kept = {kept->first, batch->last, batch->total, kept->unanswered + batch->unanswered};
      }
    }
    batches_.erase(kept + 1, batches_.end());
  }
}

}  // namespace retry_proxy
