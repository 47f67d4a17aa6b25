#include "proxy/cli/reports/route_report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "config/emit/emit.hpp"
#include "config/report.hpp"
#include "proxy/cli/reports/egress_report.hpp"
#include "proxy/cli/reports/protections_report.hpp"
#include "proxy/cli/reports/terminal.hpp"

namespace retry_proxy::cli {
namespace {

namespace json = boost::json;

bool is_unset(const json::value& value) {
  return value.is_null() || value == false || value == "off" || value == json::array() ||
         value == json::object();
}

std::string flow(const json::value& value);

// A list's items or a map's entries, without the brackets.
std::string flow_inside(const json::value& value) {
  std::string text;
  const auto add = [&text](const std::string& item) { text.append(text.empty() ? "" : ", ").append(item); };
  if (value.is_array()) {
    for (const json::value& item : value.get_array()) add(flow(item));
  } else if (value.is_object()) {
    for (const auto& [key, item] : value.get_object()) {
      if (item != json::array() && item != json::object()) add(displayable(key) + ": " + flow(item));
    }
  } else {
    return flow(value);
  }
  return text;
}

// In the manner of YAML's flow style.
std::string flow(const json::value& value) {
  if (value.is_array())
    return value.get_array().size() == 1 ? flow_inside(value) : "[" + flow_inside(value) + "]";
  if (value.is_object()) return "{" + flow_inside(value) + "}";
  if (value.is_string()) return displayable(value.get_string());
  return value.is_double() ? fmt::format("{}", value.get_double()) : json::serialize(value);
}

// The settings under the file's own keys, leaving out what is off.
std::string settings_as_text(const config::Route& route) {
  json::object settings = config::describe(route);
  json::object& retry = settings["retry_config"].as_object();
  if (route.retry.backoff.jitter != Jitter::proportional) retry["jitter_factor"] = nullptr;
  if (retry["backoff"].as_object().size() == 1) retry["backoff"] = json::value(retry["backoff"].at("type"));
  if (json::object* breaker = settings["circuit_breaker"].if_object(); breaker && !route.holds_requests()) {
    for (const char* key : {"max_held", "max_hold"}) breaker->erase(key);
  }
  if (route.retry.idempotency_headers == RetryPolicy{}.idempotency_headers)
    retry["idempotency_headers"] = nullptr;
  if (route.upstream) {
    settings["upstream"] = json::value(settings["upstream"].at("url"));
    settings["forward_credentials"] = route.upstream->forward_credentials;
  }

  std::string text;
  const auto add = [&text](std::string_view key, const json::value& value) {
    if (!is_unset(value)) text += labelled(key, flow_inside(value));
  };
  for (const auto& [key, value] : settings) {
    if (key == "retry_config") {
      for (const auto& [inner_key, inner_value] : value.get_object()) add(inner_key, inner_value);
    } else if (key != "name") {
      add(key, value);
    }
  }
  return text;
}

std::string waits_as_table(const Schedule& schedule) {
  constexpr std::size_t most_rows = 20;
  constexpr int bar_width = 40;
  const auto& waits = schedule.waits;
  const auto longest =
      static_cast<double>(std::max(std::ranges::max(waits, {}, &WaitRange::max).max, Duration{1}).count());
  const auto fraction = [longest](Duration wait) { return static_cast<double>(wait.count()) / longest; };

  std::vector<std::vector<std::string>> rows{{"after attempt", "wait"}};
  std::size_t shown = 0;
  while (shown < waits.size() && rows.size() <= most_rows) {
    const WaitRange wait = waits[shown];
    const std::size_t first = ++shown;
    // A long schedule gives equal waits one row.
    while (waits.size() > most_rows && shown < waits.size() && waits[shown] == wait) ++shown;
    rows.push_back({first == shown ? with_commas(first) : with_commas(first) + "-" + with_commas(shown),
                    wait_as_text(wait), bar(fraction(wait.min), fraction(wait.max), bar_width)});
  }
  const std::size_t left = schedule.most_attempts - 1 - shown;
  if (left > 0) rows.push_back({"...", with_commas(left) + " more"});
  return table(rows, ">><");
}

std::string total_as_text(const Schedule& schedule) {
  const bool varies =
      std::ranges::any_of(schedule.waits, [](WaitRange wait) { return wait.min != wait.max; });
  std::string text = paint(Ink::bold, (varies ? "up to " : "") + format_duration(schedule.max_total_wait));
  if (schedule.max_total_hinted_wait > schedule.max_total_wait) {
    text += "; up to " + format_duration(schedule.max_total_hinted_wait) +
            " if the upstream asks for longer waits";
  }
  return text;
}

// fail_over_after, if there is anything to fail over to.
Timeout patience_of(const config::Route& route) {
  return route.has_on_failure() ? route.retry.fail_over_after : std::nullopt;
}

Schedule schedule_of(const config::Route& route) {
  RetryPolicy policy = route.retry;
  if (const Timeout patience = patience_of(route))
    policy.retry_budget = std::min(*patience, policy.retry_budget.value_or(longest_duration));
  return schedule_of(policy, route.timeouts.total);
}

std::string ending_as_text(const config::Route& route, const Schedule& schedule) {
  const RetryPolicy& policy = route.retry;
  std::string text = policy.attempts == 1 ? "after the first attempt"
                                          : "after " + with_commas(policy.attempts) + " attempts";
  if (schedule.stop != Stop::attempts) {
    text = fmt::format("after at most {} of the {} attempts", with_commas(schedule.most_attempts),
                       with_commas(policy.attempts));
  }
  const char* joint = schedule.stop == Stop::attempts ? ", or" : ":";
  const auto add = [&](const std::string& reason) {
    text += fmt::format("{} {}", std::exchange(joint, ", or"), reason);
  };
  if (policy.retry_budget)
    add("before the waits would pass " + format_duration(*policy.retry_budget) + " (retry_budget)");
  if (const Timeout patience = patience_of(route))
    add("before it would have waited or been held for " + format_duration(*patience) + " (fail_over_after)");
  if (route.timeouts.total)
    add("when " + format_duration(*route.timeouts.total) + " would have passed (deadline)");
  if (policy.retry_after.enabled && policy.retry_after.give_up_over_max) {
    add("at a hint over " + format_duration(policy.backoff.max_delay) + " (retry_after_too_long)");
  }
  if (policy.throttle)
    add(fmt::format("when the route's retries pass {:g}% of its requests (throttled)",
                    100 * policy.throttle->ratio));
  return text;
}

std::string fail_over_as_text(const config::Route& route) {
  const RetryPolicy& policy = route.retry;
  std::string matchers;
  for (const Matcher& matcher : policy.fail_over_on)
    matchers.append(matchers.empty() ? "" : " or ").append(matcher_as_text(route, matcher));
  const bool has_alternative = route.has_on_failure();
  std::string text = matchers.empty()
                         ? ""
                         : labelled(has_alternative ? "fails over" : "never retries",
                                    (has_alternative ? "at once and unretried, after " : "") + matchers);
  if (!has_alternative) return text;
  return text + labelled("later requests",
                         "go straight to on_failure while the upstream is known to be down or spent for "
                         "them, and return once a trial is answered");
}

std::string chain_as_text() {
  return labelled("in a chain",
                  "a request that is itself a retry gets one attempt, and so does one whose response says "
                  "that a later layer has spent its retries (already_retried)") +
         labelled("its deadline",
                  "also comes from X-Request-Timeout-Ms or x-envoy-expected-rq-timeout-ms, and each attempt "
                  "says what is left");
}

std::string stream_as_text(const StreamSettings& stream) {
  const auto that_matches = [](const Pattern& pattern) {
    return "that matches " + config::in_quotes(pattern.source());
  };
  return labelled(
      "a stream",
      fmt::format(
          "is held until its first event{}; before that, a cut{} or an event {} is a failed attempt",
          stream.content ? " " + that_matches(*stream.content) : "",
          stream.timeout ? ", " + format_duration(*stream.timeout) + " without content" : "",
          stream.error ? that_matches(*stream.error) : "that is named error or has a top-level error"));
}

std::string post_as_text(const RetryPolicy& policy) {
  if (may_always_resend(policy, "POST", false))
    return "resent like a GET, because the route says idempotent: true";
  const std::string keys = key_headers_as_text(policy);
  return fmt::format(
      "resent only if it was never sent{} was turned away (such as by 429, or 503 with Retry-After){}",
      keys.empty() ? " or" : ",", keys.empty() ? "" : " or has " + keys);
}

}  // namespace

std::string wait_as_text(WaitRange wait) {
  return wait.min == wait.max ? format_duration(wait.min)
                              : format_duration(wait.min) + " to " + format_duration(wait.max);
}

json::object wait_as_json(WaitRange wait) {
  return {{"min_ms", wait.min.count()}, {"max_ms", wait.max.count()}};
}

std::string matcher_as_text(const config::Route& route, const Matcher& matcher) {
  config::Route alone = route;
  alone.retry.retry_on = {matcher};
  return flow(config::describe(alone).at("retry_config").at("retry_on"));
}

std::string with_article(std::string_view header) {
  // Names that start "X-" are spoken with a vowel first.
  const bool has_vowel_sound = header.find_first_of("AEIOXaeiox") == 0;
  return (has_vowel_sound ? "an " : "a ") + std::string(header);
}

std::string key_headers_as_text(const RetryPolicy& policy) {
  std::string text;
  for (const std::string& name : policy.idempotency_headers)
    text += text.empty() ? with_article(name) : " or " + name;
  return text;
}

std::string on_failure_as_text(const config::OnFailure& on_failure) {
  if (std::holds_alternative<config::ContinueOnFailure>(on_failure))
    return "the next route that matches takes the request";
  if (const auto* other = std::get_if<config::FallbackUpstream>(&on_failure)) {
    return displayable(other->upstream->endpoints.front().url) + " is tried once";
  }
  if (const auto* response = std::get_if<config::FallbackResponse>(&on_failure)) {
    return fmt::format("the client gets the fallback response, a {}", response->status);
  }
  if (std::holds_alternative<config::FallbackCommand>(on_failure))
    return "the client gets the fallback command's output";
  return "the client gets the last response; with none, 502 or 504";
}

std::string route_as_text(const config::Route& route, const std::optional<config::Fleet>& fleet) {
  const Schedule schedule = schedule_of(route);
  std::string text =
      paint(Ink::bold, "route " + displayable(route.name)) + "\n" + settings_as_text(route) + "\n";
  if (!schedule.waits.empty())
    text += waits_as_table(schedule) + "\n" + labelled("total wait", total_as_text(schedule));
  text += labelled("gives up", ending_as_text(route, schedule));
  text += labelled("and then", on_failure_as_text(route.on_failure));
  if (route.retry.fails_over()) text += fail_over_as_text(route);
  if (route.retry.chain) text += chain_as_text();
  if (route.retry.stream) text += stream_as_text(*route.retry.stream);
  text += egress_as_text(route);
  text += protections_as_text(route, fleet);
  if (route.retry.attempts > 1) text += labelled("a POST is", post_as_text(route.retry));
  return text;
}

json::object route_as_json(const config::Route& route) {
  const Schedule schedule = schedule_of(route);
  json::array waits;
  for (const WaitRange wait : schedule.waits) waits.push_back(wait_as_json(wait));
  return {{"name", route.name},
          {"attempts", route.retry.attempts},
          {"reachable_attempts", schedule.most_attempts},
          {"waits", waits},
          {"max_total_wait_ms", schedule.max_total_wait.count()},
          {"max_total_hinted_wait_ms", schedule.max_total_hinted_wait.count()},
          {"stop", name_of(schedule.stop)},
          {"egress", egress_as_json(route)},
          {"settings", config::describe(route)}};
}

}  // namespace retry_proxy::cli
