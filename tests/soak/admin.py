"""Polls the admin ports. What the proxies count shows that a feature was met, never that it was right."""
from __future__ import annotations

import json
import re
from itertools import cycle

from entry import Tally
from sidecar import Sidecar

PAGES = ("/metrics", "/status", "/healthz", "/metrics", "/config", "/readyz", "/")
COUNTERS = {
    "circuit_openings": "circuit opened",
    "config_reloads": "reload",
    "ejections": "ejection",
    "fail_overs": "early fail-over",
    "faults_injected": "injected fault",
    "hedges": "hedge",
    "resumes": "resumed download",
    "spans_dropped": "span dropped",
}
COUNTER = re.compile(rf'\nretry_proxy_({"|".join(COUNTERS)})_total\S*?(?:"(\w+)"}})? (\d+)')
SPLIT_BY_LAST_LABEL = ("config_reloads", "fail_overs", "faults_injected")
STATES = {
    "seen: a paused caller": re.compile(r"\nretry_proxy_paused_callers\S* [1-9]"),
    "seen: a held request": re.compile(r"\nretry_proxy_held_requests\S* [1-9]"),
    "seen: an unhealthy endpoint": re.compile(r'\nretry_proxy_endpoint_state.*"unhealthy"} 1'),
    "seen: a learned concurrency": re.compile(r'\nretry_proxy_concurrency_limit{route="(auto|turns)"} \d'),
    "seen: the fleet whole": re.compile(r"\nretry_proxy_fleet_members 2"),
    "seen: the store lost": re.compile(r"\nretry_proxy_fleet_connected 0"),
}


class Admin:
    def __init__(self, tally: Tally, sidecar: Sidecar) -> None:
        self.tally, self.sidecar = tally, sidecar
        self.pages = cycle(PAGES)

    async def _page(self, path: str) -> bytes:
        status, body = await self.sidecar.admin(path)
        self.tally.counts["admin: page"] += 1
        if status != 200:
            self.tally.violation(f"the admin port answered {path} with {status}")
        if b"secret-" in body:
            self.tally.violation(f"{path} showed a credential")
        return body

    async def poll(self) -> None:
        path = next(self.pages)
        body = await self._page(path)
        if path in ("/status", "/config"):
            json.loads(body)
        elif path == "/metrics":
            text = body.decode()
            for name, pattern in STATES.items():
                self.tally.counts[name] += bool(pattern.search(text))

    async def add_counters(self) -> None:
        for metric, label, value in COUNTER.findall((await self._page("/metrics")).decode()):
            kind = f" ({label})" if metric in SPLIT_BY_LAST_LABEL else ""
            self.tally.counts[f"proxy: {COUNTERS[metric]}{kind}"] += int(value)
