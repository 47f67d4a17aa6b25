"""A seeded fault run on loopback, checked by an independent ledger. Exits 1 on any violation.

The seed fixes every request and the faults that it meets. How they interleave is up to the machine.
"""
import argparse
import asyncio
import logging
import random
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from clients import Clients
from egress import Egress
from ledger import Ledger
from plan import ATTEMPTS, SPARE, Plan
from sidecar import Holdings, Plant, Settings, Sidecar, settings
from upstreams import Upstream

DISTURBANCE_EVERY = 250  # requests
PROGRESS_EVERY = 100_000
MOST_VIOLATIONS = 20
SETTLING_TIME = 15
MEMORY_SLACK_KIB = 16 << 10

# Faults that show the ledger can fail.
PLANTS = {
    "double-send": Plant(retry={"idempotent": True}),
    "truncation": Plant(),
    "short-wait": Plant(retry={"retry_after": False}),
    "extra-attempts": Plant(retry={"attempts": 3 * ATTEMPTS}),
    "two-origins": Plant(retry_before_spare={"idempotent": True}),
    "leak": Plant(spare={"forward_credentials": True}),
    "no-chain": Plant(switched_off=("chain",)),
    "early-commit": Plant(switched_off=("stream",)),
    "no-fail-over": Plant(switched_off=("fail_over_on",)),
}


def make_certificate(folder: Path) -> str:
    """A self-signed certificate and its key, in one file."""
    file = str(folder / "soak.pem")
    subprocess.run(
        [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-nodes",
            "-subj",
            "/CN=soak",
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-keyout",
            file,
            "-out",
            file,
        ],
        check=True,
        capture_output=True,
    )
    return file


def server_context(certificate: str, name: str) -> ssl.SSLContext | None:
    if not name.endswith("tls"):
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    context.set_alpn_protocols(["h2" if name.startswith("h2") else "http/1.1"])
    return context


class Soak:
    """Two proxies, one of which serves TLS, in front of the same upstreams."""

    def __init__(self, seed: int, concurrency: int, sought: str | None) -> None:
        self.seed, self.ledger = seed, Ledger()
        self.concurrency, self.sought = concurrency, sought
        self.draw = random.Random(seed)
        self.upstreams: list[Upstream] = []
        self.sidecars: list[Sidecar] = []
        self.clients: list[Clients] = []
        self.restarting = asyncio.Lock()

    async def start(self, binary: str, folder: Path, plant: str) -> None:
        certificate = make_certificate(folder)
        for name in ("h1", "unix", "h1-tls", "h2", "h2-tls", SPARE):
            tls = server_context(certificate, name)
            self.upstreams.append(Upstream(name, self.ledger, folder, tls, truncates=plant == "truncation"))
            await self.upstreams[-1].start()
        self.egress = Egress(self.ledger, self.seed, {server.port for server in self.upstreams})
        urls = {server.name: server.url for server in self.upstreams}
        plain = settings(urls, certificate, await self.egress.start(), PLANTS.get(plant, Plant()))
        secure: Settings = {**plain, "tls": {"cert_file": certificate, "key_file": certificate}}
        for name, config in (("plain", plain), ("secure", secure)):
            self.sidecars.append(Sidecar(binary, folder / name, config))
            port = await self.sidecars[-1].port()
            self.clients.append(Clients(self.ledger, port, certificate if config is secure else None))

    async def run(self, requests: int) -> None:
        """Memory is measured after the first fifth, when pools and allocators have found their size."""
        at_start = [sidecar.holdings() for sidecar in self.sidecars]
        warm = await self.traffic(range(requests // 5), at_start)
        at_end = await self.traffic(range(requests // 5, requests), at_start)
        for before, after in zip(warm, at_end):
            print(f"memory: {before.memory_kib} KiB when warm, {after.memory_kib} KiB at the end")
            if after.memory_kib > before.memory_kib * 1.25 + MEMORY_SLACK_KIB:
                self.ledger.violation(f"memory grew from {before.memory_kib} to {after.memory_kib} KiB")
        if self.ledger.counts["successes"] < self.ledger.counts["requests"] / 2:
            self.ledger.violation("fewer than half of the requests succeeded")

    async def traffic(self, numbers: range, at_start: list[Holdings]) -> list[Holdings]:
        remaining = iter(numbers)
        await asyncio.gather(*(self.client(remaining) for _ in range(self.concurrency)))
        for clients in self.clients:
            clients.disconnect()
        return [await self.settled(sidecar, level) for sidecar, level in zip(self.sidecars, at_start)]

    def has_seen_enough(self) -> bool:
        if self.sought is None:
            return len(self.ledger.violations) >= MOST_VIOLATIONS
        return any(self.sought in violation for violation in self.ledger.violations)

    async def client(self, numbers: Iterator[int]) -> None:
        for number in numbers:
            if self.has_seen_enough():
                return
            if number and number % PROGRESS_EVERY == 0:
                print(f"{number} requests, {len(self.ledger.violations)} violations", file=sys.stderr)
            if number % DISTURBANCE_EVERY == 0:
                await self.disturb()
            plan = Plan(self.seed, number)
            await self.clients[plan.tls].play(plan)

    async def disturb(self) -> None:
        if self.draw.random() < 0.7:
            self.ledger.counts["reloads"] += 1
            self.draw.choice(self.sidecars).reload()
        else:
            self.ledger.counts["restarts"] += 1
            upstream = self.draw.choice(self.upstreams)
            async with self.restarting:
                await upstream.restart()

    async def settled(self, sidecar: Sidecar, level: Holdings) -> Holdings:
        deadline = time.monotonic() + SETTLING_TIME
        while not (now := sidecar.holdings()).are_back_to(level):
            if time.monotonic() > deadline:
                self.ledger.violation(f"descriptors or files were not given back: {level} became {now}")
                break
            for upstream in self.upstreams:
                upstream.drop_connections()
            await asyncio.sleep(0.1)
        return now

    def on_exception(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if not isinstance(context.get("exception"), OSError):
            loop.default_exception_handler(context)
            self.ledger.violation(f"a peer could not make sense of what it got: {context.get('exception')!r}")


async def soak(arguments: argparse.Namespace, folder: Path) -> Ledger:
    run = Soak(arguments.seed, arguments.clients, arguments.until)
    asyncio.get_running_loop().set_exception_handler(run.on_exception)
    try:
        await run.start(arguments.binary, folder, arguments.plant)
        await run.run(arguments.requests)
    except OSError as error:
        run.ledger.violation(f"the run could not go on: {error}")
    finally:
        for sidecar in run.sidecars:
            if complaint := await asyncio.to_thread(sidecar.stop):
                run.ledger.violation(complaint)
    return run.ledger


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default="build/retry-proxy")
    parser.add_argument("--requests", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--clients", type=int, default=48, help="how many send at once")
    parser.add_argument("--until", metavar="TEXT", help="stop only at a violation that holds this text")
    parser.add_argument("--plant", choices=PLANTS, help="plant a fault that the ledger must catch")
    arguments = parser.parse_args()
    logging.getLogger("asyncio").setLevel(logging.ERROR)
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="soak-") as folder:
        ledger = asyncio.run(soak(arguments, Path(folder).resolve()))
    for name, count in ledger.counts.most_common():
        print(f"{count:>9} {name}")
    for violation in ledger.violations:
        print(f"VIOLATION {violation}")
    seconds = time.monotonic() - started
    print(f"{len(ledger.violations)} violations with seed {arguments.seed} in {seconds:.0f} s")
    return 1 if ledger.violations else 0


if __name__ == "__main__":
    sys.exit(main())
