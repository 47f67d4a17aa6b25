#pragma once

#include <fmt/format.h>
#include <prometheus/metric_family.h>

#include <string>
#include <vector>

#include "proxy/telemetry/counters.hpp"

namespace retry_proxy {

// Writes the metrics in order. Each series joins the family that was begun last, and only that family is kept
// as objects, which take several times the room of their text.
class Families {
 public:
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  void begin(prometheus::MetricType type, const std::string& name, const std::string& help);
  template <class Number>
  void add(Labels labels, Number value) {
    add_series(std::move(labels), static_cast<double>(value));
  }
  void add(Labels labels, const Histogram& source);

  template <class Value>
  void add_for_route(const std::string& route, const Value& value, const char* /*label*/ = "") {
    add({{"route", route}}, value);
  }
  template <class Label>
  void add_for_route(const std::string& route, const Tally<Label>& tally, const char* label) {
    for (const auto& [value, count] : tally) add({{"route", route}, {label, fmt::to_string(value)}}, count);
  }
  void add_for_route(const std::string& route, const Waits& waits, const char* label);

  // Leaves it empty.
  std::string text();

 private:
  prometheus::ClientMetric& add_series(Labels labels, double value);
  void write_family();

  std::vector<prometheus::MetricFamily> latest_;
  std::string text_;
};

}  // namespace retry_proxy
