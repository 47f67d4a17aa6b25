"""The proxies' routes, and the limits and bounds that the ledger holds them to."""
from __future__ import annotations

from dataclasses import dataclass, field

from faults import Fault

Settings = dict[str, object]

ATTEMPTS = 4
BACKOFF = 0.005
HINT = 0.2  # long enough that a wait cut short shows on a busy machine
MAX_DELAY = 0.25
TIMEOUT = 0.5
MAX_HOLD = 0.5
MAX_WAIT = 0.25
DEADLINE = 0.2
FAR_TOO_LONG = 5  # seconds that a request would wait if its bound did not hold
PROBE_INTERVAL = 0.01
MAX_CONNECTIONS = 3
CONCURRENCY = 2
RATE, BURST = 10, 2  # for each caller, in a second
QUOTA = 10  # the same, as the metered upstream counts it
FALLBACK_BODY = b"from the fallback"

SPARE = "spare"  # another company's: it shares neither idempotency keys nor credentials with the rest
DEAD = "dead"  # never listens
REPLICAS = ("replica-1", "replica-2", "replica-3")
FAILING_OVER = ("fallback", "continue", "fail-over")


@dataclass(frozen=True)
class Bound:
    """The longest that a request may be kept before an attempt or an answer, apart from its backoff."""

    key: str
    seconds: float


@dataclass(frozen=True)
class Route:
    name: str
    weight: int
    upstreams: tuple[str, ...]
    policy: Settings = field(default_factory=dict)  # keys of retry_config
    upstream: Settings = field(default_factory=dict)
    keys: Settings = field(default_factory=dict)  # the route's other keys
    extra_tries: int = 0  # that its settings allow beyond ATTEMPTS
    always_waits: bool = True
    own_faults: tuple[Fault, ...] = ()  # that it meets more often, or that only its settings deal with
    spared_faults: tuple[Fault, ...] = ()
    is_behind_egress: bool = False
    bound: Bound | None = None
    deadline: float | None = None


def holding(max_hold: float) -> Settings:
    times = {"timeout": f"{PROBE_INTERVAL}s", "max_hold": f"{max_hold}s"}
    return {"circuit_breaker": {"failure_threshold": 3, "when_open": "hold", **times}}


STREAM: Settings = {"stream": {"content": "event: content", "timeout": f"{TIMEOUT}s"}}
STREAM_FAULTS = (Fault.ERROR_EVENT,) * 5 + (Fault.CUT_OPENING,) * 4 + (Fault.ENDLESS_PINGS,)
FIXED_FALLBACK: Settings = {"on_failure": {"fallback": {"response": {"body": FALLBACK_BODY.decode()}}}}
SPARE_FALLBACK: Settings = {"on_failure": {"fallback": {"upstream": SPARE}}}
FAIL_OVER: Settings = {
    "fail_over_on": [{"status": 429, "header": {"x-account": "empty"}}],
    "fail_over_after": f"{2.5 * BACKOFF}s",
    **SPARE_FALLBACK,
}
EJECT: Settings = {"eject": {"after": 3, "for": "200ms"}}
CHECKED: Settings = {"health_check": {"path": "/healthz", "every": "250ms", "timeout": "500ms"}}
SLOT_WAIT, TURN_WAIT = Bound("concurrency.max_wait", MAX_WAIT), Bound("rate_limit.max_wait", MAX_WAIT)
HOLD = Bound("max_hold", MAX_HOLD)
PAIR = ("h1", "unix")

