"""What a request costs in processor time and in latency."""

import asyncio
import os
import re
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from urllib.request import ProxyHandler, build_opener

from load import PATH, Load, run_wrk, send
from origin import ADDRESSES, LARGE
from processes import BenchError, Server
from proxies import HAPROXY, NGINX, OURS, Job, Proxy
from report import Row, Target
from rounds import Bench, Sampler
from wire import Crowd, require_whole


def cpu_under(load: Load) -> Sampler:
    def sample(server: Server, seconds: int) -> float:
        before = server.cpu_seconds()
        replies = send(load, server.port, seconds)
        return (server.cpu_seconds() - before) / replies * 1e6
    return sample


def against_peers(bench: Bench, label: str, job: Job, sampler: Sampler,
                  peers: Sequence[Proxy] = (NGINX, HAPROXY), limit: float = 1) -> list[Row]:
    [samples] = bench.compare(bench.proxies, (job, sampler))
    of = peers[0].name if len(peers) == 1 else "the better peer"
    return [Row(label, "µs", samples, Target(limit, of, [samples.get(peer.name) for peer in peers]))]


def against_itself(bench: Bench, limit: float, variants: dict[str, tuple[Job, Sampler]],
                   sliced: bool = True) -> list[Row]:
    base_label, label = variants
    base, samples = bench.compare(bench.ours(), *variants.values(), sliced=sliced)
    target = Target(limit, "the row above", [base.get(OURS)])
    return [Row(base_label, "µs", base), Row(label, "µs", samples, target)]


def get(bench: Bench) -> list[Row]:
    return against_peers(bench, "CPU: 1 KiB GET", Job(bench.origin.port), cpu_under(Load()))


def post(bench: Bench) -> list[Row]:
    headers = ("Content-Type: application/json", "Idempotency-Key: 8e03978e-40d5-43e8-bc93-6894a57f9324")
    job = Job(bench.origin.port, request_bodies=True)
    return against_peers(bench, "CPU: 16 KiB POST, kept for replay", job,
                         cpu_under(Load("/upload", headers, request_size=16 * 1024)))


def tls(bench: Bench) -> list[Row]:
    job = Job(bench.origin.tls_port, upstream_ca=bench.origin.certificate)
    return against_peers(bench, "CPU: TLS upstream", job, cpu_under(Load()))


def http2(bench: Bench) -> list[Row]:
    return against_peers(bench, "CPU: HTTP/2 client", Job(bench.origin.port, http2=True),
                         cpu_under(Load(http2=True)))


def connect(bench: Bench) -> list[Row]:
    return against_peers(bench, "CPU: a new connection each request", Job(bench.origin.port),
                         cpu_under(Load(headers=("Connection: close",))))


def large(bench: Bench, non_root: bool = False) -> list[Row]:
    user = "root" if os.geteuid() == 0 and not non_root else "not root"
    job = Job(bench.origin.port, large_bodies=True, non_root=non_root)
    return against_peers(bench, f"CPU: 1 MiB response, {user}", job,
                         cpu_under(Load("/large", reply_size=LARGE)), peers=[HAPROXY])


def large_non_root(bench: Bench) -> list[Row]:
    return large(bench, non_root=True)


def latency(bench: Bench) -> list[Row]:
    return against_peers(bench, "Median latency on one connection", Job(bench.origin.port),
                         lambda server, seconds: run_wrk(Load(in_flight=1), server.port, seconds)[1],
                         peers=[NGINX], limit=1.05)


def routes(bench: Bench) -> list[Row]:
    def with_routes(count: int) -> tuple[Job, Sampler]:
        prefixes = [f"/api/v1/other{index}" for index in range(count - 1)] + ["/api/v1/orders"]
        table = [{"match": {"prefix": prefix}} for prefix in prefixes]
        return Job(bench.origin.port, settings={"routes": table}), cpu_under(Load())
    return against_itself(bench, 1.1, {"CPU: one route": with_routes(1),
                                       "CPU: 1,000 routes, matching the last": with_routes(1000)})


def endpoints(bench: Bench) -> list[Row]:
    def over(count: int) -> tuple[Job, Sampler]:
        urls = [f"http://{address}:{bench.origin.port}" for address in ADDRESSES[:count]]
        return Job(bench.origin.port, settings={"upstream": urls}), cpu_under(Load())
    return against_itself(bench, 1.03, {"CPU: one endpoint": over(1),
                                        "CPU: balancing over ten endpoints": over(10)})


def pacing(bench: Bench) -> list[Row]:
    def paced(load: Load, limit: object = None) -> tuple[Job, Sampler]:
        upstream: dict[str, object] = {"url": f"http://127.0.0.1:{bench.origin.port}"}
        if limit:
            upstream["rate_limit"] = limit
        return Job(bench.origin.port, settings={"upstream": upstream}), cpu_under(load)

    # Without a burst, two requests that come in the same instant would have to be spaced.
    ample, metered = {"rate": "1000000/s", "burst": 100_000}, Load("/metered")
    return [*against_itself(bench, 1.05, {"CPU: no rate limit": paced(Load()),
                                          "CPU: a stated rate, far off": paced(Load(), ample)}),
            *against_itself(bench, 1.05, {"CPU: six quota headers, no rate limit": paced(metered),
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
            Row("CPU: tracing 1% of requests", "µs", few, Target(1.03, "the row above", [off.get(OURS)])),
            Row("CPU: tracing every request", "µs", every)]


def retries(bench: Bench) -> list[Row]:
    # Enough attempts that no request runs out, and waits short enough to keep the connections busy.
    policy = {"attempts": 12, "backoff": "fixed", "initial_delay": "1ms"}
    job = Job(bench.origin.port, settings={"retry_config": policy})
    return against_itself(bench, 1.25, {"CPU: no attempt fails": (job, cpu_under(Load("/sound"))),
                                        "CPU: 10% of attempts fail": (job, cpu_under(Load("/flaky")))})


def workers(bench: Bench) -> list[Row]:
    job, cpu = Job(bench.origin.port, cores=2), cpu_under(Load())
    return against_itself(bench, 1.1, {"CPU: one worker on two cores": (job, cpu),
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
    return against_itself(bench, 1.1, {"CPU: 1,000 connections": over(1000),
                                       "CPU: 10,000 connections": over(10_000)}, sliced=False)
