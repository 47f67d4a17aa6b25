"""What each request is and what befalls it, drawn from the seed alone."""
from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from itertools import count
from typing import TypeVar

from faults import Fault, Leave
from routes import ATTEMPTS, FAILING_OVER, ROUTES, Route

EGRESS_SECRET = "secret-for-the-egress"
CLIENTS_SECRET, SPARES_SECRET = "secret-of-the-client", "secret-for-the-spare"
OWN_BAGGAGE, BAGGAGE_MARK = "tenant=soak", "retry-proxy.attempt="
MARKS = [{"x-retry-attempt": "2"}, {"baggage": f"{OWN_BAGGAGE},{BAGGAGE_MARK}2"}]
CREDENTIALS = ["authorization", "cookie", "x-api-key", "api-key", "x-goog-api-key", "x-amz-security-token"]
NOISE = random.Random(0).randbytes(1 << 20)

T = TypeVar("T")


def weighted(weights: dict[T, int]) -> list[T]:
    return [item for item, weight in weights.items() for _ in range(weight)]


METHODS = weighted({"GET": 5, "POST": 4, "PUT": 1})
ONLY_METHODS = {"grpc": "POST", "tunnel": "GET", "resume": "GET"}
CALM_ROUTES = ("plain", "replicas")
SIZES = weighted({20: 1200, 2_000: 760, 60_000: 28, 100_000: 10, 600_000: 2})
LEAVES = weighted({**dict.fromkeys(Leave, 1), Leave.WAITING: 2, Leave.NEVER: 240})
FAULTS = weighted(
    {
        Fault.ERROR: 40,
        Fault.LIMIT: 16,
        Fault.REFUSE: 8,
        Fault.EARLY_ERROR: 4,
        Fault.UNTIL_CLOSE: 4,
        Fault.TRICKLE: 4,
        Fault.GO_AWAY: 4,
        Fault.RESET: 4,
        Fault.CLOSE: 4,
        Fault.NONSENSE: 4,
        Fault.CUT_BODY: 4,
        Fault.STALL: 1,
        Fault.STALL_BODY: 1,
    }
)
# Mostly refusals, so that a request often ends on one after an attempt that may have run.
FAULTS_BEFORE_FAILING_OVER = weighted({Fault.REFUSE: 9, Fault.ERROR: 1, Fault.RESET: 1, Fault.CLOSE: 1})


def content(name: str, size: int) -> bytes:
    """A body that no other name gives."""
    start = hash(name) % (len(NOISE) - size)
    return name.encode() + NOISE[start:start + size]


class Dice(random.Random):
    """Python's own choice() and randrange() cost more than a request's parsing."""

    def below(self, limit: int) -> int:
        return int(self.random() * limit)

    def pick(self, items: Sequence[T]) -> T:
        return items[self.below(len(items))]


def draw_faults(draw: Dice, route: Route) -> list[Fault]:
    hopeless = draw.random() < 0.005
    faults = [Fault.ERROR] * 3 * ATTEMPTS if hopeless else []
    while draw.random() < (0.35 if faults else 0.15):
        if (fault := draw.pick(FAULTS)) not in route.spared_faults:
            faults.append(fault)
    if route.name in FAILING_OVER and draw.random() < 0.2:
        faults = [draw.pick(FAULTS_BEFORE_FAILING_OVER) for _ in range(ATTEMPTS)]
    while route.own_faults and draw.random() < 0.25:
        faults.insert(draw.below(len(faults) + 1), draw.pick(route.own_faults))
    return faults


class Plan:
    def __init__(self, draw: Dice, number: int, route: Route) -> None:
        self.number, self.route, name = number, route, route.name
        self.method = ONLY_METHODS.get(name) or draw.pick(METHODS)
        self.has_key = self.method == "POST" and draw.random() < 0.25
        self.may_be_repeated = self.method != "POST" or name == "grpc"
        self.may_be_resent = self.may_be_repeated or self.has_key
        self.http2 = name == "grpc" or (name != "tunnel" and draw.random() < 0.03)
        # Each kind of credential is a caller. Two keep a quota busy, and one of them is at both proxies.
        has_quota = "rate_limit" in route.upstream
        self.caller = draw.below(2 if has_quota else len(CREDENTIALS))
        self.credential = CREDENTIALS[self.caller]
        self.proxy = int(draw.random() < (0.5 * self.caller if has_quota else 0.03))  # the second has TLS
        self.request_size = draw.below(draw.pick(SIZES))
        self.response_size = draw.below(150_000 if name == "resume" else draw.pick(SIZES))
        self.request_has_length, self.response_has_length = draw.random() < 0.7, draw.random() < 0.7
        self.is_sent_in_pieces = draw.random() < 0.05
        self.leave = draw.pick(LEAVES)
        self.patience = draw.random() * 0.03
        self.abruptly = draw.random() < 0.5
        self.faults = draw_faults(draw, route)
        self.is_stream = "stream" in route.policy
        self.mark = draw.pick(MARKS) if name == "chain" and draw.random() < 0.3 else None
        self.deadline_ms = draw.pick((0, 12, 300, 20_000, 20_000)) if name == "chain" else None
        self.request_id = f"id-{number}" if draw.random() < 0.3 else None
        self.trace_id = f"{number + 1:032x}" if draw.random() < 0.005 else None

    def calm(self) -> Plan:
        """Leaves only what befalls its upstream or its proxy."""
        self.faults, self.leave, self.proxy = [], Leave.NEVER, 0
        self.http2 = self.is_sent_in_pieces = False
        self.request_has_length = self.response_has_length = True
        self.request_size, self.response_size = self.request_size % 2_000, self.response_size % 2_000
        return self

    @property
    def body(self) -> bytes:
        return b"" if self.method == "GET" else content(f"request {self.number}", self.request_size)

    def fault(self, arrival: int) -> Fault:
        return self.faults[arrival] if arrival < len(self.faults) else Fault.NONE

    def __str__(self) -> str:
        faults = ", ".join(fault.name for fault in self.faults)
        return (
            f"request {self.number} ({self.method} on {self.route.name}, http2={self.http2}, "
            f"proxy={self.proxy}, leave={self.leave.name}, faults=[{faults}])"
        )


def plans(seed: int, routes: Sequence[str], calm_share: float) -> Iterator[Plan]:
    draw = Dice(seed)
    choices = [ROUTES[name] for name in weighted({name: ROUTES[name].weight for name in routes})]
    for number in count():
        if draw.random() < calm_share:
            yield Plan(draw, number, ROUTES[draw.pick(CALM_ROUTES)]).calm()
        else:
            yield Plan(draw, number, draw.pick(choices))
