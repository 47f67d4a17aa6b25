#include "proxy/net/host_dialer.hpp"

#include <utility>

namespace retry_proxy {
namespace {

// A TLS handshake takes up to three round trips, and a distant server's are long.
constexpr Duration patience_to_connect{2'000};

}  // namespace

HostDialer::HostDialer(Task& task, Network network, const config::Address& address,
                       const config::UpstreamTls& settings, const TlsContext* tls)
    : task_(task),
      network_(std::move(network)),
      has_name_(!is_ip_address(address.host)),
      names_(task.loop(), network_.names->find(address.host), address.port,
             [this](const Lookup& lookup) { lookup_ = lookup; }) {
  if (!has_name_) lookup_ = look_up(address.host, address.port);
  const std::string& name = settings.server_name;
  if (tls != nullptr) tls_ = TlsPeer{*tls, name.empty() ? address.host : name};
}

std::optional<HostDialer::Result> HostDialer::poll() {
  if (began_ == never) began_ = task_.now();
  std::optional<Result> result;
  if (dial_) {
    result = try_addresses();
  } else if (!has_name_ || names_.is_current_or_wait(place_, began_)) {
    addresses_left_ = lookup_.addresses.size();
    result = try_addresses();
  } else if (task_.reached_or_wake_at(began_ + patience_to_connect)) {
    result = Result{.fault = "the name lookup has no answer"};
  }
  if (!result) return result;
  began_ = never;
  // A server that has failed over keeps its name and changes its address.
  names_.expire();
  return result;
}

// Each try begins after the last address that was used, so one that accepts and then fails, such as a
// replica's, does not keep the others from their turn.
std::optional<HostDialer::Result> HostDialer::try_addresses() {
  std::string fault = Failure{Fault::lookup_failed, lookup_.error}.text();
  while (dial_ || (addresses_left_ > 0 && !lookup_.addresses.empty())) {
    if (!dial_) {
      --addresses_left_;
      const SocketAddress& address = lookup_.addresses[next_address_++ % lookup_.addresses.size()];
      dial_ = network_.dial(task_, address, tls_ ? &*tls_ : nullptr, Alpn::none);
      dial_deadline_ = task_.now() + patience_to_connect;
    }
    const IoStatus status = dial_->poll();
    if (status == IoStatus::blocked && !task_.reached_or_wake_at(dial_deadline_)) return std::nullopt;
    const std::unique_ptr<Dial> dial = std::move(dial_);
    if (status == IoStatus::ok) return Result{std::move(dial->transport)};
    fault = (status == IoStatus::blocked ? Failure{Fault::connect_timeout} : dial->failure).text();
  }
  return Result{.fault = std::move(fault)};
}

}  // namespace retry_proxy
