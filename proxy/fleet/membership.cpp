#include "proxy/fleet/membership.hpp"

#include <utility>

namespace retry_proxy::fleet {

Membership::Membership(Loop& loop, Network network, std::uint64_t id)
    : loop_(loop), network_(std::move(network)), id_(id), member_(id) {}

void Membership::configure(const config::Fleet& settings, const TlsContext* tls) {
  const ssl_ctx_st* context = tls != nullptr ? tls->get() : nullptr;
  if (link_ && settings == settings_ && context == tls_) return;
  if (link_ && link_->is_connected()) member_.on_store_lost(loop_.now());
  settings_ = settings;
  tls_ = context;
  link_.emplace(loop_, network_, settings, tls, member_, id_);
}

}  // namespace retry_proxy::fleet
