#include "policies/quota/quota_headers.hpp"

#include <span>

#include "policies/quota/quota_terms.hpp"
#include "policies/quota/report_list.hpp"
#include "policies/retry/hint_forms.hpp"
#include "policies/structured_field.hpp"

namespace retry_proxy {
namespace {

// One quota's values, by role. An absent one is empty.
class QuotaLines {
 public:
  void set(QuotaRole role, const std::string_view& value) {
    values_[static_cast<std::size_t>(role)] = &value;
  }
  void set(QuotaRole, std::string_view&&) = delete;

  std::string_view operator[](QuotaRole role) const {
    const std::string_view* value = values_[static_cast<std::size_t>(role)];
    return value != nullptr ? *value : std::string_view{};
  }

 private:
  std::array<const std::string_view*, quota_roles> values_{};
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

bool counts_tokens(QuotaFamily family) {
  return family == QuotaFamily::mistral || family == QuotaFamily::x_mistral;
}

// What goes before a subject that is only a window, such as "minute".
std::string_view start_of_name(QuotaFamily family) {
  if (family == QuotaFamily::x_user) return "user-";
  if (family == QuotaFamily::x_app) return "app-";
  return counts_tokens(family) ? "tokens-" : "requests-";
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
  QuotaLines lines_beside(const QuotaField& remaining) const {
    QuotaLines lines;
    for (const QuotaField& field : fields_) {
      if (field.set == remaining.set) lines.set(field.role, field.value);
    }
    return lines;
  }

  // Draft 7 has `limit=10, remaining=0, reset=5`, and later ones `"burst";r=0;t=2, "day";r=9;t=80`.
  void read_list(const QuotaField& field) {
    if (const auto remaining = parameter_in(field.value, ',', "remaining")) {
      const std::string_view limit = parameter_in(field.value, ',', "limit").value_or("");
      const std::string_view reset = parameter_in(field.value, ',', "reset").value_or("");
      QuotaLines lines;
      lines.set(QuotaRole::remaining, *remaining);
      lines.set(QuotaRole::limit, limit);
      lines.set(QuotaRole::reset, reset);
      return read_lines(field, lines);
    }
    for (std::string_view list = field.value; !list.empty() && names_.size() < names_.capacity();)
      read_member(next_member(list), field.family);
  }

  void read_member(std::string_view member, QuotaFamily family) {
    const std::string_view name = without_quotes(next_member(member, ';'));
    const QuotaTerms terms = terms_by_name(fields_, name, std::ranges::count(names_, name));
    names_.push_back(name);
    // The newest draft has `a` for `r` and `w` for `t`.
    auto remaining = parameter_in(member, ';', "r");
    const auto reset = parameter_in(member, ';', remaining ? "t" : "w");
    if (!remaining) remaining = parameter_in(member, ';', "a");
    const auto left = parse_decimal(remaining.value_or(""));
    QuotaReport report;
    if (!left || !apply(terms, report)) return;
    report.remaining = *left;
    read_reset(reset.value_or(""), report);
    reports_.add(std::move(report), family);
  }

  void read_lines(const QuotaField& field, const QuotaLines& lines) {
    using enum QuotaRole;
    std::string_view remainder = lines[remaining];
    auto left = parse_decimal(remainder);
    // Docker Hub writes `76;w=21600`.
    if (!left) left = parse_decimal(next_item(remainder, ';'));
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
    // GitHub's GraphQL API charges points.
    if (subject.unit == Unit::other || counts_tokens(field.family) || stated_name == "graphql")
      report.counts_requests = false;

    std::string& name = report.name;
    if (!stated_name.empty()) {
      name = stated_name.substr(0, ReportList::longest_name);
    } else if (!field.subject.empty()) {
      name.clear();
      if (subject.unit == Unit::unstated) name = start_of_name(field.family);
      name += field.subject.substr(0, ReportList::longest_name);
      for (char& c : name) c = to_lower(c);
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
  const auto found = read_quota_field(name, trim(value));
  if (!found || fields_.size() == fields_.capacity()) return;
  // A gateway and the service behind it may each add a set of lines, so a role joins the first set that lacks
  // it.
  const unsigned role = 1U << static_cast<unsigned>(found->role);
  const auto fits = [&](const Set& set) {
    const QuotaField& first = fields_[set.first_field];
    return (set.roles & role) == 0 && first.family == found->family &&
           first.subject.size() == found->subject.size() &&
           (first.subject == found->subject || iequals(first.subject, found->subject));
  };
  const std::size_t set = std::ranges::find_if(sets_, fits) - sets_.begin();
  if (set == sets_.size()) sets_.push_back({.first_field = fields_.size()});
  sets_[set].roles |= role;
  fields_.emplace_back(*found).set = static_cast<std::uint8_t>(set);
}

QuotaReports QuotaHeaders::reports(WallTime now) const {
  if (fields_.empty()) return {};
  return QuotaReader({fields_.data(), fields_.size()}, date_, now).read();
}

}  // namespace retry_proxy
