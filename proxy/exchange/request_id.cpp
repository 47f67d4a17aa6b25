#include "proxy/exchange/request_id.hpp"

#include <algorithm>
#include <boost/uuid/random_generator.hpp>
#include <boost/uuid/uuid_io.hpp>

namespace retry_proxy {
namespace {

constexpr std::size_t longest_request_id = 256;

bool is_fit_for_id(std::string_view id) {
  return !id.empty() && id.size() <= longest_request_id &&
         std::ranges::all_of(id, [](char c) { return c >= ' ' && c <= '~'; });
}

}  // namespace

std::string_view settle_request_id(Fields& request, std::string_view header) {
  const std::optional<std::string_view> given = request.find(header);
  if (given && is_fit_for_id(*given)) return *given;
  // The default generator would make a system call for each id.
  thread_local boost::uuids::random_generator_mt19937 generate;
  if (given) request.remove(header);
  request.add(header, to_string(generate()));
  return request.at(request.size() - 1).value;
}

}  // namespace retry_proxy
