"""Upstreams that do to each request what its plan says, and tell the ledger."""
import asyncio
import math
import socket
import ssl
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

from http1 import Http1Channel, Http1Wire
from http2 import Http2Channel, Http2Wire
from ledger import Answer, Entry, Ledger
from plan import BACKOFF, HINT, NOISE, SPARE, Fault
from wire import Broken, Channel, Head, Wire

# What a failure says in its head, and how long the next attempt at the same upstream must wait.
HINTS: dict[Fault, tuple[Head, float]] = {
    Fault.LIMIT: ({"retry-after": str(HINT)}, HINT),
    Fault.SPENT: ({"x-retry-stop": "attempts"}, math.inf),
    Fault.EMPTY_ACCOUNT: ({"x-account": "empty"}, math.inf),
}
EVENT_STREAM = {"content-type": "text/event-stream"}


class Attempt:
    """One arrival of a request at an upstream."""

    def __init__(self, server: "Upstream", channel: Channel, request: Head, entry: Entry) -> None:
        self.server, self.ledger, self.channel = server, server.ledger, channel
        self.request, self.entry, self.plan = request, entry, entry.plan
        self.name = f"answer {self.plan.number}.{entry.arrivals}"
        self.fault = self.plan.fault(entry.arrivals - 1)

    async def play(self) -> None:
        channel, fault = self.channel, self.fault
        self.ledger.reached(self.entry, self.server.name, self.request)
        if fault not in (Fault.LIMIT, Fault.REFUSE, Fault.EMPTY_ACCOUNT):
            self.ledger.processed(self.entry, self.server.name)
        if fault is Fault.EARLY_ERROR:
            await self.fail(503)
        self.ledger.uploaded(self.entry, await channel.body())
        match fault:
            case Fault.EARLY_ERROR:
                pass
            case Fault.ERROR | Fault.SPENT:
                await self.fail(503)
            case Fault.REFUSE if isinstance(channel, Http2Channel):
                channel.refuse()
            case Fault.LIMIT | Fault.REFUSE | Fault.EMPTY_ACCOUNT:
                await self.fail(429)
            case Fault.RESET:
                channel.abort()
            case Fault.CLOSE | Fault.NONSENSE:
                channel.wire.write(NOISE[:200] if fault is Fault.NONSENSE else b"")
                self.hang_up()
            case Fault.STALL:
                await channel.wait_closed()
            case Fault.ERROR_EVENT | Fault.CUT_OPENING | Fault.ENDLESS_PINGS:
                await self.fail_before_content()
            case _:
                await self.succeed()

    def hang_up(self) -> None:
        self.channel.wire.killed = True
        self.channel.wire.close()

    def announce(self, answer: Answer) -> Head:
        self.entry.answers[answer.name] = answer
        return {":status": str(answer.status), "x-answer": answer.name}

    async def fail(self, status: int) -> None:
        hint, wait = HINTS.get(self.fault, ({}, BACKOFF))
        if self.server.name != SPARE:
            self.ledger.must_wait(self.entry, attempt_number(self.request), wait, self.channel.wire)
        if self.plan.route.name == "grpc":
            head = self.announce(Answer(200, self.name, None))
            return self.channel.send_head(
                {**head, **hint, "content-type": "application/grpc", "grpc-status": "14"}, end=True
            )
        answer = Answer(status, self.name, 30)
        self.channel.send_head(
            {**self.announce(answer), **hint, "content-length": str(len(answer.body))}, end=False
        )
        await self.channel.send(answer.body)
        self.channel.end()

    def events(self, *names: str) -> bytes:
        """Each holds the answer's name, so that those of two attempts cannot pass for one stream."""
        line_end = ("\n", "\r\n", "\r")[self.plan.number % 3]
        text = "".join(f"event: {name}\ndata: {self.name}\n\n" for name in names)
        return text.replace("\n", line_end).encode()

    async def fail_before_content(self) -> None:
        channel = self.channel
        if self.fault is Fault.ERROR_EVENT:
            events = self.events("opening", "ping", "error")
            answer = Answer(200, self.name, None, events, is_error_event=True)
            channel.send_head(self.announce(answer) | EVENT_STREAM, end=False)
            split = self.plan.response_size % (len(answer.body) - 1) + 1
            await channel.send(answer.body[:split])
            await asyncio.sleep(0.002)
            await channel.send(answer.body[split:])
            return channel.end()
        # The ledger is not told of this answer, since no client may see any of it.
        channel.send_head({":status": "200", **EVENT_STREAM}, end=False)
        await channel.send(self.events("opening"))
        for _ in range(40 if self.fault is Fault.ENDLESS_PINGS else 0):
            await asyncio.sleep(0.02)
            await channel.send(self.events("ping"))
        channel.abort() if self.plan.abruptly else self.hang_up()

    def success(self) -> tuple[Head, bytes]:
        route = self.plan.route.name
        # Every attempt at a resumable download serves the same resource.
        name = f"resource {self.plan.number}" if route == "resume" else self.name
        events = self.events("opening", "content") if self.plan.is_stream else b""
        answer = Answer(101 if route == "tunnel" else 200, name, self.plan.response_size, events)
        head, body = self.announce(answer) | (EVENT_STREAM if events else {}), answer.body
        if self.server.truncates and self.plan.number % 100 == 0:
            body = body[:-1]
        if route == "tunnel":
            return {
                **head,
                "connection": "upgrade",
                "upgrade": "soak",
                "x-tunnel-length": str(len(body)),
            }, body
        if route == "grpc":
            return {**head, "content-type": "application/grpc"}, body
        if route == "resume":
            head["etag"] = '"1"'
        if "range" in self.request:
            first = int(self.request["range"].removeprefix("bytes=").partition("-")[0])
            head |= {":status": "206", "content-range": f"bytes {first}-{len(body) - 1}/{len(body)}"}
            body = body[first:]
        if self.fault is Fault.UNTIL_CLOSE and self.server.name == "h1":  # a Unix socket has no reset
            head["connection"] = "close"
        elif self.plan.response_has_length:
            head["content-length"] = str(len(body))
        return head, body

    async def succeed(self) -> None:
        channel, (head, body) = self.channel, self.success()
        if self.fault is Fault.GO_AWAY and isinstance(channel.wire, Http2Wire):
            channel.wire.go_away()
        channel.send_head(head, end=False)
        if self.fault in (Fault.CUT_BODY, Fault.STALL_BODY):
            await channel.send(body[: len(body) // 2])
            if self.fault is Fault.STALL_BODY:
                return await channel.wait_closed()
            await asyncio.sleep(0.002)
            return channel.abort() if self.plan.abruptly else self.hang_up()
        if self.fault is Fault.TRICKLE:
            for _ in range(5):
                await channel.send(body[:1])
                body = body[1:]
                await asyncio.sleep(0.002)
        await channel.send(body)
        channel.end({"grpc-status": "0"} if self.plan.route.name == "grpc" else None)
        if "connection" in head:
            channel.wire.close()


def attempt_number(request: Head) -> int:
    return int(request.get("x-retry-attempt", 1))


def bound_socket(port: int) -> socket.socket:
    sock = socket.socket(proto=socket.IPPROTO_TCP)  # asyncio sets TCP_NODELAY only if the protocol is named
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    sock.bind(("127.0.0.1", port))
    return sock


class Upstream:
    """Its name says what it speaks."""

    listener: asyncio.Server

    def __init__(
        self, name: str, ledger: Ledger, folder: Path, tls: ssl.SSLContext | None, truncates: bool
    ) -> None:
        self.name, self.ledger, self.tls, self.truncates = name, ledger, tls, truncates
        self.http2 = name.startswith("h2")
        self.path = folder / "upstream.sock"
        self.reservation = bound_socket(0)  # keeps the port while the listener is down
        self.port = self.reservation.getsockname()[1]
        self.url = (
            f"unix:{self.path}" if name == "unix" else f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        )
        self.wires: WeakSet[Wire] = WeakSet()
        self.tasks: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        loop = asyncio.get_running_loop()
        if self.name == "unix":
            self.listener = await loop.create_unix_server(self._new_wire, str(self.path))
        else:
            self.listener = await loop.create_server(
                self._new_wire, sock=bound_socket(self.port), ssl=self.tls
            )

    async def restart(self) -> None:
        self.listener.close()
        self.drop_connections()
        await asyncio.sleep(0.03)
        await self.start()

    def drop_connections(self) -> None:
        for wire in list(self.wires):
            wire.kill()

    def _new_wire(self) -> Wire:
        if self.http2:
            return Http2Wire(self.wires.add, lambda channel: self._spawn(self._answer(channel)))
        return Http1Wire(lambda wire: self._spawn(self._serve_http1(wire)))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)

    async def _serve_http1(self, wire: Wire) -> None:
        self.wires.add(wire)
        while not wire.closed:
            await self._answer(Http1Channel(wire))

    async def _answer(self, channel: Channel) -> None:
        with suppress(Broken):
            request = await channel.head()
            attempt = None if self.name == SPARE else attempt_number(request)
            if entry := self.ledger.arrived(int(request[":path"].rpartition("/")[2]), attempt):
                await Attempt(self, channel, request, entry).play()
            else:
                channel.abort()
