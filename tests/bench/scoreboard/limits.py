"""The rows in which the upstream is asked for more than it can serve, or will."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from callers import Callers
from contenders import nginx_with
from limiters import Account, FixedWindow
from overload import even
from scoreboard.entry import Entry, Row, Tally, Tuning, nginx_servers
from services import Scripted
from wire import OK, Reply, listening, reserve_port

WORKERS, REPLY_SECONDS = 8, 0.1
CAPACITY = round(WORKERS / REPLY_SECONDS)
WORK = even(REPLY_SECONDS)
SLOTS = WORKERS + 2  # so that no worker waits for a round trip
QUEUE_WAIT = "100ms"  # a longer queue keeps the workers no busier
WARM_UP_SECONDS = 3
CLIENT_TIMEOUT, PATIENT_TIMEOUT = 1, 60
QUOTA = 20  # in each second
LIMITED = b"HTTP/1.1 429 Too Many Requests\r\nRetry-After: 1\r\nContent-Length: 0\r\n\r\n"


class Counted(Scripted):
    attempts = 0

    def __call__(self, target: bytes, reply: Reply) -> None:
        self.attempts += 1
        super().__call__(target, reply)


def shedding(limit: int | str, address: str) -> Tuning:
    # Only the commercial nginx has a queue, so this one lets a few requests queue in the service.
    return Tuning([address], {"concurrency": {"limit": limit, "max_wait": QUEUE_WAIT}},
                  nginx=nginx_with(nginx_servers([address], f"max_conns={WORKERS * 7 // 4}")),
                  haproxy=f"timeout queue {QUEUE_WAIT}\ndefault-server maxconn {SLOTS}")


def sharing(address: str) -> Tuning:
    """Nobody is told which caller floods. Those that limit a rate give each caller half of the capacity."""
    rate, burst = CAPACITY // 2, WORKERS
    nginx = nginx_with(nginx_servers([address]), f"limit_req zone=callers burst={burst} nodelay;",
                       http=f"limit_req_zone $http_x_api_key zone=callers:1m rate={rate}r/s;")
    return Tuning([address], {"rate_limit": {"rate": f"{rate}/s", "burst": burst, "max_wait": QUEUE_WAIT}},
                  nginx=nginx, haproxy=f"""
        stick-table type string size 1k expire 1m store http_req_rate(1s)
        http-request track-sc0 req.hdr(x-api-key)
        http-request set-priority-class sc_http_req_rate(0)
        timeout queue 500ms
        default-server maxconn {WORKERS}""")


def pacing(address: str) -> Tuning:
    # nginx keeps the same 2% below the quota as retry-proxy. HAProxy can pace only the connections that it
    # accepts, so each request must come on a new one.
    nginx = nginx_with(nginx_servers([address]), "limit_req zone=quota burst=10000;",
                       http=f"limit_req_zone $server_port zone=quota:1m rate={round(0.98 * 60 * QUOTA)}r/m;")
    return Tuning([address], {"rate_limit": f"{QUOTA}/s"}, nginx=nginx,
                  haproxy=f"rate-limit sessions {QUOTA - 2}\noption httpclose")


async def swamped(tuning: Callable[[str], Tuning], bystander_rate: float, entry: Entry) -> Tally:
    """One caller asks for twice the capacity. If there is a bystander, it is the bystander that counts."""
    def request(key: bytes) -> bytes:
        return WORK.request(entry.draws).replace(b"\r\n", b"\r\nX-Api-Key: %s\r\n" % key, 1)

    reserved = reserve_port()
    service = Counted(reserved.getsockname()[1], WORKERS)
    async with listening(reserved, service):
        with entry.serving(tuning(f"127.0.0.1:{service.port}")) as port:
            callers = Callers(port, CLIENT_TIMEOUT)
            await callers.arrive(CAPACITY / 4, WARM_UP_SECONDS, partial(request, b"noisy"), entry.draws)
            await callers.finish()
            service.attempts = 0
            rate = 2 * CAPACITY + bystander_rate
            calls = await callers.arrive(
                rate, entry.seconds,
                lambda: request(b"quiet" if entry.draws.random() < bystander_rate / rate else b"noisy"),
                entry.draws)
            await callers.finish()
    noisy, quiet = ([call for call in calls if key in call.request] for key in (b"noisy", b"quiet"))
    return Tally(quiet, service.attempts, noisy) if bystander_rate else Tally(noisy, service.attempts)


async def over_quota(entry: Entry) -> Tally:
    account = Account([FixedWindow(QUOTA, 1, entry.draws.random())])
    seen: list[float] = []

    def answer(target: bytes, reply: Reply) -> None:
        seen.append(time.monotonic())
        if account.admit(seen[-1] - seen[0], [1]):
            return reply(LIMITED)
        asyncio.get_running_loop().call_later(float(target.split(b"?")[1]), reply, OK)

    reserved = reserve_port()
    async with listening(reserved, answer):
        with entry.serving(pacing(f"127.0.0.1:{reserved.getsockname()[1]}")) as port:
            callers = Callers(port, PATIENT_TIMEOUT)
            calls = await callers.arrive(2 * QUOTA, entry.seconds, partial(WORK.request, entry.draws),
                                         entry.draws)
            await callers.finish()
    return Tally(calls, len(seen))


ROWS = {
    "overload": Row("Overload", "twice the capacity", partial(swamped, partial(shedding, SLOTS), 0), 25),
    "overload-auto": Row("Overload, on auto", "only peers know its size",
                         partial(swamped, partial(shedding, "auto"), 0), 25),
    "quota": Row("Quota", f"a batch at twice {QUOTA} a second", over_quota, 10),
    "neighbour": Row("Noisy neighbour", "a bystander beside a flood",
                     partial(swamped, sharing, CAPACITY / 4), 25),
}
