"""A store, and the proxies that share it."""

import asyncio
import io
import json
import os
import shutil
import signal
import socket
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, redirect_stderr
from http.client import HTTPConnection
from pathlib import Path

from contenders import Refused, ours_with
from processes import CORES, BenchError, Launch, Server, serving
from side_by_side import Stage
from wire import reserve_shared_port


@contextmanager
def running_store() -> Iterator[Server]:
    """Its port stays reserved, so that the proxies reach nobody else once it has been killed."""
    program = shutil.which("valkey-server") or "redis-server"
    with reserve_shared_port() as reserved, tempfile.TemporaryDirectory(prefix="retry-proxy-bench-") as name:
        port = reserved.getsockname()[1]
        command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        with serving(Launch(command, port), Path(name), CORES) as store:
            try:
                yield store
            finally:
                os.kill(store.pid, signal.SIGCONT)  # a stopped one would not hear that it is to end


def store_info(store: Server) -> dict[str, str]:
    with socket.create_connection(("127.0.0.1", store.port), 10) as link, link.makefile("rb") as replies:
        link.sendall(b"INFO\r\n")
        lines = replies.read(int(replies.readline()[1:])).decode().splitlines()
    return {name: value for name, _, value in (line.partition(":") for line in lines)}


def fleet_settings(store: Server) -> dict[str, object]:
    return {"fleet": {"url": f"redis://127.0.0.1:{store.port}", "name": "bench"}}


def members(proxy: Server) -> int:
    with closing(HTTPConnection("127.0.0.1", proxy.admin_port, timeout=10)) as admin:
        try:
            admin.request("GET", "/status")
        except ConnectionRefusedError:  # the admin port opens after the other
            return 0
        return int((json.load(admin.getresponse()).get("fleet") or {}).get("members") or 0)


async def wait_for_members(proxies: Sequence[Server]) -> None:
    deadline = time.monotonic() + 30
    for proxy in proxies:
        while (seen := members(proxy)) != len(proxies):
            if time.monotonic() > deadline:
                raise BenchError(f"a proxy sees {seen} of the fleet's {len(proxies)} members")
            await asyncio.sleep(0.1)


@contextmanager
def running_proxies(stage: Stage, binary: Path, count: int, workers: int, upstream: object,
                    settings: Mapping[str, object]) -> Iterator[list[Server]]:
    """Enters once the whole wave's proxies are up, and a moment apart from its other plays."""
    proxy = ours_with(binary, upstream, settings=settings)
    stage.wait_for_every_service()
    with ExitStack() as stack:
        try:
            with redirect_stderr(io.StringIO()):  # hundreds of process ids would help nobody
                proxies = [stack.enter_context(stage.serving(proxy, workers)) for _ in range(count)]
        except Refused:
            stage.wait_for_every_service()
            raise
        time.sleep(0.23 * stage.wait_for_every_service())
        yield proxies
