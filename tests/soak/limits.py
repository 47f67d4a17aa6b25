"""The rules that limits are never passed, as seen by the upstreams that they protect."""
from __future__ import annotations

import math
import time
from collections import defaultdict

from entry import Entry, Tally
from routes import BURST, CONCURRENCY, MAX_CONNECTIONS, RATE
from stalls import Stalls
from wire import Channel, Wire

WINDOW = 4.0
# Shares are leased ahead, and a proxy keeps a quarter of an equal one while the store is silent.
FLEET_FACTOR, FLEET_SLACK = 1.25, RATE
FLEET_STALL = 0.5  # a proxy that is silent for twice this loses its share to the other


class Window:
    """Counts the attempts of requests that began after it did, so all were sent within it.

    A stall can only make their arrivals later, and the window longer.
    """

    def __init__(self) -> None:
        self.start, self.attempts = time.monotonic(), 0

    def add(self, entry: Entry) -> float:
        """Gives its length so far."""
        now = time.monotonic()
        if now - self.start > WINDOW:
            self.start, self.attempts = now, 0
        self.attempts += entry.started >= self.start
        return now - self.start


class Limits:
    """The first two upstreams are Unix sockets, where the kernel knows of a close as soon as it is made."""

    def __init__(self, tally: Tally, stalls: Stalls) -> None:
        self.tally, self.stalls = tally, stalls
        self.connections: list[set[Wire]] = [set(), set()]  # of each proxy
        self.unanswered: list[set[Channel]] = [set(), set()]
        self.own_windows: defaultdict[tuple[int, int], Window] = defaultdict(Window)
        self.fleet_windows: defaultdict[int, Window] = defaultdict(Window)
        self.fleet_whole_since = math.inf

    def arrived(self, entry: Entry, upstream: str, channel: Channel, attempt: int) -> None:
        proxy = entry.plan.proxy
        if upstream == "narrow":
            wires = self.connections[proxy] | {channel.wire}
            self.connections[proxy] = {wire for wire in wires if wire.is_open_at_both_ends()}
            self._check(entry, "max_connections", len(self.connections[proxy]), MAX_CONNECTIONS)
        elif upstream == "slots":
            channels = [each for each in self.unanswered[proxy] | {channel} if not each.has_sent_head]
            self.unanswered[proxy] = {each for each in channels if each.wire.is_open_at_both_ends()}
            self._check(entry, "concurrency", len(self.unanswered[proxy]), CONCURRENCY)
        elif upstream == "paced" and attempt > entry.last_paced:
            entry.last_paced = attempt  # the resend after a pooled connection's close is the same attempt
            self._check_rate(entry)

    def _check(self, entry: Entry, key: str, seen: int, limit: int) -> None:
        self.tally.counts[f"checked: {key}"] += 1
        if seen == limit:
            self.tally.counts[f"at the limit: {key}"] += 1
        elif seen > limit:
            self.tally.violation(f"{key} was passed ({seen}, where {limit} are allowed)", entry)

    def _check_rate(self, entry: Entry) -> None:
        plan = entry.plan
        own, fleet = self.own_windows[plan.proxy, plan.caller], self.fleet_windows[plan.caller]
        seconds = own.add(entry)
        self._check(entry, "rate_limit", own.attempts, math.ceil(RATE * seconds) + BURST)
        seconds = fleet.add(entry)
        if self.fleet_whole_since < fleet.start and self.stalls.longest_since(fleet.start - 1) < FLEET_STALL:
            allowed = math.ceil(FLEET_FACTOR * RATE * seconds) + FLEET_SLACK
            self._check(entry, "the fleet's rate", fleet.attempts, allowed)
