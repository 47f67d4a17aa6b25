"""A loopback server that can go down and come back at the same address."""
from __future__ import annotations

import asyncio
import socket
import ssl
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from http1 import Http1Channel, Http1Wire
from http2 import Http2Wire
from wire import Broken, Channel, Wire

BACKLOG = 1024


def bound_socket(port: int) -> socket.socket:
    sock = socket.socket(proto=socket.IPPROTO_TCP)  # asyncio sets TCP_NODELAY only if the protocol is named
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    sock.bind(("127.0.0.1", port))
    return sock


class Server(ABC):
    listener: asyncio.Server

    def __init__(self, path: Path | None = None, tls: ssl.SSLContext | None = None, http2: bool = False):
        self.path, self.tls, self.http2 = path, tls, http2
        self.reservation = bound_socket(0)  # keeps the port while the listener is down
        self.port = self.reservation.getsockname()[1]
        self.url = f"unix:{path}" if path else f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.wires: set[Wire] = set()
        self.tasks: set[asyncio.Task[None]] = set()

    @abstractmethod
    async def serve(self, channel: Channel) -> None:
        ...

    async def start(self) -> None:
        loop = asyncio.get_running_loop()
        if self.path:
            self.listener = await loop.create_unix_server(self._new_wire, str(self.path), backlog=BACKLOG)
        else:
            sock = bound_socket(self.port)
            self.listener = await loop.create_server(self._new_wire, sock=sock, ssl=self.tls, backlog=BACKLOG)

    async def die_for(self, seconds: float) -> None:
        self.listener.close()
        self.drop_connections()
        await asyncio.sleep(seconds)
        await self.start()

    def drop_connections(self) -> None:
        for wire in list(self.wires):
            wire.kill()

    def _new_wire(self) -> Wire:
        if self.http2:
            return Http2Wire(self._on_open, lambda channel: self._spawn(self._serve_stream(channel)))
        return Http1Wire(self._on_open)

    def _on_open(self, wire: Wire) -> None:
        self._spawn(self._serve_wire(wire))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self._reap)

    def _reap(self, task: asyncio.Task[None]) -> None:
        """Raises what the task raised, which would otherwise be reported only when garbage is collected."""
        self.tasks.discard(task)
        if not task.cancelled():
            task.result()

    async def _serve_wire(self, wire: Wire) -> None:
        self.wires.add(wire)
        try:
            while not self.http2 and not wire.closed:
                await self.serve(Http1Channel(wire))
            await wire.wait_closed()
        except Broken:
            pass
        finally:
            self.wires.discard(wire)

    async def _serve_stream(self, channel: Channel) -> None:
        try:
            await self.serve(channel)
        except Broken:
            pass
