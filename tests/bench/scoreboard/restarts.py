"""The rows in which the only upstream is away for a while, and its clients can wait."""

import asyncio
import itertools
from collections import Counter
from dataclasses import dataclass

from callers import Callers, get
from contenders import ms, nginx_with
from replicas import Fault, Pool, Replica
from scoreboard.entry import Entry, Row, Tally, Tuning, nginx_servers
from wire import BUSY, OK, Reply, reserve_port

RATE = 100
CAPACITY = 50
REPLY_SECONDS, REFUSAL_SECONDS = 0.05, 0.001
WARM_UP_SECONDS = 2
CLIENT_TIMEOUT = 30
PROBE = "100ms"
MARK_DOWN = "observe layer7 error-limit 5 on-error mark-down"
NGINX_WAITS = 5  # it allows a request ten internal redirects, and a wait takes two


@dataclass(frozen=True)
class Restart:
    down_seconds: float
    is_closed: bool = False  # or else it answers 503
    failure_share: float = 0  # while it is up

    def tuning(self, address: str, closed_address: str) -> Tuning:
        # nginx has no delay between tries, but `auth_delay` holds back a 401, which `error_page` can catch.
        nginx = nginx_with(
            nginx_servers([address] * 2, "max_fails=0") if self.failure_share else nginx_servers([address]),
            "proxy_next_upstream http_503;" if self.failure_share else "",
            f"""proxy_intercept_errors on;
                recursive_error_pages on;
                error_page 502 503 = @wait;
                location @wait {{
                    auth_basic wait;
                    auth_basic_user_file /dev/null;
                    auth_delay {ms(1.1 * self.down_seconds / (3 if self.failure_share else NGINX_WAITS))};
                    error_page 401 = $uri$is_args$args;
                }}""")
        # HAProxy waits `timeout connect` after a refused connection, and not at all after a 503. So a server
        # that answers 503 is marked down, and requests go round a closed port until its check passes.
        haproxy = f"""
            timeout connect {PROBE}
            timeout queue {CLIENT_TIMEOUT}s
            retries 300
            """ + (f"default-server maxconn {CAPACITY}" if self.is_closed else f"""
            retry-on conn-failure 503
            option redispatch 1
            option httpchk GET /healthz
            server closed {closed_address} backup
            option http-server-close  # a request that has been on a reused connection does not wait
            default-server maxconn {CAPACITY} check inter {PROBE} fall 1 rise 1 {MARK_DOWN}""")
        probes = {"timeout": PROBE} if self.failure_share else {}
        settings: dict[str, object] = {"circuit_breaker": {"when_open": "hold", **probes}}
        if not self.is_closed:
            settings["retry_config"] = {"attempts": 8, "initial_delay": "10ms"}
        return Tuning([address], {"concurrency": CAPACITY}, settings, nginx, haproxy)

    async def play(self, entry: Entry) -> Tally:
        service = Service(self, entry)
        await service.become(Fault.NONE)
        numbers = itertools.count()

        def request() -> bytes:
            return get(f"/orders/{next(numbers)}")

        async def restart() -> None:
            await service.become(Fault.DEAD if self.is_closed else Fault.ERRORS)
            await asyncio.sleep(self.down_seconds)
            await service.become(Fault.NONE)

        with reserve_port() as closed, entry.serving(self.tuning(
                f"{service.address}:{service.port}", f"127.0.0.1:{closed.getsockname()[1]}")) as port:
            callers = Callers(port, CLIENT_TIMEOUT)
            await callers.arrive(RATE, WARM_UP_SECONDS, request, entry.draws)
            await callers.finish()
            service.attempts.clear()
            _, calls = await asyncio.gather(restart(),
                                            callers.arrive(RATE, entry.seconds, request, entry.draws))
            await callers.finish()
        return Tally(calls, service.attempts.total())


class Service(Replica):
    """Answers 503 while it starts, when it is full and by bad luck. Its check fails only for the first."""

    def __init__(self, restart: Restart, entry: Entry) -> None:
        super().__init__(Pool(1, REPLY_SECONDS, False, entry.options.seed), "127.0.0.1", 0)
        self.restart, self.entry = restart, entry
        self.attempts: Counter[bytes] = Counter()
        self.draws: Counter[bytes] = Counter()
        self.busy = 0

    def answer(self, target: bytes, reply: Reply) -> None:
        is_up = self.fault is Fault.NONE
        if target == b"/healthz":
            return reply(OK if is_up else BUSY)
        self.attempts[target] += 1
        if is_up and self.busy < CAPACITY:
            self.busy += 1
            self.draws[target] += 1
            fails = self.entry.is_unlucky(self.restart.failure_share, target, self.draws[target])
            self.pool.loop.call_later(REPLY_SECONDS, self.finish, reply, BUSY if fails else OK)
        else:
            self.pool.loop.call_later(REFUSAL_SECONDS, reply, BUSY)

    def finish(self, reply: Reply, response: bytes) -> None:
        self.busy -= 1
        reply(response)


ROWS = {
    "restart": Row("Restart", "port closed for 5 s", Restart(5, is_closed=True).play, 10),
    "restart-503": Row("Restart with 503s", "answers 503 for 5 s", Restart(5).play, 10),
    "flaky-restart": Row("Flaky restart", "down 1 s; always fails 20%",
                         Restart(1, failure_share=0.2).play, 10),
}
