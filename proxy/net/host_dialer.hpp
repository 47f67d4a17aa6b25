#pragma once

#include <memory>
#include <optional>
#include <string>

#include "config/config.hpp"
#include "proxy/net/dial.hpp"
#include "proxy/net/name_cache.hpp"

namespace retry_proxy {

// Connects to one of the proxy's own servers, such as a fleet's store, trying each of its name's addresses.
// It must outlive the transports that it gives.
class HostDialer {
 public:
  struct Result {
    std::unique_ptr<Transport> transport;
    std::string fault;  // when there is no transport
  };

  // `tls` is null for a server without TLS.
  HostDialer(Task& task, Network network, const config::Address& address, const config::UpstreamTls& settings,
             const TlsContext* tls);

  // Gives nothing until a try is over. The call after that begins another.
  std::optional<Result> poll();

 private:
  std::optional<Result> try_addresses();

  Task& task_;
  Network network_;
  std::optional<TlsPeer> tls_;
  bool has_name_;  // an IP address needs no lookup, and so no thread
  Lookup lookup_;
  NameCache names_;
  WaitList::Place place_{task_};
  TimePoint began_ = never;
  std::size_t next_address_ = 0;
  std::size_t addresses_left_ = 0;  // in this try
  std::unique_ptr<Dial> dial_;
  TimePoint dial_deadline_ = never;
};

}  // namespace retry_proxy
