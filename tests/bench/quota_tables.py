"""The quota scenarios' outcomes as Markdown: every provider's, then the worst of each setup."""

from collections.abc import Sequence
from dataclasses import dataclass

from outcome_table import BEHIND
from quota_setups import Setup
from quota_terms import Provider
from report import print_head, print_line
from side_by_side import Outcome

ATTEMPTS, REFUSALS, EARLY, SECONDS, IDEAL, FAILED = "attempts refusals early seconds ideal failed".split()


@dataclass(frozen=True)
class Result:
    setup: Setup
    provider: Provider
    outcome: Outcome

    def __getitem__(self, name: str) -> float:
        return self.outcome.figures[name]

    @property
    def refused_percent(self) -> float:
        return 100 * self[REFUSALS] / max(1, self[ATTEMPTS])

    @property
    def slowdown(self) -> float:
        return self[SECONDS] / self[IDEAL]


def span(values: Sequence[float], digits: int) -> str:
    return "–".join(dict.fromkeys(f"{value:.{digits}f}" for value in (min(values), max(values))))


def mark(results: Sequence[Result]) -> str:
    return BEHIND if any(result.outcome.fell_behind for result in results) else ""


def print_each(results: Sequence[Result]) -> None:
    print_head(["setup", "limiter, headers", "refused", "refusals (in the first second)", "time (ideal)",
                "against the ideal", "failed calls"])
    for before, result in zip([None, *results], results):
        title = "" if before and before.setup == result.setup else result.setup.title
        print_line([title, str(result.provider) + mark([result]), f"{result.refused_percent:.1f}%",
                    f"{result[REFUSALS]:.0f} ({result[EARLY]:.0f})",
                    f"{result[SECONDS]:.1f} s ({result[IDEAL]:.1f})", f"{result.slowdown:.2f}×",
                    f"{result[FAILED]:.0f}"])


def print_ranges(results: Sequence[Result]) -> None:
    print_head(["setup", "providers", "share refused by the provider", "refusals (in the first second)",
                "time against the ideal", "failed calls"])
    for title in dict.fromkeys(result.setup.title for result in results):
        own = [result for result in results if result.setup.title == title]
        refusals, early, failed = (span([one[name] for one in own], 0) for name in (REFUSALS, EARLY, FAILED))
        print_line([title + mark(own), str(len(own)), span([each.refused_percent for each in own], 1) + "%",
                    f"{refusals} ({early})", span([each.slowdown for each in own], 2) + "×", failed])


def print_tables(results: Sequence[Result]) -> None:
    measured = [result for result in results if not result.outcome.refusal]
    print_each(measured)
    print("\nThe lowest and the highest of each setup:\n")
    print_ranges(measured)
    if any(result.outcome.fell_behind for result in results):
        print(f"\n{BEHIND} The machine was busy, so the figure is partly its own. Lower `--total-rate`.")
    for title, refusal in {result.setup.title: result.outcome.refusal for result in results}.items():
        if refusal:
            print(f"\n{title}: the configuration was refused: {refusal}")
