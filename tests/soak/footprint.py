"""The rules that a proxy's memory and descriptors stay flat, and that it gives descriptors back."""
from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from settings import WORKERS

SPARE_PIPE_ENDS = 4 * WORKERS  # each keeps two pipes for the next large body
ENOUGH_SAMPLES = 600  # at one a second; until then the status page's history is filling up
MEMORY_GROWTH, MEMORY_SLACK_KIB = 1.05, 1 << 10
DESCRIPTOR_GROWTH, DESCRIPTOR_SLACK = 1.25, 32


@dataclass(frozen=True)
class Holdings:
    descriptors: int  # other than pipes
    pipe_ends: int
    temporary_files: int

    def are_back_to(self, level: Holdings) -> bool:
        few_pipes = self.pipe_ends <= level.pipe_ends + SPARE_PIPE_ENDS
        return self.descriptors <= level.descriptors and few_pipes and self.temporary_files == 0


def quarters(samples: list[int]) -> list[int]:
    """The median of each, which a burst does not move."""
    size = len(samples)
    return [round(median(samples[size * n // 4:size * (n + 1) // 4])) for n in range(4)] if size >= 4 else []


def has_grown(samples: list[int], growth: float, slack: int) -> bool:
    """The first quarter is left for warming up."""
    if len(samples) < ENOUGH_SAMPLES:
        return False
    _, second, _, last = quarters(samples)
    return last > second * growth + slack


class Footprint:
    def __init__(self, process_id: int, spill: Path) -> None:
        self.process, self.spill = Path(f"/proc/{process_id}"), spill
        self.memory_kib: list[int] = []
        self.descriptors: list[int] = []

    def sample(self) -> None:
        resident_pages = int((self.process / "statm").read_text().split()[1])
        self.memory_kib.append(resident_pages * os.sysconf("SC_PAGESIZE") // 1024)
        self.descriptors.append(len(os.listdir(self.process / "fd")))

    def holdings(self) -> Holdings:
        files = []
        for link in (self.process / "fd").iterdir():
            with suppress(FileNotFoundError):
                files.append(os.readlink(link))
        temporary = sum(file.startswith(str(self.spill)) for file in files) + len(os.listdir(self.spill))
        pipe_ends = sum(file.startswith("pipe:") for file in files)
        return Holdings(len(files) - pipe_ends, pipe_ends, temporary)

    def complaints(self) -> list[str]:
        rules = [
            ("memory", self.memory_kib, MEMORY_GROWTH, MEMORY_SLACK_KIB),
            ("descriptors", self.descriptors, DESCRIPTOR_GROWTH, DESCRIPTOR_SLACK),
        ]
        return [
            f"{name} grew, by quarter: {quarters(samples)}"
            for name, samples, growth, slack in rules
            if has_grown(samples, growth, slack)
        ]

    def __str__(self) -> str:
        memory = " ".join(f"{kib / 1024:.1f}" for kib in quarters(self.memory_kib))
        descriptors = " ".join(map(str, quarters(self.descriptors)))
        note = " (too short to judge)" if len(self.memory_kib) < ENOUGH_SAMPLES else ""
        return f"by quarter, {memory or 'no'} MiB and {descriptors or 'no'} descriptors{note}"
