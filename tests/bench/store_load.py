"""What a fleet asks of its store, by the number of proxies, of active callers and of requests."""

import asyncio
import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from callers import Call, Callers, success_percent
from fault_options import Options
from fleet import fleet_settings, running_proxies, running_store, store_info, wait_for_members
from origin import SMALL
from quota_headers import PLENTY
from quota_providers import response
from report import print_head, print_line
from side_by_side import Outcome, Outcomes, Play, Stage, play_all
from wire import listening, reserve_port

WARM_UP_SECONDS = 3
# Each column's counters in INFO, and its scale.
RATES = {"commands a second": (["total_commands_processed"], 1),
         "in (KiB/s)": (["total_net_input_bytes"], 1 / 1024),
         "out (KiB/s)": (["total_net_output_bytes"], 1 / 1024),
         "CPU (% of a core)": (["used_cpu_sys", "used_cpu_user"], 100)}
MEMORY, SUCCESS = "memory over an empty store's (KiB)", "served (%)"


@dataclass(frozen=True)
class Demand:
    proxies: int
    callers: int
    reach: int  # how many proxies each caller uses
    pace: int = 1  # requests a second, from each caller to each of them

    @property
    def rate(self) -> int:
        return self.callers * self.reach * self.pace


DEMANDS = [demand for count in (4, 16) for demand in (
    Demand(count, 0, 0), Demand(count, 1, count), Demand(count, 1, count, 20), Demand(count, 100, 1),
    Demand(count, 100, 1, 10), Demand(count, 100, count), Demand(count, 1000, 1))]


async def send(demand: Demand, clients: Sequence[Callers], seconds: float) -> list[Call]:
    pairs = itertools.cycle(itertools.product(range(demand.reach), range(demand.callers)))
    start, calls = time.monotonic(), []
    for index, (offset, caller) in zip(range(round(demand.rate * seconds)), pairs):
        if (wait := (due_at := start + index / demand.rate) - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        request = b"GET / HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer key-%d\r\n\r\n" % caller
        calls.append(clients[(caller + offset) % len(clients)].start(request, due_at))
    await asyncio.sleep(start + seconds - time.monotonic())
    return calls


async def perform(demand: Demand, options: Options, stage: Stage) -> Outcome:
    reserved, answer = reserve_port(), response("200 OK", PLENTY, "x" * SMALL)
    # A stated rate and two reported quotas give the proxies as much to share as they usually have.
    upstream = {"url": f"http://127.0.0.1:{reserved.getsockname()[1]}", "rate_limit": "1000/s"}
    async with listening(reserved, lambda _, reply: reply(answer)):
        with running_store() as store:
            store_info(store)  # the first INFO allocates for itself
            empty = int(store_info(store)["used_memory"])
            with running_proxies(stage, options.binary.resolve(), demand.proxies, 1, upstream,
                                 fleet_settings(store)) as proxies:
                await wait_for_members(proxies)
                clients = [Callers(proxy.port, timeout=10) for proxy in proxies]
                await send(demand, clients, WARM_UP_SECONDS)
                before, start = store_info(store), time.monotonic()
                calls = await send(demand, clients, options.seconds or 5)
                after, seconds = store_info(store), time.monotonic() - start
                for client in clients:
                    await client.finish()
                    client.leave()
    figures = {label: scale * sum(float(after[name]) - float(before[name]) for name in names) / seconds
               for label, (names, scale) in RATES.items()}
    return Outcome({**figures, MEMORY: (int(after["used_memory"]) - empty) / 1024,
                    SUCCESS: success_percent(calls) if calls else 100})


def compare(_: Sequence[str], options: Options) -> None:
    plays = [Play("the store's load", str(demand), demand.rate, WARM_UP_SECONDS + (options.seconds or 5),
                  partial(perform, demand, options)) for demand in DEMANDS]
    outcomes: Outcomes = {}
    try:
        play_all(plays, options.total_rate, outcomes)
    finally:  # a play that fails does not cost the figures of those before it
        columns = [*RATES, MEMORY, SUCCESS]
        print("\nThe store's load, by its own INFO. Each caller has an API key of its own.\n")
        print_head(["proxies", "active callers", "proxies that each uses", "requests a second", *columns])
        for demand, play in zip(DEMANDS, plays):
            if outcome := outcomes.get((play.scenario, play.contender)):
                counts = demand.proxies, demand.callers, demand.reach, demand.rate
                print_line([*map(str, counts), *("config refused" if outcome.refusal
                                                 else f"{outcome.figures[name]:.1f}" for name in columns)])
