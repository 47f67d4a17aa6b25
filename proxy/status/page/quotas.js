// The rate limit of an opened route: its busiest callers, and what is left of their quotas.
const MOST_CALLERS = 5;

function quotaRow({name, limit, left, resets_in_ms: reset, spent}) {
  const part = limit > 0 ? Math.min(1, Math.max(0, left / limit)) : 0;
  return h("div.allowance", h("span", name), h(`div.bar.${spent || part < .1 ? "notice" : "good"}`, set(h("div"), {style: `width: ${100 * part}%`})),
           h("span.dim", phrase(`${count(Math.max(0, Math.floor(left)))} of ${count(limit)} left`, reset > 0 && `resets in ${duration(reset)}`)));
}

function callerRow({id, queued, rate: perSecond, share, next_turn_ms: turn, quotas}) {
  const pace = phrase(perSecond === null ? "no limit known" : rate(perSecond), share < 1 && `${Math.round(100 * share)}% here`,
                      `${count(queued)} queued`, turn > 0 && `next in ${duration(turn)}`);
  return h("div.caller", h("p", h("span.dim", "caller "), h("code", id), ` · ${pace}`), h("div", quotas.map(quotaRow)));
}

function quotaList(title, limit) {
  if (!limit) return null;
  const shown = limit.busiest.slice(0, MOST_CALLERS), isPart = limit.callers > shown.length && shown.length;
  return h("div", h("h3", phrase(title, `${count(limit.queued)} queued`,
                                 plural(limit.callers, "caller") + (isPart ? `, the busiest ${shown.length} below` : ""))),
           shown.map(callerRow));
}
