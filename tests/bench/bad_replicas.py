"""How each proxy serves while some replicas of a service are bad."""

import asyncio
import itertools
import json
import math
import random
import time
from bisect import bisect_left
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection

from callers import Call, Callers, fell_behind, get, p95_ms, post, success_percent
from contenders import balancing_peers, ours_with
from fault_options import Options
from outcome_table import Measure, print_outcomes
from processes import Server
from proxies import HAPROXY, NGINX, Proxy
from replicas import BROKEN_PATH, POST_MARK, Fault, Pool, Replica
from side_by_side import Outcome, Outcomes, Play, Stage, play_all

NAME = "replicas.test"
WARM_UP_SECONDS = 3
SICK_SECONDS = 20  # before a recovery; long enough for an ejection to be renewed twice
RECOVERY_SECONDS = 30
FULL_SHARE = 0.8  # of an even one, since no balancer is exact
ALL_FAIL_SECONDS = 5
BROKEN_SHARE = 0.2

SUCCESS = Measure("success (%)", 2)
P95 = Measure("p95 (ms)", 1, endless="over 5% lost")
REACHED = Measure("requests that reached it")
BACK = Measure("has its share back after (s)", 1)
EJECTED = Measure("replicas ejected")
REPEATED = Measure("POSTs that ran twice")

Figures = dict[Measure, float]


def reply_seconds(options: Options) -> float:
    return options.reply_time or 0.02


def client_timeout(options: Options) -> float:
    return options.client_timeout or max(2, 100 * reply_seconds(options))


def counted_seconds(options: Options) -> float:
    return options.seconds or max(30, 300 / options.rate)


def share_window(options: Options) -> float:
    """Long enough for an even share to be 30 requests."""
    return max(2, 30 * options.endpoints / options.rate)


def watched_seconds(options: Options) -> float:
    return RECOVERY_SECONDS + 5 + share_window(options)


class Scene:
    """One contender, with its own replicas and clients."""

    def __init__(self, options: Options, pool: Pool, bad: Sequence[Replica], server: Server) -> None:
        self.options, self.pool, self.bad, self.server = options, pool, bad, server
        self.callers = Callers(server.port, client_timeout(options))
        self.draws = random.Random(options.seed)
        self.numbers = itertools.count()
        self.calls: list[Call] = []
        self.ejected: set[tuple[str, str]] = set()
        self.shows_states = False

    async def load(self, seconds: float, broken_share: float = 0) -> list[Call]:
        def request() -> bytes:
            path = BROKEN_PATH if self.draws.random() < broken_share else "/orders"
            return get(path) if self.draws.random() < 0.5 else post(f"{path}{POST_MARK}{next(self.numbers)}")
        calls = await self.callers.arrive(self.options.rate, seconds, request, self.draws)
        self.calls += calls
        return calls

    async def warm_up(self) -> None:
        await self.load(WARM_UP_SECONDS)
        await self.callers.finish()
        self.calls.clear()

    async def strike(self, fault: Fault) -> None:
        """Comes with nothing in flight, since no proxy could save a POST that a dying replica has."""
        await self.warm_up()
        for replica in self.bad:
            await replica.become(fault)
        await asyncio.sleep(0.05)

    async def served(self, calls: Sequence[Call]) -> Figures:
        await self.callers.finish()
        return {SUCCESS: success_percent(calls), P95: p95_ms(calls)}

    def read_states(self) -> None:
        admin = HTTPConnection("127.0.0.1", self.server.admin_port, timeout=5)
        admin.request("GET", "/status")
        for route in json.load(admin.getresponse())["routes"]:
            for endpoint in route.get("endpoints", []):
                self.shows_states |= "state" in endpoint
                if endpoint.get("state") == "ejected":
                    self.ejected.add((endpoint["url"], endpoint["address"]))
        admin.close()

    async def watching_ejections(self, playing: Awaitable[Figures]) -> Figures:
        task = asyncio.ensure_future(playing)
        while self.server.admin_port and not task.done():
            await asyncio.wait([task], timeout=0.5)  # an ejection lasts ten times as long
            await asyncio.to_thread(self.read_states)
        return {**await task, EJECTED: len(self.ejected) if self.shows_states else math.nan}


async def lasting(fault: Fault, scene: Scene) -> Figures:
    await scene.strike(fault)
    before = len(scene.bad[0].reached_at)
    figures = await scene.served(await scene.load(counted_seconds(scene.options)))
    return {**figures, REACHED: len(scene.bad[0].reached_at) - before}


async def unready(scene: Scene) -> Figures:
    """There is no warm-up, because requests that come before the first check count too."""
    figures = await scene.served(await scene.load(counted_seconds(scene.options)))
    return {**figures, REACHED: len(scene.bad[0].reached_at)}


async def recovering(fault: Fault, scene: Scene) -> Figures:
    await scene.strike(fault)
    await scene.load(SICK_SECONDS)
    await scene.bad[0].become(Fault.NONE)
    start, window = time.monotonic(), share_window(scene.options)
    sent = [call.due_at for call in await scene.load(watched_seconds(scene.options))]
    end, reached = time.monotonic(), scene.bad[0].reached_at
    await scene.callers.finish()

    def has_share(since: float, until: float) -> bool:
        its, total = (bisect_left(times, until) - bisect_left(times, since) for times in (reached, sent))
        return its >= FULL_SHARE * total / len(scene.pool.replicas)

    return {BACK: next((at - start for at in reached if start <= at <= end - window
                        and has_share(at, at + window) and has_share(at, end)), math.inf)}


