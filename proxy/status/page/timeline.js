// One request's attempts and waits, in the order of time. Waits are hatched and attempts are solid.
const WAITS = {backoff: "backoff", hold: "held", quota: "waiting for the quota", queue: "queued"};
const MARKS_OF_ATTEMPTS = {hedge: "hedge", probe: "probe", echo: "echo of another attempt", injected: "injected by fault"};

function waitsFrom(start, waits = {}, isHinted = false) {
  return Object.entries(waits).map(([cause, ms]) => {
    start += ms;
    return {text: WAITS[cause] + (isHinted && cause === "backoff" ? ", as the upstream asked" : ""), tone: `wait.${cause}`, start: start - ms, ms};
  });
}

// The answer that rejected a request is no trouble of the upstream.
function attemptStep(attempt, isRejection) {
  const {number, outcome, label, upstream, address, fallback} = attempt;
  const marks = Object.keys(MARKS_OF_ATTEMPTS).filter(name => attempt[name]).map(name => MARKS_OF_ATTEMPTS[name]);
  return {
    text: `${fallback ? "fallback" : `attempt ${number}`}: ${outcome}`,
    note: phrase(marks, upstream && (address ? `${upstream} at ${address}` : upstream)),
    tone: isRejection ? "idle" : {success: "good", cancelled: "idle"}[label] ?? "problem", start: attempt.began_ms, ms: attempt.duration_ms,
  };
}

// The time after the response's head that no attempt to resume it accounts for.
function bodyTime({attempts, answered_ms: answered, duration_ms: total}) {
  const resuming = attempts.filter(({began_ms: began}) => began > answered);
  return answered === undefined ? 0 : total - answered - sum(resuming.flatMap(({duration_ms: ms, waited_ms: waits}) => [ms, ...Object.values(waits ?? {})]));
}

function stepsOf(request) {
  const steps = [], omitted = request.attempt_count - request.attempts.length;
  const end = () => Math.max(0, ...steps.map(({start, ms}) => start + ms));
  request.attempts.forEach((attempt, i) => {
    const waitBegan = attempt.began_ms - sum(Object.values(attempt.waited_ms ?? {}));
    if (omitted > 0 && 2 * i === request.attempts.length) {
      steps.push({text: `${plural(omitted, "more attempt")}, with waits`, tone: "wait.idle", start: end(), ms: Math.max(0, waitBegan - end())});
    }
    steps.push(...waitsFrom(waitBegan, attempt.waited_ms, request.attempts[i - 1]?.hinted),
               attemptStep(attempt, request.result === "rejected" && i === request.attempts.length - 1));
  });
  steps.push(...waitsFrom(end(), request.waited_last_ms, request.attempts.at(-1)?.hinted));
  if (request.command_ms) steps.push({text: "fallback command", tone: "plain", start: end(), ms: request.command_ms});
  if (bodyTime(request) > 1) steps.push({text: "the response's body", tone: "idle", start: request.duration_ms - bodyTime(request), ms: bodyTime(request)});
  return steps;
}

function track(steps, total) {
  const share = ms => `${Math.min(100, Math.max(0, 100 * ms / Math.max(total, 1))).toFixed(2)}%`;
  // The attempts go on top, as they are often the shortest.
  const layered = [...steps].sort((a, b) => b.tone.startsWith("wait") - a.tone.startsWith("wait"));
  return h("div.track", layered.map(({text, tone, start, ms}) =>
    set(h(`span.${tone}`), {style: `left: ${share(start)}; width: ${share(ms)}`, title: `${text}, ${duration(ms)}`})));
}

// Where the time went, the largest part first.
function causesOf(request) {
  const causes = Object.entries(request.waited_ms ?? {}).map(([cause, ms]) => [ms, WAITS[cause]]);
  causes.push([request.command_ms ?? 0, "in the fallback command"], [bodyTime(request), "for the body"]);
  const notable = causes.filter(([ms]) => ms > 1 && ms >= request.duration_ms / 100);
  if (request.attempt_count) notable.push([request.in_attempts_ms, `in ${plural(request.attempt_count, "attempt")}`]);
  return notable.sort((a, b) => b[0] - a[0]).map(([ms, words]) => `${duration(ms)} ${words}`).join(", ") || "never sent";
}

function waterfall(request) {
  return h("div", stepsOf(request).map(step =>
    h("div.step", h("span", step.text, step.note && h("span.dim", ` ${step.note}`)), h("span", duration(step.ms)), track([step], request.duration_ms))));
}
