// Asks the proxy for what is in view, every second and whenever the reader changes the view.
const MOST_ROWS = 200;
const MOST_OPEN_ROUTES = 20;
const FEW_ROUTES = 5;
const view = {search: "", routeLimit: 20, requestLimit: 6, openRoutes: new Set(), openRequests: new Map(), showsAllTroubles: false};
let overview, recent;
let latestPoll = 0, timer;
let isRequestViewNew = true, isSearchNew = false, isLinkNew = false;

// Rows that moved would slip from under a click.
function isPointingAtRequests() {
  return matchMedia("(hover: hover)").matches && byId("requests").matches(":hover");
}

async function ask(path, parameters) {
  const query = new URLSearchParams(parameters.filter(([, value]) => value !== ""));
  const response = await fetch(`${path}?${query}`, {cache: "no-store", signal: AbortSignal.timeout(5000)});
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

function drawAll() {
  for (const part of [drawProcess, drawTroubles, drawTotals, drawRequests, drawRoutes, drawChanges]) part();
}

function take(latest, requests) {
  const isFirst = !overview;
  // A new process numbers its requests afresh.
  if (latest.uptime_s < overview?.uptime_s) view.openRequests.clear();
  overview = latest;
  if (isRequestViewNew || !(isPointingAtRequests() || holdsSelection(byId("requests")))) recent = requests;
  if (isSearchNew && recent.matching === 1) view.openRequests.set(recent.requests[0].number, recent.requests[0]);
  isRequestViewNew = isSearchNew = false;
  if (isFirst && overview.route_count <= FEW_ROUTES) {
    view.openRoutes = new Set(overview.routes.map(({name}) => name));
    poll();
  }
  drawAll();
  // The parts above it have no height until they are drawn.
  if (isLinkNew) byId("request-search").scrollIntoView();
  isLinkNew = false;
}

async function poll() {
  const number = ++latestPoll;
  clearTimeout(timer);
  const answers = await Promise.all([
    ask("status/overview", [["filter", byId("route-filter").value.trim()], ["limit", view.routeLimit], ...[...view.openRoutes].map(name => ["open", name])]),
    ask("status/requests", [["search", view.search], ["result", byId("result").value], ["limit", view.requestLimit]]),
  ]).catch(() => null);
  // The view has changed since this was asked.
  if (number !== latestPoll) return;
  timer = setTimeout(poll, document.hidden ? 10000 : 1000);
  document.body.classList.toggle("stale", !answers);
  answers ? take(...answers) : drawBadge("state", "unreachable", "problem");
}

function pollSoon() {
  ++latestPoll;
  clearTimeout(timer);
  timer = setTimeout(poll, 100);
}

function searchRequests(text = byId("request-search").value) {
  if (byId("request-search").value !== text) byId("request-search").value = text;
  view.search = text.trim();
  view.openRequests.clear();
  isRequestViewNew = true;
  isSearchNew = view.search !== "";
  history.replaceState(null, "", view.search ? `#${new URLSearchParams({request: view.search})}` : location.pathname);
  pollSoon();
}

function openRoute(name) {
  view.openRoutes = new Set([...view.openRoutes, name].slice(-MOST_OPEN_ROUTES));
}

const ACTIONS = {
  toggleRoute: name => view.openRoutes.delete(name) || openRoute(name),
  toggleRequest(number) {
    const request = recent.requests.find(request => request.number === +number);
    if (!view.openRequests.delete(+number) && request) view.openRequests.set(+number, request);
  },
  route(name) {
    openRoute(name);
    byId("route-filter").value = name;
    byId("route-filter").scrollIntoView();
  },
  requests(name) {
    searchRequests(name);
    byId("request-search").scrollIntoView();
  },
  troubles() { view.showsAllTroubles = !view.showsAllTroubles; },
  moreRoutes() { view.routeLimit = Math.min(MOST_ROWS, 2 * view.routeLimit); },
  moreRequests() {
    view.requestLimit = Math.min(MOST_ROWS, 3 * view.requestLimit);
    isRequestViewNew = true;
  },
};

function followAddress() {
  const text = new URLSearchParams(location.hash.slice(1)).get("request");
  isLinkNew = Boolean(text);
  if (text) searchRequests(text);
}

document.addEventListener("click", event => {
  const control = event.target.closest("[data-action]");
  if (!control) return;
  // The view decides what is open, and not the browser.
  event.preventDefault();
  // This click ends a drag that selected text.
  if (control.matches("summary") && holdsSelection(control)) return;
  getSelection().removeAllRanges();
  ACTIONS[control.dataset.action](control.dataset.value);
  drawAll();
  pollSoon();
});
document.addEventListener("selectionchange", () => { byId("still").hidden = getSelection().isCollapsed; });
document.addEventListener("visibilitychange", pollSoon);
addEventListener("hashchange", followAddress);
byId("result").append(...Object.keys(RESULTS).map(result => h("option", result)));
byId("result").addEventListener("change", () => searchRequests());
byId("request-search").addEventListener("input", () => searchRequests());
byId("route-filter").addEventListener("input", pollSoon);
followAddress();
poll();
