"""The rows in which one replica of three is sick. Half of the requests are POSTs that must not run twice."""

import asyncio
import itertools
from collections.abc import Callable, Sequence
from functools import partial

from callers import Call, Callers, get, post
from contenders import nginx_with
from processes import BenchError
from replicas import POST_MARK, SLOWDOWN, Fault, Pool
from scoreboard.entry import Entry, Row, Tally, Tuning, nginx_servers

RATE = 100
REPLY_SECONDS = 0.02
LATE = "150ms"  # well past a healthy reply, and well short of a slow one
WARM_UP_SECONDS = 3
CLIENT_TIMEOUT = 2
# Such replicas serve 40 a second each, so `RATE` takes all three.
FEW_WORKERS, LONG_REPLY_SECONDS = 4, 0.1
AWAY_SECONDS = 16

RESEND_READS = """
    option redispatch 1
    retry-on all-retryable-errors
    http-request disable-l7-retry if METH_POST"""
CHECK_SPEED = f"""
    balance leastconn
    option httpchk GET /healthz
    timeout check {LATE}
    default-server check inter 200ms fall 1"""


def beside_dead(addresses: Sequence[str]) -> Tuning:
    return Tuning(addresses, haproxy="option redispatch 1")


def beside_hung(addresses: Sequence[str]) -> Tuning:
    return Tuning(addresses,
                  nginx=nginx_with("least_conn;" + nginx_servers(addresses), f"proxy_read_timeout {LATE};"),
                  haproxy=f"timeout server {LATE}{CHECK_SPEED}{RESEND_READS}")


def beside_slow(addresses: Sequence[str]) -> Tuning:
    # Only a timeout takes a server out of nginx's rotation, and it would lose a POST, so those have none.
    nginx = nginx_with("least_conn;" + nginx_servers(addresses), f"""
        proxy_read_timeout {LATE};
        error_page 418 = @write;
        if ($request_method = POST) {{ return 418; }}""", "location @write { proxy_pass http://service; }")
    return Tuning(addresses, nginx=nginx, haproxy=CHECK_SPEED)


def beside_failing(addresses: Sequence[str]) -> Tuning:
    # It passes its check, so HAProxy takes it back after `rise` of them.
    return Tuning(
        addresses, nginx=nginx_with(nginx_servers(addresses), "proxy_next_upstream error timeout http_500;"),
        haproxy=f"default-server check rise 10 observe layer7 error-limit 1 on-error mark-down{RESEND_READS}")


def beside_returning(addresses: Sequence[str]) -> Tuning:
    return Tuning(addresses, {"eject": {"for": "100ms"}, "warm_up": "0s"},
                  nginx=nginx_with("least_conn;" + nginx_servers(addresses, "fail_timeout=1s")),
                  haproxy="balance leastconn\noption redispatch 1")


class Traffic:
    def __init__(self, entry: Entry, pool: Pool, port: int) -> None:
        self.entry, self.pool = entry, pool
        self.callers = Callers(port, CLIENT_TIMEOUT)
        self.numbers = itertools.count()

    def request(self) -> bytes:
        is_read = self.entry.draws.random() < 0.5
        return get("/orders") if is_read else post(f"/orders{POST_MARK}{next(self.numbers)}")

    async def send(self, rate: float, seconds: float) -> list[Call]:
        """Ends with nothing in flight, since no proxy could save a POST that a dying replica has."""
        calls = await self.callers.arrive(rate, seconds, self.request, self.entry.draws)
        await self.callers.finish()
        return calls

    async def count(self) -> Tally:
        for replica in self.pool.replicas:
            replica.reached_at.clear()
        calls = await self.send(RATE, self.entry.seconds)
        if repeated := self.pool.repeated_posts():
            raise BenchError(f"{repeated} POSTs ran twice")
        return Tally(calls, sum(len(replica.reached_at) for replica in self.pool.replicas))


async def start(pool: Pool) -> list[str]:
    for replica in pool.replicas:
        await replica.become(Fault.NONE)
    return [f"{replica.address}:{pool.port}" for replica in pool.replicas]


async def lasting(fault: Fault, tuning: Callable[[Sequence[str]], Tuning], entry: Entry) -> Tally:
    pool = Pool(3, REPLY_SECONDS, False, entry.options.seed)
    with entry.serving(tuning(await start(pool))) as port:
        traffic = Traffic(entry, pool, port)
        await traffic.send(RATE, WARM_UP_SECONDS)
        await entry.draws.choice(pool.replicas).become(fault)
        await asyncio.sleep(0.05)
        return await traffic.count()


async def returning(entry: Entry) -> Tally:
    pool = Pool(3, LONG_REPLY_SECONDS, False, entry.options.seed, FEW_WORKERS)
    with entry.serving(beside_returning(await start(pool))) as port:
        traffic, away = Traffic(entry, pool, port), entry.draws.choice(pool.replicas)
        await traffic.send(RATE / 2, WARM_UP_SECONDS)
        await away.become(Fault.DEAD)
        await asyncio.sleep(0.05)
        await traffic.send(RATE / 2, AWAY_SECONDS)
        await away.become(Fault.NONE)
        return await traffic.count()


def sick(title: str, detail: str, fault: Fault, tuning: Callable[[Sequence[str]], Tuning]) -> Row:
    return Row(title, f"1 of 3 {detail}", partial(lasting, fault, tuning), 25)


ROWS = {
    "dead": sick("Dead replica", "has its port closed", Fault.DEAD, beside_dead),
    "hangs": sick("Hung replica", "never answers", Fault.HANGS, beside_hung),
    "slow": sick("Slow replica", f"is {SLOWDOWN}× slower", Fault.SLOW, beside_slow),
    "fails": sick("Failing replica", "answers 500", Fault.ERRORS, beside_failing),
    "returns": Row("Returning replica", "is needed once it is back", returning, 10),
}
