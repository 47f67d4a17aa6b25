"""What a request asks of the kernel, which is most of its cost: system calls and wake-ups."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial

import traffic
from load import Load, send
from processes import Server
from report import Row
from rounds import Bench

COUNT_CALLS = ["perf", "stat", "--field-separator=,", "--event=raw_syscalls:sys_enter"]


def wake_ups_under(load: Load, server: Server, seconds: int) -> float:
    before = server.wake_ups()
    replies = send(load, server.port, seconds)
    return (server.wake_ups() - before) / replies


def calls_under(load: Load, server: Server, seconds: int) -> float:
    """strace would slow the proxy so much that each of its waits would find more to do."""
    command = [*COUNT_CALLS, "--pid", ",".join(map(str, server.workers())), "--", "sh", "-c", "echo; cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          text=True) as perf:
        assert perf.stdout
        perf.stdout.readline()  # it is counting
        replies = send(load, server.port, seconds)
        return int(perf.communicate()[1].split(",")[0]) / replies


def kernel_work(bench: Bench) -> list[Row]:
    counts: dict[str, Callable[[Load, Server, int], float]] = {"Wake-ups": wake_ups_under}
    if subprocess.run([*COUNT_CALLS, "true"], capture_output=True).returncode == 0:
        counts["System calls"] = calls_under
    else:
        print("perf may not count system calls here; run as root for those rows", file=sys.stderr)
    kinds = (traffic.small_gets(bench.origin), traffic.from_http2_clients(bench.origin),
             traffic.on_new_connections(bench.origin), traffic.large_responses(bench.origin))
    return [Row(f"{name}: {kind.label}", "a request",
                bench.compare(bench.proxies, (kind.job, partial(count, kind.load)))[0])
            for name, count in counts.items() for kind in kinds]
