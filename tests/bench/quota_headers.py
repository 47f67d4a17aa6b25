"""How each family of providers reports its quotas. All round a reset up, so that it is never too early."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Headers = dict[str, object]


@dataclass(frozen=True)
class Reading:
    unit: str  # requests or tokens
    limit: int
    remaining: int
    reset_in: float
    window: float


def ietf(readings: Sequence[Reading]) -> Headers:
    [quota] = readings
    return {"RateLimit-Policy": f'"default";q={quota.limit};w={math.ceil(quota.window)}',
            "RateLimit": f'"default";r={quota.remaining};t={math.ceil(quota.reset_in)}'}


def epoch(readings: Sequence[Reading]) -> Headers:
    [quota] = readings
    return {"X-RateLimit-Limit": quota.limit, "X-RateLimit-Remaining": quota.remaining,
            "X-RateLimit-Reset": math.ceil(time.time() + quota.reset_in)}


def go_duration(seconds: float) -> str:
    minutes, ms = divmod(math.ceil(1000 * seconds), 60_000)
    if minutes:
        return f"{minutes}m{ms / 1000:g}s"
    return f"{ms}ms" if 0 < ms < 1000 else f"{ms / 1000:g}s"


def openai(readings: Sequence[Reading]) -> Headers:
    return {f"x-ratelimit-{name}-{quota.unit}": value for quota in readings for name, value in
            (("limit", quota.limit), ("remaining", quota.remaining), ("reset", go_duration(quota.reset_in)))}


def anthropic(readings: Sequence[Reading]) -> Headers:
    def date(quota: Reading) -> str:
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(math.ceil(time.time() + quota.reset_in)))

    return {f"anthropic-ratelimit-{quota.unit}-{name}": value for quota in readings for name, value in
            (("limit", quota.limit), ("remaining", quota.remaining), ("reset", date(quota)))}


@dataclass(frozen=True)
class Family:
    report: Callable[[Sequence[Reading]], Headers] = lambda _: {}
    # How many times the quota each allows: of requests, and of tokens if it counts them.
    room: Sequence[int] = (1,)
    hint: Callable[[float], Headers] = lambda wait: {"Retry-After": math.ceil(wait)}


def precise_hint(wait: float) -> Headers:
    return {"retry-after": math.ceil(wait), "retry-after-ms": math.ceil(1000 * wait)}


SILENT = {"none": Family(hint=lambda _: {}), "retry-after": Family()}
TELLING = {
    "draft-8": Family(ietf),
    "legacy": Family(epoch),
    "openai": Family(openai, (1, 5), precise_hint),
    "openai-tokens": Family(openai, (5, 1), precise_hint),
    "anthropic": Family(anthropic, (1, 5)),
}
FAMILIES = {**SILENT, **TELLING}

PLENTY = openai([Reading("requests", 600_000_000, 599_999_999, 0.001, 60),
                 Reading("tokens", 150_000_000_000, 149_999_999_000, 0.001, 60)])
