"""The upstreams. Each plays a request's own faults, and some have troubles of their own besides."""
from __future__ import annotations

import asyncio
import math
import ssl
import time
from collections import Counter
from pathlib import Path

from attempt import Attempt
from faults import Fault
from ledger import Ledger
from routes import QUOTA, ROUTES, SPARE
from server import Server
from wire import Channel

UNIX_SOCKETS = ("unix", "narrow", "slots")
WORK_TIMES = {"narrow": 0.03, "slots": 0.02, "pool": 0.01}  # long enough that their limits bind
POOL_WORKERS = 2


class Upstream(Server):
    """Its name says what it speaks."""

    def __init__(self, name: str, ledger: Ledger, folder: Path, certificate: str) -> None:
        tls = None
        if name.endswith("tls"):
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate)
            tls.set_alpn_protocols(["h2" if name.startswith("h2") else "http/1.1"])
        super().__init__(folder / f"{name}.sock" if name in UNIX_SOCKETS else None, tls, name[:2] == "h2")
        self.name, self.ledger = name, ledger
        self.work_time = WORK_TIMES.get(name, 0.0)
        self.sickness: Fault | None = None  # meets every request
        self.truncates = False

    async def serve(self, channel: Channel) -> None:
        request = await channel.head()
        if request[":path"] == "/healthz":
            return await self._answer_check(channel)
        entry = self.ledger.arrived(self.name, channel, request)
        if entry is None:
            return channel.abort()
        attempt = Attempt(self.ledger, self.name, channel, request, entry)
        self.prepare(attempt)
        entry.in_play += 1
        try:
            await attempt.read()
            if self.work_time and attempt.fault is not Fault.EARLY_ERROR:
                await self.work()
            await attempt.answer()
        finally:
            entry.in_play -= 1
            entry.waiting_since = time.monotonic()

    def prepare(self, attempt: Attempt) -> None:
        attempt.fault = self.sickness or attempt.fault
        attempt.truncates = self.truncates

    async def work(self) -> None:
        await asyncio.sleep(self.work_time)

    async def _answer_check(self, channel: Channel) -> None:
        self.ledger.counts["health check: failed" if self.sickness else "health check: passed"] += 1
        if self.sickness is Fault.STALL:
            return await channel.wait_closed()
        channel.send_head({":status": "503" if self.sickness else "200", "content-length": "0"}, end=True)


class PoolOfWorkers(Upstream):
    """Queues what it cannot start, and works on for callers that have left."""

    free_at = 0.0

    async def work(self) -> None:
        now = time.monotonic()
        self.free_at = max(self.free_at, now) + self.work_time / POOL_WORKERS
        await asyncio.sleep(self.free_at - now + self.work_time / POOL_WORKERS)


class Metered(Upstream):
    """Counts each caller's requests by the second, and reports what is left."""

    second = 0
    used: Counter[int]

    def prepare(self, attempt: Attempt) -> None:
        now = time.monotonic()
        if math.floor(now) != self.second:
            self.second, self.used = math.floor(now), Counter()
        self.used[attempt.plan.caller] += 1
        left = QUOTA - self.used[attempt.plan.caller]
        attempt.more_headers = {
            "x-ratelimit-limit-requests": str(QUOTA),
            "x-ratelimit-remaining-requests": str(max(left, 0)),
            "x-ratelimit-reset-requests": f"{math.ceil((self.second + 1 - now) * 1000)}ms",
        }
        if left < 0:
            attempt.fault = Fault.OVER_QUOTA


def make_upstreams(ledger: Ledger, folder: Path, certificate: str) -> dict[str, Upstream]:
    kinds = {"pool": PoolOfWorkers, "metered": Metered}
    names = sorted({SPARE, *(name for route in ROUTES.values() for name in route.upstreams)})
    return {name: kinds.get(name, Upstream)(name, ledger, folder, certificate) for name in names}
