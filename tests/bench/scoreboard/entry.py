"""What every row is made of: a contender's entry in it, the configurations, and the tally."""

import random
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from callers import Call
from contenders import haproxy_with, nginx_with, ours_with
from fault_options import Options
from processes import Launch
from proxies import HAPROXY, NGINX, Job, Proxy
from scoreboard.config_lines import added_lines, config_file
from side_by_side import Stage


def nginx_servers(addresses: Sequence[str], parameters: str = "") -> str:
    return "".join(f"server {address} {parameters};" for address in addresses)


def haproxy_servers(addresses: Sequence[str]) -> str:
    return "".join(f"\nserver service{index} {address}" for index, address in enumerate(addresses))


@dataclass(frozen=True)
class Tuning:
    """How each proxy is set up in front of those addresses. One that is left out is a plain proxy."""

    addresses: Sequence[str]
    upstream: Mapping[str, object] = field(default_factory=dict)  # retry-proxy's, beside `url`
    settings: Mapping[str, object] = field(default_factory=dict)  # the rest of its file
    nginx: Proxy | None = None
    haproxy: str = ""  # all but the lines of those servers

    def proxy(self, contender: str, options: Options) -> Proxy:
        if contender == NGINX.name:
            return self.nginx or nginx_with(nginx_servers(self.addresses))
        if contender == HAPROXY.name:
            return haproxy_with(self.haproxy + haproxy_servers(self.addresses))
        urls = [f"http://{address}" for address in self.addresses]
        return ours_with(options.builds()[contender], dict(self.upstream, url=urls), settings=self.settings)


class Entry:
    """One contender in one row. All contenders draw the same arrivals."""

    def __init__(self, contender: str, options: Options, stage: Stage, seconds: float,
                 keep_in: Path | None) -> None:
        self.contender, self.options, self.stage, self.keep_in = contender, options, stage, keep_in
        self.seconds = seconds
        self.draws = random.Random(options.seed)
        self.lines: list[int] = []  # of each proxy that was started

    def is_unlucky(self, share: float, *occasion: object) -> bool:
        """The same occasion has the same luck with every contender, in whatever order they come to it."""
        return random.Random(f"{self.options.seed} {occasion}").random() < share

    @contextmanager
    def serving(self, tuning: Tuning) -> Iterator[int]:
        """Gives the proxy's port. Every service must be listening before the first is started."""
        tuned = tuning.proxy(self.contender, self.options)

        def prepare(job: Job, folder: Path) -> Launch:
            launch = tuned.prepare(job, folder)
            file = config_file(folder)
            with tempfile.TemporaryDirectory(prefix="retry-proxy-bench-") as plain:
                Tuning(tuning.addresses).proxy(self.contender, self.options).prepare(job, Path(plain))
                self.lines.append(added_lines(file, config_file(Path(plain))))
            if self.keep_in:
                self.keep_in.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, self.keep_in / f"{len(self.lines)}-{file.name}")
            return launch

        if not self.lines:
            self.stage.wait_for_every_service()
        with self.stage.serving(replace(tuned, prepare=prepare), self.options.workers) as server:
            yield server.port


@dataclass(frozen=True)
class Tally:
    calls: Sequence[Call]  # whose success and latency count
    attempts: int  # that reached the upstream, without health checks
    other_calls: Sequence[Call] = ()  # which count only towards the load


@dataclass(frozen=True)
class Row:
    title: str
    detail: str
    script: Callable[[Entry], Awaitable[Tally]]
    seconds: float  # of the arrivals that count
