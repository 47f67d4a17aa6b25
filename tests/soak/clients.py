"""Clients that send what the plans say, and tell the ledger what came back."""
import asyncio
import ssl

from http1 import Http1Channel, Http1Wire
from http2 import Http2Channel, Http2Wire
from ledger import Entry, Ledger
from plan import CLIENTS_SECRET, OWN_BAGGAGE, Leave, Plan
from wire import Broken, Channel, Head, Wire

PATIENCE = 30


def request_head(plan: Plan, body: bytes) -> Head:
    head = {":method": plan.method, ":path": f"/{plan.route.name}/{plan.number}"}
    head[plan.credential] = CLIENTS_SECRET
    if plan.route.name == "tunnel":
        head |= {"connection": "upgrade", "upgrade": "soak"}
    elif plan.route.name == "grpc":
        head |= {"content-type": "application/grpc", "te": "trailers"}
    elif body and plan.request_has_length:
        head["content-length"] = str(len(body))
    if plan.has_key:
        head["idempotency-key"] = str(plan.number)
    if plan.deadline_ms is not None:
        head |= {"x-request-timeout-ms": str(plan.deadline_ms), "baggage": OWN_BAGGAGE, **plan.mark}
    return head


class Clients:
    """The clients of one proxy. They share a few HTTP/2 connections and take turns on HTTP/1 ones."""

    def __init__(self, ledger: Ledger, port: int, certificate: str | None) -> None:
        self.ledger, self.port = ledger, port
        self.idle: list[Wire] = []
        self.shared: dict[int, Http2Wire] = {}
        self.connecting = asyncio.Lock()
        self.tls: dict[str, ssl.SSLContext] = {}
        for protocol in ("http/1.1", "h2") if certificate else ():
            self.tls[protocol] = ssl.create_default_context(cafile=certificate)
            self.tls[protocol].set_alpn_protocols([protocol])

    def disconnect(self) -> None:
        for wire in [*self.idle, *self.shared.values()]:
            wire.close()

    async def play(self, plan: Plan) -> None:
        entry = self.ledger.begin(plan)
        try:
            async with asyncio.timeout(PATIENCE):
                await self._exchange(entry, await self._channel(plan))
        except TimeoutError:
            self.ledger.unanswered(entry)

    async def _connect(self, wire: Wire, protocol: str) -> None:
        loop = asyncio.get_running_loop()
        await loop.create_connection(lambda: wire, "127.0.0.1", self.port, ssl=self.tls.get(protocol))

    async def _channel(self, plan: Plan) -> Channel:
        if plan.http2:
            slot = plan.number % 3
            async with self.connecting:
                if slot not in self.shared or not self.shared[slot].usable:
                    self.shared[slot] = Http2Wire()
                    await self._connect(self.shared[slot], "h2")
            return Http2Channel(self.shared[slot])
        while self.idle:
            if (wire := self.idle.pop()).usable:
                return Http1Channel(wire)
        wire = Http1Wire()
        await self._connect(wire, "http/1.1")
        return Http1Channel(wire)

    async def _exchange(self, entry: Entry, channel: Channel) -> None:
        plan = entry.plan
        try:
            await self._send(plan, channel)
            if plan.leave is not Leave.NEVER:
                return await self._leave(entry, channel)
            head = await channel.head()
            body = await channel.body()
        except Broken:
            return (
                self.ledger.end(entry, "clients that left")
                if channel.wire.killed
                else self.ledger.broken(entry)
            )
        if channel.trailers.get("grpc-status", "0") != "0":
            return self.ledger.broken(entry)
        self.ledger.received(entry, head, body)
        if not plan.http2:
            channel.wire.close() if "connection" in head else self.idle.append(channel.wire)

    async def _send(self, plan: Plan, channel: Channel) -> None:
        body = plan.body
        if plan.leave is Leave.IN_HEAD and not plan.http2:
            return channel.wire.write(b"POST /plain/0 HTTP/1.1\r\nhos")
        channel.send_head(request_head(plan, body), end=not body)
        if plan.leave is Leave.IN_UPLOAD:
            await channel.send(body[: len(body) // 2])
        elif body:
            await channel.send(body)
            channel.end()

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
        self.ledger.end(entry, "clients that left")
