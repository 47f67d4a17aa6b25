"""Does to one arrival of a request what its plan says, and tells the ledger."""
from __future__ import annotations

import asyncio
import math

from entry import Answer, Entry
from faults import REFUSALS, Fault
from http2 import Http2Channel, Http2Wire
from ledger import Ledger, attempt_number
from plan import NOISE
from routes import BACKOFF, FAR_TOO_LONG, HINT, MAX_DELAY, SPARE
from wire import Channel, Head

# What a failure says in its head, and how long the next attempt at the same upstream must wait.
HINTS: dict[Fault, tuple[Head, float]] = {
    Fault.LIMIT: ({"retry-after": str(HINT)}, HINT),
    Fault.LONG_HINT: ({"retry-after": str(FAR_TOO_LONG)}, MAX_DELAY),
    Fault.SPENT: ({"x-retry-stop": "attempts"}, math.inf),
    Fault.EMPTY_ACCOUNT: ({"x-account": "empty"}, math.inf),
}
EVENT_STREAM = {"content-type": "text/event-stream"}


class Attempt:
    def __init__(self, ledger: Ledger, upstream: str, channel: Channel, request: Head, entry: Entry) -> None:
        self.ledger, self.upstream, self.channel = ledger, upstream, channel
        self.request, self.entry, self.plan = request, entry, entry.plan
        self.name = f"answer {self.plan.number}.{entry.arrivals}"
        # Its upstream may change these before it is played.
        self.fault = self.plan.fault(entry.arrivals - 1)
        self.more_headers: Head | None = None
        self.truncates = False

    async def read(self) -> None:
        if self.fault is not Fault.NONE:
            self.ledger.counts[f"fault: {self.fault.name.lower()}"] += 1
            self.ledger.counts["requests that met a fault"] += not self.entry.has_met_a_fault
            self.entry.has_met_a_fault = True
            if self.fault in REFUSALS and "rate_limit" in self.plan.route.upstream:
                self.entry.excused += 1
        if self.fault is Fault.NONE or self.fault not in REFUSALS:
            self.ledger.processed(self.entry, self.upstream)
        if self.fault is Fault.EARLY_ERROR:
            await self.fail(503)
        self.ledger.uploaded(self.entry, await self.channel.body())

    async def answer(self) -> None:
        channel, fault = self.channel, self.fault
        if fault is Fault.NONE:
            await self.succeed()
        elif fault in (Fault.ERROR, Fault.SPENT):
            await self.fail(503)
        elif fault is Fault.REFUSE and isinstance(channel, Http2Channel):
            channel.refuse()
        elif fault in REFUSALS:
            await self.fail(429)
        elif fault is Fault.RESET:
            channel.abort()
        elif fault in (Fault.CLOSE, Fault.NONSENSE):
            channel.wire.write(NOISE[:200] if fault is Fault.NONSENSE else b"")
            self.hang_up()
        elif fault is Fault.STALL:
            await channel.wait_closed()
        elif fault in (Fault.ERROR_EVENT, Fault.CUT_OPENING, Fault.ENDLESS_PINGS):
            await self.fail_before_content()
        elif fault in (Fault.CUT_BODY, Fault.STALL_BODY, Fault.TRICKLE):
            await self.falter()
        elif fault is not Fault.EARLY_ERROR:
            await self.succeed()

    def hang_up(self) -> None:
        self.channel.wire.killed = True
        self.channel.wire.close()

    def announce(self, answer: Answer) -> Head:
        self.entry.answers[answer.name] = answer
        head = {":status": str(answer.status), "x-answer": answer.name}
        return head | self.more_headers if self.more_headers else head

    async def fail(self, status: int) -> None:
        hint, wait = HINTS.get(self.fault, ({}, BACKOFF))
        if self.upstream != SPARE:
            self.ledger.waits.must_wait(self.entry, attempt_number(self.request), wait, self.channel.wire)
        if self.plan.route.name == "grpc":
            head = self.announce(Answer(200, self.name, None))
            return self.channel.send_head(
                {**head, **hint, "content-type": "application/grpc", "grpc-status": "14"}, end=True
            )
        answer = Answer(status, self.name, 30)
        head, body = self.announce(answer), answer.body
        head.update(hint)
        head["content-length"] = str(len(body))
        await self.channel.send_message(head, body, self.plan.is_sent_in_pieces)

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
        head, body = self.announce(answer), answer.body
        if events:
            head.update(EVENT_STREAM)
        if self.truncates:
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
        if self.fault is Fault.UNTIL_CLOSE and self.upstream == "h1":  # a Unix socket has no reset
            head["connection"] = "close"
        elif self.plan.response_has_length:
            head["content-length"] = str(len(body))
        return head, body

    @property
    def trailers(self) -> Head | None:
        return {"grpc-status": "0"} if self.plan.route.name == "grpc" else None

    async def succeed(self) -> None:
        channel, (head, body) = self.channel, self.success()
        if self.fault is Fault.GO_AWAY and isinstance(channel.wire, Http2Wire):
            channel.wire.go_away()
        await channel.send_message(head, body, self.plan.is_sent_in_pieces, self.trailers)
        if "connection" in head:
            channel.wire.close()

    async def falter(self) -> None:
        channel, (head, body) = self.channel, self.success()
        channel.send_head(head, end=False)
        if self.fault is Fault.TRICKLE:
            for index in range(3):
                await channel.send(body[index:index + 1])
                await asyncio.sleep(0.002)
            await channel.send(body[3:])
            channel.end(self.trailers)
            return channel.wire.close() if "connection" in head else None
        await channel.send(body[: len(body) // 2])
        if self.fault is Fault.STALL_BODY:
            return await channel.wait_closed()
        await asyncio.sleep(0.002)
        channel.abort() if self.plan.abruptly else self.hang_up()
