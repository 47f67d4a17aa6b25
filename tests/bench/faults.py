"""Plays faults against retry-proxy, nginx and HAProxy: one scoreboard, or the named scenarios in detail."""

from dataclasses import fields
from pathlib import Path

import bad_replicas
import overload
import quota
import store_load
from command_line import make_parser, run
from fault_options import Options, add_options
from quota_providers import KINDS
from quota_setups import EVERY_FAMILY, SETUPS
from report import describe_machine
from scoreboard import board

GROUPS = {"replicas": list(bad_replicas.SCENARIOS), "overload": list(overload.SCENARIOS),
          "quota": list(SETUPS), "store-load": ["store-load"]}
COMPARISONS = {"replicas": bad_replicas.compare, "overload": overload.compare, "quota": quota.compare,
               "store-load": store_load.compare}


def main() -> None:
    scenarios = [*GROUPS, *bad_replicas.SCENARIOS, *overload.SCENARIOS, *SETUPS]
    parser = make_parser(__doc__, "scenario", scenarios, rounds=1, otherwise="the scoreboard")
    add = parser.add_argument_group(
        "scoreboard", "It also takes --baseline, --workers, --seed and --seconds, and the median of --rounds."
    ).add_argument
    add("--row", action="append", choices=list(board.ROWS), help="may be repeated (default: all)")
    add("--svg", type=Path, metavar="FILE", help="draw it there too")
    add("--configs", type=Path, metavar="FOLDER", help="keep there the configurations that ran")
    add_options(parser, list(KINDS), EVERY_FAMILY)
    parsed = parser.parse_intermixed_args()
    if parsed.names and (parsed.row or parsed.svg or parsed.configs):
        parser.error("--row, --svg and --configs are for the scoreboard, which takes no scenario")
    if not parsed.names and parsed.no_peers:
        parser.error("--no-peers needs a scenario, since the scoreboard is a comparison with them")
    options = Options(**{field.name: getattr(parsed, field.name) for field in fields(Options)})
    chosen = {scenario for name in parsed.names for scenario in GROUPS.get(name, [name])}

    print(f"{describe_machine()}. Each proxy has {options.workers} workers.", flush=True)
    if not chosen:
        rows = parsed.row or list(board.ROWS)
        return board.compare(rows, options, parsed.rounds, parsed.svg, parsed.configs)
    for _ in range(parsed.rounds):
        for group, compare in COMPARISONS.items():
            if names := [name for name in GROUPS[group] if name in chosen]:
                compare(names, options)
        options.seed += 1


if __name__ == "__main__":
    run(main)
