// Charts of the last ten minutes, with a bar for each step. A proxy that is younger gets wider bars.
const LEAST_STEPS = 12;

function barsOf(values, peak, steps) {
  const gap = steps > 60 ? 0 : .18, start = steps - values.length;
  return values.map((value, i) => {
    // The smallest count that is not zero must still show.
    return value ? `M${start + i} 100v-${Math.max(4, 100 * value / peak).toFixed(1)}h${1 - gap}V100z` : "";
  }).join("");
}

// `behind` is drawn faintly, on the same scale.
function sparkline(values, tone, {behind = [], peak = Math.max(...values, ...behind)} = {}) {
  const steps = Math.max(LEAST_STEPS, values.length);
  return set(h(`svg.${tone}`, set(h("path.faint"), {d: barsOf(behind, peak, steps)}), set(h("path"), {d: barsOf(values, peak, steps)})),
             {viewBox: `0 0 ${steps} 100`, preserveAspectRatio: "none", "aria-hidden": true});
}

// Each bar gives its time and figure on hover.
function chart(values, tone, describe, behind = [], describeBehind) {
  const svg = sparkline(values, tone, {behind}), steps = Math.max(LEAST_STEPS, values.length);
  const peak = Math.max(0, ...values, ...behind), end = Date.parse(overview.series_end);
  values.forEach((value, i) => {
    const time = timeOfDay.format(end - (values.length - i) * overview.step_ms);
    const text = value === null ? time : `${time}: ${describe(value)}${behind[i] ? `, ${describeBehind(behind[i])}` : ""}`;
    svg.append(set(h("rect", h("title", text)), {x: steps - values.length + i, width: 1, height: 100}));
  });
  const span = (steps > 118 ? 6e5 : steps * overview.step_ms) / 1e3;
  return h("figure", svg, h("figcaption", h("span", `${period(span)} ago`), h("span", peak > 0 && `peak ${values.includes(peak) ? describe(peak) : describeBehind(peak)}`), h("span", "now")));
}

// A figure with a word for it, above its small chart.
function figure(value, word, svg) {
  return h("div.figure", h("b", value), ` ${word}`, svg);
}

// Those that failed, and behind them those that got no answer as well.
const withUnanswered = (failed, unanswered) => failed.map((number, i) => unanswered[i] && number + unanswered[i]);
const savedOf = counts => counts.saved_by_retry + counts.saved_by_hold + counts.saved_by_fallback;
const savedSeries = series => series.saved_by_retry.map((saved, i) => saved + series.saved_by_hold[i] + series.saved_by_fallback[i]);
