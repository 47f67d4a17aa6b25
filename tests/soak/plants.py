"""Faults that show that the ledger can fail: mostly, settings that it is not told about."""
from __future__ import annotations

from dataclasses import dataclass, field

from routes import ATTEMPTS, FAILING_OVER, FAR_TOO_LONG, ROUTES, Settings


@dataclass(frozen=True)
class Plant:
    """The run itself plays those that have no settings."""

    routes: tuple[str, ...] = tuple(ROUTES)  # that get the traffic and the settings
    keys: Settings = field(default_factory=dict)
    spare: Settings = field(default_factory=dict)
    top: Settings = field(default_factory=dict)


def retry(*routes: str, **keys: object) -> Plant:
    return Plant(routes, {"retry_config": keys})


def upstream(route: str, **keys: object) -> Plant:
    return Plant((route,), {"upstream": keys})


LONG = f"{FAR_TOO_LONG}s"
PLANTS = {
    "double-send": retry("plain", idempotent=True),
    "truncation": Plant(("plain",)),
    "short-wait": retry("fixed", retry_after=False),
    "extra-attempts": retry("plain", attempts=3 * ATTEMPTS),
    "two-origins": retry(*FAILING_OVER, idempotent=True),
    "leak": Plant(FAILING_OVER, spare={"forward_credentials": True}),
    "no-chain": retry("chain", chain=False),
    "early-commit": retry("stream", stream=False),
    "no-fail-over": retry("fail-over", fail_over_on=False),
    "no-request-id": Plant(("plain",), top={"request_id": False}),
    "more-connections": upstream("narrow", max_connections=4),
    "more-slots": upstream("slots", concurrency={"limit": 3}),
    "higher-rate": upstream("paced", rate_limit={"rate": "20/s"}),
    "no-fleet": Plant(("paced",), top={"fleet": False}),
    "short-pause": Plant(("fixed",)),
    "longer-hold": Plant(("outage",), {"circuit_breaker": {"max_hold": LONG}}),
    "longer-slot-wait": upstream("slots", concurrency={"max_wait": "1m"}),
    "longer-turn-wait": upstream("paced", rate_limit={"max_wait": "1m"}),
    "longer-delay": retry("capped", max_delay=LONG),
    "later-deadline": Plant(("deadline",), {"timeouts": {"total": LONG}}),
    "later-fail-over": retry("detour", fail_over_after="off"),
    "kept-descriptor": Plant(("fixed",)),
}
