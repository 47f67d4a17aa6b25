#include "policies/quota/quota_headers.hpp"

#include <span>

#include "policies/quota/quota_terms.hpp"
#include "policies/quota/report_list.hpp"
#include "policies/retry/hint_forms.hpp"
#include "policies/structured_field.hpp"

namespace retry_proxy {
namespace {

// The values of one quota's fields, by role. An absent one is empty.
class QuotaLines {
 public:
  std::string_view& operator[](QuotaRole role) { return values_[static_cast<std::size_t>(role)]; }

 private:
  std::array<std::string_view, quota_roles> values_;
};

// The provider's time when its response arrived.
struct ProviderClock {
  Date now;
  Duration error{0};
};

// Our own clock is the finer, so it is used unless the response's Date shows it to be wrong.
ProviderClock read_provider_clock(std::string_view date_line, WallTime wall_now) {
  using namespace std::chrono_literals;
  constexpr Duration transit = 500ms;
  constexpr Duration skew = 100ms;
  const Date now = std::chrono::round<Duration>(wall_now);
  const auto date = parse_http_date(trim(date_line));
  if (!date || (now >= *date - skew && now <= *date + 1s + transit)) return {now};
  return {*date + 500ms, 500ms + transit};
}

class QuotaReader {
 public:
  QuotaReader(std::span<const QuotaField> fields, std::string_view date, WallTime now)
      : fields_(fields), date_(date), now_(now) {}

  // The IETF's lists come first, so that their names win whatever the order of the fields.
  QuotaReports read() && {
    for (const QuotaField& field : fields_) {
      if (field.role == QuotaRole::list) read_list(field);
    }
    for (const QuotaField& field : fields_) {
      if (field.role == QuotaRole::remaining) read_lines(field, lines_beside(field));
    }
    return std::move(reports_).finish();
  }

 private:
  // A gateway and the service behind it may each add a set of lines, so the second goes with the second.
  QuotaLines lines_beside(const QuotaField& remaining) const {
    const auto is_kin = [&](const QuotaField& field) {
      return field.family == remaining.family && field.subject.size() == remaining.subject.size() &&
             (field.subject == remaining.subject || iequals(field.subject, remaining.subject));
    };
    const auto earlier = std::count_if(fields_.data(), &remaining, [&](const QuotaField& field) {
      return field.role == QuotaRole::remaining && is_kin(field);
    });
    QuotaLines lines;
    std::array<std::uint8_t, quota_roles> seen{};
    for (const QuotaField& field : fields_) {
      if (is_kin(field) && seen[static_cast<std::size_t>(field.role)]++ == earlier)
        lines[field.role] = field.value;
    }
    return lines;
  }

  // Draft 7 has `limit=10, remaining=0, reset=5`, and later ones `"burst";r=0;t=2, "day";r=9;t=80`.
  void read_list(const QuotaField& field) {
    if (const auto remaining = parameter_in(field.value, ',', "remaining")) {
      QuotaLines lines;
      lines[QuotaRole::remaining] = *remaining;
      lines[QuotaRole::limit] = parameter_in(field.value, ',', "limit").value_or("");
      lines[QuotaRole::reset] = parameter_in(field.value, ',', "reset").value_or("");
      return read_lines(field, lines);
    }
    for (std::string_view list = field.value; !list.empty() && names_.size() < names_.capacity();) {
      std::string_view member = next_member(list);
      const std::string_view name = without_quotes(next_member(member, ';'));
      const QuotaTerms terms = terms_by_name(fields_, name, std::ranges::count(names_, name));
      names_.push_back(name);
      const auto remaining = parse_decimal(parameter_in(member, ';', "r").value_or(""));
      QuotaReport report;
      if (!remaining || !apply(terms, report)) continue;
      report.remaining = *remaining;
      read_reset(parameter_in(member, ';', "t").value_or(""), report);
      reports_.add(std::move(report), field.family);
    }
  }

