"""What is known of one request, and the tally that every rule writes to."""
from __future__ import annotations

import time
from collections import defaultdict

from plan import Plan, content
from wire import Channel, Wire


class Answer:
    def __init__(
        self, status: int, name: str, size: int | None, events: bytes = b"", is_error_event: bool = False
    ) -> None:
        """The events come first. With no size, nothing follows them."""
        self.status, self.name, self.size = status, name, size
        self.events, self.is_error_event = events, is_error_event

    @property
    def body(self) -> bytes:
        return self.events + (b"" if self.size is None else content(self.name, self.size))


class Entry:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.started = self.waiting_since = time.monotonic()
        self.channel: Channel | None = None  # the client's, until it has its outcome
        self.arrivals = self.processed = 0
        self.in_play = 0  # attempts that an upstream is busy with
        self.excused = 0  # attempts that the manual leaves uncounted
        self.last_paced = 0  # the number of the last attempt that was counted against the rate
        self.processed_at_home = self.processed_at_spare = False
        self.has_met_a_fault = False
        self.request_id = plan.request_id
        self.time_left: dict[int, int] = {}  # that each attempt was told of, in ms
        self.answers: dict[str, Answer] = {}
        # For an attempt number: its earliest time, and the connection on which the proxy was told so.
        self.waits: dict[int, tuple[float, Wire]] = {}


class Tally:
    def __init__(self) -> None:
        self.counts: defaultdict[str, int] = defaultdict(int)
        self.violations: list[str] = []

    def violation(self, text: str, entry: Entry | None = None) -> None:
        self.violations.append(f"{text}: {entry.plan}" if entry else text)
