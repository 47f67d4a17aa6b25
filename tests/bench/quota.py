"""How well each way of calling a rate-limited API stays inside its quota, and how much of it is used."""

import asyncio
import json
import os
import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial

from callers import p95
from fault_options import Options
from fleet import fleet_settings, running_proxies, running_store, wait_for_members
from node_programs import node_program
from quota_providers import KINDS
from quota_setups import SETUPS, Setup
from quota_tables import ATTEMPTS, EARLY, FAILED, IDEAL, REFUSALS, SECONDS, Result, print_tables
from quota_terms import Provider, Terms
from side_by_side import Outcome, Outcomes, Play, Stage, play_all

SDK_RETRIES = 2  # its default
SDK_WEIGHT = 8  # a call through the SDK counts as this many requests in --total-rate
TICK, MOST_LATE = 0.05, 0.005


async def note_lateness(lateness: list[float]) -> None:
    while True:
        due_at = time.monotonic() + TICK
        await asyncio.sleep(TICK)
        lateness.append(time.monotonic() - due_at)


def timeline(seen: Sequence[tuple[float, int]], began: float) -> str:
    """What was served in each second, and after a slash what was refused."""
    counts = Counter((int(max(0, at - began)), status == 429) for at, status in seen)
    return " ".join(f"{counts[second, False]}" + (f"/{counts[second, True]}" if counts[second, True] else "")
                    for second in range(max((second for second, _ in counts), default=0) + 1))


async def perform(setup: Setup, provider: Provider, options: Options, stage: Stage) -> Outcome:
    terms, ideal = provider.terms, provider.ideal_seconds()
    lateness: list[float] = []
    async with AsyncExitStack() as stack:
        api = await stack.enter_async_context(KINDS[provider.limiter].run(provider))
        store = stack.enter_context(running_store()) if setup.proxies > 1 else None
        callers = await stack.enter_async_context(
            node_program("clients/openai_callers.js", is_busy=terms.is_plain))
        await callers.line()
        proxies = stack.enter_context(running_proxies(
            stage, options.binary.resolve(), setup.proxies, 1 if store else options.workers,
            setup.upstream(api.port, options),
            {**setup.settings(options), **(fleet_settings(store) if store else {})}))
        if store:
            await wait_for_members(proxies)
        ports = [proxy.port for proxy in proxies[:1 if setup.is_lopsided else None]] or [api.port]
        stack.callback(asyncio.create_task(note_lateness(lateness)).cancel)
        callers.end_input(json.dumps({
            "urls": [f"http://127.0.0.1:{port}" for port in ports], "calls": terms.calls,
            "callers": terms.callers, "maxRetries": 0 if proxies else SDK_RETRIES,
            "plain": terms.is_plain and bool(proxies), "seconds": 30 + 2 * ideal}))
        while (line := await callers.line()) == "half":
            if store and setup.store_signal:
                os.kill(store.pid, setup.store_signal)
    report = json.loads(line)
    if options.timeline or (report["errors"] and setup.pace):
        print(f"  {setup.title}; {provider}: {timeline(api.seen, report['began'])} {report['errors'] or ''}",
              file=sys.stderr)
    refused_at = [at - report["began"] for at, status in api.seen if status == 429]
    return Outcome({ATTEMPTS: len(api.seen), REFUSALS: len(refused_at),
                    EARLY: sum(at < 1 for at in refused_at), SECONDS: report["ended"] - report["began"],
                    IDEAL: ideal, FAILED: terms.calls - report["served"]},
                   fell_behind=p95(lateness) > MOST_LATE)


def compare(names: Sequence[str], options: Options) -> None:
    terms = Terms(options)
    cells = [(setup, provider) for name in names for setup in SETUPS[name]
             for provider in setup.providers(options, terms)]
    weight = terms.rate if terms.is_plain else SDK_WEIGHT * max(20, terms.rate)
    # Those with no pacing may take twice as long, and had better share a wave.
    plays = [Play(setup.title, str(provider), weight + 2 * setup.proxies,
                  round(provider.ideal_seconds(), -1) * (1.5 if setup.pace else 2),
                  partial(perform, setup, provider, options)) for setup, provider in cells]
    outcomes: Outcomes = {}
    try:
        play_all(plays, options.total_rate, outcomes)
    finally:  # a play that fails does not cost the figures of those before it
        print(f"\n{terms}. The share refused is of all attempts. A fleet's proxies have one worker each.\n")
        print_tables([Result(setup, provider, outcome) for setup, provider in cells
                      if (outcome := outcomes.get((setup.title, str(provider))))])
