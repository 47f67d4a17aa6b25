"""Clients that send what the plans say, and tell the ledger what came back."""
from __future__ import annotations

import asyncio
import math
import ssl
import time

from entry import Entry
from faults import Leave
from http1 import Http1Channel, Http1Wire
from http2 import Http2Channel, Http2Wire
from ledger import Ledger, secret_of
from plan import OWN_BAGGAGE, Plan
from wire import Broken, Channel, Head, Wire


def request_head(plan: Plan, body: bytes) -> Head:
    head = {":method": plan.method, ":path": f"/{plan.route.name}/{plan.number}"}
    head[plan.credential] = secret_of(plan)
    if plan.route.name == "tunnel":
        head |= {"connection": "upgrade", "upgrade": "soak"}
    elif plan.route.name == "grpc":
        head |= {"content-type": "application/grpc", "te": "trailers"}
    elif body and plan.request_has_length:
        head["content-length"] = str(len(body))
    if plan.has_key:
        head["idempotency-key"] = str(plan.number)
    if plan.request_id:
        head["x-request-id"] = plan.request_id
    if plan.trace_id:
        head["traceparent"] = f"00-{plan.trace_id}-{plan.trace_id[16:]}-01"
    if plan.deadline_ms is not None:
        head |= {"x-request-timeout-ms": str(plan.deadline_ms), "baggage": OWN_BAGGAGE, **(plan.mark or {})}
    return head


class Clients:
    """The clients of one proxy. They share a few HTTP/2 connections and take turns on HTTP/1 ones."""

    def __init__(self, ledger: Ledger, port: int, certificate: str | None) -> None:
        self.ledger, self.port = ledger, port
        self.idle: list[Wire] = []
        self.shared: dict[int, Http2Wire] = {}
        self.connecting = asyncio.Lock()
        self.draining_since = math.inf
        self.tls: dict[str, ssl.SSLContext] = {}
        for protocol in ("http/1.1", "h2") if certificate else ():
            self.tls[protocol] = ssl.create_default_context(cafile=certificate)
            self.tls[protocol].set_alpn_protocols([protocol])

    def disconnect(self) -> None:
        for wire in [*self.idle, *self.shared.values()]:
            wire.close()

    async def connect(self, wire: Wire, protocol: str = "http/1.1") -> None:
        loop = asyncio.get_running_loop()
        await loop.create_connection(lambda: wire, "127.0.0.1", self.port, ssl=self.tls.get(protocol))

    async def _new_channel(self, plan: Plan) -> Channel:
        if not plan.http2:
            wire = Http1Wire()
            await self.connect(wire)
            return Http1Channel(wire)
        slot = plan.number % 3
        async with self.connecting:
            if slot not in self.shared or not self.shared[slot].usable:
                self.shared[slot] = Http2Wire()
                await self.connect(self.shared[slot], "h2")
        return Http2Channel(self.shared[slot])

    def _idle_channel(self) -> Channel | None:
        while self.idle:
            if (wire := self.idle.pop()).usable:
                return Http1Channel(wire)
        return None

    async def play(self, plan: Plan) -> None:
        channel = (None if plan.http2 else self._idle_channel()) or await self._new_channel(plan)
        entry = self.ledger.begin(plan)
        entry.channel = channel
        try:
            await self._send(plan, channel)
            if plan.leave is not Leave.NEVER:
                return await self._leave(entry, channel)
            head = await channel.head()
            self.ledger.waits.answered(entry)
            body = await channel.body()
        except Broken:
            if channel.wire.killed:
                return self.ledger.end(entry, "outcome: client left")
            return self.ledger.turned_away(entry) if channel.is_disowned else self.ledger.broken(entry)
        if channel.trailers.get("grpc-status", "0") != "0":
            return self.ledger.broken(entry)
        self.ledger.received(entry, head, body)
        if plan.http2:
            return
        if entry.started > self.draining_since:
            self.ledger.counts["checked: drain"] += 1
            if "connection" not in head:
                self.ledger.violation("a draining proxy did not ask its client to move", entry)
        channel.wire.close() if "connection" in head else self.idle.append(channel.wire)

    def expect_drain(self) -> None:
        self.draining_since = time.monotonic()

    async def _send(self, plan: Plan, channel: Channel) -> None:
        body = plan.body
        if plan.leave is Leave.IN_HEAD and not plan.http2:
            channel.wire.write(b"POST /plain/0 HTTP/1.1\r\nhos")
        elif not body or plan.leave is Leave.IN_UPLOAD:
            channel.send_head(request_head(plan, body), end=not body)
            if body:
                await channel.send(body[: len(body) // 2])
        else:
            await channel.send_message(request_head(plan, body), body, plan.is_sent_in_pieces)

    async def _leave(self, entry: Entry, channel: Channel) -> None:
        plan = entry.plan
        if plan.leave is Leave.IN_DOWNLOAD:
            await channel.head()
        else:
            await asyncio.sleep(plan.patience)
        if plan.abruptly:
            channel.abort()
        else:
            channel.wire.killed = True
            channel.wire.close()
        self.ledger.end(entry, "outcome: client left")
