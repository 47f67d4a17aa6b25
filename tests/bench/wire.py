"""A minimal HTTP/1.1 client and upstream, for the measures that need to time each request themselves."""

import asyncio
import math
import re
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import cast

from load import HEADERS, TRACEPARENT
from origin import SMALL
from processes import BenchError

REQUEST_TAIL = "".join(f"{line}\r\n" for line in ("Host: 127.0.0.1", *HEADERS, TRACEPARENT, "")).encode()
CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
OK = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (SMALL, b"x" * SMALL)
BUSY = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 4\r\n\r\nbusy"
# Left to itself, asyncio maps and unmaps 256 KiB for every read, which is a quarter of a client's cost.
SCRATCH = memoryview(bytearray(64 * 1024))

Reply = Callable[[bytes], None]
Handler = Callable[[bytes, Reply], None]  # is given the request's target


class Messages(asyncio.BufferedProtocol):
    """Splits a connection's bytes into messages; a body needs a Content-Length."""

    buffer = b""
    head = b""  # of the latest message

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def get_buffer(self, sizehint: int) -> memoryview:
        return SCRATCH

    def buffer_updated(self, nbytes: int) -> None:
        self.buffer += SCRATCH[:nbytes]
        while (head_size := self.buffer.find(b"\r\n\r\n")) >= 0:
            length = CONTENT_LENGTH.search(self.buffer, 0, head_size)
            body_size = int(length[1]) if length else 0
            end = head_size + 4 + body_size
            if len(self.buffer) < end:
                return
            self.head, self.buffer = self.buffer[:head_size], self.buffer[end:]
            self.message_received(self.head.split(b" ", 2)[1], body_size)

    def message_received(self, status_or_target: bytes, body_size: int) -> None:
        raise NotImplementedError


class Client(Messages):
    answer: asyncio.Future[bool] | None = None

    def get(self, path: str, key: str | None = None) -> asyncio.Future[bool]:
        """The result says whether the reply was a whole 200. Any key replaces the usual headers."""
        self.answer = asyncio.get_running_loop().create_future()
        tail = REQUEST_TAIL if key is None else b"Host: 127.0.0.1\r\nX-Api-Key: %s\r\n\r\n" % key.encode()
        self.transport.write(b"GET %s HTTP/1.1\r\n%s" % (path.encode(), tail))
        if self.transport.is_closing():
            self.settle(False)
        return self.answer

    def message_received(self, status_or_target: bytes, body_size: int) -> None:
        self.settle(status_or_target == b"200" and body_size == SMALL)

    def connection_lost(self, exc: Exception | None) -> None:
        self.settle(False)

    def settle(self, whole: bool) -> None:
        if self.answer is not None and not self.answer.done():
            self.answer.set_result(whole)


class Upstream(Messages):
    def __init__(self, handler: Handler) -> None:
        self.handler = handler

    def message_received(self, status_or_target: bytes, body_size: int) -> None:
        self.handler(status_or_target, self.reply)

    def reply(self, response: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(response)


class Crowd:
    """Client connections that stay open until the end of a `with` block."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.clients: list[Client] = []
        self.idle: list[Client] = []

    async def connect(self) -> Client:
        _, client = await asyncio.get_running_loop().create_connection(Client, "127.0.0.1", self.port)
        self.clients.append(client)
        return client

    async def arrive(self, count: int, seconds: float) -> list[asyncio.Future[bool]]:
        """Sends requests evenly over that time, each with its own path on its own connection."""
        start = time.monotonic()
        answers = []
        for index in range(count):
            await asyncio.sleep(start + seconds * index / count - time.monotonic())
            answers.append((await self.connect()).get(f"/orders/{index}"))
        return answers

    async def time_one(self, path: str, key: str | None) -> float:
        start = time.monotonic()
        client = self.idle.pop() if self.idle else None
        if client is None or client.transport.is_closing():
            client = await self.connect()
        is_whole = await client.get(path, key)
        self.idle.append(client)
        return time.monotonic() - start if is_whole else math.inf

    async def time_steady(self, path: Callable[[int], str], rate: int, seconds: float,
                          key: str | None = None) -> list[float]:
        """Sends requests evenly, whatever the replies. One that fails takes infinitely long."""
        start = time.monotonic()
        requests = []
        for index in range(round(rate * seconds)):
            await asyncio.sleep(start + index / rate - time.monotonic())
            requests.append(asyncio.create_task(self.time_one(path(index), key)))
        return await asyncio.gather(*requests)

    def __enter__(self) -> "Crowd":
        return self

    def __exit__(self, *_: object) -> None:
        for client in self.clients:
            client.transport.abort()


def require_whole(*replies: bool) -> None:
    if not all(replies):
        raise BenchError(f"{replies.count(False)} of {len(replies)} replies were not a whole 200")


def reserve_port() -> socket.socket:
    """A port that refuses connections until it is passed to `listening`."""
    reserved = socket.socket()
    reserved.bind(("127.0.0.1", 0))
    return reserved


def reserve_shared_port(address: str = "127.0.0.1", port: int = 0) -> socket.socket:
    """A port that stays ours while servers come and go on it, and refuses connections in between."""
    reserved = socket.socket()
    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reserved.bind((address, port))
    return reserved


@asynccontextmanager
async def listening(reserved: socket.socket, handler: Handler) -> AsyncIterator[None]:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Upstream(handler), sock=reserved, backlog=4096)
    try:
        yield
    finally:
        server.close()
