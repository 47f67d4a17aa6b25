// Puts figures into words.
const compact = new Intl.NumberFormat("en", {notation: "compact", maximumSignificantDigits: 3});
const rough = new Intl.NumberFormat("en", {maximumSignificantDigits: 2});
const exact = new Intl.NumberFormat("en", {maximumFractionDigits: 0});
const timeOfDay = new Intl.DateTimeFormat("en-GB", {timeStyle: "medium"});
const REASONS = {
  attempts: "every attempt failed",
  retry_budget: "the next wait would have passed retry_budget",
  deadline: "the next wait would have passed the deadline",
  not_retryable: "retry_on does not cover the answer",
  not_idempotent: "sending it again might have repeated its effect",
  body_too_large: "the body could not be kept for replay",
  retry_after_too_long: "the upstream asked for a wait over max_delay",
  upstream_said_no: "the upstream said not to retry",
  throttled: "the route's share of retries was used up",
  circuit_open: "the circuit was open",
  overloaded: "the upstream was at its concurrency limit",
  rate_limited: "its turn under rate_limit would have come too late",
  already_retried: "another proxy in the chain does the retrying",
  draining: "the proxy was shutting down",
  client_gone: "the client left",
};

const count = number => (number < 1e5 ? exact : compact).format(number);
const nouns = (number, noun) => `${noun}${number === 1 ? "" : "s"}`;
const plural = (number, noun) => `${count(number)} ${nouns(number, noun)}`;
const phrase = (...parts) => parts.flat().filter(Boolean).join(" · ");
const sum = numbers => numbers.reduce((total, number) => total + number, 0);

function percent(part, whole) {
  const share = 100 * part / Math.max(whole, 1);
  // A share that is short of the whole must not be rounded up to it.
  return `${share < 10 ? rough.format(share) : share < 100 ? Math.min(99, Math.round(share)) : exact.format(share)}%`;
}

function duration(ms, format = ms < 10 ? rough : compact) {
  const [size, unit] = [[864e5, "d"], [36e5, "h"], [6e4, "min"]].find(([s]) => ms >= 2 * s) ?? (ms >= 999.5 ? [1e3, "s"] : [1, "ms"]);
  return `${ms ? format.format(ms / size) : "<1"}\u00a0${unit}`;
}

// In whole units, for times that keep growing.
function period(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([s]) => seconds >= 2 * s) ?? [1, "s"];
  return `${Math.max(1, Math.floor(seconds / size))}\u00a0${unit}`;
}

const latency = us => us === null ? "–" : duration(us / 1e3);
// For what is estimated from buckets.
const roughLatency = us => `about ${duration(+(us / 1e3).toPrecision(2), rough)}`;

function rate(perSecond) {
  const [size, unit] = [[1, "s"], [60, "min"], [3600, "h"]].find(([s]) => perSecond * s >= 1) ?? [86400, "day"];
  return `${compact.format(perSecond * size)}/${unit}`;
}

// The reader's own time of day, with the logs' form of it on hover.
function clock(timestamp) {
  const time = new Date(timestamp), isOld = Date.parse(overview.time) - time > 864e5;
  return set(h("time", isOld && `${time.toLocaleDateString()} `, timeOfDay.format(time)), {title: timestamp});
}

// By the proxy's clock, which may differ from the reader's.
function age(timestamp) {
  return period((Date.parse(overview.time) - Date.parse(timestamp)) / 1e3);
}
