#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "policies/simulation/score.hpp"

// What `simulate` found, and the three ways to show it.
namespace retry_proxy::cli {

struct ResultRow {
  std::string name;
  bool is_route = false;
  std::shared_ptr<const simulation::Score> score;  // routes with one policy share it
};

// What a scenario is about, which decides the figures that are shown.
enum class Focus : std::uint8_t {
  herd,     // each request has an upstream of its own
  restart,  // all share one, which is down at first
  latency,  // all share one, which is never down
};

struct Results {
  std::string scenario;
  std::string story;  // a sentence or two on what happens in it
  std::uint64_t episodes = 0;
  std::uint32_t seed = 0;
  Focus focus = Focus::herd;
  std::optional<Duration> recovery;  // when the upstream is back from a restart
  std::vector<ResultRow> rows;

  // The time from recovery to the row's last success.
  std::optional<Duration> drain(const ResultRow& row) const;
};

std::string results_as_text(const Results& results);
std::string results_as_json(const Results& results);
std::string results_as_svg(const Results& results);

// Returns text such as "99.6%". A fraction under one is never rounded up to "100.0%".
std::string percent(double fraction);

}  // namespace retry_proxy::cli
