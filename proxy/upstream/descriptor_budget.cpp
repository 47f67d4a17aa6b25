#include "proxy/upstream/descriptor_budget.hpp"

namespace retry_proxy {
namespace {

// With more descriptors than this, most clients are idle at any moment, and need no connection to an
// upstream.
constexpr std::size_t plenty = 4'096;

}  // namespace

DescriptorBudget::DescriptorBudget(std::size_t total)
    : total_(total), upstreams_([this] { return total_ - std::clamp(clients_.load(), total_ / 4, total_); }) {
  limit_clients(std::nullopt);
}

void DescriptorBudget::limit_clients(std::optional<std::size_t> wanted) {
  const std::size_t usual = total_ > plenty ? total_ / 4 * 3 : total_ / 2;
  most_clients_ = std::min(wanted.value_or(usual), total_ - total_ / 16);
}

bool DescriptorBudget::has_room_for_client() {
  return clients_ < most_clients_ && (upstreams_.call_in_excess() < grace_for(0) || clients_ < total_ / 8);
}

std::size_t DescriptorBudget::grace_for(std::size_t held) const {
  const std::size_t few = std::max(least_grace, total_ / 128);
  if (held >= few) return 0;
  // A quarter is kept from the other pools, and half of that from these too.
  return least_grace + total_ / 4 - std::clamp(clients_.load(), total_ / 8, total_ / 4);
}

}  // namespace retry_proxy
