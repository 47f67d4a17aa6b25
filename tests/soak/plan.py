"""What each request is and what befalls it, drawn from the seed and the request's number alone."""
import random
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TypeVar

ATTEMPTS = 4
BACKOFF = 0.005
HINT = 0.2  # long enough that a wait cut short shows on a busy machine
TIMEOUT = 0.5
MAX_HOLD = 0.5
PROBE_INTERVAL = 0.01
REPLAY_BODY = 512 << 10
FALLBACK_BODY = b"from the fallback"

NOISE = random.Random(0).randbytes(1 << 20)


class Fault(Enum):
    NONE = auto()
    UNTIL_CLOSE = auto()  # a good answer with no length
    TRICKLE = auto()
    ERROR = auto()  # a bare 503
    EARLY_ERROR = auto()  # the same, before the body is read
    LIMIT = auto()  # 429 with a hint
    REFUSE = auto()  # REFUSED_STREAM, or a bare 429
    GO_AWAY = auto()
    RESET = auto()
    CLOSE = auto()
    NONSENSE = auto()
    STALL = auto()
    CUT_BODY = auto()
    STALL_BODY = auto()
    SPENT = auto()  # a 503 from a later layer of a chain, which has done the retrying
    EMPTY_ACCOUNT = auto()  # a 429 that fail_over_on names
    ERROR_EVENT = auto()  # these three come before a stream's content
    CUT_OPENING = auto()
    ENDLESS_PINGS = auto()


class Leave(Enum):
    NEVER = auto()
    IN_HEAD = auto()
    IN_UPLOAD = auto()
    WAITING = auto()
    IN_DOWNLOAD = auto()


@dataclass(frozen=True)
class Route:
    name: str
    upstreams: tuple[str, ...]
    policy: dict[str, object] = field(default_factory=dict)
    breaker: dict[str, object] | None = None
    extra_tries: int = 0  # that its settings allow beyond ATTEMPTS
    always_waits: bool = True
    own_faults: tuple[Fault, ...] = ()  # that only its settings deal with
    is_behind_egress: bool = False


SPARE = "spare"  # another company's: it shares neither idempotency keys nor credentials with the rest
FAILING_OVER = ("fallback", "continue", "fail-over")
EGRESS_SECRET = "secret-for-the-egress"
STREAM: dict[str, object] = {"stream": {"content": "event: content", "timeout": f"{TIMEOUT}s"}}
STREAM_FAULTS = (Fault.ERROR_EVENT,) * 5 + (Fault.CUT_OPENING,) * 4 + (Fault.ENDLESS_PINGS,)
OWN_BAGGAGE, BAGGAGE_MARK = "tenant=soak", "retry-proxy.attempt="
MARKS = [{"x-retry-attempt": "2"}, {"baggage": f"{OWN_BAGGAGE},{BAGGAGE_MARK}2"}]
CLIENTS_SECRET, SPARES_SECRET = "secret-of-the-client", "secret-for-the-spare"
ROUTES = {
    route.name: route
    for route in [
        Route("plain", ("h1", "unix")),
        Route("tls", ("h1-tls",)),
        Route("h2", ("h2",)),
        Route("h2-tls", ("h2-tls",)),
        Route("grpc", ("h2",), {"idempotent": True}),
        Route("tunnel", ("h1",)),
        Route("resume", ("h1", "unix"), {"resume": True}),
        Route("hedge", ("h1", "unix"), {"hedge": {"after": "30ms", "max": 2}}, always_waits=False),
        Route("throttle", ("h1",), {"throttle": {"ratio": 0.1, "min_per_second": 1}}),
        Route("reject", ("h1",), breaker={"failure_threshold": 3, "timeout": "20ms"}),
        Route(
            "hold",
            ("h1",),
            extra_tries=round(MAX_HOLD / PROBE_INTERVAL),
            always_waits=False,
            breaker={
                "failure_threshold": 3,
                "when_open": "hold",
                "timeout": f"{PROBE_INTERVAL}s",
                "max_hold": f"{MAX_HOLD}s",
            },
        ),
        Route("fixed", ("h1",), {"on_failure": {"fallback": {"response": {"body": FALLBACK_BODY.decode()}}}}),
        Route("fallback", ("h1",), {"on_failure": {"fallback": {"upstream": SPARE}}}, extra_tries=1),
        Route("continue", ("h1",), {"on_failure": "continue"}, extra_tries=ATTEMPTS + 1),
        Route(
            "fail-over",
            ("h1",),
            {
                "fail_over_on": [{"status": 429, "header": {"x-account": "empty"}}],
                "fail_over_after": f"{2.5 * BACKOFF}s",
                "on_failure": {"fallback": {"upstream": SPARE}},
            },
            extra_tries=1,
            own_faults=(Fault.EMPTY_ACCOUNT,),
        ),
        Route("chain", ("h1",), {"chain": True}, own_faults=(Fault.SPENT,)),
        Route("stream", ("h1", "unix"), STREAM, own_faults=STREAM_FAULTS),
        Route("stream-h2", ("h2",), STREAM, own_faults=STREAM_FAULTS),
        Route("egress", ("h1-tls",), is_behind_egress=True),
        Route("egress-h2", ("h2-tls",), is_behind_egress=True),
    ]
}