  void read_lines(const QuotaField& field, QuotaLines lines) {
    using enum QuotaRole;
    auto left = parse_decimal(lines[remaining]);
    // Docker Hub writes `76;w=21600`.
    if (!left) left = parse_decimal(next_item(lines[remaining], ';'));
    const QuotaSubject subject = read_quota_subject(field.subject);
    if (!left || subject.unit == QuotaSubject::Unit::concurrent_requests) return;

    QuotaReport report;
    report.remaining = *left;
    // A policy is matched by its limit alone, which a quota with a subject may share by chance.
    const auto policies = field.subject.empty() ? fields_ : fields_.first(0);
    if (!apply(terms_by_limit(policies, field.family, lines[limit]), report)) return;
    if (!report.limit && !lines[used].empty()) {
      if (const auto spent = parse_decimal(lines[used])) report.limit = *spent + *left;
    }
    if (subject.window) report.window = subject.window;
    if (!lines[window].empty()) report.window = read_quota_window(lines[window]);
    if (!lines[window_in_milliseconds].empty())
      report.window = read_milliseconds(lines[window_in_milliseconds]);
    if (!read_reset(lines[reset_after], report)) read_reset(lines[reset], report);
    describe(field, subject, lines[name], report);
    reports_.add(std::move(report), field.family);
  }

  // False for a limit on concurrency, which time does not renew.
  static bool apply(const QuotaTerms& terms, QuotaReport& report) {
    report.limit = terms.limit;
    report.window = terms.window;
    if (!terms.name.empty()) {
      report.name = terms.name.substr(0, ReportList::longest_name);
    } else if (terms.is_one_of_several && terms.window) {
      // The one that is nearest to running out is reported, and the next response may report another.
      report.name = "requests-" + format_duration(*terms.window);
    }
    if (terms.unit.empty()) return true;
    const auto unit = read_quota_subject(terms.unit).unit;
    report.counts_requests = unit != QuotaSubject::Unit::other;
    return unit != QuotaSubject::Unit::concurrent_requests;
  }

  static void describe(const QuotaField& field, const QuotaSubject& subject, std::string_view stated_name,
                       QuotaReport& report) {
    using enum QuotaFamily;
    using Unit = QuotaSubject::Unit;
    const bool is_by_size = field.family == mistral || field.family == x_mistral;
    // GitHub's GraphQL API charges points.
    if (subject.unit == Unit::other || is_by_size || stated_name == "graphql") report.counts_requests = false;

    std::string& name = report.name;
    if (!stated_name.empty()) {
      name = stated_name.substr(0, ReportList::longest_name);
    } else if (!field.subject.empty()) {
      name.clear();
      if (subject.unit == Unit::unstated) {
        name = field.family == x_user  ? "user-"
               : field.family == x_app ? "app-"
               : is_by_size            ? "tokens-"
                                       : "requests-";
      }
      for (const char c : field.subject.substr(0, ReportList::longest_name)) name += to_lower(c);
    }
    const bool is_like_openai = field.family == x_ratelimit && !field.subject.empty() &&
                                (name.ends_with("requests") || name.ends_with("tokens"));
    report.is_usually_bucket = field.family == anthropic || (is_like_openai && report.reset);
  }

  bool read_reset(std::string_view text, QuotaReport& report) {
    const auto time = text.empty() ? std::nullopt : read_stated_time(text);
    if (!time) return false;
    report.reset = time->value;
    report.reset_error = time->precision;
    report.is_reset_dated = time->is_date;
    if (time->is_date) {
      if (!clock_) clock_ = read_provider_clock(date_, now_);
      report.reset = std::clamp(Date{time->value} - clock_->now, -longest_duration, longest_duration);
      report.reset_error += clock_->error;
    }
    return true;
  }

  std::span<const QuotaField> fields_;
  std::string_view date_;
  WallTime now_;
  std::optional<ProviderClock> clock_;
  // The lists' members so far. Each costs a search of the policies, so only this many are read.
  boost::container::static_vector<std::string_view, 2 * ReportList::most_reports> names_;
  ReportList reports_;
};

}  // namespace

void QuotaHeaders::keep_if_known(std::string_view name, std::string_view value) {
  auto field = read_quota_field(name, value);
  if (!field || fields_.size() == fields_.capacity()) return;
  field->value = trim(value);
  fields_.push_back(*field);
}

QuotaReports QuotaHeaders::reports(WallTime now) const {
  if (fields_.empty()) return {};
  return QuotaReader({fields_.data(), fields_.size()}, date_, now).read();
}

}  // namespace retry_proxy
