"""The row in which three services call each other in turn, each through a proxy of its own."""

import asyncio
import itertools
import re
from collections import Counter
from contextlib import AsyncExitStack

from callers import Callers, get
from contenders import nginx_with
from replicas import BROKEN_PATH
from scoreboard.entry import Entry, Row, Tally, Tuning, nginx_servers
from wire import BUSY, OK, Client, Reply, listening, reserve_port

LAYERS = 3
RATE = 50
ATTEMPTS = 4
WORK_SECONDS = 0.02  # in each service
FAILURE_SHARE = 0.05  # of each service, before it calls the next
BROKEN_SHARE = 0.1  # of the requests, which the last service always fails
CLIENT_TIMEOUT = 2
STOP = re.compile(rb"\r\nx-retry-stop:[^\r]*", re.IGNORECASE)


def tuning(address: str, is_first: bool) -> Tuning:
    """Every layer retries a 503. A peer that has spent its tries answers 502, which no layer retries."""
    # nginx tries each entry of a group once. HAProxy's three retries are its default.
    spent = "proxy_intercept_errors on; error_page 503 = @spent; location @spent { return 502; }"
    nginx = nginx_with(nginx_servers([address] * ATTEMPTS, "max_fails=0"), "proxy_next_upstream http_503;",
                       "" if is_first else spent)
    haproxy = "retry-on 503" + ("" if is_first else "\nhttp-response set-status 502 if { status 503 }")
    retry_config = {"attempts": ATTEMPTS, "initial_delay": "1ms", "chain": True}
    return Tuning([address], {}, {"retry_config": retry_config}, nginx, haproxy)


class Service:
    """If its own call fails, it passes on that failure's status and any `X-Retry-Stop`."""

    def __init__(self, entry: Entry, depth: int) -> None:
        self.entry, self.depth = entry, depth
        self.next_port: int | None = None
        self.attempts: Counter[bytes] = Counter()
        self.idle: list[Client] = []
        self.working: set[asyncio.Task[None]] = set()

    def __call__(self, target: bytes, reply: Reply) -> None:
        self.attempts[target] += 1
        fails = self.entry.is_unlucky(FAILURE_SHARE, self.depth, target, self.attempts[target])
        task = asyncio.create_task(self.work(target.decode(), fails, reply))
        self.working.add(task)
        task.add_done_callback(self.working.remove)

    async def work(self, path: str, fails: bool, reply: Reply) -> None:
        await asyncio.sleep(WORK_SECONDS)
        if fails or self.next_port is None:
            return reply(BUSY if fails or path.startswith(BROKEN_PATH) else OK)
        client = self.idle.pop() if self.idle else None
        if client is None or client.transport.is_closing():
            loop = asyncio.get_running_loop()
            _, client = await loop.create_connection(Client, "127.0.0.1", self.next_port)
        is_served = await client.get(path)
        if b"\r\nconnection: close" not in client.head.lower():
            self.idle.append(client)
        failure = client.head.partition(b"\r\n")[0] + b"".join(STOP.findall(client.head))
        reply(OK if is_served else failure + b"\r\nContent-Length: 0\r\n\r\n")


async def chained(entry: Entry) -> Tally:
    numbers = itertools.count()

    def request() -> bytes:
        return get(f"{BROKEN_PATH if entry.draws.random() < BROKEN_SHARE else '/orders'}/{next(numbers)}")

    services = [Service(entry, depth) for depth in range(LAYERS)]
    sockets = [reserve_port() for _ in services]
    async with AsyncExitStack() as stack:
        for reserved, service in zip(sockets, services):
            await stack.enter_async_context(listening(reserved, service))
        ports = [stack.enter_context(entry.serving(tuning(f"127.0.0.1:{each.getsockname()[1]}", depth == 0)))
                 for depth, each in enumerate(sockets)]
        for service, port in zip(services, ports[1:]):
            service.next_port = port
        callers = Callers(ports[0], CLIENT_TIMEOUT)
        calls = await callers.arrive(RATE, entry.seconds, request, entry.draws)
        await callers.finish()
    broken = BROKEN_PATH.encode()
    return Tally([call for call in calls if broken not in call.request], services[-1].attempts.total(),
                 [call for call in calls if broken in call.request])


ROWS = {"chain": Row("Chain of three", "flaky, with a broken path", chained, 25)}
