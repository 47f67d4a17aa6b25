"""Servers as child processes: starting them on chosen cores and reading what they cost."""

import os
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

CORES = sorted(os.sched_getaffinity(0))
LOAD_CORES = CORES[-1:]
NOBODY = 65534


class BenchError(Exception):
    """The run cannot give a figure worth trusting."""


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    port: int
    admin_port: int | None = None


@dataclass(frozen=True)
class Server:
    pid: int
    port: int
    admin_port: int | None
    started_at: float

    def workers(self) -> list[int]:
        """nginx serves from child processes, the others from the one we started."""
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        return [int(child) for child in children] or [self.pid]

    def scheduler_count(self, column: int) -> int:
        files = [file for pid in self.workers() for file in Path(f"/proc/{pid}/task").glob("*/schedstat")]
        return sum(int(file.read_text().split()[column]) for file in files)

    def cpu_seconds(self) -> float:
        """User and kernel time of every thread, from the scheduler's own count of nanoseconds."""
        return self.scheduler_count(0) / 1e9

    def wake_ups(self) -> int:
        """The times that any of its threads was given a core."""
        return self.scheduler_count(2)

    def resident_kib(self) -> int:
        # `status` and `statm` give a cached count; `smaps_rollup` walks the page tables.
        rollups = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in self.workers()]
        return sum(int(rollup.split("Rss:")[1].split()[0]) for rollup in rollups)


@contextmanager
def serving(launch: Launch, folder: Path, cores: Sequence[int], user: int | None = None) -> Iterator[Server]:
    log = folder / "output.log"
    with log.open("wb") as output:
        os.sched_setaffinity(0, cores)  # the child inherits it
        started_at = time.monotonic()
        process = subprocess.Popen(launch.command, stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                                   cwd=folder, user=user, group=user)
        os.sched_setaffinity(0, LOAD_CORES)
    try:
        while not accepts(launch.port):
            if process.poll() is not None or time.monotonic() > started_at + 30:
                raise BenchError(f"{launch.command[0]} did not start:\n{log.read_text()}")
            time.sleep(0.0005)
        yield Server(process.pid, launch.port, launch.admin_port, started_at)
    finally:
        process.terminate()
        try:
            process.wait(timeout=5)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
