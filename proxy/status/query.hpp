#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace retry_proxy::status {

// The parameters in the query of a request to the admin port, decoded as a form's are.
class Query {
 public:
  explicit Query(std::string_view target);

  std::vector<std::string> all(std::string_view name) const;
  // Empty if there is none.
  std::string first(std::string_view name) const;

 private:
  std::string_view query_;
};

}  // namespace retry_proxy::status
