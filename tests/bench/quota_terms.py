"""The quota and the load of one run, and what they make of each kind of provider."""

import math
import random
from dataclasses import dataclass

from fault_options import Options
from limiters import Account, FixedWindow, Limiter, SlidingWindow, TokenBucket, ideal_seconds
from quota_headers import FAMILIES

MEAN_TOKENS = 1000
MOST_FOR_THE_SDK = 100  # calls a second


class Terms:
    def __init__(self, options: Options) -> None:
        self.rate, self.window, self.seed = options.quota, options.window, options.seed
        self.other_share, self.phase = options.other_share, options.phase
        self.limit = max(1, round(self.rate * self.window))
        self.reply_seconds = options.reply_time or 0.1
        # There are enough callers to overrun the quota, and enough calls to outlast the first burst.
        self.callers = options.callers or max(2, math.ceil(1.5 * self.rate * max(1, self.reply_seconds)))
        self.calls = options.calls or max(60, 15 * self.rate, 15 * self.limit, 5 * self.callers)
        self.is_plain = self.rate > MOST_FOR_THE_SDK

    def __str__(self) -> str:
        other = f", of which another program takes {self.other_share:.0%}" if self.other_share else ""
        client = "a plain client" if self.is_plain else "the OpenAI SDK"
        return (f"{self.calls} calls from {self.callers} callers with {client}, against {self.limit} in "
                f"{self.window:g} s{other}; replies of {1000 * self.reply_seconds:g} ms")


@dataclass(frozen=True)
class Provider:
    limiter: str
    headers: str
    terms: Terms

    def __str__(self) -> str:
        return f"{self.limiter}, {self.headers}"

    def new_limiter(self, limit: int) -> Limiter:
        window = self.terms.window
        if self.limiter in ("fixed", "express"):
            return FixedWindow(limit, window, self.terms.phase if self.limiter == "fixed" else 0)
        if self.limiter in ("nginx", "nginx-burst"):
            # nginx lets in one more than its burst.
            size = 1 if self.limiter == "nginx" else limit + 1
            return TokenBucket(size, size / self.terms.rate)
        if self.limiter == "sliding":
            return SlidingWindow(limit, window)
        return TokenBucket(limit, window)

    def new_account(self) -> Account:
        terms, usual_costs = self.terms, (1, MEAN_TOKENS)
        room = FAMILIES[self.headers].room if self.headers in FAMILIES else (1,)
        limiters = [self.new_limiter(terms.limit * times * cost) for times, cost in zip(room, usual_costs)]
        return Account(limiters, terms.other_share * terms.limit / terms.window, usual_costs)

    def costs(self, call: int) -> tuple[int, int]:
        """In requests and in tokens. A call costs the same on every attempt."""
        tokens = MEAN_TOKENS * random.Random(self.terms.seed << 32 | call).uniform(0.2, 1.8)
        return 1, min(round(tokens), self.terms.limit * MEAN_TOKENS)

    def ideal_seconds(self) -> float:
        terms = self.terms
        return ideal_seconds(self.new_account(), self.costs, terms.calls, terms.callers, terms.reply_seconds)
