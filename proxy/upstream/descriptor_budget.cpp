#include "proxy/upstream/descriptor_budget.hpp"

namespace retry_proxy {
namespace {

// With more descriptors than this, most clients are idle at any moment, and need no connection to an
// upstream.
constexpr std::size_t plenty = 4'096;

}  // namespace

DescriptorBudget::DescriptorBudget(std::size_t total)
    : total_(total), upstreams_([this] { return total_ - std::clamp(clients_.load(), total_ / 8, total_); }) {
  limit_clients(std::nullopt);
}

void DescriptorBudget::limit_clients(std::optional<std::size_t> wanted) {
  const std::size_t usual = total_ > plenty ? total_ / 4 * 3 : total_ / 2;
  most_clients_ = std::min(wanted.value_or(usual), total_ - total_ / 16);
}

// A client is let in a little past the budget, because only then do the pools see a need to shrink.
bool DescriptorBudget::has_room_for_client() {
  return clients_ < most_clients_ && upstreams_.call_in_excess() < grace / 2;
}

}  // namespace retry_proxy
