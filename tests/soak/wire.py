"""Connections, and the one interface that both protocols give to clients and upstreams."""
from __future__ import annotations

import asyncio
import select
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

    def wait(self) -> asyncio.Future[None]:
        self.waiters.append(asyncio.get_running_loop().create_future())
        return self.waiters[-1]

    def notify(self) -> None:
        while self.waiters:
            waiter = self.waiters.pop()
            if not waiter.done():
                waiter.set_result(None)


class Wire(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, on_open: Callable[[Wire], None] | None = None) -> None:
        self.on_open = on_open
        self.closed = False
        self.error: Exception | None = None
        self.killed = False  # by this end, on purpose
        self.changed = Signal()
        self.corked: list[bytes] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        if self.on_open:
            self.on_open(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed, self.error = True, self.error or exc
        self.changed.notify()

    @property
    def usable(self) -> bool:
        return not self.closed

    def is_open_at_both_ends(self) -> bool:
        """Asks the kernel, which knows of a close before the event loop does."""
        if self.closed or self.transport.is_closing():
            return False
        poller = select.poll()
        poller.register(self.transport.get_extra_info("socket").fileno(), select.POLLRDHUP)
        return not poller.poll(0)

    def write(self, data: bytes) -> None:
        if self.corked is not None:
            self.corked.append(data)
        elif not self.closed and not self.transport.is_closing():
            self.transport.write(data)

    def cork(self) -> None:
        """Gathers what is written into one system call."""
        self.corked = []

    def uncork(self) -> None:
        pieces, self.corked = self.corked, None
        if pieces:
            self.write(b"".join(pieces))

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
        self.has_sent_head = False
        self.is_disowned = False  # by a GOAWAY

    async def send_message(
        self, head: Head, body: bytes, in_pieces: bool, trailers: Head | None = None
    ) -> None:
        if not in_pieces:
            self.wire.cork()
        self.send_head(head, end=False)
        if in_pieces:
            await asyncio.sleep(0)  # the loop joins all that is written in one turn
        await self.send(body)
        self.end(trailers)
        self.wire.uncork()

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
