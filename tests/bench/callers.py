"""Clients that arrive at random whatever the replies, and give up after a while."""

import asyncio
import math
import random
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from origin import SMALL
from wire import REQUEST_TAIL, Messages

BODY = b'{"item": 12345, "count": 1}'
RETRY_SECONDS = 0.1
# A generator that is behind would otherwise connect for every request, and fall further behind.
MOST_CONNECTING = 16
MOST_OPEN = 6000


def get(target: str) -> bytes:
    return b"GET %s HTTP/1.1\r\n%s" % (target.encode(), REQUEST_TAIL)


def post(target: str) -> bytes:
    return b"POST %s HTTP/1.1\r\nContent-Length: %d\r\n%s%s" % (
        target.encode(), len(BODY), REQUEST_TAIL, BODY)


@dataclass(slots=True)
class Call:
    request: bytes
    due_at: float
    lateness: float = 0  # of the load generator, in sending it
    tries: int = 0
    refusals: int = 0  # by retry-proxy's concurrency limit
    served_at: float = math.inf  # when a whole 200 came in time


def success_percent(calls: Sequence[Call]) -> float:
    return 100 * sum(call.served_at < math.inf for call in calls) / len(calls) if calls else math.nan


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[math.ceil(share * len(values)) - 1] if values else math.nan


def p95(values: Sequence[float]) -> float:
    return percentile(values, 0.95)


def p95_ms(calls: Sequence[Call]) -> float:
    """A call that failed takes infinitely long."""
    return 1000 * p95([call.served_at - call.due_at for call in calls])


def fell_behind(calls: Sequence[Call], reply_seconds: float) -> bool:
    """Whether enough were sent late to move a p95. The event loop's timers alone can be 2 ms late."""
    return p95([call.lateness for call in calls]) > max(0.003, reply_seconds / 4)


class Connection(Messages):
    """Uses callbacks, since a task for each request would cost too much at thousands a second."""

    call: Call | None = None

    def __init__(self, callers: "Callers") -> None:
        self.callers = callers
        callers.open += 1

    def send(self, call: Call) -> None:
        self.call = call
        self.timer = self.callers.loop.call_later(self.callers.timeout, self.transport.close)
        self.transport.write(call.request)

    def message_received(self, status_or_target: bytes, body_size: int) -> None:
        head = self.head.lower()
        if b"\r\nconnection: close" in head:
            self.transport.close()
        else:
            self.callers.idle.append(self)
        if self.call and status_or_target == b"200" and body_size == SMALL:
            self.call.served_at = time.monotonic()
        elif self.call and status_or_target == b"503" and b"\r\nx-retry-stop: overloaded" in head:
            self.call.refusals += 1
        self.end_try()

    def connection_lost(self, exc: Exception | None) -> None:
        self.callers.open -= 1
        self.end_try()

    def end_try(self) -> None:
        call, self.call = self.call, None
        if call:
            self.timer.cancel()
            self.callers.try_ended(call)
        self.callers.dispatch()


class Callers:
    def __init__(self, port: int, timeout: float, tries: int = 1) -> None:
        self.port, self.timeout, self.tries = port, timeout, tries
        self.loop = asyncio.get_running_loop()
        self.idle: list[Connection] = []
        self.unsent: deque[tuple[Call, float]] = deque()
        self.connecting: set[asyncio.Task[tuple[asyncio.BaseTransport, Connection]]] = set()
        self.open = 0
        self.unfinished = 0

    async def arrive(self, rate: float, seconds: float, request: Callable[[], bytes],
                     draws: random.Random) -> list[Call]:
        """Poisson arrivals. Returns when the time is up, which may be before the last replies."""
        due_at = time.monotonic()
        end = due_at + seconds
        calls = []
        while (due_at := due_at + draws.expovariate(rate)) < end:
            if (wait := due_at - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            calls.append(self.start(request(), due_at))
        await asyncio.sleep(end - time.monotonic())
        return calls

    def leave(self) -> None:
        """Sends no more, so that the proxy can be stopped."""
        self.tries = 0
        self.unsent.clear()
        for task in self.connecting:
            task.cancel()

    async def finish(self) -> None:
        while self.unfinished:
            await asyncio.sleep(0.02)

    def start(self, request: bytes, due_at: float) -> Call:
        call = Call(request, due_at)
        self.unfinished += 1
        self.begin_try(call, due_at)
        return call

    def begin_try(self, call: Call, due_at: float) -> None:
        call.tries += 1
        self.unsent.append((call, due_at))
        self.dispatch()

    def dispatch(self) -> None:
        while self.unsent:
            call, due_at = self.unsent[0]
            late = time.monotonic() - due_at
            call.lateness = max(call.lateness, late)
            if late >= self.timeout:
                self.unsent.popleft()
                self.try_ended(call)
            elif not self.idle:
                break
            elif not (connection := self.idle.pop()).transport.is_closing():
                self.unsent.popleft()
                connection.send(call)
        while len(self.connecting) < min(len(self.unsent), MOST_CONNECTING, MOST_OPEN - self.open):
            task = self.loop.create_task(
                self.loop.create_connection(lambda: Connection(self), "127.0.0.1", self.port))
            self.connecting.add(task)
            task.add_done_callback(self.connected)

    def connected(self, task: asyncio.Task[tuple[asyncio.BaseTransport, Connection]]) -> None:
        self.connecting.remove(task)
        if not task.cancelled():
            self.idle.append(task.result()[1])  # a proxy that no longer listens ends the run
            self.dispatch()

    def try_ended(self, call: Call) -> None:
        if call.served_at == math.inf and call.tries < self.tries:
            self.loop.call_later(RETRY_SECONDS, self.begin_try, call, time.monotonic() + RETRY_SECONDS)
        else:
            self.unfinished -= 1
