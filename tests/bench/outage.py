"""Plays a five-second restart of an upstream over real sockets, and prints how each policy rides it out."""

import asyncio
import sys
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NamedTuple

from command_line import make_parser, run
from proxies import Job, Proxy, ours
from report import describe_machine, print_head, print_line, spread
from wire import BUSY, OK, Crowd, Reply, listening, reserve_port

REQUESTS = 1000
OUTAGE_SECONDS = 5
CAPACITY = 50
SERVICE_SECONDS = 0.020
REFUSAL_SECONDS = 0.001
ATTEMPTS = 8


def policy(backoff: str, **more: object) -> Mapping[str, object]:
    retry = {"attempts": ATTEMPTS, "initial_delay": "100ms", "max_delay": "10s", "backoff": backoff}
    return {"retry_config": retry, **more}


POLICIES = {
    **{name: policy(name) for name in ("constant", "exponential", "full_jitter", "decorrelated_jitter")},
    "hold": policy("exponential", circuit_breaker={"when_open": "hold"}),
}


class Result(NamedTuple):
    success_percent: float
    attempts_each: float
    peak_attempts: float
    drain_seconds: float | None  # None if nothing succeeded


class Service:
    def __init__(self) -> None:
        self.started_at = time.monotonic()
        self.busy = 0
        self.attempts: Counter[int] = Counter()  # by tenth of a second
        self.last_success: float | None = None

    def since_recovery(self) -> float:
        return time.monotonic() - self.started_at - OUTAGE_SECONDS

    def count_attempts(self, count: int) -> None:
        self.attempts[int((time.monotonic() - self.started_at) * 10)] += count

    def __call__(self, _: bytes, reply: Reply) -> None:
        self.count_attempts(1)
        loop = asyncio.get_running_loop()
        if self.since_recovery() < 0 or self.busy == CAPACITY:
            loop.call_later(REFUSAL_SECONDS, reply, BUSY)
        else:
            self.busy += 1
            loop.call_later(SERVICE_SECONDS, self.finish, reply)

    def finish(self, reply: Reply) -> None:
        self.busy -= 1
        self.last_success = self.since_recovery()
        reply(OK)


def failed_connects() -> int:
    """A closed port cannot count its callers, but the kernel does, for the whole machine."""
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()
                     if line.startswith("Tcp:"))
    return int(values[names.index("AttemptFails")])


async def count_refusals_until_recovery(service: Service) -> None:
    seen = failed_connects()
    while (remaining := -service.since_recovery()) > 0:
        await asyncio.sleep(min(remaining, 0.01))
        before, seen = seen, failed_connects()
        service.count_attempts(seen - before)


async def play(proxy: Proxy, settings: Mapping[str, object], refuses: bool) -> Result:
    reserved = reserve_port()
    job = Job(reserved.getsockname()[1], attempts=ATTEMPTS, connections=2 * REQUESTS, workers=2, cores=2,
              settings=settings)
    async with AsyncExitStack() as stack:
        server = stack.enter_context(proxy.serving(job))
        crowd = stack.enter_context(Crowd(server.port))
        service = Service()
        arrivals = asyncio.create_task(crowd.arrive(REQUESTS, OUTAGE_SECONDS))
        if refuses:
            await count_refusals_until_recovery(service)
        await stack.enter_async_context(listening(reserved, service))
        successes = sum([await answer for answer in await arrivals])
    return Result(100 * successes / REQUESTS, service.attempts.total() / REQUESTS,
                  max(service.attempts.values()), service.last_success)


def print_results(name: str, results: list[Result]) -> None:
    print_line([name,
                spread([result.success_percent for result in results], 1),
                spread([result.attempts_each for result in results], 2),
                spread([result.peak_attempts for result in results], 0),
                spread([result.drain_seconds for result in results if result.drain_seconds is not None], 2)])


def main() -> None:
    parser = make_parser(__doc__, "policy", POLICIES, rounds=3)
    parser.add_argument("--outage", choices=["503", "refused"], help="how the upstream fails (default: both)")
    options = parser.parse_intermixed_args()

    tables: dict[str, dict[str, list[Result]]] = {}
    for kind in [options.outage] if options.outage else ["503", "refused"]:
        tables[kind] = {name: [] for name in options.names}
        for name in options.names * options.rounds:
            print(f"playing {kind} against {name}", file=sys.stderr)
            playing = play(ours(options.binary), POLICIES[name], kind == "refused")
            tables[kind][name].append(asyncio.run(asyncio.wait_for(playing, 120)))

    print(f"\nMedian (lowest–highest) of {options.rounds}. {describe_machine()}.")
    for kind, table in tables.items():
        print()
        print_head([f"outage: {kind}", "success (%)", "attempts a request", "peak attempts in 100 ms",
                    "recovery to last success (s)"])
        for name, results in table.items():
            print_results(name, results)


if __name__ == "__main__":
    run(main)
