#include <fmt/core.h>

#include <algorithm>
#include <boost/json/value.hpp>

#include "config/emit/emit.hpp"
#include "config/report.hpp"
#include "proxy/cli/commands.hpp"
#include "proxy/cli/reports/route_report.hpp"
#include "proxy/cli/reports/terminal.hpp"
#include "proxy/cli/reports/verdict.hpp"
#include "proxy/routing/router.hpp"

namespace retry_proxy::cli {
namespace {

namespace json = boost::json;

using Routes = std::span<const config::Route>;
using Fleet = std::optional<config::Fleet>;

struct Answer {
  const config::Route* route = nullptr;
  std::optional<Verdict> verdict;
};

Answer answer(const Question& question, Routes routes, std::optional<std::size_t> named) {
  const Router router(routes);
  const auto index = named ? named : router.find(question.request);
  if (!index) return {};
  if (!question.has_result()) return {.route = &routes[*index]};
  const auto next = router.find_after(*index, question.request);
  return {&routes[*index], judge(question, routes[*index], next ? &routes[*next] : nullptr)};
}

std::string verdict_as_text(const Question& question, const Verdict& verdict) {
  const std::string result =
      question.fault != Fault::none
          ? std::string(describe(question.fault))
          : fmt::format("{} {}", question.response.head.status, question.response.head.reason_phrase());
  std::string decision = verdict.wait ? paint(Ink::green, "retried") + " after " + wait_as_text(*verdict.wait)
                                      : paint(verdict.failed ? Ink::red : Ink::green, "not retried");
  if (verdict.stop) decision += fmt::format(" ({})", name_of(*verdict.stop));

  std::string text = labelled("first attempt", result) + labelled("decision", decision);
  const char* label = "because";
  for (const std::string& reason : verdict.reasons) text += labelled(std::exchange(label, ""), reason);
  return verdict.then.empty() ? text : text + labelled("and then", verdict.then);
}

std::string answer_as_text(const Question& question, const Answer& answer, const Fleet& fleet) {
  const std::string heading =
      paint(Ink::bold, question.request.method + " " + displayable(question.request.target)) + "\n";
  if (answer.route == nullptr) return heading + labelled("route", "none matches, so the client gets a 404");
  return heading + labelled("route", displayable(answer.route->name)) +
         (answer.verdict ? verdict_as_text(question, *answer.verdict)
                         : "\n" + route_as_text(*answer.route, fleet));
}

std::string answer_as_json(const Answer& answer) {
  json::object object{{"route", nullptr}};
  json::array routes;
  if (answer.route != nullptr) {
    object["route"] = answer.route->name;
    routes.push_back(route_as_json(*answer.route));
  }
  if (const auto& verdict = answer.verdict) {
    object["failed"] = verdict->failed;
    object["retried"] = verdict->wait.has_value();
    object["wait"] = verdict->wait ? json::value(wait_as_json(*verdict->wait)) : json::value();
    object["stop"] = verdict->stop ? json::value(name_of(*verdict->stop)) : json::value();
    object["reasons"] = json::array(verdict->reasons.begin(), verdict->reasons.end());
    object["then"] = verdict->wait ? json::value() : json::value(verdict->then);
  }
  object["routes"] = std::move(routes);
  return config::indented(object);
}

std::string routes_as_text(Routes routes, const Fleet& fleet) {
  std::string text;
  for (const config::Route& route : routes)
    text.append(text.empty() ? "" : "\n").append(route_as_text(route, fleet));
  return text;
}

std::string routes_as_json(Routes routes, const Fleet& fleet) {
  json::array list;
  for (const config::Route& route : routes) list.push_back(route_as_json(route));
  json::object object{{"routes", std::move(list)}};
  if (fleet) object["fleet"] = json::object{{"url", fleet->store.url}, {"name", fleet->name}};
  return config::indented(object);
}

int refuse_route(const std::string& name, Routes routes) {
  std::string known;
  for (const config::Route& route : routes)
    known.append(known.empty() ? "" : ", ").append(displayable(route.name));
  return refuse("--route: unknown route " + config::in_quotes(name) + "; the routes are: " + known);
}

}  // namespace

int explain(const ExplainArguments& arguments) {
  const config::Loaded loaded = load_and_report(arguments.file, {.allow_commands = true});
  if (!loaded.config) return exit_bad_input;
  const Routes routes = loaded.config->routes;
  const Fleet& fleet = loaded.config->fleet;

  std::optional<std::size_t> named;
  if (!arguments.route.empty()) {
    named = std::ranges::find(routes, arguments.route, &config::Route::name) - routes.begin();
    if (named == routes.size()) return refuse_route(arguments.route, routes);
  }
  if (!asks_question(arguments)) {
    const Routes shown = named ? routes.subspan(*named, 1) : routes;
    return print_result(arguments.json ? routes_as_json(shown, fleet) : routes_as_text(shown, fleet));
  }

  const auto parsed = read_question(arguments);
  if (const auto* complaint = std::get_if<std::string>(&parsed)) return refuse(*complaint);
  const auto& question = std::get<Question>(parsed);
  const Answer result = answer(question, routes, named);
  if (result.route != nullptr && could_escape(*result.route, question.request.path()))
    return refuse("the proxy would refuse this request: " + std::string(escaping_path.detail));
  return print_result(arguments.json ? answer_as_json(result) : answer_as_text(question, result, fleet));
}

}  // namespace retry_proxy::cli
