"""Adds up the seeds' results, and checks that the run met everything that it is meant to."""
from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from faults import Fault

SHORT_RUN, LONG_RUN = 4_000, 200_000  # requests of one seed


def named(kind: str, names: str) -> list[str]:
    return [f"{kind}: {name}" for name in names.split(", ")]


# The plans or the schedule make these certain, however slow the machine.
IN_A_SHORT_RUN = [
    *named("outcome", "success, failure passed on, answered by the proxy, broken off, client left"),
    *named("fault", "error, limit, refuse, reset, close, nonsense, cut_body"),
    *named("checked", "shortest wait, fail-over, chain headers, stream, trace id, drain, deadline"),
    *named("checked", "max_connections, concurrency, rate_limit"),
    *named("checked", "max_hold, concurrency.max_wait, rate_limit.max_wait"),
    *named("disturbance", "reload, upstream restarted, replica died, upstream overloaded, store killed"),
    *named("disturbance", "collector died, route paused, proxy paused"),
    "egress: tunnel",
    "admin: page",
]
IN_A_LONG_RUN = [
    *(f"fault: {fault.name.lower()}" for fault in Fault if fault is not Fault.NONE),
    *named("checked", "max_delay, fail_over_after, the fleet's rate"),
    *named("at the limit", "max_connections, concurrency"),
    *named("stop", "attempts, not_idempotent, not_retryable, already_retried, retry_budget, deadline"),
    *named("stop", "throttled, circuit_open, rate_limited, overloaded"),
    *named("disturbance", "replica hung, replica failed, store frozen"),
    *named("health check", "passed, failed"),
    *named("proxy", "circuit opened, ejection, hedge, resumed download, reload (success), reload (failure)"),
    *named("proxy", "early fail-over (failure), early fail-over (time), early fail-over (detour)"),
    *named("proxy", "injected fault (status), injected fault (error), injected fault (delay)"),
    *named("seen", "a paused caller, a held request, an unhealthy endpoint, a learned concurrency"),
    *named("seen", "the fleet whole, the store lost"),
    "egress: tunnel refused",
    "tracing: span",
]


@dataclass
class Result:
    seed: int
    counts: dict[str, int]
    violations: list[str]
    footprints: dict[str, str]  # of each proxy
    own_cpu: float = 0
    proxies_cpu: float = 0  # with their commands and the store


def gaps(counts: Counter[str], seeds: int) -> list[str]:
    """What makes a run with no violation prove too little."""
    each = counts["requests"] / seeds
    expected = (IN_A_SHORT_RUN if each >= SHORT_RUN else []) + (IN_A_LONG_RUN if each >= LONG_RUN else [])
    found = [f'the run never met "{name}"' for name in expected if not counts[name]]
    if counts["outcome: success"] < counts["requests"] / 2:
        found.append("fewer than half of the requests succeeded")
    return found


def summarise(results: list[Result], seconds: float, must_meet_all: bool) -> int:
    """Prints the summary, and gives the number of violations."""
    counts: Counter[str] = Counter()
    for result in results:
        counts.update(result.counts)
    for name, count in sorted(counts.items(), key=lambda item: (":" in item[0], item[0])):
        print(f"{count:>10} {name}")
    violations = [f"seed {result.seed}: {text}" for result in results for text in result.violations]
    if must_meet_all and not violations:
        violations = gaps(counts, len(results))
    for result in results:
        for name, footprint in result.footprints.items():
            print(f"seed {result.seed}, {name} proxy: {footprint}")
    for violation in violations:
        print(f"VIOLATION {violation}")
    requests = max(counts["requests"], 1)
    own = sum(result.own_cpu for result in results) / requests * 1e6
    proxies = sum(result.proxies_cpu for result in results) / requests * 1e6
    print(f"{requests / seconds:.0f} requests/s; CPU each: {own:.0f} µs here, {proxies:.0f} µs in proxies")
    seeds = ", ".join(str(result.seed) for result in results)
    print(f"{len(violations)} violations in {counts['requests']} requests, {seconds:.0f} s; seeds: {seeds}")
    return len(violations)
