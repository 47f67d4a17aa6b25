// The parts about the whole process: its state, its troubles, its totals and its changes.
const FEW_TROUBLES = 8;
const MARKS = {problem: ["!", "problem"], notice: ["!", "notice"], over: ["✓", "over"], good: ["✓", "well"]};

function mark(level) {
  const [sign, label] = MARKS[level];
  return set(h(`span.mark.${level}`, sign), {role: "img", "aria-label": label});
}

function troubleRow({level, title, detail, since, until, routes, route_count: routeCount}) {
  const when = since && (until ? [clock(since), " to ", clock(until)] : ["since ", clock(since), ` · ${age(since)}`]);
  return set(h(`div.trouble.${level === "over" ? "past" : "present"}`, mark(level),
               h("div", h("strong", title), " ",
                 h("p.dim", detail, routes.map(name => [" ", action(name, "route", name)]).flat(),
                   routeCount > routes.length && ` and ${plural(routeCount - routes.length, "more route")}`)),
               h("span.dim", when)), {"data-key": `${title} ${level}`});
}

function drawTroubles() {
  const {troubles, trouble_count: total} = overview;
  // No problem is ever folded away, and many of them leave room for the first notices.
  const problems = troubles.filter(({level}) => level === "problem").length;
  const few = Math.max(FEW_TROUBLES, problems + FEW_TROUBLES / 2);
  const shown = view.showsAllTroubles ? troubles : troubles.slice(0, few);
  const isWell = troubles.every(({level}) => level === "over");
  draw("troubles",
       isWell && h("div.trouble", mark("good"), h("strong", total ? "No trouble now" : "No trouble in the last ten minutes"), h("span")),
       shown.map(troubleRow),
       total > few && h("p.dim", `${count(shown.length)} of ${count(total)} `,
                                 action(view.showsAllTroubles ? "show fewer" : "show more", "troubles")));
  const present = troubles.filter(({level}) => level !== "over").length;
  document.title = `${present ? `(${present}) ` : ""}retry-proxy`;
}

function tile(title, value, sequel, note, figure) {
  return h("div.tile", h("h3", title), h("p", h("strong", value), ` ${sequel}`), h("p.dim", note), figure);
}

const extraLoad = ({extra_attempts: extra, requests}) => `for ${percent(extra, requests)} extra load`;

function otherSavings({extra_attempts: extra, saved_by_hold: held, saved_by_fallback: fallbacks}) {
  return phrase(plural(extra, "extra attempt"), held && `hold saved ${count(held)}`, fallbacks && `fallbacks saved ${count(fallbacks)}`);
}

function drawTotals() {
  const {last_10m: counts, series, step_ms: step, uptime_s: uptime} = overview;
  const perSecond = number => number ? rate(number * 1e3 / step) : "0/s";
  const latest = name => series[name].at(-1) ?? null, lastStep = `in the last ${period(step / 1e3)}`;
  draw("totals",
       tile("Requests", count(counts.requests), `in the last ${period(Math.min(uptime, 600))}`,
            latest("requests") !== null && `${perSecond(latest("requests"))} ${lastStep}`, chart(series.requests, "plain", perSecond)),
       tile("Failed for the client", count(counts.failed), `of them (${percent(counts.failed, counts.requests)})`,
            counts.left ? [h("strong.notice", count(counts.left)), " left unanswered (faint)"]
                        : latest("failed") !== null && `${count(latest("failed"))} ${lastStep}`,
            chart(series.failed, "problem", count, withUnanswered(series.failed, series.left), number => `${count(number)} in all`)),
       tile("Saved by retries", count(counts.saved_by_retry), extraLoad(counts), otherSavings(counts), chart(series.saved_by_retry, "good", count)),
       tile("Latency, with waits", latency(counts.mean_us), "mean",
            latest("p95_us") !== null && `p95 (faint) ${roughLatency(latest("p95_us"))} ${lastStep}`,
            chart(series.mean_us, "hold", latency, series.p95_us, us => `p95 ${roughLatency(us)}`)));
}

function drawChanges() {
  draw("changes", overview.changes.map(({time, trouble, text}) =>
         h("div.change", h("span.dim", clock(time)), h(trouble ? "b.notice" : "span.idle", trouble ? "!" : "·"), h("span", text))),
       !overview.changes.length && h("p.dim", "No circuit, endpoint or limit has changed its state."));
}

function drawBadge(id, text, tone) {
  patchChildren(byId(id), text ? [new Text(text)] : []);
  byId(id).className = `badge ${tone}`;
}

function drawProcess() {
  const {version, uptime_s: uptime, connections, draining, fleet} = overview;
  drawBadge("state", ...draining ? ["draining", "notice"] : ["serving", "good"]);
  drawBadge("fleet", fleet && `fleet ${fleet.name}: ${fleet.connected ? plural(fleet.members, "member") : "no store"}`,
            fleet?.connected ? "good" : "problem");
  draw("process", phrase(`version ${version}`, `up ${period(uptime)}`, plural(connections, "connection")));
}
