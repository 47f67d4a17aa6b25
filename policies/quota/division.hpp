#pragma once

#include <span>

#include "policies/quota/bulletin.hpp"
#include "policies/quota/shared_turns.hpp"

namespace retry_proxy {

// What the member of that rank has posted about a caller.
struct Demand {
  std::size_t rank = 0;
  const Bulletin::CallerEntry* entry = nullptr;
};

// Divides one caller's quota, and gives the part of the member that `even` is for. A member that wants less
// than an equal part gets what it wants, and the others share the rest equally. What nobody wants goes to
// all.
Allotment divide(std::span<const Demand> demands, const Allotment& even, Seconds round);

// The part to go on with when the store is lost. It is never empty, or the proxy could send nothing.
Allotment without_store(Allotment last, TimePoint now);

}  // namespace retry_proxy
