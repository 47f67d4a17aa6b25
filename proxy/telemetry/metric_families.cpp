#include "proxy/telemetry/metric_families.hpp"

#include <prometheus/text_serializer.h>

#include <limits>
#include <utility>

namespace retry_proxy {

void Families::begin(prometheus::MetricType type, const std::string& name, const std::string& help) {
  write_family();
  latest_.push_back({"retry_proxy_" + name, help, type, {}});
}

void Families::add(Labels labels, const Histogram& source) {
  prometheus::ClientMetric::Histogram& histogram = add_series(std::move(labels), 0).histogram;
  histogram.sample_sum = source.sum;
  for (std::size_t i = 0; i < source.counts.size(); ++i) {
    histogram.sample_count += source.counts[i];
    const double bound = i < Histogram::upper_bounds.size() ? Histogram::upper_bounds[i]
                                                            : std::numeric_limits<double>::infinity();
    histogram.bucket.push_back({histogram.sample_count, bound});
  }
}

void Families::add_for_route(const std::string& route, const Waits& waits, const char* label) {
  for (const auto& [cause, time] : wait_causes)
    add({{"route", route}, {label, std::string(cause)}}, Seconds(waits.*time).count());
}

std::string Families::text() {
  write_family();
  return std::exchange(text_, {});
}

prometheus::ClientMetric& Families::add_series(Labels labels, double value) {
  prometheus::ClientMetric& metric = latest_.back().metric.emplace_back();
  metric.label = std::move(labels);
  metric.counter.value = metric.gauge.value = value;
  return metric;
}

void Families::write_family() {
  text_ += prometheus::TextSerializer().Serialize(latest_);
  latest_.clear();
}

}  // namespace retry_proxy
