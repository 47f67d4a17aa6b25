"""What hedging does for an upstream that stalls now and then."""

import asyncio
import random
import time
from statistics import quantiles

from footprint import collect
from load import PATH
from proxies import Job, Proxy
from report import Row
from rounds import Bench
from wire import OK, Crowd, Reply, listening, require_whole, reserve_port

CLIENTS = 20
REQUESTS_EACH = 500
STALLED_SHARE = 0.02


def hedge(bench: Bench) -> list[Row]:
    draws = random.Random(1)

    async def sample(proxy: Proxy) -> list[float]:
        tries = 0
        latencies_ms: list[float] = []

        def answer(_: bytes, reply: Reply) -> None:
            nonlocal tries
            tries += 1
            asyncio.get_running_loop().call_later(1 if draws.random() < STALLED_SHARE else 0, reply, OK)

        async def keep_asking(crowd: Crowd) -> None:
            client = await crowd.connect()
            for _ in range(REQUESTS_EACH):
                began = time.monotonic()
                require_whole(await client.get(PATH))
                latencies_ms.append((time.monotonic() - began) * 1000)

        reserved = reserve_port()
        job = Job(reserved.getsockname()[1], settings={"retry_config": {"hedge": {"after": "50ms"}}})
        async with listening(reserved, answer):
            with proxy.serving(job) as server, Crowd(server.port) as crowd:
                await asyncio.gather(*(keep_asking(crowd) for _ in range(CLIENTS)))
        return [quantiles(latencies_ms, n=100)[98], (tries / len(latencies_ms) - 1) * 100]

    p99, extra = collect(bench, bench.ours(), 2, sample)
    return [Row("Hedging after 50 ms with 2% of replies stalled for 1 s: p99", "ms", p99),
            Row("Its extra load", "%", extra)]
