"""Interleaved rounds, so that a change in the machine's speed falls on every proxy alike."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TypeVar

from origin import Origin
from processes import Server
from proxies import Job, Proxy
from report import Samples

Item = TypeVar("Item")
Sampler = Callable[[Server, int], float]  # measures one server for so many seconds


@dataclass(frozen=True)
class Bench:
    origin: Origin
    proxies: Sequence[Proxy]
    rounds: int
    seconds: int

    def ours(self) -> list[Proxy]:
        return [proxy for proxy in self.proxies if proxy.is_ours]

    def turns(self, items: Sequence[Item]) -> Iterator[Item]:
        """Every item once a round, with another going first each time."""
        for round_number in range(self.rounds):
            for index in range(len(items)):
                yield items[(round_number + index) % len(items)]

    def compare(self, proxies: Sequence[Proxy], *variants: tuple[Job, Sampler],
                sliced: bool = True) -> list[Samples]:
        """Starts each proxy once for each variant, warms it up, and returns each variant's samples.

        Sliced samplers run together, since their loads take turns by themselves.
        """
        results: list[Samples] = [{} for _ in variants]
        with ExitStack() as stack:
            entrants = []
            for samples, (job, sample) in zip(results, variants):
                for proxy in proxies:
                    server = stack.enter_context(proxy.serving(job))
                    sample(server, 1)
                    entrants.append((server, sample, samples.setdefault(proxy.name, [])))
            if not sliced:
                for server, sample, values in self.turns(entrants):
                    values.append(sample(server, self.seconds))
                return results
            threads = stack.enter_context(ThreadPoolExecutor(len(entrants)))
            for _ in range(self.rounds):
                running = [(values, threads.submit(sample, server, self.seconds * len(entrants)))
                           for server, sample, values in entrants]
                for values, result in running:
                    values.append(result.result())
        return results
