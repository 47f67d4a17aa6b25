"""What the benchmarks' command lines share."""

import argparse
import gc
import os
import resource
import signal
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from processes import CORES, LOAD_CORES, BenchError


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def make_parser(description: str | None, noun: str, names: Collection[str],
                rounds: int, otherwise: str = "") -> argparse.ArgumentParser:
    """With no names all are meant, unless `otherwise` says what is."""
    def known(name: str) -> str:
        if name not in names:
            raise argparse.ArgumentTypeError(f"\"{name}\" is not one of {', '.join(names)}")
        return name

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", type=known, default=[] if otherwise else list(names),
                        metavar=noun, help=f"any of {', '.join(names)} (default: {otherwise or 'all'})")
    parser.add_argument("--binary", type=Path, default=Path("build/retry-proxy"), help="the build to measure")
    parser.add_argument("--rounds", type=positive, default=rounds, help="default: %(default)s")
    return parser


def run(main: Callable[[], None]) -> None:
    if len(CORES) < 2:
        sys.exit("bench: needs two cores, one for the proxy and one for the load")
    os.sched_setaffinity(0, LOAD_CORES)
    _, descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
    gc.disable()  # its pauses would count as the proxy's lateness
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"bench: {str(error) or 'timed out'}")
    except KeyboardInterrupt:
        sys.exit(130)
