"""Scripted replicas of one service, each of which can be given a fault."""

import asyncio
import heapq
import random
import time
from collections import Counter
from enum import Enum
from weakref import WeakSet

from http2_upstream import Http2Upstream
from wire import BUSY, OK, Reply, Upstream, reserve_shared_port

ERROR = b"HTTP/1.1 500 Internal Server Error\r\nContent-Length: 5\r\n\r\nerror"
BROKEN_PATH = "/reports"  # fails on every replica
POST_MARK = "?post="  # then a number of its own
SLOWDOWN = 20


class Fault(Enum):
    NONE = "is healthy"
    DEAD = "is dead"
    HANGS = "hangs"
    SLOW = f"is {SLOWDOWN}× slower"
    ERRORS = "answers 500 at once"  # but passes its check, which seldom goes as deep as a request
    UNREADY = "fails its health check"  # but would serve


class Replica:
    def __init__(self, pool: "Pool", address: str, port: int) -> None:
        self.pool = pool
        self.reserved = reserve_shared_port(address, port)
        self.address = address
        self.port: int = self.reserved.getsockname()[1]
        self.fault = Fault.NONE
        self.listener: asyncio.Server | None = None
        self.connections: WeakSet[Upstream | Http2Upstream] = WeakSet()
        self.reached_at: list[float] = []  # by requests, not checks
        self.free_at = [0.0] * pool.workers

    async def become(self, fault: Fault) -> None:
        self.fault = fault
        if fault is not Fault.DEAD and self.listener is None:
            self.listener = await self.pool.loop.create_server(self.accept, self.address, self.port,
                                                               backlog=4096)
        elif fault is Fault.DEAD and self.listener is not None:
            self.listener.close()
            self.listener = None
            await asyncio.sleep(0.01)  # a connection just accepted has no transport yet
            for connection in self.connections:
                connection.transport.abort()

    def accept(self) -> asyncio.BaseProtocol:
        connection: Upstream | Http2Upstream = (
            Http2Upstream(self.answer) if self.pool.http2 else Upstream(self.answer))
        self.connections.add(connection)
        return connection

    def answer(self, target: bytes, reply: Reply) -> None:
        path = target.decode()
        is_check = path == "/healthz"
        if not is_check:
            self.reached_at.append(time.monotonic())
        if POST_MARK in path:
            self.pool.posts[path] += 1
        if self.fault is Fault.HANGS:
            return
        if self.fault is Fault.UNREADY and is_check:
            return reply(BUSY)
        if (self.fault is Fault.ERRORS and not is_check) or path.startswith(BROKEN_PATH):
            return reply(ERROR)
        seconds = self.pool.reply_seconds * self.pool.draws.uniform(0.75, 1.25)
        seconds *= SLOWDOWN if self.fault is Fault.SLOW else 1
        done_at = max([self.pool.loop.time(), *self.free_at[:1]]) + seconds
        if self.free_at:
            heapq.heapreplace(self.free_at, done_at)
        self.pool.loop.call_at(done_at, reply, OK)


class Pool:
    """The replicas differ by address and share a port, so that one name can stand for them all."""

    def __init__(self, count: int, reply_seconds: float, http2: bool, seed: int, workers: int = 0) -> None:
        self.workers = workers  # of each replica; with none, nothing has to queue
        self.reply_seconds, self.http2 = reply_seconds, http2
        self.loop = asyncio.get_running_loop()
        self.draws = random.Random(f"replies {seed}")
        self.posts: Counter[str] = Counter()
        first = Replica(self, "127.0.1.1", 0)
        self.port = first.port
        self.replicas = [first, *(Replica(self, f"127.0.1.{n}", self.port) for n in range(2, count + 1))]

    def repeated_posts(self) -> int:
        return sum(count > 1 for count in self.posts.values())
