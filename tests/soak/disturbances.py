"""What befalls the proxies and their surroundings, all at once, whatever the requests do."""
from __future__ import annotations

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import cycle

from faults import Fault
from routes import REPLICAS, ROUTES, SPARE
from world import World

RESTARTED = ("h1", "unix", "h1-tls", "h2", "h2-tls", SPARE)
REJOINING_TIME = 3.0
PAUSE_TIME = 0.5


class Disturbances:
    def __init__(self, world: World, seed: int) -> None:
        self.world, self.ledger, self.draw = world, world.ledger, random.Random(seed)
        self.are_over = asyncio.Event()
        self.pausing = asyncio.Lock()  # a resume ends every pause of its routes
        self.sicknesses = cycle((None, Fault.STALL, Fault.ERROR))
        self.store_fates = cycle(("killed", "frozen"))

    async def play(self) -> None:
        """Each but the last comes at least once, however short the run."""
        await asyncio.gather(
            self.repeat(self.reload, 1.5),
            self.repeat(self.restart_an_upstream, 1.5),
            self.repeat(self.sicken_a_replica, 2),
            self.repeat(self.slow_the_pool, 10),
            self.repeat(self.lose_the_store, 15),
            self.repeat(self.lose_the_collector, 10),
            self.repeat(self.pause_a_route, 4),
            self.repeat(self.pause_a_proxy, 180, at_once=False),
        )

    async def repeat(self, action: Callable[[], Awaitable[None]], rest: float, at_once: bool = True) -> None:
        if at_once:
            await asyncio.sleep(self.draw.random())
            await action()
        while not self.are_over.is_set():
            with suppress(asyncio.TimeoutError):
                return await asyncio.wait_for(self._end(), rest * self.draw.uniform(0.5, 1.5))
            await action()

    async def _end(self) -> None:
        await self.are_over.wait()

    def count(self, name: str) -> None:
        self.ledger.counts[f"disturbance: {name}"] += 1

    def busier_proxy_mostly(self) -> int:
        return int(self.draw.random() < 0.3)

    async def reload(self) -> None:
        self.count("reload")
        self.world.sidecars[self.busier_proxy_mostly()].reload()

    async def restart_an_upstream(self) -> None:
        self.count("upstream restarted")
        await self.world.upstreams[self.draw.choice(RESTARTED)].die_for(self.draw.choice((0.03, 0.03, 0.2)))

    async def sicken_a_replica(self) -> None:
        replica, sickness = self.world.upstreams[self.draw.choice(REPLICAS)], next(self.sicknesses)
        if sickness is None:
            self.count("replica died")
            return await replica.die_for(1.5)
        self.count("replica hung" if sickness is Fault.STALL else "replica failed")
        replica.sickness = sickness
        await asyncio.sleep(1.5)
        replica.sickness = None

    async def slow_the_pool(self) -> None:
        self.count("upstream overloaded")
        pool = self.world.upstreams["pool"]
        usual, pool.work_time = pool.work_time, 0.2
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._end(), 5)
        pool.work_time = usual

    async def lose_the_store(self) -> None:
        store, fate = self.world.store, next(self.store_fates)
        self.count(f"store {fate}")
        self.ledger.limits.fleet_whole_since = math.inf
        store.kill() if fate == "killed" else store.freeze(True)
        await asyncio.sleep(self.draw.uniform(0.1, 3))
        store.start() if fate == "killed" else store.freeze(False)
        self.expect_the_fleet()

    def expect_the_fleet(self) -> None:
        self.ledger.limits.fleet_whole_since = time.monotonic() + REJOINING_TIME

    async def lose_the_collector(self) -> None:
        self.count("collector died")
        await self.world.collector.die_for(self.draw.uniform(0.1, 3))

    async def pause_a_route(self) -> None:
        self.count("route paused")
        await self.pause(self.busier_proxy_mostly(), self.draw.choice(list(ROUTES)))

    async def pause_a_proxy(self) -> None:
        self.count("proxy paused")
        await self.pause(self.busier_proxy_mostly(), None)

    async def pause(self, proxy: int, route: str | None, ends_early: bool = False) -> None:
        sidecar, scope = self.world.sidecars[proxy], ("--route", route) if route else ()
        pauses = [each for name, each in self.ledger.waits.pauses[proxy].items() if route in (name, None)]
        async with self.pausing:
            for pause in pauses:
                pause.asked()
            await sidecar.command("pause", "--timeout", "2m", *scope)
            for pause in pauses:
                pause.confirmed()
            if ends_early:
                await sidecar.command("resume", *scope)
            await asyncio.sleep(PAUSE_TIME)
            for pause in pauses:
                pause.ending()
            await sidecar.command("resume", *scope)
            for pause in pauses:
                pause.ended()
