"""Measures how long the machine keeps the run or a proxy from acting, so that no rule blames the proxy."""
from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable

KEPT_FOR = 120.0
SLACK = 0.25  # covers a stall that falls between two probes
STEPS = 4  # between two events that a rule compares, each of which can stall


class Stalls:
    def __init__(self) -> None:
        self.past: deque[tuple[float, float]] = deque()  # when each probe ended, and how late it was
        self.due: dict[object, float] = {}

    async def probe(self, action: Callable[[], Awaitable[object]], every: float) -> None:
        """Repeats an action that takes no time on an idle machine."""
        try:
            while True:
                self.due[action] = time.monotonic() + every
                await asyncio.sleep(every)
                await action()
                now = time.monotonic()
                self.past.append((now, now - self.due[action]))
                while self.past[0][0] < now - KEPT_FOR:
                    self.past.popleft()
        finally:
            del self.due[action]

    def longest_since(self, start: float) -> float:
        """Includes the probes that are still unanswered."""
        longest = max([0.0, *(time.monotonic() - due for due in self.due.values())])
        for ended, length in reversed(self.past):
            if ended < start:
                break
            longest = max(longest, length)
        return longest

    def allowance_since(self, start: float) -> float:
        return SLACK + STEPS * self.longest_since(start)

    def is_overdue(self, start: float, seconds: float) -> bool:
        """Whether more than that has passed since the start, beyond what stalls explain."""
        excess = time.monotonic() - start - seconds
        return excess > SLACK and excess > self.allowance_since(start)
