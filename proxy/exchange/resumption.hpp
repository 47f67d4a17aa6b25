#pragma once

#include <optional>
#include <string>

#include "proxy/message/head.hpp"

namespace retry_proxy {

// What it takes to finish a broken download without ever joining two different resources.
class Resumption {
 public:
  // Nothing unless this is a 200 to a GET, with a strong validator.
  static std::optional<Resumption> of(const RequestHead& request, const ResponseHead& response);

  Fields ask_from(std::uint64_t offset) const;
  // Whether the response is exactly the rest of the same resource.
  bool is_continued_by(const ResponseHead& response, std::uint64_t offset) const;

 private:
  std::string_view validator_name_;
  std::string validator_;
  std::string coding_;
  std::optional<std::uint64_t> length_;
};

}  // namespace retry_proxy
