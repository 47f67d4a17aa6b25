"""The ways in which providers count, and the least time that each allows. Nothing here reads a clock."""

import heapq
import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import Protocol

ROUNDING = 1e-6


class Limiter(Protocol):
    """Times are seconds from the first request, and never go back."""

    limit: int
    window: float

    def remaining(self, now: float) -> float: ...

    def take(self, now: float, cost: int) -> None: ...

    def wait_for(self, now: float, cost: int) -> float:
        """How long it is until there is room for that much."""

    def reset_in(self, now: float) -> float:
        """What a provider of this kind calls its reset."""


class FixedWindow:
    def __init__(self, limit: int, window: float, phase: float = 0) -> None:
        self.limit, self.window = limit, window
        self.ends_at, self.used = (1 - phase) * window, 0

    def remaining(self, now: float) -> float:
        while now + ROUNDING >= self.ends_at:
            self.ends_at, self.used = self.ends_at + self.window, 0
        return self.limit - self.used

    def take(self, now: float, cost: int) -> None:
        self.remaining(now)
        self.used += cost

    def wait_for(self, now: float, cost: int) -> float:
        return 0 if self.remaining(now) >= cost else self.ends_at - now

    def reset_in(self, now: float) -> float:
        self.remaining(now)
        return self.ends_at - now


class SlidingWindow:
    """Keeps an exact log. Its reset is when the oldest entry leaves."""

    def __init__(self, limit: int, window: float) -> None:
        self.limit, self.window, self.used = limit, window, 0
        self.log: deque[tuple[float, int]] = deque()  # when each leaves, and its cost

    def remaining(self, now: float) -> float:
        while self.log and self.log[0][0] <= now + ROUNDING:
            self.used -= self.log.popleft()[1]
        return self.limit - self.used

    def take(self, now: float, cost: int) -> None:
        self.log.append((now + self.window, cost))
        self.used += cost

    def wait_for(self, now: float, cost: int) -> float:
        room, ready_at = self.remaining(now), now
        for leaves_at, freed in self.log:
            if room >= cost:
                break
            room, ready_at = room + freed, leaves_at
        return ready_at - now

    def reset_in(self, now: float) -> float:
        self.remaining(now)
        return self.log[0][0] - now if self.log else 0


class TokenBucket:
    """Starts full and refills in one window. Its reset is when it is full again."""

    def __init__(self, limit: int, window: float) -> None:
        self.limit, self.window, self.full_at = limit, window, 0.0

    def remaining(self, now: float) -> float:
        return self.limit * (1 - self.reset_in(now) / self.window)

    def take(self, now: float, cost: int) -> None:
        self.full_at = max(self.full_at, now) + cost * self.window / self.limit

    def wait_for(self, now: float, cost: int) -> float:
        wait = (cost - self.remaining(now)) * self.window / self.limit
        return wait if wait > ROUNDING else 0

    def reset_in(self, now: float) -> float:
        return max(0, self.full_at - now)


class Account:
    """The quotas of one API key: requests, and perhaps tokens.

    Another program may call evenly with the same key. When it finds no room it goes first as soon as there
    is some, so that no client can gain by starving it.
    """

    def __init__(self, limiters: Sequence[Limiter], other_rate: float = 0,
                 other_costs: Sequence[int] = (1,)) -> None:
        self.limiters, self.other_costs = limiters, other_costs
        self.other_gap = 1 / other_rate if other_rate else math.inf
        self.other_due_at = self.other_gap / 2
        self.now = 0.0

    def wait_for(self, costs: Sequence[int]) -> float:
        return max(limiter.wait_for(self.now, cost) for limiter, cost in zip(self.limiters, costs))

    def take(self, costs: Sequence[int]) -> None:
        for limiter, cost in zip(self.limiters, costs):
            limiter.take(self.now, cost)

    def advance(self, now: float) -> None:
        while (turn := max(self.other_due_at, self.now + self.wait_for(self.other_costs))) <= now + ROUNDING:
            self.now = turn
            self.take(self.other_costs)
            self.other_due_at += self.other_gap
        self.now = max(self.now, now)

    def admit(self, now: float, costs: Sequence[int]) -> float:
        """Returns 0 if it was let in, or else how long it lacks room. A refusal costs nothing."""
        self.advance(now)
        if not (wait := self.wait_for(costs)):
            self.take(costs)
        return wait


def ideal_seconds(account: Account, costs: Callable[[int], Sequence[int]], calls: int, callers: int,
                  reply_seconds: float) -> float:
    """The time of callers who know everything, and send each call at the first moment that it fits."""
    free_at, now = [0.0] * callers, 0.0
    for call in range(calls):
        now = max(now, heapq.heappop(free_at))
        while wait := account.admit(now, costs(call)):
            now += wait
        heapq.heappush(free_at, now + reply_seconds)
    return now + reply_seconds
