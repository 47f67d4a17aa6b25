"""Compares what clients and upstreams saw. It takes the proxy's word for nothing."""
import json
import time
from collections import Counter, deque
from dataclasses import dataclass, field

from plan import (
    ATTEMPTS,
    BAGGAGE_MARK,
    CLIENTS_SECRET,
    EGRESS_SECRET,
    FALLBACK_BODY,
    OWN_BAGGAGE,
    SPARE,
    SPARES_SECRET,
    TIMEOUT,
    Plan,
    content,
)
from wire import Head, Wire

KEPT_FOR = 10.0  # seconds after its end in which a request may still turn up at an upstream
CLOCK_STEP = 0.001
STALE_CONNECTION_RESENDS = 1


@dataclass(frozen=True)
class Answer:
    status: int
    name: str
    size: int | None  # None: no body
    events: bytes = b""  # that come first
    is_error_event: bool = False

    @property
    def body(self) -> bytes:
        return self.events + (b"" if self.size is None else content(self.name, self.size))


@dataclass
class Entry:
    plan: Plan
    started: float = field(default_factory=time.monotonic)
    arrivals: int = 0
    processed: int = 0
    processed_at_home: bool = False
    processed_at_spare: bool = False
    time_left: dict[int, int] = field(default_factory=dict)  # that each attempt was told of, in ms
    answers: dict[str, Answer] = field(default_factory=dict)
    # For an attempt number: its earliest time, and the connection on which the proxy was told so.
    waits: dict[int, tuple[float, Wire]] = field(default_factory=dict)


class Ledger:
    def __init__(self) -> None:
        self.entries: dict[int, Entry] = {}
        self.ended: deque[tuple[float, int]] = deque()
        self.counts: Counter[str] = Counter()
        self.violations: list[str] = []

    def violation(self, text: str, entry: Entry | None = None) -> None:
        self.violations.append(f"{text}: {entry.plan}" if entry else text)

    def begin(self, plan: Plan) -> Entry:
        entry = self.entries[plan.number] = Entry(plan)
        self.counts["requests"] += 1
        return entry

    def end(self, entry: Entry, outcome: str) -> None:
        now = time.monotonic()
        self.counts[outcome] += 1
        self.ended.append((now, entry.plan.number))
        while self.ended[0][0] < now - KEPT_FOR:
            del self.entries[self.ended.popleft()[1]]

    # What upstreams report

    def arrived(self, number: int, attempt: int | None) -> Entry | None:
        """`attempt` is None at the spare upstream, which is tried with no wait."""
        entry = self.entries.get(number)
        if entry is None:
            self.violation(f"request {number} reached an upstream long after its end")
            return None
        self.counts["attempts"] += 1
        entry.arrivals += 1
        allowed = 1 if entry.plan.mark else ATTEMPTS + entry.plan.route.extra_tries
        if entry.arrivals > allowed + STALE_CONNECTION_RESENDS:
            self.violation(f"too many attempts ({entry.arrivals})", entry)
        if attempt in entry.waits:
            not_before, wire = entry.waits[attempt]
            self.counts["waits checked"] += 1
            early = not_before - time.monotonic()
            if early > CLOCK_STEP and not wire.killed:  # on a killed connection the answer may have been lost
                self.violation(f"a wait was cut short by {early * 1000:.1f} ms", entry)
        return entry

    def reached(self, entry: Entry, upstream: str, request: Head) -> None:
        """Called before the arrival is processed."""
        if upstream == SPARE:
            self.counts["fail-overs checked"] += 1
            if entry.processed_at_home and not entry.plan.may_be_repeated:
                self.violation("reached a second origin after the first had processed it", entry)
        elif entry.processed_at_spare and not entry.plan.may_be_repeated:
            self.violation("came back to the first origin after the second had processed it", entry)
        foreign = CLIENTS_SECRET if upstream == SPARE else SPARES_SECRET
        if any(foreign in value for value in request.values()):
            self.violation(f"a credential reached {upstream}, which it was not meant for", entry)
        if upstream != SPARE and request.get(entry.plan.credential) != CLIENTS_SECRET:
            self.violation("a credential did not reach its own origin", entry)
        if "proxy-authorization" in request:
            self.violation("the egress proxy's password reached an upstream", entry)
        if entry.plan.deadline_ms is not None:
            self.check_chain(entry, request, entry.plan.deadline_ms)

    def check_chain(self, entry: Entry, request: Head, deadline_ms: int) -> None:
        self.counts["chain headers checked"] += 1
        attempt = int(request.get("x-retry-attempt", 1))
        marks = [f"{BAGGAGE_MARK}{attempt}"] if attempt > 1 else []
        if request["baggage"].split(",") != [OWN_BAGGAGE, *marks] or (entry.plan.mark and not marks):
            self.violation(f"attempt {attempt} had the baggage {request['baggage']}", entry)
        left = entry.time_left[attempt] = int(request["x-request-timeout-ms"])
        if not 0 < left <= deadline_ms or left >= entry.time_left.get(attempt - 1, deadline_ms + 1):
            self.violation(f"the deadline did not shrink ({entry.time_left})", entry)

    def processed(self, entry: Entry, upstream: str) -> None:
        entry.processed += 1
        entry.processed_at_home |= upstream != SPARE
        entry.processed_at_spare |= upstream == SPARE
        if entry.processed > 1 and not entry.plan.may_be_resent:
            self.violation("processed twice", entry)

    def uploaded(self, entry: Entry, body: bytes) -> None:
        if body != entry.plan.body:
            self.violation("an upstream got a whole request that its client never sent", entry)

    def must_wait(self, entry: Entry, failed_attempt: int, seconds: float, wire: Wire) -> None:
        if entry.plan.route.always_waits:
            # From TIMEOUT on, the proxy may have given up on this attempt before hearing its answer.
            entry.waits[failed_attempt + 1] = min(time.monotonic() + seconds, entry.started + TIMEOUT), wire

    # What clients report

    def received(self, entry: Entry, head: Head, body: bytes) -> None:
        status = int(head[":status"])
        if "x-answer" in head:
            answer = entry.answers.get(head["x-answer"])
            if answer is None or (answer.status, answer.body) != (status, body):
                self.violation(f"a whole response ({status}, {len(body)} bytes) that no upstream sent", entry)
            is_error_event = answer is not None and answer.is_error_event
            if is_error_event and "x-retry-stop" not in head:
                self.violation("an error event passed for a success", entry)
            self.counts["streams checked"] += entry.plan.is_stream
            failed = status >= 400 or "grpc-status" in head or is_error_event
            self.end(entry, "failures passed on" if failed else "successes")
        else:
            if not is_the_proxys_own(head, body):
                self.violation(f"a response from nowhere ({head}, {body[:200]!r})", entry)
            if EGRESS_SECRET.encode() in body:
                self.violation("the egress proxy's password reached a client", entry)
            self.end(entry, "answered by the proxy")

    def broken(self, entry: Entry) -> None:
        if not entry.answers:
            self.violation("broken off, though no upstream had begun an answer", entry)
        self.end(entry, "broken off")

    def unanswered(self, entry: Entry) -> None:
        self.violation("neither an answer nor a break", entry)
        self.end(entry, "unanswered")


def is_the_proxys_own(head: Head, body: bytes) -> bool:
    if head.get("x-retry-fallback") == "response":
        return body == FALLBACK_BODY
    if head.get("content-type") == "application/problem+json":
        return head[":status"] in ("502", "503", "504") and json.loads(body)["status"] == int(head[":status"])
    return head.get("grpc-status", "0") != "0" and not body
