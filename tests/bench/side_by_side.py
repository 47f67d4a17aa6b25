"""Plays that mostly sleep, run together, each in a process of its own so that none blocks another."""

import asyncio
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from typing import cast

from contenders import Refused
from processes import CORES, BenchError, Server
from proxies import Job, Proxy

FORKING = multiprocessing.get_context("fork")


@dataclass(frozen=True)
class Outcome:
    figures: Mapping[str, float] = field(default_factory=dict)
    fell_behind: bool = False  # the load or the service did not keep its pace
    refusal: str = ""  # why the proxy would not take its configuration


class Stage:
    """What the plays of one wave share."""

    def __init__(self, plays: int) -> None:
        self.services_up = FORKING.Barrier(plays)
        self.choosing_ports = FORKING.Lock()

    def wait_for_every_service(self) -> int:
        """One that is still starting would disturb the figures, or take a port chosen for a proxy.

        Gives each play a different number, from 0 up.
        """
        os.sched_setaffinity(0, CORES)
        return self.services_up.wait()

    @contextmanager
    def serving(self, proxy: Proxy, workers: int) -> Iterator[Server]:
        with ExitStack() as stack:
            with self.choosing_ports:
                server = stack.enter_context(proxy.serving(Job(0, workers=workers, cores=len(CORES))))
            os.sched_setaffinity(0, CORES)
            yield server


@dataclass(frozen=True)
class Play:
    scenario: str
    contender: str
    rate: float  # roughly, in requests a second
    seconds: float
    perform: Callable[[Stage], Coroutine[None, None, Outcome]]


Outcomes = dict[tuple[str, str], Outcome]  # by scenario and contender


async def strictly(play: Play, stage: Stage) -> Outcome:
    """asyncio would log an error in a callback and go on, and the figures would blame the proxy."""
    playing = asyncio.create_task(play.perform(stage))
    errors: list[str] = []

    def fail(_: asyncio.AbstractEventLoop, context: Mapping[str, object]) -> None:
        if not errors:
            errors.append(f"{context['message']}: {context.get('exception')!r}")
            playing.cancel()

    asyncio.get_running_loop().set_exception_handler(fail)
    await asyncio.wait([playing])
    if errors:
        raise BenchError(errors[0])
    return playing.result()


def perform(play: Play, stage: Stage, parent: Connection) -> None:
    signal.signal(signal.SIGINT, lambda *_: None)  # the parent's SIGTERM follows, and one is enough
    os.sched_setaffinity(0, CORES)
    try:
        parent.send(asyncio.run(strictly(play, stage)))
    except Refused as refusal:
        parent.send(Outcome(refusal=str(refusal)))
    except (BenchError, OSError) as error:
        parent.send(BenchError(f"{play.scenario}, {play.contender}: {str(error) or 'timed out'}"))
    except KeyboardInterrupt:
        pass


def play_wave(wave: Sequence[Play], outcomes: Outcomes) -> None:
    stage = Stage(len(wave))
    waiting, processes = {}, []
    try:
        for play in wave:
            receiver, sender = FORKING.Pipe(duplex=False)
            process = FORKING.Process(target=perform, args=(play, stage, sender))
            process.start()
            processes.append(process)
            sender.close()
            waiting[receiver] = play
        while waiting:
            if not (ready := wait(list(waiting), timeout=120 + 2 * max(play.seconds for play in wave))):
                raise TimeoutError
            receiver = cast(Connection, ready[0])
            play = waiting.pop(receiver)
            try:
                outcome = receiver.recv()
            except EOFError:
                raise BenchError(f"{play.scenario}, {play.contender}: its process died") from None
            if isinstance(outcome, BenchError):
                raise outcome
            outcomes[play.scenario, play.contender] = outcome
    except BaseException:
        for process in processes:
            process.terminate()
        raise
    finally:
        for process in processes:
            process.join()


def play_all(plays: Sequence[Play], total_rate: float, outcomes: Outcomes) -> None:
    """Plays of like length share a wave, up to that many requests a second."""
    waves: list[list[Play]] = []
    for play in sorted(plays, key=lambda play: -play.seconds):
        roomy = (wave for wave in waves if play.rate + sum(other.rate for other in wave) <= total_rate)
        if wave := next(roomy, None):
            wave.append(play)
        else:
            waves.append([play])
    for number, wave in enumerate(waves, 1):
        names = "; ".join(dict.fromkeys(play.scenario for play in wave))
        print(f"playing wave {number} of {len(waves)}, about {wave[0].seconds:.0f} s: {names}",
              file=sys.stderr)
        play_wave(wave, outcomes)
