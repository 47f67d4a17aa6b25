"""Samples as Markdown tables."""

import math
import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from processes import CORES
from proxies import OURS

Samples = dict[str, list[float]]  # by the proxy's name, one value a round


@dataclass(frozen=True)
class Target:
    """At most `limit`; or, if `of` names a yardstick, at most `limit` times the lowest of those medians."""

    limit: float
    of: str = ""
    yardsticks: Sequence[list[float] | None] = ()


@dataclass(frozen=True)
class Row:
    label: str
    unit: str
    samples: Samples
    target: Target | None = None


def spread(values: Sequence[float] | None, digits: int | None = None) -> str:
    if not values:
        return ""
    middle = median(values)
    if digits is None:
        digits = min(2, max(0, 2 - math.floor(math.log10(abs(middle) or 1))))
    low, high = f"{min(values):.{digits}f}", f"{max(values):.{digits}f}"
    return f"{middle:.{digits}f}" + ("" if low == high else f" ({low}–{high})")


def verdict(row: Row) -> list[str]:
    target = row.target
    if target is None:
        return ["", ""]
    wanted = f"≤ {target.limit:g}× {target.of}" if target.of else f"≤ {target.limit:g} {row.unit}"
    if OURS not in row.samples or not all(target.yardsticks):
        return [wanted, ""]
    value = median(row.samples[OURS]) / min((median(each) for each in target.yardsticks if each), default=1)
    word = "met" if value <= target.limit else "**missed**"
    return [wanted, f"{value:.2f}×, {word}" if target.of else word]


def print_line(cells: Sequence[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_head(cells: Sequence[str]) -> None:
    print_line(cells)
    print_line(["---"] * len(cells))


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = []
    for peer in ("nginx", "haproxy"):
        said = subprocess.run([peer, "-v"], capture_output=True, text=True)
        versions.append(f"{peer} " + re.findall(r"\d+\.\d+\.\d+", said.stdout + said.stderr)[0])
    system = os.uname()
    processor = model[1] if model else system.machine
    return ", ".join([f"{len(CORES)} cores of {processor}", f"Linux {system.release}", *versions])
