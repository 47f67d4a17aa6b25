#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <string_view>

#include "proxy/telemetry/span_counts.hpp"

namespace retry_proxy::tracing {

// Spans as JSON, with commas between them.
struct Batch {
  std::string text;
  std::size_t count = 0;
};

// Takes finished spans from all workers to the exporter, and counts what becomes of them. When it is full it
// drops the newest, which then need not even be written. Any thread may call it.
class SpanQueue {
 public:
  static constexpr std::size_t batch_size = 256 << 10;
  static constexpr std::size_t most_batches = 16;

  // It is rung for the first span, and when the first batch is whole. It may only post a message.
  void set_bell(std::function<void()> bell);

  // Returns whether it is full, and then counts the spans as dropped.
  bool turns_away(std::size_t count);
  // The text must be much shorter than a batch.
  void add(std::string_view text, std::size_t count);

  // All but the last are whole.
  std::size_t batches() const;
  // Returns the oldest. There must be one.
  Batch take();

  void count(std::uint64_t SpanCounts::*fate, std::uint64_t spans);
  SpanCounts counts() const;

 private:
  mutable std::mutex mutex_;
  std::list<Batch> batches_;
  bool is_full_ = false;
  SpanCounts counts_;
  std::function<void()> bell_;
};

}  // namespace retry_proxy::tracing
