"""The rules about time: no wait is cut short or passes its bound, and a planned pause holds."""
from __future__ import annotations

import math
import time

from entry import Entry, Tally
from faults import Fault
from routes import MAX_DELAY, ROUTES, TIMEOUT
from stalls import Stalls
from wire import Wire

CLOCK_STEP = 0.001
DEFAULT_MAX_HOLD = 30.0  # for so long after a pause, any route may act as one that holds


class Pause:
    """The latest planned pause of one route at one proxy."""

    def __init__(self) -> None:
        self.in_force_since = math.inf
        self.felt_until = -math.inf

    def asked(self) -> None:
        self.felt_until = math.inf

    def confirmed(self) -> None:
        self.in_force_since = time.monotonic()

    def ending(self) -> None:
        self.in_force_since = math.inf

    def ended(self) -> None:
        self.felt_until = time.monotonic() + DEFAULT_MAX_HOLD


class Waits:
    def __init__(self, tally: Tally, stalls: Stalls) -> None:
        self.tally, self.stalls = tally, stalls
        self.pauses = [{name: Pause() for name in ROUTES} for _ in range(2)]
        self.are_stalls_measured = True

    def _pause(self, entry: Entry) -> Pause:
        return self.pauses[entry.plan.proxy][entry.plan.route.name]

    def may_feel_a_pause(self, entry: Entry) -> bool:
        return entry.started < self._pause(entry).felt_until

    def must_wait(self, entry: Entry, failed_attempt: int, seconds: float, wire: Wire) -> None:
        plan = entry.plan
        may_be_covered = plan.method == "GET" and len(plan.route.upstreams) > 1  # by a hedge, with no wait
        if plan.route.always_waits and not may_be_covered:
            # From TIMEOUT on, the proxy may have given up on this attempt before hearing its answer.
            entry.waits[failed_attempt + 1] = min(time.monotonic() + seconds, entry.started + TIMEOUT), wire

    def arrived(self, entry: Entry, attempt: int | None) -> None:
        self._check_bound(entry)
        if attempt is None:
            return
        # An attempt that timed out before the pause may be read after it, but only by a run that stalled.
        paused = self._pause(entry).in_force_since
        if paused < math.inf and (entry.started > paused or self.stalls.is_overdue(paused, 0)):
            self.tally.violation("an attempt was sent during a pause", entry)
        if attempt in entry.waits and not self.may_feel_a_pause(entry):
            not_before, wire = entry.waits[attempt]
            self.tally.counts["checked: shortest wait"] += 1
            early = not_before - time.monotonic()
            if early > CLOCK_STEP and not wire.killed:  # on a killed connection the answer may have been lost
                self.tally.violation(f"a wait was cut short by {early * 1000:.1f} ms", entry)

    def answered(self, entry: Entry) -> None:
        """The client has a response's head."""
        plan = entry.plan
        self._check_bound(entry)
        if entry.started > self._pause(entry).in_force_since:
            self.tally.counts["pause: answered by the proxy meanwhile"] += 1
        deadline = plan.route.deadline if plan.deadline_ms is None else plan.deadline_ms / 1000
        # A deadline ends at the upstream's head, and the proxy then holds a small response until it is whole.
        if deadline is not None and Fault.STALL_BODY not in plan.faults:
            self._check(entry, "deadline", entry.started, deadline)

    def _check_bound(self, entry: Entry) -> None:
        bound = entry.plan.route.bound
        if bound and not entry.in_play and not self.may_feel_a_pause(entry):
            backoff = MAX_DELAY if entry.arrivals else 0
            self._check(entry, bound.key, entry.waiting_since, bound.seconds + backoff)

    def _check(self, entry: Entry, key: str, start: float, seconds: float) -> None:
        if self.are_stalls_measured:
            self.tally.counts[f"checked: {key}"] += 1
            if self.stalls.is_overdue(start, seconds):
                waited, stall = time.monotonic() - start, self.stalls.longest_since(start)
                text = f"waited past its {key} ({waited:.2f} s, with stalls of up to {stall:.2f} s)"
                self.tally.violation(text, entry)
