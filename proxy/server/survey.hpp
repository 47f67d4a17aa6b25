#pragma once

#include <map>

#include "proxy/net/name_book.hpp"
#include "proxy/server/route_state.hpp"
#include "proxy/telemetry/readings.hpp"

namespace retry_proxy {

// Reads the routes' targets and upstreams for one Readings. An upstream is read once, however many routes
// share it, since reading it takes the locks that its requests need.
class Survey {
 public:
  Survey(Readings& readings, NameBook& names, TimePoint now)
      : readings_(readings), names_(names), now_(now) {}
  void read(const RouteState& state, RouteReading& route);

 private:
  // Gives its place in Readings::upstreams.
  std::size_t place_of(const std::shared_ptr<Upstream>& shared, const config::Upstream& settings);
  void read_url(Upstream& upstream, const config::Endpoint& url, int copy,
                const std::vector<Roster::Reading>& roll, UpstreamReading& reading) const;
  std::vector<const Roster::Reading*> present_of(const config::Endpoint& url, int copy,
                                                 const std::vector<Roster::Reading>& roll) const;

  Readings& readings_;
  NameBook& names_;
  TimePoint now_;
  std::map<const Upstream*, std::size_t> places_;
  std::map<std::string, int> namesakes_;
};

}  // namespace retry_proxy