ROUTES = {
    route.name: route
    for route in [
        Route("plain", 300, PAIR),
        Route("replicas", 120, REPLICAS, upstream=EJECT | CHECKED),
        Route("turns", 60, REPLICAS, upstream=EJECT | {"balance": "round_robin", "concurrency": "auto"}),
        Route("tls", 8, ("h1-tls",)),
        Route("h2", 12, ("h2",)),
        Route("h2-tls", 4, ("h2-tls",)),
        Route("grpc", 6, ("h2",), {"idempotent": True}),
        Route("tunnel", 5, ("h1",)),
        Route("resume", 10, PAIR, {"resume": True}, own_faults=(Fault.CUT_BODY,)),
        Route("hedge", 40, PAIR, {"hedge": {"after": "30ms", "max": 2}}, always_waits=False),
        Route("throttle", 40, ("h1",), {"throttle": {"ratio": 0.1, "min_per_second": 1}}),
        Route("reject", 40, ("h1",), keys={"circuit_breaker": {"failure_threshold": 3, "timeout": "20ms"}}),
        Route(
            "hold",
            30,
            ("h1",),
            keys=holding(MAX_HOLD),
            extra_tries=round(MAX_HOLD / PROBE_INTERVAL),
            always_waits=False,
            bound=HOLD,
        ),
        Route("outage", 3, (DEAD,), keys=holding(MAX_HOLD), bound=HOLD),
        Route("fixed", 30, ("h1",), FIXED_FALLBACK),
        Route("fallback", 30, ("h1",), SPARE_FALLBACK, extra_tries=1),
        Route("continue", 30, ("h1",), {"on_failure": "continue"}, extra_tries=ATTEMPTS + 1),
        Route("fail-over", 30, ("h1",), FAIL_OVER, extra_tries=1, own_faults=(Fault.EMPTY_ACCOUNT,)),
        Route(
            "detour",
            5,
            (DEAD,),
            {"fail_over_after": f"{MAX_WAIT}s", **FIXED_FALLBACK},
            keys=holding(FAR_TOO_LONG),
            bound=Bound("fail_over_after", MAX_WAIT),
        ),
        Route("chain", 40, ("h1",), {"chain": True}, own_faults=(Fault.SPENT,)),
        Route("stream", 30, PAIR, STREAM, own_faults=STREAM_FAULTS),
        Route("stream-h2", 5, ("h2",), STREAM, own_faults=STREAM_FAULTS),
        Route("egress", 4, ("h1-tls",), is_behind_egress=True),
        Route("egress-h2", 3, ("h2-tls",), is_behind_egress=True),
        Route("rehearsal", 40, ("h1",)),
        Route("capped", 10, ("steady",), own_faults=(Fault.LONG_HINT,), bound=Bound("max_delay", 0)),
        Route(
            "deadline",
            10,
            ("steady",),
            keys={"timeouts": {"total": f"{DEADLINE}s", "attempt": f"{FAR_TOO_LONG}s"}},
            own_faults=(Fault.STALL, Fault.LIMIT),
            deadline=DEADLINE,
        ),
        Route("narrow", 15, ("narrow",), upstream={"max_connections": MAX_CONNECTIONS}),
        Route(
            "slots",
            15,
            ("slots",),
            upstream={"concurrency": {"limit": CONCURRENCY, "max_wait": f"{MAX_WAIT}s"}},
            bound=SLOT_WAIT,
        ),
        Route(
            "auto",
            10,
            ("pool",),
            upstream={"concurrency": {"limit": "auto", "max_wait": f"{MAX_WAIT}s"}},
            bound=SLOT_WAIT,
        ),
        # A 429 would teach the proxies a lower rate, and the stated one would never bind.
        Route(
            "paced",
            15,
            ("paced",),
            upstream={"rate_limit": {"rate": f"{RATE}/s", "burst": BURST, "max_wait": f"{MAX_WAIT}s"}},
            spared_faults=(Fault.LIMIT, Fault.REFUSE),
            bound=TURN_WAIT,
        ),
        Route(
            "metered",
            10,
            ("metered",),
            upstream={"rate_limit": {"rate": "auto", "max_wait": f"{MAX_WAIT}s"}},
            always_waits=False,
            bound=TURN_WAIT,
        ),
    ]
}