T = TypeVar("T")


def weighted(weights: dict[T, int]) -> list[T]:
    return [item for item, weight in weights.items() for _ in range(weight)]


RARE_ROUTES = {"h2-tls": 2, "grpc": 2, "stream-h2": 2, "egress-h2": 2, "tunnel": 1}
ROUTE_CHOICES = weighted({**dict.fromkeys(ROUTES, 4), "plain": 30, **RARE_ROUTES})
METHODS = weighted({"GET": 5, "POST": 4, "PUT": 1})
SIZES = weighted({20: 300, 2_000: 170, 60_000: 20, 100_000: 8, 600_000: 2})
LEAVES = weighted({**dict.fromkeys(Leave, 1), Leave.WAITING: 2, Leave.NEVER: 120})
COMMON_FAULTS = [fault for fault in Fault if all(fault not in route.own_faults for route in ROUTES.values())]
FAULTS = weighted(
    {**dict.fromkeys(COMMON_FAULTS, 4), Fault.ERROR: 24, Fault.LIMIT: 16, Fault.STALL: 1, Fault.STALL_BODY: 1}
)
# Mostly refusals, so that a request often ends on one after an attempt that may have run.
FAULTS_BEFORE_FAILING_OVER = weighted({Fault.REFUSE: 9, Fault.ERROR: 1, Fault.RESET: 1, Fault.CLOSE: 1})
CREDENTIALS = ["authorization", "cookie", "x-api-key", "api-key", "x-goog-api-key", "x-amz-security-token"]


def content(name: str, size: int) -> bytes:
    """A body that no other name gives."""
    start = hash(name) % (len(NOISE) - size)
    return name.encode() + NOISE[start:start + size]


class Plan:
    def __init__(self, seed: int, number: int) -> None:
        draw = random.Random(seed << 32 | number)
        self.number = number
        self.route = ROUTES[draw.choice(ROUTE_CHOICES)]
        name = self.route.name
        self.method = {"grpc": "POST", "tunnel": "GET", "resume": "GET"}.get(name) or draw.choice(METHODS)
        self.has_key = self.method == "POST" and draw.random() < 0.25
        self.may_be_repeated = self.method != "POST" or name == "grpc"
        self.may_be_resent = self.may_be_repeated or self.has_key
        self.http2 = name == "grpc" or (name != "tunnel" and draw.random() < 0.08)
        self.tls = draw.random() < 0.08
        self.request_size = draw.randrange(draw.choice(SIZES))
        self.response_size = draw.randrange(150_000 if name == "resume" else draw.choice(SIZES))
        self.request_has_length, self.response_has_length = draw.random() < 0.7, draw.random() < 0.7
        self.leave = draw.choice(LEAVES)
        self.patience = draw.random() * 0.03
        self.abruptly = draw.random() < 0.5
        hopeless = draw.random() < 0.01
        self.faults = [Fault.ERROR] * 3 * ATTEMPTS if hopeless else []
        while draw.random() < (0.45 if self.faults else 0.2):
            self.faults.append(draw.choice(FAULTS))
        if name in FAILING_OVER and draw.random() < 0.4:
            self.faults = [draw.choice(FAULTS_BEFORE_FAILING_OVER) for _ in range(ATTEMPTS)]
        while self.route.own_faults and draw.random() < 0.3:
            self.faults.insert(draw.randint(0, len(self.faults)), draw.choice(self.route.own_faults))
        self.credential = draw.choice(CREDENTIALS)
        self.is_stream = "stream" in self.route.policy
        self.mark = draw.choice(MARKS) if name == "chain" and draw.random() < 0.3 else {}
        self.deadline_ms = draw.choice((0, 12, 20_000, 20_000, 20_000)) if name == "chain" else None

    @property
    def body(self) -> bytes:
        return b"" if self.method == "GET" else content(f"request {self.number}", self.request_size)

    def fault(self, arrival: int) -> Fault:
        return self.faults[arrival] if arrival < len(self.faults) else Fault.NONE

    def __str__(self) -> str:
        faults = ", ".join(fault.name for fault in self.faults)
        return (
            f"request {self.number} ({self.method} on {self.route.name}, http2={self.http2}, tls={self.tls}, "
            f"leave={self.leave.name}, faults=[{faults}])"
        )
