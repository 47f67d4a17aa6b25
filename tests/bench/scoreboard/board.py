"""Plays the rows and prints the scoreboard."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from fault_options import Options
from outcome_table import BEHIND
from processes import BenchError
from report import print_head, print_line
from scoreboard import chain, limits, restarts, sick_replicas
from scoreboard.entry import Entry
from scoreboard.picture import draw
from scoreboard.standings import MEASURES, PEERS, RULE, Measure, Standing, effort, outcome_of, summary
from side_by_side import Outcome, Outcomes, Play, Stage, play_wave

ROWS = {**restarts.ROWS, **sick_replicas.ROWS, **limits.ROWS, **chain.ROWS}
ROWS_AT_ONCE = 3  # a row's contenders always play together, so that they meet the same machine


def seconds_of(name: str, options: Options) -> float:
    return options.seconds or ROWS[name].seconds


async def perform(name: str, contender: str, options: Options, configs: Path | None, stage: Stage) -> Outcome:
    keep_in = configs / name / contender if configs else None
    entry = Entry(contender, options, stage, seconds_of(name, options), keep_in)
    tally = await ROWS[name].script(entry)
    if not tally.calls:
        raise BenchError("no request came in so short a time")
    return outcome_of(tally, sum(entry.lines))


def play_round(names: Sequence[str], contenders: Sequence[str], options: Options,
               configs: Path | None) -> Outcomes:
    outcomes: Outcomes = {}
    for first in range(0, len(names), ROWS_AT_ONCE):
        wave = names[first:first + ROWS_AT_ONCE]
        print(f"playing {', '.join(wave)}", file=sys.stderr)
        play_wave([Play(name, contender, 0, seconds_of(name, options),
                        partial(perform, name, contender, options, configs))
                   for name in wave for contender in contenders], outcomes)
        for (name, contender), outcome in outcomes.items():
            if outcome.refusal:
                raise BenchError(f"{name}: {contender} refused its configuration: {outcome.refusal}")
    return outcomes


def cell(standing: Standing, measure: Measure) -> str:
    return " / ".join(("**{}**" if standing.leads(contender, measure) else "{}").format(
        measure.show(standing.figure(contender, measure))) for contender in standing.outcomes)


def print_board(standings: Sequence[Standing], contenders: Sequence[str]) -> None:
    print(f"\n{summary(standings)}.\n{effort(standings)}.")
    print(f"Each cell has {' / '.join(contenders)}, with the best in bold.\n")
    print_head(["fault", *(measure.label for measure in MEASURES), contenders[0]])
    for standing in standings:
        verdict, why = standing.verdict()
        print_line([f"{standing.title()}: {standing.row.detail}",
                    *(cell(standing, measure) for measure in MEASURES), f"{verdict.value} {why}"])
    print("", *RULE, sep="\n")
    if any(BEHIND in standing.title() for standing in standings):
        print(f"\n{BEHIND} The load fell behind, so the figures are partly this machine's.")


def compare(chosen: Sequence[str], options: Options, rounds: int, svg: Path | None,
            configs: Path | None) -> None:
    if svg and not svg.parent.is_dir():
        raise BenchError(f"there is no folder {svg.parent}")
    names, contenders = [name for name in ROWS if name in chosen], [*options.builds(), *PEERS]
    played = [play_round(names, contenders, replace(options, seed=options.seed + number), configs)
              for number in range(rounds)]
    standings = [Standing(ROWS[name], {contender: [outcomes[name, contender] for outcomes in played]
                                       for contender in contenders}) for name in names]
    print_board(standings, contenders)
    if svg:
        svg.write_text(draw(standings), encoding="utf-8")
