// The list of recent requests. Each is a row that says where its time went, and opens to a timeline.
const RESULTS = {failed: "problem", left: "notice", fallback: "notice", rejected: "idle", retried: "good", held: "hold", queued: "plain", slow: "notice"};

function requestDetails(request) {
  const {id, trace_id: trace, method, path, route, stop, fallback, error} = request;
  const facts = [["request", `${method} ${path}`], ["route", route || "none"], ["id", id], ["trace", trace]].filter(([, value]) => value);
  return h("div.inside", waterfall(request),
           (stop || fallback || error) && h("p", phrase(stop && `Stopped: ${REASONS[stop] ?? stop}`, fallback && `on_failure: ${fallback}`, error)),
           h("p.facts", facts.flatMap(([name, value]) => [h("span", h("span.dim", `${name} `), h("code", value)), " "])));
}

function requestRow(request) {
  const {number, time, method, path, result, status, grpc_status: grpc, duration_ms: total} = request;
  const isOpen = view.openRequests.has(number), isInjected = request.attempts.some(({injected}) => injected);
  const summary = h("summary", h("span.dim", clock(time)), h("code", `${method} ${path}`),
                    h("span", badge(result, RESULTS[result]), " ", h("span.dim", grpc ?? status)),
                    h("b.took", duration(total)), h("span.why.dim", phrase(causesOf(request), isInjected && "injected fault")),
                    track(stepsOf(request), total));
  set(summary, {"data-action": "toggleRequest", "data-value": number});
  return set(h("details.row.request", summary, isOpen && requestDetails(request)), {"data-key": number, open: isOpen && ""});
}

// One that the reader has opened stays, though newer ones have taken its place.
function shownRequests() {
  const all = new Map([...recent.requests.map(request => [request.number, request]), ...view.openRequests]);
  return [...all.values()].sort((a, b) => b.number - a.number);
}

function drawRequests() {
  const {kept, matching} = recent, requests = shownRequests();
  draw("request-count", phrase(matching < kept ? `${count(matching)} of ${count(kept)} match` : `${count(kept)} that were retried, failed, held or slow`,
                               isPointingAtRequests() && "paused under the pointer"));
  draw("requests", requests.map(requestRow),
       !requests.length && h("p.dim", kept || view.search ? "None matches. A request is listed once it has ended, unless it succeeded at once, and old ones give way to new." : "None yet."),
       recent.requests.length < matching && view.requestLimit < MOST_ROWS && h("p.dim", action("show more", "moreRequests")));
}
