"""What a request costs in processor time and in latency."""

import asyncio
import re
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from urllib.request import ProxyHandler, build_opener

from load import PATH, Load, run_wrk, send
from origin import ADDRESSES, Origin
from processes import BenchError, Server
from proxies import HAPROXY, NGINX, OURS, Job
from report import Row, Yardstick
from rounds import Bench, Sampler
from traffic import Traffic
from wire import Crowd, require_whole


def cpu_under(load: Load) -> Sampler:
    def sample(server: Server, seconds: int) -> float:
        before = server.cpu_seconds()
        replies = send(load, server.port, seconds)
        return (server.cpu_seconds() - before) / replies * 1e6
    return sample


def against_peers(bench: Bench, label: str, job: Job, sampler: Sampler) -> list[Row]:
    [samples] = bench.compare(bench.proxies, (job, sampler))
    peers = [samples.get(peer.name) for peer in (NGINX, HAPROXY)]
    return [Row(label, "µs", samples, Yardstick("the better peer", peers))]


def against_itself(bench: Bench, variants: dict[str, tuple[Job, Sampler]], sliced: bool = True) -> list[Row]:
    base_label, label = variants
    base, samples = bench.compare(bench.ours(), *variants.values(), sliced=sliced)
    above = Yardstick("the row above", [base.get(OURS)])
    return [Row(base_label, "µs", base), Row(label, "µs", samples, above)]


def cpu_of(make_traffic: Callable[[Origin], Traffic]) -> Callable[[Bench], list[Row]]:
    def measure(bench: Bench) -> list[Row]:
        traffic = make_traffic(bench.origin)
        return against_peers(bench, f"CPU: {traffic.label}", traffic.job, cpu_under(traffic.load))
    return measure


def latency(bench: Bench) -> list[Row]:
    return against_peers(bench, "Median latency on one connection", Job(bench.origin.port),
                         lambda server, seconds: run_wrk(Load(in_flight=1), server.port, seconds)[1])


def routes(bench: Bench) -> list[Row]:
    def with_routes(count: int) -> tuple[Job, Sampler]:
        prefixes = [f"/api/v1/other{index}" for index in range(count - 1)] + ["/api/v1/orders"]
        table = [{"match": {"prefix": prefix}} for prefix in prefixes]
        return Job(bench.origin.port, settings={"routes": table}), cpu_under(Load())
    return against_itself(bench, {"CPU: one route": with_routes(1),
                                  "CPU: 1,000 routes, matching the last": with_routes(1000)})


def endpoints(bench: Bench) -> list[Row]:
    def over(count: int) -> tuple[Job, Sampler]:
        urls = [f"http://{address}:{bench.origin.port}" for address in ADDRESSES[:count]]
        return Job(bench.origin.port, settings={"upstream": urls}), cpu_under(Load())
    return against_itself(bench, {"CPU: one endpoint": over(1),
                                  "CPU: balancing over ten endpoints": over(10)})


def pacing(bench: Bench) -> list[Row]:
    def paced(load: Load, limit: object = None) -> tuple[Job, Sampler]:
        upstream: dict[str, object] = {"url": f"http://127.0.0.1:{bench.origin.port}"}
        if limit:
            upstream["rate_limit"] = limit
        return Job(bench.origin.port, settings={"upstream": upstream}), cpu_under(load)

    # Without a burst, two requests that come in the same instant would have to be spaced.
    ample, metered = {"rate": "1000000/s", "burst": 100_000}, Load("/metered")
    return [*against_itself(bench, {"CPU: no rate limit": paced(Load()),
                                    "CPU: a stated rate, far off": paced(Load(), ample)}),
            *against_itself(bench, {"CPU: six quota headers, no rate limit": paced(metered),
                                    "CPU: the same with `auto`": paced(metered, "auto")})]


def require_spans_exported(server: Server) -> None:
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{server.admin_port}/metrics") as reply:
        counts = re.findall(r"^retry_proxy_spans_(exported|dropped)\S+ (?!0$)", reply.read().decode(), re.M)
    if counts != ["exported"]:
        raise BenchError("spans were dropped, or none were exported")


def tracing(bench: Bench) -> list[Row]:
    """The exporter's thread counts too. The origin stands in for the collector."""
    cpu = cpu_under(Load(is_sampled=False))

    def cpu_if_exported(server: Server, seconds: int) -> float:
        figure = cpu(server, max(seconds, 2))  # spans gather for a second
        require_spans_exported(server)
        return figure

    def at(share: float) -> tuple[Job, Sampler]:
        settings = {"tracing": {"endpoint": f"http://127.0.0.1:{bench.origin.port}", "sample": share}}
        return Job(bench.origin.port, settings=settings), cpu_if_exported

    off, few, every = bench.compare(bench.ours(), (Job(bench.origin.port), cpu), at(0.01), at(1))
    return [Row("CPU: no tracing", "µs", off),
            Row("CPU: tracing 1% of requests", "µs", few, Yardstick("no tracing", [off.get(OURS)])),
            Row("CPU: tracing every request", "µs", every, Yardstick("no tracing", [off.get(OURS)]))]


def retries(bench: Bench) -> list[Row]:
    # Enough attempts that no request runs out, and waits short enough to keep the connections busy.
    policy = {"attempts": 12, "backoff": "fixed", "initial_delay": "1ms"}
    job = Job(bench.origin.port, settings={"retry_config": policy})
    return against_itself(bench, {"CPU: no attempt fails": (job, cpu_under(Load("/sound"))),
                                  "CPU: 10% of attempts fail": (job, cpu_under(Load("/flaky")))})


def workers(bench: Bench) -> list[Row]:
    job, cpu = Job(bench.origin.port, cores=2), cpu_under(Load())
    return against_itself(bench, {"CPU: one worker on two cores": (job, cpu),
                                  "CPU: two workers on two cores": (replace(job, workers=2), cpu)})


async def cpu_over_connections(server: Server, count: int, seconds: int) -> float:
    """The same 64 requests in flight, going round all the connections."""
    with Crowd(server.port) as crowd:
        idle = deque([await crowd.connect() for _ in range(count)])

        async def keep_sending(until: float) -> int:
            replies = 0
            while time.monotonic() < until:
                client = idle.popleft()
                require_whole(await client.get(PATH))
                idle.append(client)
                replies += 1
            return replies

        require_whole(await idle[-1].get(PATH))  # by now the proxy has accepted them all
        before, until = server.cpu_seconds(), time.monotonic() + seconds
        replies: int = sum(await asyncio.gather(*(keep_sending(until) for _ in range(64))))
        return (server.cpu_seconds() - before) / replies * 1e6


def connections(bench: Bench) -> list[Row]:
    def over(count: int) -> tuple[Job, Sampler]:
        return (Job(bench.origin.port),
                lambda server, seconds: asyncio.run(cpu_over_connections(server, count, seconds)))
    return against_itself(bench, {"CPU: 1,000 connections": over(1000),
                                  "CPU: 10,000 connections": over(10_000)}, sliced=False)
