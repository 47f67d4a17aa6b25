#include <ctime>
#include <set>
#include <vector>

#include "policies/date.hpp"
#include "policies/quota/quota_headers.hpp"
#include "policies/retry/retry_after.hpp"
#include "policies/text.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace retry_proxy::fuzz::hints_fuzz {
namespace {

using namespace std::chrono_literals;
constexpr WallTime now{1'700'000'000s};

// The text holds "Name: value" lines, and is the body as well.
Evidence refusal_of(std::string_view text) {
  Evidence evidence{.status = 429, .body = text};
  evidence.headers = [text](std::string_view wanted) {
    std::vector<std::string_view> values;
    for (std::string_view rest = text; !rest.empty();) {
      std::string_view line = next_item(rest, '\n');
      if (iequals(next_item(line, ':'), wanted)) values.push_back(line);
    }
    return values;
  };
  return evidence;
}

void check_hint(std::string_view text) {
  const HintPolicy policy{.headers = {"X-Wait"}};
  const Evidence refusal = refusal_of(text);
  const auto plain = read_hint(policy, refusal, false, now);
  const auto hint = read_hint(policy, refusal, true, now);
  require(!hint || (*hint >= 0ms && *hint <= longest_duration), "a hint is in range");
  require(!plain || hint == plain, "rate limit headers come last");
  require(read_hint(policy, refusal, true, now + 1h) <= hint, "a hint does not grow as time passes");

  const std::string dated = "Date: Sun, 06 Nov 1994 08:49:37 GMT\n" + std::string(text);
  require(
      read_hint(policy, refusal_of(dated), true, now) == read_hint(policy, refusal_of(dated), true, now + 1h),
      "with a Date, our clock does not count");
}

void check_report(const QuotaReport& report) {
  require(!report.name.empty() && report.name.size() <= 32, "a name is short");
  require(is_printable(report.name), "a name is printable");
  require(report.remaining >= 0 && report.remaining <= 1e15, "what remains is in range");
  require(!report.limit || (*report.limit > 0 && *report.limit >= report.remaining && *report.limit <= 1e15),
          "a limit is in range");
  require(!report.window || (*report.window > 0ms && *report.window <= longest_duration),
          "a window is in range");
  require(!report.reset || std::chrono::abs(*report.reset) <= longest_duration, "a reset is in range");
  require(report.is_reset_dated ? report.reset.has_value() : report.reset.value_or(0ms) >= 0ms,
          "only a dated reset is negative");
  require(report.reset.has_value() == (report.reset_error > 0ms) && report.reset_error <= 2s,
          "a reset has a small error");
}

void check_quotas(std::string_view text) {
  QuotaHeaders headers;
  while (!text.empty()) {
    std::string_view line = next_item(text, '\n');
    const std::string_view name = next_item(line, ':');
    require(may_be_quota_field(name) || !read_quota_field(name, line),
            "the quick test passes every quota's field");
    headers.add(name, line);
  }
  const QuotaReports reports = headers.reports(now);
  require(reports.size() <= 8, "reports are few");
  std::set<std::string> names;
  for (const QuotaReport& report : reports) {
    check_report(report);
    require(names.insert(report.name).second, "names differ");
  }
}

// Writes the date out with the C library, which shares no arithmetic with the parser.
void check_date(Date date) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(date);
  const std::time_t seconds = whole.time_since_epoch().count();
  std::tm parts{};
  require(gmtime_r(&seconds, &parts) != nullptr, "a date is on the calendar");
  if (parts.tm_year + 1900 < 1000 || parts.tm_year + 1900 > 9999) return;
  std::string text(64, '\0');
  require(parse_http_date(
              {text.data(), std::strftime(text.data(), text.size(), "%a, %d %b %Y %T GMT", &parts)}) == whole,
          "an HTTP date reads back");
  require(parse_rfc3339({text.data(), std::strftime(text.data(), text.size(), "%FT%T+01:00", &parts)}) ==
              whole - 1h,
          "an RFC 3339 date reads back");
}

void check_decimal(std::string_view text) {
  const auto expected = parse_number<double>(text);
  if (expected && text.find_first_not_of("0123456789.") == std::string_view::npos)
    require(parse_decimal(text) == expected, "a decimal reads as the standard library reads it");
}

void check(std::string_view text) {
  check_hint(text);
  check_quotas(text);
  while (!text.empty()) {
    std::string_view line = next_item(text, '\n');
    next_item(line, ':');
    check_decimal(trim(line));
    for (const auto date : {parse_http_date(trim(line)), parse_rfc3339(trim(line))}) {
      if (date) check_date(*date);
    }
  }
}

const Fuzzer fuzzer("hints", check);

}  // namespace
}  // namespace retry_proxy::fuzz::hints_fuzz
