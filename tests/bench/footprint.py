"""Memory, punctuality and start-up time. Each sample comes from a fresh process."""

import asyncio
import http.client
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from statistics import quantiles

from load import PATH
from processes import BenchError, Server
from proxies import Job, Proxy
from report import Row, Samples
from rounds import Bench
from wire import BUSY, OK, Crowd, Reply, listening, require_whole, reserve_port

CROWD = 10_000
ARRIVAL_SECONDS = 5
BACKOFF_SECONDS = 15  # far longer than the arrivals, which a slow machine stretches


def collect(bench: Bench, proxies: Sequence[Proxy], figures: int,
            sample: Callable[[Proxy], Awaitable[Sequence[float]]]) -> list[Samples]:
    results: list[Samples] = [{} for _ in range(figures)]
    for proxy in bench.turns(proxies):
        for samples, value in zip(results, asyncio.run(asyncio.wait_for(sample(proxy), 120))):
            samples.setdefault(proxy.name, []).append(value)
    return results


async def add_idle_client(crowd: Crowd) -> None:
    require_whole(await (await crowd.connect()).get(PATH))


def start(bench: Bench) -> list[Row]:
    async def sample(proxy: Proxy) -> list[float]:
        with proxy.serving(Job(bench.origin.port)) as server, Crowd(server.port) as crowd:
            await add_idle_client(crowd)
            return [(time.monotonic() - server.started_at) * 1000, server.resident_kib() / 1024]

    first_reply, resident = collect(bench, bench.proxies, 2, sample)
    return [Row("Start to first request served", "ms", first_reply),
            Row("Memory: idle, no TLS", "MiB", resident)]


def idle(bench: Bench) -> list[Row]:
    async def sample(proxy: Proxy) -> list[float]:
        job = Job(bench.origin.port, connections=CROWD + 100)
        with proxy.serving(job) as server, Crowd(server.port) as crowd:
            await add_idle_client(crowd)
            before, each = server.resident_kib(), []
            for count in (CROWD // 10, CROWD):
                while len(crowd.clients) <= count:
                    await add_idle_client(crowd)
                each.append((server.resident_kib() - before) / count)
            if any(client.transport.is_closing() for client in crowd.clients):
                raise BenchError(f"{proxy.name} closed idle connections")
            return each

    few, many = collect(bench, bench.proxies, 2, sample)
    return [Row("Memory: each of 1,000 idle connections", "KiB", few),
            Row("Memory: each of 10,000 idle connections", "KiB", many)]


def waiting_requests(server: Server, gauge: str) -> int:
    admin = http.client.HTTPConnection("127.0.0.1", server.admin_port, timeout=10)
    admin.request("GET", "/metrics")
    metrics = admin.getresponse().read().decode()
    admin.close()
    values = re.findall(rf"^retry_proxy_{gauge}\S* (\S+)", metrics, re.MULTILINE)
    return sum(int(float(value)) for value in values)


async def resident_while_all_wait(server: Server, within_seconds: float,
                                  gauge: str = "waiting_requests") -> int:
    deadline = time.monotonic() + within_seconds
    while (waiting := waiting_requests(server, gauge)) < CROWD - 1:  # with hold, one may be out as the probe
        if time.monotonic() > deadline:
            raise BenchError(f"only {waiting} of {CROWD} requests were waiting at once")
        await asyncio.sleep(0.05)
    return server.resident_kib()


class FailsEachOnce:
    def __init__(self) -> None:
        self.failed_at: dict[bytes, float] = {}
        self.lateness_ms: list[float] = []

    def __call__(self, target: bytes, reply: Reply) -> None:
        now = time.monotonic()
        if target in self.failed_at:
            self.lateness_ms.append((now - self.failed_at[target] - BACKOFF_SECONDS) * 1000)
            reply(OK)
        else:
            self.failed_at[target] = now
            reply(BUSY)


def backoff(bench: Bench) -> list[Row]:
    async def sample(proxy: Proxy) -> list[float]:
        reserved, upstream = reserve_port(), FailsEachOnce()
        policy = {"backoff": "fixed", "initial_delay": f"{BACKOFF_SECONDS}s"}
        job = Job(reserved.getsockname()[1], settings={"retry_config": policy})
        async with listening(reserved, upstream):
            with proxy.serving(job) as server, Crowd(server.port) as crowd:
                before = server.resident_kib()
                answers = await crowd.arrive(CROWD, ARRIVAL_SECONDS)
                grown = await resident_while_all_wait(server, BACKOFF_SECONDS - ARRIVAL_SECONDS) - before
                require_whole(*[await answer for answer in answers])
        if min(upstream.lateness_ms) < 0:
            raise BenchError(f"a retry came {-min(upstream.lateness_ms):.2f} ms early")
        return [grown / CROWD, quantiles(upstream.lateness_ms, n=100)[98]]

    each, lateness = collect(bench, bench.ours(), 2, sample)
    return [Row("Memory: each of 10,000 requests in backoff", "KiB", each),
            Row("Lateness of their retries, p99", "ms", lateness)]


def hold(bench: Bench) -> list[Row]:
    async def sample(proxy: Proxy) -> list[float]:
        reserved, response = reserve_port(), BUSY
        job = Job(reserved.getsockname()[1], settings={"circuit_breaker": {"when_open": "hold"}})
        async with listening(reserved, lambda _, reply: reply(response)):
            with proxy.serving(job) as server, Crowd(server.port) as crowd:
                before = server.resident_kib()
                answers = await crowd.arrive(CROWD, 1)
                grown = await resident_while_all_wait(server, 10) - before
                response = OK
                require_whole(*[await answer for answer in answers])
        return [grown / CROWD]

    [each] = collect(bench, bench.ours(), 1, sample)
    return [Row("Memory: each of 10,000 held requests", "KiB", each)]


def queued(bench: Bench) -> list[Row]:
    async def sample(proxy: Proxy) -> list[float]:
        # A request that could not go within max_wait would be refused at once.
        upstream = {"url": f"http://127.0.0.1:{bench.origin.port}",
                    "rate_limit": {"rate": "1/min", "max_wait": "240h"}}
        job = Job(bench.origin.port, settings={"upstream": upstream})
        with proxy.serving(job) as server, Crowd(server.port) as crowd:
            await add_idle_client(crowd)
            before = server.resident_kib()
            await crowd.arrive(CROWD, 1)
            return [(await resident_while_all_wait(server, 10, "rate_limit_queued") - before) / CROWD]

    [each] = collect(bench, bench.ours(), 1, sample)
    return [Row("Memory: each of 10,000 requests queued for a quota", "KiB", each)]
