"""A seeded fault run on loopback, checked by an independent ledger. Exits 1 on any violation.

A seed fixes every request and the faults that it meets. How they interleave is up to the machine.
"""
import argparse
import math
import multiprocessing
import sys
import time
from functools import partial

from plants import PLANTS
from run import Options, run_seed
from summary import summarise


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default="build/retry-proxy")
    parser.add_argument("--requests", type=int, default=1_000_000, help="of all seeds together")
    parser.add_argument("--seed", type=int, default=1, help="the first")
    parser.add_argument("--seeds", type=int, default=1, help="how many run side by side")
    parser.add_argument("--clients", type=int, default=256, help="how many send at once, for each seed")
    parser.add_argument(
        "--calm", type=float, default=0, metavar="SHARE", help="of small requests with no fault of their own"
    )
    parser.add_argument("--until", metavar="TEXT", help="stop only at a violation that holds this text")
    parser.add_argument("--plant", choices=PLANTS, help="plant a fault that the ledger must catch")
    given = parser.parse_args()
    if min(given.requests, given.seeds, given.clients) < 1:
        parser.error("--requests, --seeds and --clients must be at least 1")
    if not 0 <= given.calm < 1:
        parser.error("--calm must be at least 0 and less than 1")
    each = math.ceil(given.requests / given.seeds)
    run = partial(run_seed, Options(given.binary, each, given.clients, given.calm, given.plant, given.until))
    started = time.monotonic()
    if given.seeds == 1:
        results = [run(given.seed)]
    else:
        with multiprocessing.Pool(given.seeds, maxtasksperchild=1) as pool:
            results = pool.map(run, range(given.seed, given.seed + given.seeds), chunksize=1)
    return 1 if summarise(results, time.monotonic() - started, must_meet_all=not given.plant) else 0


if __name__ == "__main__":
    sys.exit(main())
