"""Compares what clients and upstreams saw. It takes the proxy's word for nothing."""
from __future__ import annotations

import json
import time
from collections import deque

from entry import Entry, Tally
from limits import Limits
from plan import BAGGAGE_MARK, CLIENTS_SECRET, EGRESS_SECRET, OWN_BAGGAGE, SPARES_SECRET, Plan
from routes import ATTEMPTS, FALLBACK_BODY, SPARE
from stalls import Stalls
from waits import Waits
from wire import Channel, Head

KEPT_FOR = 10.0  # seconds after its end in which a request may still turn up at an upstream
STALE_CONNECTION_RESENDS = 1
OWN_STATUSES = ("429", "502", "503", "504")


class Ledger(Tally):
    def __init__(self) -> None:
        super().__init__()
        self.entries: dict[int, Entry] = {}
        self.ended: deque[tuple[float, int]] = deque()
        self.stalls = Stalls()
        self.waits, self.limits = Waits(self, self.stalls), Limits(self, self.stalls)

    def begin(self, plan: Plan) -> Entry:
        entry = self.entries[plan.number] = Entry(plan)
        self.counts["requests"] += 1
        return entry

    def end(self, entry: Entry, outcome: str, is_settled: bool = False) -> None:
        """A request is settled once no attempt of it can be on its way."""
        self.counts[outcome] += 1
        entry.channel = None
        if is_settled:
            del self.entries[entry.plan.number]
        else:
            self.ended.append((time.monotonic(), entry.plan.number))

    def forget_the_old(self) -> None:
        if not self.ended:
            return
        before = time.monotonic() - KEPT_FOR - self.stalls.allowance_since(self.ended[0][0])
        while self.ended and self.ended[0][0] < before:
            del self.entries[self.ended.popleft()[1]]

    # What upstreams report

    def arrived(self, upstream: str, channel: Channel, request: Head) -> Entry | None:
        number = int(request[":path"].rpartition("/")[2])
        entry = self.entries.get(number)
        if entry is None:
            self.violation(f"request {number} reached an upstream after its end")
            return None
        attempt = attempt_number(request)
        self.waits.arrived(entry, None if upstream == SPARE else attempt)  # the spare is tried with no wait
        self.limits.arrived(entry, upstream, channel, attempt)
        self.counts["attempts"] += 1
        entry.arrivals += 1
        allowed = (1 if entry.plan.mark else ATTEMPTS + entry.plan.route.extra_tries) + entry.excused
        if entry.arrivals > allowed + STALE_CONNECTION_RESENDS and not self.waits.may_feel_a_pause(entry):
            self.violation(f"too many attempts ({entry.arrivals})", entry)
        self.check_origin(entry, upstream, request)
        self.check_ids(entry, request)
        if entry.plan.deadline_ms is not None:
            self.check_chain(entry, request, entry.plan.deadline_ms)
        return entry

    def check_origin(self, entry: Entry, upstream: str, request: Head) -> None:
        if upstream == SPARE:
            self.counts["checked: fail-over"] += 1
            if entry.processed_at_home and not entry.plan.may_be_repeated:
                self.violation("reached a second origin after the first had processed it", entry)
        elif entry.processed_at_spare and not entry.plan.may_be_repeated:
            self.violation("came back to the first origin after the second had processed it", entry)
        foreign = CLIENTS_SECRET if upstream == SPARE else SPARES_SECRET
        for value in request.values():
            if foreign in value:
                self.violation(f"a credential reached {upstream}, which it was not meant for", entry)
        if upstream != SPARE and request.get(entry.plan.credential) != secret_of(entry.plan):
            self.violation("a credential did not reach its own origin", entry)
        if "proxy-authorization" in request:
            self.violation("the egress proxy's password reached an upstream", entry)

    def check_ids(self, entry: Entry, request: Head) -> None:
        self.check_request_id(entry, request)
        if entry.plan.trace_id:
            self.counts["checked: trace id"] += 1
            if not request.get("traceparent", "").startswith(f"00-{entry.plan.trace_id}-"):
                self.violation("an attempt left its client's trace", entry)

    def check_request_id(self, entry: Entry, head: Head) -> None:
        seen = head.get("x-request-id")
        entry.request_id = entry.request_id or seen
        if not seen or seen != entry.request_id:
            self.violation(f"the request id {entry.request_id} became {seen}", entry)

    def check_chain(self, entry: Entry, request: Head, deadline_ms: int) -> None:
        self.counts["checked: chain headers"] += 1
        attempt = attempt_number(request)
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

    # What clients report

    def received(self, entry: Entry, head: Head, body: bytes) -> None:
        status = int(head[":status"])
        self.check_request_id(entry, head)
        if "x-retry-stop" in head:
            self.counts[f"stop: {head['x-retry-stop']}"] += 1
        if "x-answer" in head:
            answer = entry.answers.get(head["x-answer"])
            if answer is None or answer.status != status or answer.body != body:
                self.violation(f"a whole response ({status}, {len(body)} bytes) that no upstream sent", entry)
            is_error_event = answer is not None and answer.is_error_event
            if is_error_event and "x-retry-stop" not in head:
                self.violation("an error event passed for a success", entry)
            if entry.plan.is_stream:
                self.counts["checked: stream"] += 1
            if status >= 400 or "grpc-status" in head or is_error_event:
                return self.end(entry, "outcome: failure passed on")
            # A resumed download makes further attempts after its head has told their number.
            is_settled = head.get("x-retry-attempts", "1") == "1" and entry.plan.route.name != "resume"
            self.end(entry, "outcome: success", is_settled and "x-retry-fallback" not in head)
        else:
            if not is_the_proxys_own(head, body):
                self.violation(f"a response from nowhere ({head}, {body[:200]!r})", entry)
            if EGRESS_SECRET.encode() in body:
                self.violation("the egress proxy's password reached a client", entry)
            self.end(entry, "outcome: answered by the proxy")

    def broken(self, entry: Entry) -> None:
        if not entry.answers:
            error = entry.channel and entry.channel.wire.error
            self.violation(f"broken off ({error!r}), though no upstream had begun an answer", entry)
        self.end(entry, "outcome: broken off")

    def turned_away(self, entry: Entry) -> None:
        """Its connection was being retired by a drain."""
        if entry.arrivals:
            self.violation("a GOAWAY disowned a request that had been sent on", entry)
        self.end(entry, "outcome: asked to move")


def attempt_number(request: Head) -> int:
    return int(request.get("x-retry-attempt", "1"))


def secret_of(plan: Plan) -> str:
    return f"{CLIENTS_SECRET}-{plan.caller}"


def is_the_proxys_own(head: Head, body: bytes) -> bool:
    if head.get("x-retry-fallback") == "response":
        return body == FALLBACK_BODY
    if head.get("content-type") == "application/problem+json":
        return head[":status"] in OWN_STATUSES and json.loads(body)["status"] == int(head[":status"])
    return head.get("grpc-status", "0") != "0" and not body
