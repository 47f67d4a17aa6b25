#include "proxy/tracing/exporter.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "proxy/telemetry/log.hpp"
#include "proxy/tracing/otlp_json.hpp"

namespace retry_proxy::tracing {
namespace {

constexpr Duration time_to_gather{1'000};
constexpr Duration first_retry_wait{250};
constexpr Duration last_retry_wait{5'000};
// A batch that the collector can never take must not keep back the others for ever.
constexpr Duration batch_lifetime{300'000};
constexpr Duration time_to_finish{2'000};
constexpr Duration between_rejection_lines{60'000};

}  // namespace

Exporter::Exporter(Loop& loop, Network network, SpanQueue& queue, std::uint32_t seed)
    : Task(loop), network_(std::move(network)), queue_(queue), random_(seed) {
  queue_.set_bell(bell_.button());
}

void Exporter::configure(const std::optional<config::Tracing>& settings, const TlsContext* tls) {
  is_on_ = settings.has_value();
  if (link_) wake();
  if (!settings) return;
  const ssl_ctx_st* context = tls != nullptr ? tls->get() : nullptr;
  const bool has_moved = !link_ || settings->endpoint != settings_.endpoint ||
                         settings->headers != settings_.headers || settings->tls != settings_.tls ||
                         context != tls_;
  settings_ = *settings;
  if (!has_moved) return;
  tls_ = context;
  link_.emplace(*this, network_, settings_, tls);
  if (state_ == State::lost) state_ = State::moved_while_lost;
  batch_expiry_ = now() + batch_lifetime;
  retry_at_ = {};
  longest_wait_ = {};
}

void Exporter::finish(std::function<void()> done) {
  done_ = std::move(done);
  finish_by_ = std::min(finish_by_, now() + time_to_finish);
  wake();
}

void Exporter::run() {
  const bool is_all_sent = send();
  link_->rest();
  if (!done_ || (!is_all_sent && !reached_or_wake_at(finish_by_))) return;
  give_up();
  std::exchange(done_, nullptr)();
}

bool Exporter::send() {
  if (!batch_ && !take_batch()) return queue_.batches() == 0;
  if (!is_last_try() && !reached_or_wake_at(retry_at_)) return false;
  // A reload may end the hurry while the post is under way.
  retry_at_ = {};
  const auto verdict = link_->post(opening_, batch_->text);
  if (!verdict) return false;
  verdict->fault.empty() ? on_taken(verdict->rejected) : on_failure(*verdict);
  // The admin port and the health checks get their turn between two batches.
  wake_later();
  return false;
}

bool Exporter::take_batch() {
  const std::size_t batches = queue_.batches();
  if (batches == 0) return false;
  batch_due_ = std::min(batch_due_, now() + time_to_gather);
  if (batches == 1 && !is_last_try() && !reached_or_wake_at(batch_due_)) return false;
  batch_ = queue_.take();
  opening_ = batch_opening(settings_);
  batch_due_ = never;
  batch_expiry_ = now() + batch_lifetime;
  return true;
}

void Exporter::on_taken(std::uint64_t rejected) {
  const std::uint64_t count = batch_->count;
  batch_.reset();
  rejected = std::min(rejected, count);
  queue_.count(&SpanCounts::exported, count - rejected);
  queue_.count(&SpanCounts::rejected, rejected);
  longest_wait_ = {};
  if (std::exchange(state_, State::well) != State::well)
    log::info(fmt::format("the collector at {} takes spans again", settings_.endpoint.url));
  if (rejected == 0 || now() < next_rejection_line_) return;
  next_rejection_line_ = now() + between_rejection_lines;
  log::warn(
      fmt::format("the collector at {} rejected {} of {} spans", settings_.endpoint.url, rejected, count));
}

void Exporter::on_failure(const CollectorLink::Verdict& verdict) {
  // One failure that the next try may mend is no outage.
  const bool may_be_chance = longest_wait_ == Duration::zero() && verdict.may_retry && !verdict.hint;
  const std::string line =
      fmt::format("the collector at {} takes no spans: {}", settings_.endpoint.url, verdict.fault);
  if ((may_be_chance && !is_last_try()) || std::exchange(state_, State::lost) == State::lost) {
    log::debug(line);
  } else {
    log::warn(line);
  }
  longest_wait_ = std::clamp(2 * longest_wait_, first_retry_wait, last_retry_wait);
  retry_at_ = now() + std::max(random_.between(longest_wait_ / 2, longest_wait_),
                               std::min(verdict.hint.value_or(Duration{0}), batch_lifetime));
  if (!verdict.may_retry || now() >= batch_expiry_) {
    queue_.count(verdict.may_retry ? &SpanCounts::undelivered : &SpanCounts::rejected, batch_->count);
    batch_.reset();
  }
  if (is_last_try()) give_up();
}

void Exporter::give_up() {
  std::uint64_t count = batch_ ? batch_->count : 0;
  batch_.reset();
  for (std::size_t left = queue_.batches(); left > 0; --left) count += queue_.take().count;
  batch_due_ = never;
  queue_.count(&SpanCounts::undelivered, count);
  // Nobody will read the metric.
  if (count > 0 && finish_by_ != never) log::warn(fmt::format("exiting with {} spans undelivered", count));
}

}  // namespace retry_proxy::tracing
