"""Rate-limited APIs: a scripted one, express-rate-limit and nginx's limit_req."""

import asyncio
import json
import math
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from email.utils import formatdate
from pathlib import Path

from node_programs import node_program
from origin import ECHO_MODULE
from processes import CORES, Launch, serving
from proxies import nginx_command
from quota_headers import FAMILIES, Headers, Reading
from quota_terms import Provider
from wire import Reply, listening, reserve_port, reserve_shared_port

MADE = '{"id": "made"}'
REFUSAL = '{"error": {"code": "rate_limit_exceeded", "message": "Rate limit reached"}}'


@dataclass(frozen=True)
class Api:
    port: int
    # The time and status of each request. It is whole once the API has stopped.
    seen: list[tuple[float, int]] = field(default_factory=list)


def response(status: str, headers: Headers, body: str) -> bytes:
    headers = {"Date": formatdate(usegmt=True), "Content-Type": "application/json",
               "Content-Length": len(body), **headers}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status}\r\n{lines}\r\n{body}".encode()


@asynccontextmanager
async def scripted(provider: Provider) -> AsyncIterator[Api]:
    """Its headers tell of the moment of admission, and it refuses at once."""
    reserved, account, family = reserve_port(), provider.new_account(), FAMILIES[provider.headers]
    api, loop = Api(reserved.getsockname()[1]), asyncio.get_running_loop()

    def answer(target: bytes, reply: Reply) -> None:
        now = time.time()
        wait = account.admit(now - api.seen[0][0] if api.seen else 0,
                             provider.costs(int(target.rpartition(b"call=")[2])))
        api.seen.append((now, 429 if wait else 200))
        headers = family.report([
            Reading(unit, each.limit, max(0, math.floor(each.remaining(account.now) + 1e-9)),
                    each.reset_in(account.now), each.window)
            for unit, each in zip(("requests", "tokens"), account.limiters)])
        if wait:
            reply(response("429 Too Many Requests", {**headers, **family.hint(wait)}, REFUSAL))
        else:
            loop.call_later(provider.terms.reply_seconds, lambda: reply(response("200 OK", headers, MADE)))

    async with listening(reserved, answer):
        yield api


@asynccontextmanager
async def express(provider: Provider) -> AsyncIterator[Api]:
    terms = provider.terms
    async with node_program("support/limited_express.js", provider.headers, terms.limit, 1000 * terms.window,
                            1000 * terms.reply_seconds, is_busy=terms.is_plain) as program:
        api = Api(int(await program.line()))
        yield api
        program.end_input()
        api.seen.extend((at, status) for at, status in json.loads(await program.line()))


@asynccontextmanager
async def nginx(provider: Provider) -> AsyncIterator[Api]:
    terms = provider.terms
    with reserve_shared_port() as reserved, tempfile.TemporaryDirectory(prefix="retry-proxy-bench-") as name:
        api, folder = Api(reserved.getsockname()[1]), Path(name)
        burst = f"burst={terms.limit} nodelay" if provider.limiter == "nginx-burst" else ""
        # `return` would answer before limit_req has its turn.
        http = f"""
            limit_req_zone $http_authorization zone=quota:1m rate={terms.rate}r/s;
            log_format brief '$msec $request_time $status';
            server {{
                listen 127.0.0.1:{api.port} backlog=4096;
                access_log access.log brief;
                default_type application/json;
                limit_req zone=quota {burst};
                limit_req_status 429;
                location / {{ echo_read_request_body; echo_sleep {terms.reply_seconds:.3f}; echo '{MADE}'; }}
            }}"""
        command = nginx_command(folder, http, 1024 + 2 * terms.callers, main=f"load_module {ECHO_MODULE};")
        with serving(Launch(command, api.port), folder, CORES):
            yield api
        for ended, took, status in map(str.split, (folder / "access.log").read_text().splitlines()):
            api.seen.append((float(ended) - float(took), int(status)))


@dataclass(frozen=True)
class Kind:
    run: Callable[[Provider], AbstractAsyncContextManager[Api]]
    headers: Sequence[str]  # the families that it can send
    usual: str


KINDS = {
    "fixed": Kind(scripted, list(FAMILIES), "draft-8"),
    "sliding": Kind(scripted, list(FAMILIES), "legacy"),
    "bucket": Kind(scripted, list(FAMILIES), "openai"),
    "express": Kind(express, ["legacy", "draft-6", "draft-7", "draft-8"], "draft-8"),
    "nginx": Kind(nginx, ["none"], "none"),
    "nginx-burst": Kind(nginx, ["none"], "none"),
}
SCRIPTED = [name for name, kind in KINDS.items() if kind.run is scripted]
