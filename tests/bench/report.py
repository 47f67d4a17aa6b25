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
class Yardstick:
    """What a row is compared with: the lowest of these medians."""

    name: str
    samples: Sequence[list[float] | None]


@dataclass(frozen=True)
class Row:
    label: str
    unit: str
    samples: Samples
    yardstick: Yardstick | None = None


def spread(values: Sequence[float] | None, digits: int | None = None) -> str:
    if not values:
        return ""
    middle = median(values)
    if digits is None:
        digits = min(2, max(0, 2 - math.floor(math.log10(abs(middle) or 1))))
    low, high = f"{min(values):.{digits}f}", f"{max(values):.{digits}f}"
    return f"{middle:.{digits}f}" + ("" if low == high else f" ({low}–{high})")


def ratio(row: Row) -> str:
    if row.yardstick is None or OURS not in row.samples or not all(row.yardstick.samples):
        return ""
    lowest = min(median(each) for each in row.yardstick.samples if each)
    return f"{median(row.samples[OURS]) / lowest:.2f}× {row.yardstick.name}"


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
