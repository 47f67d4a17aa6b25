"""How each proxy serves when a service has more work than workers, and whether it spares a healthy one."""

import asyncio
import math
import random
import time
from bisect import bisect_left
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from callers import Call, Callers, fell_behind, get, p95_ms, success_percent
from contenders import limiting_peers, ours_with
from fault_options import Options
from outcome_table import Measure, print_outcomes
from proxies import HAPROXY, NGINX, OURS, Proxy
from services import SERVICES, Service, measure_capacity
from side_by_side import Outcome, Outcomes, Play, Stage, play_all
from sleeping_app import STREAM_PATH

WARM_UP_SECONDS = 3
NEAR_CAPACITY = 0.9
STALL_SECONDS = 5
GRACE_SECONDS = 3
OVERLOAD_SECONDS = 8  # before the capacity changes
USEFUL_SHARE = 0.9
QUICKEST, SLOWEST = 0.005, 2
STREAM_SECONDS, STREAM_SHARE = 8, 0.02
PATIENT_TIMEOUT = 15  # for the healthy service, whose replies may be long

NO_LIMIT, FIXED, AUTO = "no limit", "N", "auto"

CAPACITY = Measure("capacity (replies a second)", 1)
NEW_CAPACITY = Measure("new capacity", 1)
SUCCESS = Measure("success (%)", 2)
RECOVERED = Measure(f"success from {GRACE_SECONDS} s after (%)", 2)
USEFUL = Measure("useful replies (% of capacity)", 1)
FOLLOWED = Measure(f"useful replies stay at {USEFUL_SHARE:.0%} of it after (s)", 1)
REFUSALS = Measure("refused as overloaded")
P95 = Measure("p95 (ms)", endless="over 5% lost")

Figures = dict[Measure, float]


@dataclass(frozen=True)
class Work:
    mean_seconds: float
    request: Callable[[random.Random], bytes]


def even(seconds: float) -> Work:
    return Work(seconds, lambda draws: get(f"/orders?{seconds * draws.uniform(0.75, 1.25):.4f}"))


def mixed(_: float) -> Work:
    """Even on a logarithmic scale, and all on one path, so that nothing tells them apart beforehand."""
    ratio = SLOWEST / QUICKEST
    return Work((SLOWEST - QUICKEST) / math.log(ratio),
                lambda draws: get(f"/orders?{QUICKEST * ratio ** draws.random():.4f}"))


def with_streams(seconds: float) -> Work:
    stream, plain = get(f"{STREAM_PATH}?{STREAM_SECONDS}"), even(seconds)
    return Work(STREAM_SHARE * STREAM_SECONDS + (1 - STREAM_SHARE) * seconds,
                lambda draws: stream if draws.random() < STREAM_SHARE else plain.request(draws))


class Scene:
    """One contender, with its own service and clients."""

    def __init__(self, service: Service, callers: Callers, work: Work, rate: float, seconds: float,
                 capacities: dict[int, float], seed: int) -> None:
        self.service, self.callers, self.work, self.rate, self.seconds = service, callers, work, rate, seconds
        self.capacities = capacities  # by the number of workers
        self.draws = random.Random(seed)
        self.calls: list[Call] = []

    def capacity(self) -> float:
        return self.capacities[self.service.workers]

    async def load(self, seconds: float, rate: float | None = None) -> list[Call]:
        calls = await self.callers.arrive(rate or self.rate, seconds, partial(self.work.request, self.draws),
                                          self.draws)
        self.calls += calls
        return calls

    async def warm_up(self) -> None:
        await self.load(WARM_UP_SECONDS, self.capacity() / 2)

    def useful_share(self, since: float, seconds: float, served: Sequence[float]) -> float:
        return (bisect_left(served, since + seconds) - bisect_left(served, since)) / seconds / self.capacity()

    def served_times(self) -> list[float]:
        return sorted(call.served_at for call in self.calls)


async def stalling(scene: Scene) -> Figures:
    await scene.warm_up()
    await scene.load(WARM_UP_SECONDS)
    await asyncio.gather(scene.service.stall(STALL_SECONDS), scene.load(STALL_SECONDS + GRACE_SECONDS))
    calls = await scene.load(scene.seconds)
    await scene.callers.finish()
    return {RECOVERED: success_percent(calls)}


async def swamped(scene: Scene) -> Figures:
    await scene.warm_up()
    start = time.monotonic()
    await scene.load(scene.seconds)
    return {USEFUL: 100 * scene.useful_share(start, scene.seconds, scene.served_times())}


async def resized(scene: Scene) -> Figures:
    [workers] = scene.capacities.keys() - {scene.service.workers}
    await scene.warm_up()
    await scene.load(OVERLOAD_SECONDS)
    start = time.monotonic()
    await asyncio.gather(scene.service.resize(workers), scene.load(scene.seconds))
    # A window holds 30 replies of each worker, so that those at its edges do not decide.
    window, served = max(3, 30 * scene.work.mean_seconds), scene.served_times()
    followed = math.inf if scene.seconds >= window else math.nan
    for tenths in reversed(range(math.floor(10 * (scene.seconds - window)) + 1)):
        if scene.useful_share(start + tenths / 10, window, served) < USEFUL_SHARE:
            break
        followed = tenths / 10
    return {NEW_CAPACITY: scene.capacity(), FOLLOWED: followed}


async def healthy(scene: Scene) -> Figures:
    """There is no warm-up: the load is there from the moment that the proxy listens."""
    calls = await scene.load(scene.seconds)
    await scene.callers.finish()
    return {REFUSALS: sum(call.refusals for call in calls), SUCCESS: success_percent(calls),
            P95: p95_ms(calls)}


