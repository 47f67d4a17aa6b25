"""Measures retry-proxy beside nginx and HAProxy, on loopback, and prints a Markdown table."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import first_content
import footprint
import hedging
import kernel_work
import speed
import traffic
from command_line import make_parser, positive, run
from origin import running_origin
from proxies import HAPROXY, NGINX, ours
from report import Row, describe_machine, print_head, print_line, ratio, spread
from rounds import Bench

MEASURES: dict[str, Callable[[Bench], list[Row]]] = {
    "get": speed.cpu_of(traffic.small_gets),
    "post": speed.cpu_of(traffic.posts),
    "tls": speed.cpu_of(traffic.to_tls_upstream),
    "http2": speed.cpu_of(traffic.from_http2_clients),
    "connect": speed.cpu_of(traffic.on_new_connections),
    "large": speed.cpu_of(traffic.large_responses),
    "large-non-root": speed.cpu_of(partial(traffic.large_responses, non_root=True)),
    "protections": speed.cpu_of(traffic.with_every_protection),
    "kernel": kernel_work.kernel_work,
    "latency": speed.latency,
    "routes": speed.routes,
    "endpoints": speed.endpoints,
    "pacing": speed.pacing,
    "tracing": speed.tracing,
    "retries": speed.retries,
    "workers": speed.workers,
    "connections": speed.connections,
    "start": footprint.start,
    "idle": footprint.idle,
    "backoff": footprint.backoff,
    "hold": footprint.hold,
    "queued": footprint.queued,
    "hedge": hedging.hedge,
    "stream": first_content.stream,
}


def main() -> None:
    parser = make_parser(__doc__, "measure", MEASURES, rounds=5)
    parser.add_argument("--seconds", type=positive, default=2, help="of load in each round (default: 2)")
    parser.add_argument("--baseline", type=Path, help="another build of retry-proxy, to measure beside it")
    parser.add_argument("--no-peers", action="store_true", help="leave out nginx and HAProxy")
    options = parser.parse_intermixed_args()

    proxies = [ours(options.binary)]
    proxies += [ours(options.baseline, "baseline")] if options.baseline else []
    proxies += [] if options.no_peers else [NGINX, HAPROXY]
    rows = []
    try:
        with running_origin() as origin:
            for name in options.names:
                print(f"measuring {name}", file=sys.stderr)
                rows += MEASURES[name](Bench(origin, proxies, options.rounds, options.seconds))
    finally:  # a measure that fails does not cost the figures of those before it
        print(f"\nMedian (lowest–highest) of {options.rounds} × {options.seconds} s. {describe_machine()}.\n")
        print_head(["measure", *(proxy.name for proxy in proxies), "ratio"])
        for row in rows:
            figures = [spread(row.samples.get(proxy.name)) for proxy in proxies]
            print_line([f"{row.label} ({row.unit})", *figures, ratio(row)])


if __name__ == "__main__":
    run(main)
