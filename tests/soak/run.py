"""One seed's run, from the start of its proxies to their end."""
from __future__ import annotations

import asyncio
import gc
import logging
import resource
import sys
import tempfile
import time
from collections.abc import Coroutine, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import uvloop

from admin import Admin
from disturbances import Disturbances
from footprint import Footprint, Holdings
from http1 import Http1Wire
from ledger import Ledger
from plan import Plan, plans
from plants import PLANTS, Plant
from settings import WORKERS
from sidecar import get
from summary import Result
from world import World

MOST_VIOLATIONS = 20
PATIENCE = 60  # for a request
SETTLING_TIME = 15
PROGRESS_EVERY = 60
MOST_WHILE_DRAINING = 2_000


@dataclass(frozen=True)
class Options:
    binary: str
    requests: int
    clients: int
    calm_share: float
    plant: str | None
    until: str | None


class Run:
    def __init__(self, options: Options, seed: int, folder: Path) -> None:
        self.options, self.seed, self.ledger = options, seed, Ledger()
        self.plant = PLANTS[options.plant] if options.plant else Plant()
        self.plans = plans(seed, self.plant.routes, options.calm_share)
        self.world = World(self.ledger, folder, seed)
        self.disturbances = Disturbances(self.world, seed)
        self.footprints: list[Footprint] = []
        self.watchers: list[asyncio.Task[None]] = []

    async def play(self) -> None:
        world, requests = self.world, self.options.requests
        await world.start(self.options.binary, self.plant)
        self.footprints = [Footprint(sidecar.process.pid, sidecar.spill) for sidecar in world.sidecars]
        at_start = [await self.at_rest(footprint) for footprint in self.footprints]
        world.store.start()
        self.disturbances.expect_the_fleet()
        probes, admins = await self.watch()
        if self.options.plant:
            await self.play_with_plant(self.options.plant)
        else:
            last = min(requests // 20, MOST_WHILE_DRAINING)
            await asyncio.gather(self.disturbances.play(), self.main_traffic(requests - 2 * last))
            await asyncio.gather(self.disturbances.pause_a_proxy(), self.traffic(last))
        await self.stop_watching(probes)
        for admin in admins:
            await admin.add_counters()
        if not self.options.plant:
            await self.drain()
            await self.traffic(last)
        world.store.kill()
        for footprint, level in zip(self.footprints, at_start):
            self.ledger.violations += footprint.complaints()
            await self.settle(footprint, level)

    async def play_with_plant(self, name: str) -> None:
        """Nothing else disturbs the run."""
        self.world.upstreams["h1"].truncates = name == "truncation"
        if name == "kept-descriptor":
            self.kept = Http1Wire()
            await self.world.clients[0].connect(self.kept)
            await get(self.kept, "/nowhere")
        if name == "short-pause":
            pause = partial(self.disturbances.pause, 0, self.plant.routes[0], ends_early=True)
            self.in_background(self.disturbances.repeat(pause, 0.1))
        await self.traffic(self.options.requests)

    async def main_traffic(self, requests: int) -> None:
        await self.traffic(requests)
        self.disturbances.are_over.set()

    async def traffic(self, requests: int) -> None:
        remaining = islice(self.plans, requests)
        await asyncio.gather(*(self.client(remaining) for _ in range(self.options.clients)))

    async def client(self, remaining: Iterator[Plan]) -> None:
        for plan in remaining:
            await self.world.clients[plan.proxy].play(plan)

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        self.watchers.append(asyncio.create_task(work))
        self.watchers[-1].add_done_callback(lambda task: task.cancelled() or task.result())

    async def watch(self) -> tuple[list[Http1Wire], list[Admin]]:
        """A proxy deals connections to its workers in turn, so each worker gets one probe."""
        probes, stalls = [], self.ledger.stalls
        for clients in self.world.clients:
            for _ in range(WORKERS):
                probes.append(Http1Wire())
                await clients.connect(probes[-1])
                self.in_background(stalls.probe(partial(get, probes[-1], "/nowhere"), 0.1))
        admins = [Admin(self.ledger, sidecar) for sidecar in self.world.sidecars]
        for admin in admins:
            self.in_background(stalls.probe(admin.poll, 0.4))
        self.in_background(stalls.probe(self.sample, 1))
        return probes, admins

    async def sample(self) -> None:
        for footprint in self.footprints:
            footprint.sample()

    async def stop_watching(self, probes: list[Http1Wire]) -> None:
        self.ledger.waits.are_stalls_measured = False
        self.ledger.limits.fleet_whole_since = float("inf")
        for task in self.watchers:
            task.cancel()
        await asyncio.gather(*self.watchers, return_exceptions=True)
        for probe in probes:
            probe.close()

    async def drain(self) -> None:
        for sidecar, clients in zip(self.world.sidecars, self.world.clients):
            clients.disconnect()  # the proxy may close an idle connection just as a request goes out on it
            await sidecar.command("drain")
            clients.expect_drain()
            if (await sidecar.admin("/readyz"))[0] != 503:
                self.ledger.violation("a draining proxy was ready")

    async def at_rest(self, footprint: Footprint) -> Holdings:
        """A health check or a try at the store may have a socket open at any moment."""
        readings = []
        for _ in range(10):
            readings.append(footprint.holdings())
            await asyncio.sleep(0.01)
        return min(readings, key=lambda reading: reading.descriptors)

    async def settle(self, footprint: Footprint, level: Holdings) -> None:
        deadline = time.monotonic() + (1 if self.options.plant == "kept-descriptor" else SETTLING_TIME)
        while not (now := footprint.holdings()).are_back_to(level):
            if time.monotonic() > deadline:
                return self.ledger.violation(f"descriptors or files were not given back: {level}, then {now}")
            self.world.drop_connections()
            await asyncio.sleep(0.07)

    def has_seen_enough(self) -> bool:
        if self.options.until is None:
            return len(self.ledger.violations) >= MOST_VIOLATIONS
        return any(self.options.until in violation for violation in self.ledger.violations)

    async def oversee(self) -> None:
        """Returns when the run should be cut short."""
        ledger, started, reports = self.ledger, time.monotonic(), 0
        while not self.has_seen_enough():
            await asyncio.sleep(0.25)
            ledger.forget_the_old()
            # Entries are in the order of their start.
            oldest = next((entry for entry in ledger.entries.values() if entry.channel), None)
            if oldest and ledger.stalls.is_overdue(oldest.started, PATIENCE):
                return ledger.violation("neither an answer nor a break", oldest)
            if (seconds := time.monotonic() - started) > (reports + 1) * PROGRESS_EVERY:
                reports += 1
                progress = f"{ledger.counts['requests']} requests in {seconds:.0f} s"
                print(f"seed {self.seed}: {progress}, {len(ledger.violations)} violations", file=sys.stderr)

    def on_exception(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if not isinstance(context.get("exception"), OSError):
            loop.default_exception_handler(context)
            self.ledger.violation(f"a peer could not make sense of what it got: {context.get('exception')!r}")


async def play(options: Options, seed: int, folder: Path) -> Result:
    run = Run(options, seed, folder)
    loop, ledger = asyncio.get_running_loop(), run.ledger
    loop.set_exception_handler(run.on_exception)
    tasks = [asyncio.create_task(run.play()), asyncio.create_task(run.oversee())]
    try:
        for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
            task.result()
    except (OSError, RuntimeError, AssertionError) as error:
        ledger.violation(f"the run could not go on: {error!r}")
    finally:
        # What the peers see from here on is the run's own doing.
        violations = list(ledger.violations)
        loop.set_exception_handler(lambda loop, context: None)
        for task in [*tasks, *run.watchers]:
            task.cancel()
        run.world.store.kill()
        run.world.drop_connections()
        for entry in ledger.entries.values():
            if entry.channel:
                entry.channel.wire.kill()
        stops = [asyncio.to_thread(sidecar.stop) for sidecar in run.world.sidecars]
        violations += filter(None, await asyncio.gather(*stops))
    footprints = {each.name: str(footprint) for each, footprint in zip(run.world.sidecars, run.footprints)}
    return Result(seed, dict(ledger.counts), violations, footprints)


def run_seed(options: Options, seed: int) -> Result:
    logging.getLogger("asyncio").setLevel(logging.ERROR)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # The run's own clients and upstreams are its bottleneck.
    uvloop.install()
    gc.set_threshold(100_000)
    with tempfile.TemporaryDirectory(prefix="soak-") as folder:
        result = asyncio.run(play(options, seed, Path(folder).resolve()))
    own, children = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    result.own_cpu, result.proxies_cpu = (usage.ru_utime + usage.ru_stime for usage in (own, children))
    return result