@dataclass(frozen=True)
class Scenario:
    title: str
    script: Callable[[Scene], Awaitable[Figures]]
    measures: Sequence[Measure]
    load: float  # of the first capacity
    seconds: float  # that are counted
    other_seconds: float  # only to plan the waves
    work: Callable[[float], Work] = even
    tries: int = 1  # of each client
    growth: float = 1

    def workers(self, options: Options) -> int:
        # Two at the least, so that there is a half.
        return max(2, options.service_workers) * (4 if self.script is healthy else 1)

    def timeout(self, options: Options) -> float:
        return max(client_timeout(options), PATIENT_TIMEOUT if self.script is healthy else 0)


def stall(clients: str, tries: int) -> Scenario:
    return Scenario(f"stalls for {STALL_SECONDS} s; clients {clients}", stalling, [RECOVERED],
                    NEAR_CAPACITY, 15, 2 * WARM_UP_SECONDS + STALL_SECONDS + GRACE_SECONDS, tries=tries)


def resize(change: str, growth: float, load: float) -> Scenario:
    return Scenario(f"capacity {change} under overload", resized, [NEW_CAPACITY, FOLLOWED], load, 20,
                    WARM_UP_SECONDS + OVERLOAD_SECONDS, growth=growth)


def spared(title: str, work: Callable[[float], Work], load: float, other_seconds: float) -> Scenario:
    return Scenario(title, healthy, [REFUSALS, SUCCESS, P95], load, 20, other_seconds, work)


SCENARIOS = {
    "stall": stall("do not retry", 1),
    "stall-retries": stall("try 3 times", 3),
    "twice": Scenario("offered twice its capacity", swamped, [CAPACITY, USEFUL], 2, 25, WARM_UP_SECONDS),
    "halves": resize("halves", 0.5, 1.5),
    "doubles": resize("doubles", 2, 3),
    "mixed": spared("healthy, replies of 5 ms to 2 s", mixed, 0.6, SLOWEST),
    "streams": spared(f"healthy, with streams of {STREAM_SECONDS} s", with_streams, 0.5, STREAM_SECONDS),
    # Slow replies give a limit few chances to grow before requests have waited too long.
    "cold-start": spared("healthy, cold start under load", lambda seconds: even(5 * seconds), 0.75, 1),
}


def reply_seconds(options: Options) -> float:
    return options.reply_time or 0.1


def client_timeout(options: Options) -> float:
    return options.client_timeout or max(1, 10 * reply_seconds(options))


def contenders(scenario: Scenario, options: Options, port: int = 0) -> dict[str, Proxy]:
    address, workers = f"127.0.0.1:{port}", scenario.workers(options)
    url = f"http://{address}"
    upstreams = {NO_LIMIT: url, FIXED: {"url": url, "concurrency": workers},
                 AUTO: {"url": url, "concurrency": "auto"}}
    proxies = {name if build == OURS else f"{build}, {name}": ours_with(binary, upstream)
               for build, binary in options.builds().items() for name, upstream in upstreams.items()}
    if not options.no_peers:
        proxies[NGINX.name], proxies[HAPROXY.name] = limiting_peers(
            address, workers, scenario.work(reply_seconds(options)).mean_seconds, scenario.timeout(options))
    return proxies


async def perform(scenario: Scenario, kind: str, name: str, options: Options, stage: Stage) -> Outcome:
    workers, work = scenario.workers(options), scenario.work(reply_seconds(options))
    later_workers = round(workers * scenario.growth)
    async with SERVICES[kind](later_workers) as service:
        stage.wait_for_every_service()
        capacities = {}
        for count in dict.fromkeys([later_workers, workers]):
            await service.resize(count)
            capacities[count] = await measure_capacity(service, work.mean_seconds)
        with stage.serving(contenders(scenario, options, service.port)[name], options.workers) as server:
            callers = Callers(server.port, scenario.timeout(options), scenario.tries)
            scene = Scene(service, callers, work, scenario.load * capacities[workers],
                          options.seconds or scenario.seconds, capacities, options.seed)
            figures = {**await scenario.script(scene), CAPACITY: capacities[workers]}
            callers.leave()
    # A capacity measured while the machine was busy would flatter every share of it.
    was_starved = any(capacity < 0.9 * count / work.mean_seconds for count, capacity in capacities.items())
    return Outcome({measure.label: value for measure, value in figures.items()},
                   fell_behind=was_starved or fell_behind(scene.calls, reply_seconds(options)))


def compare(names: Sequence[str], options: Options) -> None:
    plays, table = [], {}
    for scenario in (SCENARIOS[name] for name in names):
        rate = scenario.load * scenario.workers(options) / scenario.work(reply_seconds(options)).mean_seconds
        seconds = (options.seconds or scenario.seconds) + scenario.other_seconds
        for kind in [options.service] if options.service else SERVICES:
            title = f"{scenario.title} ({kind})"
            table[title] = scenario.measures
            plays += [Play(title, name, rate, seconds, partial(perform, scenario, kind, name, options))
                      for name in contenders(scenario, options)]
    outcomes: Outcomes = {}
    try:
        play_all(plays, options.total_rate, outcomes)
    finally:  # a play that fails does not cost the figures of those before it
        print(f"\nA service of {options.service_workers} workers, replies of "
              f"{1000 * reply_seconds(options):g} ms, clients that wait {client_timeout(options):g} s, "
              f"seed {options.seed}. \"{FIXED}\" and \"{AUTO}\" are retry-proxy's `concurrency`.\n")
        print_outcomes(table, list(dict.fromkeys(play.contender for play in plays)), outcomes)
