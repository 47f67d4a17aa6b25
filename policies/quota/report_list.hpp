#pragma once

#include <array>
#include <string_view>

#include "policies/quota/quota_field.hpp"
#include "policies/quota/quota_report.hpp"

namespace retry_proxy {

// Gathers one response's reports, and keeps QuotaReport's promises whatever the headers said.
class ReportList {
 public:
  static constexpr std::size_t most_reports = 8;
  static constexpr std::size_t longest_name = 32;
  static constexpr double largest_count = 1e15;

  // The name may be empty. A quota that is here already from another family is merged with it.
  void add(QuotaReport&& report, QuotaFamily family);

  QuotaReports finish() &&;

 private:
  QuotaReports reports_;
  std::array<QuotaFamily, most_reports> named_by_{};
};

}  // namespace retry_proxy
