"""Load from wrk and h2load, with every reply checked."""

import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from origin import SMALL
from processes import BenchError

PATH = "/api/v1/orders/12345?expand=items"
HEADERS = (
    "User-Agent: orders-service/2.14.0 (linux; x86_64)",
    "Accept: application/json",
    "Accept-Encoding: gzip, deflate",
    "Authorization: Bearer " + "0123456789abcdef" * 8,
    "X-Request-Id: 0f8fad5b-d9cb-469f-a165-70867728950e",
)
TRACEPARENT = "traceparent: 00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"


@dataclass(frozen=True)
class Load:
    path: str = PATH
    headers: tuple[str, ...] = ()
    request_size: int = 0
    reply_size: int = SMALL
    in_flight: int = 64
    http2: bool = False
    is_sampled: bool = True  # by the client; if not, it sends no traceparent


SLICE_SECONDS = 0.05
ONE_AT_A_TIME = ThreadPoolExecutor(max_workers=1)


def run_for_a_slice(tool: subprocess.Popen[str]) -> None:
    tool.send_signal(signal.SIGCONT)
    time.sleep(SLICE_SECONDS)
    tool.send_signal(signal.SIGSTOP)


def run_tool(command: list[str], load: Load, port: int, *script_arguments: str) -> str:
    trace = (TRACEPARENT,) if load.is_sampled else ()
    headers = [word for header in HEADERS + trace + load.headers for word in ("-H", header)]
    command = [*command, *headers, f"http://127.0.0.1:{port}{load.path}", *script_arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as tool:
        try:
            # A shared machine's speed changes from one second to the next, so loads take short turns.
            tool.send_signal(signal.SIGSTOP)
            while tool.poll() is None:
                ONE_AT_A_TIME.submit(run_for_a_slice, tool).result()
        finally:
            tool.kill()
        output = tool.communicate()[0]
    if tool.returncode != 0:
        raise BenchError(f"{command[0]} failed with status {tool.returncode}:\n{output}")
    return output


def run_wrk(load: Load, port: int, seconds: int) -> tuple[int, int]:
    """Returns the number of replies and their median latency in microseconds."""
    script = Path(__file__).with_name("check_replies.lua")
    output = run_tool(["wrk", "-t1", f"-c{load.in_flight}", f"-d{seconds}", "--timeout=10", f"-s{script}"],
                      load, port, str(load.reply_size), str(load.request_size))
    replies, bad, median = map(int, output.splitlines()[-1].split())
    if bad or not replies:
        raise BenchError(f"{bad} of {replies} replies were not a whole 200:\n{output}")
    return replies, median


def run_h2load(load: Load, port: int, seconds: int) -> int:
    streams = 8
    command = ["h2load", f"-c{load.in_flight // streams}", f"-m{streams}", f"-D{seconds}"]
    output = run_tool(command, load, port)
    counts = re.search(r"(\d+) succeeded, 0 failed, 0 errored, 0 timeout.*"
                       r" 0 3xx, 0 4xx, 0 5xx.*\((\d+)\) data", output, re.DOTALL)
    replies, data = map(int, counts.groups()) if counts else (0, 0)
    # The bytes of the streams that were open when the time ran out count too.
    if not replies or not 0 <= data - replies * load.reply_size <= load.in_flight * load.reply_size:
        raise BenchError(f"not every reply was a whole 200:\n{output}")
    return replies


def send(load: Load, port: int, seconds: int) -> int:
    """Returns the number of replies."""
    return run_h2load(load, port, seconds) if load.http2 else run_wrk(load, port, seconds)[0]
