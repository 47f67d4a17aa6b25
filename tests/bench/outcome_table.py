"""Outcomes as a Markdown table, with a column for each contender."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from report import print_head, print_line
from side_by_side import Outcome, Outcomes

BEHIND = "†"


@dataclass(frozen=True)
class Measure:
    label: str
    digits: int = 0
    endless: str = "never"


def cell(outcome: Outcome | None, measure: Measure) -> str:
    if outcome is None:
        return ""
    if outcome.refusal:
        return "config refused"
    value = outcome.figures.get(measure.label, math.nan)
    if math.isnan(value):
        return "unknown"
    shown = measure.endless if value == math.inf else f"{value:.{measure.digits}f}"
    return shown + (BEHIND if outcome.fell_behind else "")


def print_outcomes(scenarios: Mapping[str, Sequence[Measure]], contenders: Sequence[str],
                   outcomes: Outcomes) -> None:
    print_head(["scenario", "measure", *contenders])
    for scenario, measures in scenarios.items():
        for index, measure in enumerate(measures):
            cells = [cell(outcomes.get((scenario, contender)), measure) for contender in contenders]
            print_line(["" if index else scenario, measure.label, *cells])
    if any(outcome.fell_behind for outcome in outcomes.values()):
        print(f"\n{BEHIND} The load or the service fell behind, so the figure is partly this machine's. "
              "Lower `--total-rate` or `--rate`.")
    for contender, refusal in dict.fromkeys((key[1], each.refusal) for key, each in outcomes.items()):
        if refusal:
            print(f"\n{contender} refused its configuration: {refusal}")