async def all_failing(scene: Scene) -> Figures:
    await scene.warm_up()
    for replica in scene.pool.replicas:
        await replica.become(Fault.ERRORS)
    await scene.load(ALL_FAIL_SECONDS)
    for replica in scene.pool.replicas:
        await replica.become(Fault.NONE)
    return await scene.served(await scene.load(counted_seconds(scene.options)))


async def path_failing(scene: Scene) -> Figures:
    await scene.warm_up()
    calls = await scene.load(counted_seconds(scene.options), BROKEN_SHARE)
    return await scene.served([call for call in calls if BROKEN_PATH.encode() not in call.request])


@dataclass(frozen=True)
class Scenario:
    title: str
    script: Callable[[Scene], Awaitable[Figures]]
    measures: Sequence[Measure]
    seconds: Callable[[Options], float] = counted_seconds
    endpoints: int | None = None
    bad: int = 1
    checked: bool = False  # the bad replica fails its check from the start, and retry-proxy is told to check


def one_replica(fault: Fault) -> Scenario:
    # A closed port cannot count its callers.
    return Scenario(f"one {fault.value}", partial(lasting, fault),
                    [SUCCESS, P95] if fault is Fault.DEAD else [SUCCESS, P95, REACHED])


def recovery(fault: Fault) -> Scenario:
    return Scenario(f"one {fault.value}, then recovers", partial(recovering, fault), [BACK],
                    lambda options: SICK_SECONDS + watched_seconds(options))


def blameless(title: str, script: Callable[[Scene], Awaitable[Figures]]) -> Scenario:
    return Scenario(title, lambda scene: scene.watching_ejections(script(scene)), [SUCCESS, P95, EJECTED])


SICKNESSES = (Fault.DEAD, Fault.HANGS, Fault.SLOW, Fault.ERRORS)
SCENARIOS = {
    "healthy": Scenario("healthy pool", partial(lasting, Fault.NONE), [SUCCESS, P95]),
    **{fault.name.lower(): one_replica(fault) for fault in SICKNESSES},
    **{f"recovers-{fault.name.lower()}": recovery(fault) for fault in SICKNESSES},
    "health-check": Scenario(f"one {Fault.UNREADY.value}", unready, [SUCCESS, REACHED], checked=True),
    "neighbours": Scenario("four neighbours of twelve are dead", partial(lasting, Fault.DEAD), [SUCCESS, P95],
                           endpoints=12, bad=4),
    "all-fail": blameless(f"after all fail for {ALL_FAIL_SECONDS} s", all_failing),
    "path-fails": blameless("beside a path that fails", path_failing),
}


def contender(name: str, scenario: Scenario, options: Options, pool: Pool) -> Proxy:
    addresses = [f"{replica.address}:{pool.port}" for replica in pool.replicas]
    if name not in options.builds():
        peers = balancing_peers(addresses, reply_seconds(options), client_timeout(options))
        return next(peer for peer in peers if peer.name == name)
    urls = [f"http://{NAME}:{pool.port}"] if options.name else [f"http://{each}" for each in addresses]
    upstream: dict[str, object] = {"url": urls}
    if options.http2:
        upstream["http2"] = True
    if scenario.checked:
        upstream["health_check"] = {"path": "/healthz"}
    hosts = {NAME: [replica.address for replica in pool.replicas]} if options.name else None
    return ours_with(options.builds()[name], upstream, hosts)


async def perform(scenario: Scenario, name: str, options: Options, stage: Stage) -> Outcome:
    count = scenario.endpoints or options.endpoints
    pool = Pool(count, reply_seconds(options), options.http2, options.seed)
    first_bad = random.Random(options.seed).randint(0, count - scenario.bad)
    bad = pool.replicas[first_bad:first_bad + scenario.bad]
    for replica in pool.replicas:
        await replica.become(Fault.UNREADY if scenario.checked and replica in bad else Fault.NONE)
    stage.wait_for_every_service()
    with stage.serving(contender(name, scenario, options, pool), options.workers) as server:
        scene = Scene(options, pool, bad, server)
        figures = await scenario.script(scene)
        scene.callers.leave()
    figures[REPEATED] = pool.repeated_posts()
    # The replicas share the clients' event loop, so they are no later than these.
    return Outcome({measure.label: value for measure, value in figures.items()},
                   fell_behind=fell_behind(scene.calls, reply_seconds(options)))


def compare(names: Sequence[str], options: Options) -> None:
    scenarios = [SCENARIOS[name] for name in names]
    has_peers = not (options.no_peers or options.http2 or options.name)
    contenders = [*options.builds(), *([NGINX.name, HAPROXY.name] if has_peers else [])]
    cost = 3 if options.http2 else 1  # Python's HTTP/2 takes about that many times the processor
    plays = [Play(scenario.title, name, cost * options.rate, WARM_UP_SECONDS + scenario.seconds(options),
                  partial(perform, scenario, name, options)) for scenario in scenarios for name in contenders]
    outcomes: Outcomes = {}
    try:
        play_all(plays, options.total_rate, outcomes)
    finally:  # a play that fails does not cost the figures of those before it
        for name in contenders:
            counts = [each.figures[REPEATED.label] for key, each in outcomes.items()
                      if key[1] == name and not each.refusal]
            outcomes["all of these", name] = Outcome({REPEATED.label: sum(counts) if counts else math.nan})
        kind = ("h2c " if options.http2 else "") + ("addresses of a name" if options.name else "replicas")
        print(f"\n{options.endpoints} {kind}, {options.rate} requests a second for "
              f"{counted_seconds(options):g} s, replies of {1000 * reply_seconds(options):g} ms, "
              f"clients that wait {client_timeout(options):g} s, seed {options.seed}.\n")
        table = {scenario.title: scenario.measures for scenario in scenarios}
        print_outcomes({**table, "all of these": [REPEATED]}, contenders, outcomes)
