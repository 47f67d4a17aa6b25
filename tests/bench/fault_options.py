"""What the command line of the faults benchmark can vary."""

import argparse
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from command_line import positive
from proxies import OURS


@dataclass
class Options:
    binary: Path
    baseline: Path | None
    no_peers: bool
    workers: int
    seed: int
    seconds: float | None
    reply_time: float | None
    client_timeout: float | None
    total_rate: int
    endpoints: int
    rate: int
    http2: bool
    name: bool
    service: str | None
    service_workers: int
    limiter: list[str] | None
    headers: list[str] | None
    quota: int
    window: float
    phase: float
    other_share: float
    calls: int | None
    callers: int | None
    stated: str | None
    with_hold: bool
    timeline: bool

    def builds(self) -> dict[str, Path]:
        baseline = {"baseline": self.baseline.resolve()} if self.baseline else {}
        return {OURS: self.binary.resolve(), **baseline}


def seconds(text: str) -> float:
    value = float(text[:-2]) / 1000 if text.endswith("ms") else float(text.removesuffix("s"))
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError("must be above 0")
    return value


def endpoint_count(text: str) -> int:
    if not 2 <= int(text) <= 250:
        raise argparse.ArgumentTypeError("must be from 2 to 250")
    return int(text)


def share(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 0 and below 1")
    return float(text)


def add_options(parser: argparse.ArgumentParser, limiters: Sequence[str], families: Sequence[str]) -> None:
    add = parser.add_argument
    add("--baseline", type=Path, help="another build of retry-proxy, to play beside it")
    add("--no-peers", action="store_true", help="leave out nginx and HAProxy")
    add("--workers", type=positive, default=2, help="of each proxy (default: 2)")
    add("--seed", type=int, default=1, help="of the first round's arrivals (default: 1)")
    add("--seconds", type=seconds, help="that are counted (default: 15 to 30, and at least 300 requests)")
    add("--reply-time", type=seconds, help="as 0.02 or 20ms (default: 20ms for replicas, otherwise 100ms)")
    add("--client-timeout", type=seconds,
        help="default: 100 replies and at least 2s for replicas, 10 replies and at least 1s for overload")
    add("--total-rate", type=positive, default=1600,
        help="requests a second of all that plays at once; 1 plays each alone (default: 1600)")

    add = parser.add_argument_group("replicas").add_argument
    add("--endpoints", type=endpoint_count, default=3, help="default: 3")
    add("--rate", type=positive, default=100, help="requests a second (default: 100)")
    add("--http2", action="store_true", help="the replicas speak h2c; leaves out the peers")
    add("--name", action="store_true", help="the replicas are the addresses of a name; leaves out the peers")

    add = parser.add_argument_group("overload").add_argument
    add("--service", choices=["scripted", "gunicorn"], help="default: both")
    add("--service-workers", type=positive, default=8, help="default: 8; the healthy one has 4 times as many")

    add = parser.add_argument_group("quota").add_argument
    add("--limiter", action="append", choices=limiters, help="may be repeated (default: each scenario's own)")
    add("--headers", action="append", choices=families, help="that the provider sends; may be repeated")
    add("--quota", type=positive, default=20, help="calls a second (default: 20)")
    add("--window", type=seconds, default=1, help="over which they are counted (default: 1s)")
    add("--phase", type=share, default=0, help="how much of a fixed window is gone at the start (default: 0)")
    add("--other-share", type=share, default=0,
        help="of the quota that another program uses, as 0.25; leaves out express and nginx")
    add("--calls", type=positive, help="default: 15 windows' worth, at least 60, and more with long replies")
    add("--callers", type=positive, help="default: 1.5 times the quota, or more with replies over a second")
    add("--stated", metavar="RATE", help="as 1200/min (default: the quota, less the other program's share)")
    add("--with-hold", action="store_true", help="put `when_open: hold` beside `rate_limit`")
    add("--timeline", action="store_true", help="print what was served/refused in each second")
