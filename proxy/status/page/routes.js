// The list of routes. Each is a row of small charts, and opens to its policy, endpoints and quotas.
const CIRCUITS = {closed: ["circuit closed", "idle"], half_open: ["circuit half open", "notice"], open: ["circuit open", "problem"]};
// The other kinds have a badge already.
const TROUBLES = {
  requests: "failing", left: "losing clients", hint: "asked to wait", concurrency: "at its limit", connections: "at its limit", quota: "quota spent", rate_limit: "at its rate limit",
  ejected: "endpoint ejected", unhealthy: "endpoint unhealthy", failing: "endpoint failing", slow: "endpoint slow", silent: "endpoint not answering",
  rate_limiting: "endpoint rate limiting",
};

function describeMatch({match}) {
  const {methods = [], host, path, prefix, regex} = match;
  return [methods.join(" "), host, path, prefix, regex].filter(Boolean).join(" ") || "every request";
}

function describePolicy({retry_config: retry, circuit_breaker: circuit}) {
  const fallback = retry.on_failure.fallback;
  const retries = retry.attempts > 1;
  return phrase(
    plural(retry.attempts, "attempt"),
    retries && `${retry.backoff.type} backoff from ${retry.initial_delay}, at most ${retry.max_delay}`,
    retries && retry.jitter && (retry.jitter === true ? "jitter" : `${retry.jitter} jitter`),
    retry.retry_budget !== "off" && `budget ${retry.retry_budget}`,
    retry.idempotent && "idempotent",
    retry.throttle && `retries throttled to ${compact.format(retry.throttle.ratio * 100)}%`,
    retry.hedge && `hedge after ${retry.hedge.after}`,
    retry.resume && "resumes downloads",
    circuit && `${circuit.when_open} after ${plural(circuit.failure_threshold, "failure")}`,
    retry.on_failure === "continue" && "then the next route",
    fallback && `then a fallback ${Object.keys(fallback)[0]}`);
}

function routeBadges({fault, paused, circuit, held, waiting, trouble}) {
  return [
    fault && badge("fault injected", "notice"),
    paused ? badge("paused", "notice") : circuit && badge(...CIRCUITS[circuit]),
    trouble && trouble.level !== "over" && TROUBLES[trouble.kind] && badge(TROUBLES[trouble.kind], trouble.level),
    held && badge(`${count(held)} held`, "hold"),
    waiting > held && badge(`${count(waiting - held)} in backoff`, "idle"),
  ].filter(Boolean).flatMap(node => [" ", node]);
}

function sinceStart(route) {
  const reasons = Object.entries(route.gave_up).filter(([, number]) => number).sort((a, b) => b[1] - a[1]);
  const totals = ["requests", "attempts", "retries", "recovered", "hedges", "resumes"].map(name => `${name} ${count(route[name])}`);
  return h("div", h("h3", `Since the start: ${phrase(totals, `gave up ${count(sum(Object.values(route.gave_up)))}`)}`),
           h("ul.reasons", reasons.map(([reason, number]) =>
             h("li", h("b", count(number)), " ", h("code", reason), " ", h("span.dim", REASONS[reason])))));
}

function routeDetails(route) {
  if (!route.settings) return h("div.inside", h("p.dim", "Loading…"));
  return h("div.inside",
           h("div", h("p.policy", h("code", describeMatch(route.settings)), ` · ${phrase(describePolicy(route.settings), route.retries_left !== null && `the throttle allows ${count(route.retries_left)} now`)}`),
             route.fault && h("p.notice", `On purpose, ${route.fault}.`),
             h("p.dim", `Retries saved ${count(route.last_10m.saved_by_retry)} ${extraLoad(route.last_10m)} · ${otherSavings(route.last_10m)} · `,
               action("its requests", "requests", route.name))),
           endpointList("endpoint", route.endpoints, route.endpoint_count, route.concurrency),
           quotaList(`rate limit ${route.settings.upstream.rate_limit?.rate}`, route.rate_limit),
           endpointList("fallback endpoint", route.fallback_endpoints, route.fallback_endpoint_count),
           quotaList("the fallback's rate limit", route.fallback_rate_limit), sinceStart(route));
}

function routeRow(route) {
  const {name, last_10m: counts, series} = route, isOpen = view.openRoutes.has(name);
  const summary = h("summary", h("div.name", h("strong", name), routeBadges(route)),
                    figure(count(counts.requests), nouns(counts.requests, "request"), sparkline(series.requests, "plain")),
                    figure(count(counts.failed), phrase("failed", counts.left && `${count(counts.left)} left`),
                           sparkline(series.failed, "problem", {behind: withUnanswered(series.failed, series.left)})),
                    figure(count(savedOf(counts)), "saved", sparkline(savedSeries(series), "good")),
                    figure(latency(counts.mean_us), "mean", sparkline(series.mean_us, "hold")));
  set(summary, {"data-action": "toggleRoute", "data-value": name});
  return set(h("details.row.route", summary, isOpen && routeDetails(route)), {"data-key": name, open: isOpen && ""});
}

function drawRoutes() {
  const {routes, matching, route_count: total} = overview, isPart = routes.length < matching;
  draw("route-count", phrase(matching < total ? `${count(matching)} of ${count(total)} match` : `${count(total)} in all`,
                             isPart && `the ${routes.length} below are in trouble or the busiest`));
  draw("routes", routes.map(routeRow), !routes.length && h("p.dim", "No route matches."),
       isPart && h("p.dim", view.routeLimit < MOST_ROWS ? action("show more", "moreRoutes") : "Filter to see the others."));
}
