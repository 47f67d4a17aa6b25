#pragma once

#include <boost/container/static_vector.hpp>
#include <string_view>

#include "policies/quota/quota_field.hpp"
#include "policies/quota/quota_report.hpp"
#include "policies/text.hpp"

namespace retry_proxy {

// Reads what a response's headers say of quotas. It allocates nothing if they say nothing.
class QuotaHeaders {
 public:
  // Takes every field of the response, in order. The views must outlive this object.
  void add(std::string_view name, std::string_view value) {
    if (may_be_quota_field(name)) {
      keep_if_known(name, value);
    } else if (iequals(name, "date")) {
      date_ = value;
    }
  }

  // At most 8, each with a name of its own. `now` is when the response arrived.
  QuotaReports reports(WallTime now) const;

 private:
  static constexpr std::size_t most_fields = 48;

  struct Set {
    std::size_t first_field = 0;
    unsigned roles = 0;  // a bit for each
  };

  void keep_if_known(std::string_view name, std::string_view value);

  boost::container::static_vector<QuotaField, most_fields> fields_;
  boost::container::static_vector<Set, most_fields> sets_;
  std::string_view date_;
};

}  // namespace retry_proxy
