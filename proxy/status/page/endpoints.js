// The endpoints of an opened route. Their charts share each scale, so that the odd one stands out.
const CONDITIONS = {silent: "not answering", rate_limiting: "rate limiting"};

function endpointBadge({state, trouble}) {
  if (!trouble) return badge(state, state === "healthy" ? "good" : "idle");
  const condition = CONDITIONS[trouble.kind] ?? trouble.kind;
  return trouble.level === "over" ? badge(`${state}, was ${condition}`, "good") : badge(condition, trouble.level);
}

function endpointRow(endpoint, peaks) {
  const {url, address, since, state, cause, ejections, in_flight: inFlight, last_10m: counts, series} = endpoint;
  const name = address && !url.includes(address) ? `${url} at ${address}` : url;
  const notes = phrase(since && `${state} for ${age(since)}${cause ? `: ${cause}` : ""}`,
                       ejections && plural(ejections, "ejection"), inFlight && `${inFlight} in flight`);
  return h("div.endpoint", h("div.name", h("code", name), " ", endpointBadge(endpoint), h("p.dim", notes)),
           figure(count(counts.attempts), nouns(counts.attempts, "attempt"), sparkline(series.attempts, "plain", {peak: peaks.attempts})),
           figure(percent(counts.failed, counts.attempts), phrase("failed", counts.unanswered && `${count(counts.unanswered)} unanswered`),
                  sparkline(series.failed, "problem", {peak: peaks.failed, behind: withUnanswered(series.failed, series.unanswered)})),
           figure(...endpoint.is_silent ? ["not answering", ""] : [latency(counts.mean_us), "to reply"], sparkline(series.mean_us, "hold", {peak: peaks.mean_us})));
}

function endpointList(noun, endpoints, total, concurrency) {
  if (!total) return null;
  const peakOf = name => [name, Math.max(...endpoints.flatMap(({series}) => series[name]))];
  const peaks = Object.fromEntries(["attempts", "failed", "mean_us"].map(peakOf));
  peaks.failed = Math.max(peaks.failed, ...endpoints.flatMap(({series}) => withUnanswered(series.failed, series.unanswered)));
  const title = phrase(total > endpoints.length ? `${endpoints.length} of ${total} ${noun}s, with those in trouble` : plural(total, noun),
                       concurrency && [`concurrency limit ${concurrency.limit ?? "none yet"}`, `${concurrency.in_flight} in flight`, `${concurrency.queued} queued`]);
  return h("div", h("h3", title), endpoints.map(endpoint => endpointRow(endpoint, peaks)));
}
