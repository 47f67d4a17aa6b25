"""The kinds of traffic that every proxy is measured under."""

import os
from dataclasses import dataclass

from load import Load
from origin import ADDRESSES, LARGE, Origin
from proxies import Job


@dataclass(frozen=True)
class Traffic:
    label: str
    job: Job
    load: Load


def small_gets(origin: Origin) -> Traffic:
    return Traffic("1 KiB GET", Job(origin.port), Load())


def posts(origin: Origin) -> Traffic:
    headers = ("Content-Type: application/json", "Idempotency-Key: 8e03978e-40d5-43e8-bc93-6894a57f9324")
    return Traffic("16 KiB POST, kept for replay", Job(origin.port, request_bodies=True),
                   Load("/upload", headers, request_size=16 * 1024))


def to_tls_upstream(origin: Origin) -> Traffic:
    return Traffic("TLS upstream", Job(origin.tls_port, upstream_ca=origin.certificate), Load())


def from_http2_clients(origin: Origin) -> Traffic:
    return Traffic("HTTP/2 client", Job(origin.port, http2=True), Load(http2=True))


def on_new_connections(origin: Origin) -> Traffic:
    return Traffic("a new connection each request", Job(origin.port), Load(headers=("Connection: close",)))


def large_responses(origin: Origin, non_root: bool = False) -> Traffic:
    user = "root" if os.geteuid() == 0 and not non_root else "not root"
    return Traffic(f"1 MiB response, {user}", Job(origin.port, large_bodies=True, non_root=non_root),
                   Load("/large", reply_size=LARGE))


def with_every_protection(origin: Origin) -> Traffic:
    """The peers get none of these settings. The load sends no such id, so each must be made."""
    upstream = {"url": [f"http://{address}:{origin.port}" for address in ADDRESSES],
                "concurrency": "auto", "rate_limit": "auto"}
    settings = {"upstream": upstream, "circuit_breaker": {"when_open": "hold"},
                "request_id": "X-Correlation-Id"}
    return Traffic("GET with every protection on", Job(origin.port, settings=settings), Load())
