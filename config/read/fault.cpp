#include <fmt/core.h>

#include "config/read/blocks.hpp"
#include "policies/retry/named_faults.hpp"

// The keys under `fault`.
namespace retry_proxy::config {
namespace {

std::optional<Fault> read_fault_name(const Value& value) {
  auto text = value.text();
  if (!text) return std::nullopt;
  const auto says = [&](std::string_view words) {
    std::string spelling(words);
    std::erase(spelling, ' ');
    return is_spelling_of(*text, spelling);
  };
  std::erase(*text, ' ');
  Words names;
  for (const NamedFault& named : named_faults) {
    if (says(describe(named.fault)) || says(named.short_name)) return named.fault;
    names.push_back(describe(named.fault));
  }
  return value.reject_word(names);
}

const Type<Fault> fault_name_type{
    {"text"}, read_fault_name, [](Fault fault) { return type::as_is(describe(fault)); }};

std::optional<double> read_share(const Value& value) {
  const auto text = value.text();
  const auto share = text ? parse_typed_number(*text) : std::nullopt;
  if (!text || (share >= 0 && share <= 1)) return share;
  return value.expected("a number from 0 to 1, such as 0.3 for 30%");
}

const Type<double> share_type{{"fraction", 0}, read_share, type::as_is};

// What a route names replaces all that it inherits, so that a delay never gains an inherited failure.
void choose_injection(const Section& section, Injection& fault) {
  if (!section.value().is_map()) return;
  const Value status = section["status"];
  const Value error = section["error"];
  const Value delay = section["delay"];
  if (status && error) {
    error.error("disagrees with status; an attempt gets a response or an error, so keep one of them");
  } else if (status || error || delay) {
    if (!status) fault.status.reset();
    if (!error) fault.error.reset();
    if (!delay) fault.delay.reset();
  } else if (!fault.status && !fault.error && !fault.delay) {
    section.value().error(R"(needs status: 503, error: "connection reset" or delay: 2s)");
  }
}

void warn_of_injection(const Section& section, Injection& fault) {
  if (!section.value().is_map()) return;
  if (!fault.share && !section["share"])
    section.value().error("needs a share of the attempts, as in share: 0.1 for one in ten");
  if (fault.share > 0 && !section.context().report.has_errors())
    section.value().warn("on purpose, " + describe_injection(fault) + "; remove it after the rehearsal");
}

// clang-format off
const Table<Injection> fault_keys{"fault", "under fault", {
  {"status", &Injection::status, type::optional(type::whole_number(400, 599)),
   "They get a response with this status.", choose_injection},
  {"error", &Injection::error, type::optional(fault_name_type), "They fail with this error, such as connection reset."},
  {"delay", &Injection::delay, type::optional(type::positive_duration), "They first wait this long."},
  {"share", &Injection::share, type::optional(share_type), "The share of attempts, from 0 to 1.",
   warn_of_injection}},
  Empty::left_out};
// clang-format on

}  // namespace

std::string describe_injection(const Injection& fault) {
  std::string effect = fault.delay ? "wait " + format_duration(*fault.delay) : "";
  if (fault.status || fault.error) {
    effect += fmt::format("{}fail unsent with {}", fault.delay ? " and then " : "",
                          fault.error ? std::string(describe(*fault.error)) : std::to_string(*fault.status));
  }
  return fmt::format("{:g}% of attempts {}", 100 * fault.share.value_or(0), effect);
}

Type<std::optional<Injection>> fault_type() { return type::block_or_off(fault_keys, Bare::refused); }

}  // namespace retry_proxy::config
