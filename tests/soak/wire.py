"""Connections, and the one interface that both protocols give to clients and upstreams."""
import asyncio
import socket
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import cast

Head = dict[str, str]  # lower-case names, with HTTP/2's pseudo-headers in either protocol


class Broken(Exception):
    """The connection or stream ended before the message did."""


class Signal:
    """Wakes whoever waits for something to change."""

    def __init__(self) -> None:
        self.waiters: list[asyncio.Future[None]] = []

    def wait(self) -> "asyncio.Future[None]":
        self.waiters.append(asyncio.get_running_loop().create_future())
        return self.waiters[-1]

    def notify(self) -> None:
        while self.waiters:
            waiter = self.waiters.pop()
            if not waiter.done():
                waiter.set_result(None)


class Wire(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, on_open: Callable[["Wire"], None] | None = None) -> None:
        self.on_open = on_open
        self.closed = False
        self.killed = False  # by this end, on purpose
        self.changed = Signal()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        if self.on_open:
            self.on_open(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed = True
        self.changed.notify()

    @property
    def usable(self) -> bool:
        return not self.closed

    def write(self, data: bytes) -> None:
        if not self.closed and not self.transport.is_closing():
            self.transport.write(data)

    def close(self) -> None:
        """Sends what is queued, then a FIN."""
        if not self.closed:
            self.transport.close()
            self.connection_lost(None)

    def kill(self) -> None:
        self.killed = True
        if not self.closed:
            with suppress(OSError, AttributeError):
                linger = struct.pack("ii", 1, 0)
                self.transport.get_extra_info("socket").setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, linger
                )
            self.transport.abort()
            self.connection_lost(None)

    async def wait_closed(self) -> None:
        while not self.closed:
            await self.changed.wait()


class Channel(ABC):
    """One request and its response."""

    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self.trailers: Head = {}

    @abstractmethod
    async def head(self) -> Head:
        ...

    @abstractmethod
    async def body(self) -> bytes:
        ...

    @abstractmethod
    def send_head(self, head: Head, end: bool) -> None:
        ...

    @abstractmethod
    async def send(self, data: bytes) -> None:
        ...

    @abstractmethod
    def end(self, trailers: Head | None = None) -> None:
        ...

    @abstractmethod
    def abort(self) -> None:
        ...

    @abstractmethod
    async def wait_closed(self) -> None:
        ...
