"""The four measures of a row, and who wins it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from statistics import median

from callers import fell_behind, percentile, success_percent
from outcome_table import BEHIND
from proxies import HAPROXY, NGINX, OURS
from scoreboard.entry import Row, Tally
from side_by_side import Outcome

PEERS = (NGINX.name, HAPROXY.name)
QUICKEST_REPLY_SECONDS = 0.02


@dataclass(frozen=True)
class Measure:
    name: str
    unit: str
    digits: int
    beats: Callable[[float, float], bool]  # by more than noise

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    def show(self, value: float) -> str:
        return "none" if value == math.inf else f"{value:,.{self.digits}f}".removesuffix(".0")


SUCCESS = Measure("success", "%", 1, lambda one, other: one > other + 0.5)
P99 = Measure("p99", "ms", 0, lambda one, other: 1.1 * one + 10 < other)
LOAD = Measure("extra load", "%", 1, lambda one, other: one + 2 < other)
LINES = Measure("config lines", "", 0, lambda one, other: one < other)
DECIDING = (SUCCESS, P99, LOAD)
MEASURES = (*DECIDING, LINES)

RULE = ("A row is decided by the first of these to differ by more than noise: success (0.5 points), "
        "p99 (10% and 10 ms), extra load (2 points).",
        "p99 is of the requests that succeeded. Extra load is the attempts that served nobody, for each 100 "
        "requests. Lines are those beyond a plain proxy.")


def outcome_of(tally: Tally, lines: int) -> Outcome:
    every_call = [*tally.calls, *tally.other_calls]
    served = sum(call.served_at < math.inf for call in every_call)
    times = [call.served_at - call.due_at for call in tally.calls if call.served_at < math.inf]
    return Outcome({SUCCESS.name: success_percent(tally.calls),
                    P99.name: 1000 * percentile(times, 0.99) if times else math.inf,
                    LOAD.name: 100 * (tally.attempts - served) / max(1, len(every_call)), LINES.name: lines},
                   fell_behind(every_call, QUICKEST_REPLY_SECONDS))


class Verdict(Enum):
    WINS = "wins"
    TIES = "ties"
    LOSES = "loses"


@dataclass(frozen=True)
class Standing:
    row: Row
    outcomes: Mapping[str, Sequence[Outcome]]  # by contender, one a round

    def figure(self, contender: str, measure: Measure) -> float:
        return median(outcome.figures[measure.name] for outcome in self.outcomes[contender])

    def beats(self, one: str, other: str, measure: Measure) -> bool:
        return measure.beats(self.figure(one, measure), self.figure(other, measure))

    def leads(self, contender: str, measure: Measure) -> bool:
        """Whether it beats another in this measure, and none beats it."""
        return (any(self.beats(contender, other, measure) for other in self.outcomes)
                and not any(self.beats(other, contender, measure) for other in self.outcomes))

    def against(self, peer: str) -> tuple[Verdict, Measure | None]:
        for measure in DECIDING:
            if self.beats(OURS, peer, measure):
                return Verdict.WINS, measure
            if self.beats(peer, OURS, measure):
                return Verdict.LOSES, measure
        return Verdict.TIES, None

    def verdict(self) -> tuple[Verdict, str]:
        """retry-proxy's worse result against the two peers, and what it rests on."""
        results = {peer: self.against(peer) for peer in PEERS}
        worst = max((verdict for verdict, _ in results.values()), key=list(Verdict).index)
        peers = [peer for peer in PEERS if results[peer][0] is worst]
        whom = peers[0] if len(peers) == 1 else "both"
        why = ", ".join(each.name for each in DECIDING if (worst, each) in results.values())
        return worst, {Verdict.WINS: f"on {why}", Verdict.TIES: f"with {whom}",
                       Verdict.LOSES: f"to {whom} on {why}"}[worst]

    def title(self) -> str:
        is_behind = any(outcome.fell_behind for rounds in self.outcomes.values() for outcome in rounds)
        return self.row.title + (BEHIND if is_behind else "")


def summary(standings: Sequence[Standing]) -> str:
    verdicts = [standing.verdict()[0] for standing in standings]
    wins, ties, losses = (verdicts.count(verdict) for verdict in Verdict)
    return f"{OURS} wins {wins}, ties {ties} and loses {losses}, against the better of nginx and HAProxy"


def effort(standings: Sequence[Standing]) -> str:
    ours, *peers = (LINES.show(sum(each.figure(contender, LINES) for each in standings))
                    for contender in (OURS, *PEERS))
    return (f"Each is configured for each fault. In all, that takes {ours} lines in {OURS}, "
            + " and ".join(f"{lines} in {peer}" for lines, peer in zip(peers, PEERS)))
