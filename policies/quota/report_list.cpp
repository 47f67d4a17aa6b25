#include "policies/quota/report_list.hpp"

#include <algorithm>
#include <tuple>

namespace retry_proxy {
namespace {

void drop_the_absurd(QuotaReport& report) {
  report.remaining = std::min(report.remaining, ReportList::largest_count);
  if (report.limit < std::max(report.remaining, 1.0) || report.limit > ReportList::largest_count)
    report.limit.reset();
  if (report.window == Duration{0}) report.window.reset();
  for (char& c : report.name) {
    if (c < ' ' || c > '~') c = '?';
  }
}

bool resets_after_window_of(const QuotaReport& one, const QuotaReport& other) {
  return one.reset && other.window && !one.window && !one.is_reset_dated &&
         *one.reset - one.reset_error > *other.window;
}

// Families share no identifier, so two reports are of one quota if nothing in them differs.
bool may_be_one_quota(const QuotaReport& a, const QuotaReport& b) {
  if (a.remaining != b.remaining || a.counts_requests != b.counts_requests) return false;
  if ((a.limit && b.limit && a.limit != b.limit) || (a.window && b.window && a.window != b.window))
    return false;
  if (resets_after_window_of(a, b) || resets_after_window_of(b, a)) return false;
  // A wrong clock may set a date any distance from a relative time.
  if (!a.reset || !b.reset || a.is_reset_dated != b.is_reset_dated) return true;
  return std::chrono::abs(*a.reset - *b.reset) <= a.reset_error + b.reset_error;
}

void fill_in(QuotaReport& kept, const QuotaReport& other) {
  if (kept.name.empty()) kept.name = other.name;
  if (!kept.limit) kept.limit = other.limit;
  if (!kept.window) kept.window = other.window;
  kept.is_usually_bucket |= other.is_usually_bucket;
  const auto doubt = [](const QuotaReport& report) {
    return std::tuple(!report.reset, report.is_reset_dated, report.reset_error);
  };
  if (doubt(other) < doubt(kept)) {
    kept.reset = other.reset;
    kept.is_reset_dated = other.is_reset_dated;
    kept.reset_error = other.reset_error;
  }
}

}  // namespace

void ReportList::add(QuotaReport&& report, QuotaFamily family) {
  drop_the_absurd(report);
  for (std::size_t index = 0; index < reports_.size(); ++index) {
    QuotaReport& kept = reports_[index];
    if (!may_be_one_quota(kept, report)) continue;
    // What one family calls by two names is two quotas, however alike they are for now.
    if (named_by_[index] == family && !kept.name.empty() && !report.name.empty() && kept.name != report.name)
      continue;
    if (kept.name.empty()) named_by_[index] = family;
    fill_in(kept, report);
    return;
  }
  if (reports_.size() == most_reports) return;
  reports_.reserve(most_reports);
  named_by_[reports_.size()] = family;
  reports_.push_back(std::move(report));
}

QuotaReports ReportList::finish() && {
  for (auto report = reports_.begin(); report != reports_.end(); ++report) {
    std::string& name = report->name;
    if (name.empty()) name = report->counts_requests ? "requests" : "tokens";
    if (name.size() > longest_name) name.resize(longest_name);
    const auto is_taken = [&] {
      return std::ranges::find(reports_.begin(), report, name, &QuotaReport::name) != report;
    };
    if (!is_taken()) continue;
    name.resize(std::min(name.size(), longest_name - 2));
    name += "-2";
    while (is_taken()) ++name.back();
  }
  return std::move(reports_);
}

}  // namespace retry_proxy
