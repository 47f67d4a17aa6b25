"""Plays bad replicas, overload and quotas against retry-proxy and its peers, and prints Markdown tables."""

from dataclasses import fields

import bad_replicas
import overload
import quota
import store_load
from command_line import make_parser, run
from fault_options import Options, add_options
from quota_providers import KINDS
from quota_setups import EVERY_FAMILY, SETUPS
from report import describe_machine

GROUPS = {"replicas": list(bad_replicas.SCENARIOS), "overload": list(overload.SCENARIOS),
          "quota": list(SETUPS), "store-load": ["store-load"]}
COMPARISONS = {"replicas": bad_replicas.compare, "overload": overload.compare, "quota": quota.compare,
               "store-load": store_load.compare}


def main() -> None:
    scenarios = [*GROUPS, *bad_replicas.SCENARIOS, *overload.SCENARIOS, *SETUPS]
    parser = make_parser(__doc__, "scenario", scenarios, rounds=1)
    add_options(parser, list(KINDS), EVERY_FAMILY)
    parsed = parser.parse_intermixed_args()
    options = Options(**{field.name: getattr(parsed, field.name) for field in fields(Options)})
    chosen = {scenario for name in parsed.names for scenario in GROUPS.get(name, [name])}

    print(f"{describe_machine()}. Each proxy has {options.workers} workers.", flush=True)
    for _ in range(parsed.rounds):
        for group, compare in COMPARISONS.items():
            if names := [name for name in GROUPS[group] if name in chosen]:
                compare(names, options)
        options.seed += 1


if __name__ == "__main__":
    run(main)
