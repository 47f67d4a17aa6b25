#include "proxy/status/recent_requests.hpp"

#include <fmt/core.h>

#include <map>

#include "policies/text.hpp"

namespace retry_proxy::status {
namespace {

constexpr std::chrono::minutes stale_after{10};

bool mentions(const KeptRequest& request, const std::string& lower_text) {
  for (const std::string* field : {&request.id, &request.trace_id, &request.route, &request.path}) {
    if (to_lower(*field).find(lower_text) != std::string::npos) return true;
  }
  return false;
}

}  // namespace

void RecentRequests::Intake::operator()(const RequestHead& request, const RequestRecord& record,
                                        RouteCounters& counters, TimePoint now) {
  const Result result = result_of(record);
  counters.update([&](RouteCounts& counts) {
    counts.results.add(name_of(result));
    if (result == Result::left && !record.answered) ++counts.left_unanswered;
    if (result == Result::failed && !record.notes.empty() && record.notes.back().facts.injected)
      ++counts.failed_by_injection;
  });
  if (now >= second_ends_) {
    second_ends_ = now + std::chrono::seconds(1);
    taken_ = 0;
    taken_by_group_ = {};
  }
  const std::size_t group = std::hash<std::string_view>{}(record.route) + static_cast<std::size_t>(result);
  std::uint16_t& taken_of_group = taken_by_group_[group % taken_by_group_.size()];
  if (taken_of_group >= (taken_ < most_of_all ? most_of_a_group : 2)) return;
  ++taken_of_group;
  ++taken_;
  store_->add({.request = std::make_shared<const KeptRequest>(
                   keep(request, record, now - record.began, std::chrono::system_clock::now())),
               .group = group,
               .ended = now});
}

void RecentRequests::add(Entry entry) {
  const std::lock_guard lock(mutex_);
  entry.number = ++added_;
  bytes_ += entry.request->size();
  entries_.push_back(std::move(entry));
  if (entries_.size() <= most_kept && bytes_ <= most_bytes) return;
  // A fifth goes at once, so that this is rare.
  thin_out(entries_, most_kept * 4 / 5, most_bytes * 4 / 5, entries_.back().ended - stale_after);
  bytes_ = 0;
  for (const Entry& kept : entries_) bytes_ += kept.request->size();
}

void RecentRequests::thin_out(std::vector<Entry>& entries, std::size_t count, std::size_t bytes,
                              TimePoint stale) {
  std::map<std::size_t, std::size_t> seen;
  std::vector<std::pair<std::size_t, std::size_t>> ranks;  // within its group, and among all; newest first
  for (std::size_t age = 0; age < entries.size(); ++age) {
    const Entry& entry = entries[entries.size() - 1 - age];
    ranks.emplace_back(entry.ended < stale ? entries.size() : seen[entry.group]++, age);
  }
  std::ranges::sort(ranks);
  std::size_t kept = 0;
  std::size_t kept_bytes = 0;
  for (const auto& [rank, age] : ranks) {
    Entry& entry = entries[entries.size() - 1 - age];
    kept_bytes += entry.request->size();
    if (++kept > count || kept_bytes > bytes) entry.request.reset();
  }
  std::erase_if(entries, [](const Entry& entry) { return !entry.request; });
}

std::string RecentRequests::find(const Search& search) const {
  std::vector<Entry> found;
  {
    const std::lock_guard lock(mutex_);
    found = entries_;
  }
  const std::size_t kept = found.size();
  const TimePoint stale = found.empty() ? TimePoint() : found.back().ended - stale_after;
  const auto has_id = [&](const Entry& entry) {
    return entry.request->id == search.text || entry.request->trace_id == search.text;
  };
  const bool is_id = !search.text.empty() && std::ranges::any_of(found, has_id);
  const std::string lower_text = to_lower(search.text);
  std::erase_if(found, [&](const Entry& entry) {
    if (!search.result.empty() && search.result != name_of(entry.request->result)) return true;
    return is_id ? !has_id(entry) : !mentions(*entry.request, lower_text);
  });
  std::string json = fmt::format(R"({{"kept":{},"matching":{},"requests":[)", kept, found.size());
  thin_out(found, search.limit, SIZE_MAX, stale);
  for (auto entry = found.rbegin(); entry != found.rend(); ++entry) {
    json += fmt::format(R"({}{{"number":{},{}}})", entry == found.rbegin() ? "" : ",", entry->number,
                        entry->request->json);
  }
  return json + "]}";
}

}  // namespace retry_proxy::status
