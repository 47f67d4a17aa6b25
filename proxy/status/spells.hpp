#pragma once

#include "proxy/status/history.hpp"

// Finds in a history since when something has been failing or slow.
namespace retry_proxy::status {

struct Spell {
  Step first = 0;
  Step last = 0;
  Summary during;
  // So much has gone well since that chance is no likely cause, or nothing has gone wrong for a minute.
  bool is_over = false;
};

// The latest spell in which at least three failed, in steps where at least one in twenty did.
std::optional<Spell> find_failing_spell(std::span<const Slice> slices, Step now);

// The mean time in the quickest quarter of the steps, in seconds. Steps with many failures are left out,
// as those are often quick.
std::optional<double> usual_time(std::span<const Slice> slices);

// The latest spell in which most were slow: in steps whose mean is four times the usual, and 100 ms more.
std::optional<Spell> find_slow_spell(std::span<const Slice> slices, double usual, Step now);

}  // namespace retry_proxy::status
