"""Sends mixed traffic through a build that records a profile, from which the compiler tunes the next."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import traffic
from load import Load, send
from origin import Origin, running_origin
from proxies import Job, ours
from traffic import Traffic


def lessons(origin: Origin) -> Iterator[Traffic]:
    """Code that no lesson reaches is compiled to be small, not fast."""
    plain, posts, tls = Job(origin.port), traffic.posts(origin), traffic.to_tls_upstream(origin)
    large, protected = traffic.large_responses(origin), traffic.with_every_protection(origin)
    yield from (traffic.small_gets(origin), posts, tls, large, protected)
    yield from (traffic.from_http2_clients(origin), traffic.on_new_connections(origin))
    yield replace(protected, load=Load("/metered"))
    yield replace(posts, job=protected.job)
    yield Traffic("chunks", plain, Load("/chunked"))
    yield Traffic("large over TLS", tls.job, large.load)
    yield Traffic("large over HTTP/2", plain, replace(large.load, http2=True))
    upstream = {"url": f"http://127.0.0.1:{origin.http2_port}", "http2": True}
    yield Traffic("HTTP/2 upstream", replace(plain, settings={"upstream": upstream}), Load(http2=True))
    busy = {"retry_config": {"attempts": 12, "backoff": "fixed", "initial_delay": "1ms"},
            "routes": [{"match": {"prefix": prefix}} for prefix in ("/api", "/flaky")],
            "log": {"access": "all"}, "tracing": {"endpoint": f"http://127.0.0.1:{origin.port}"}}
    yield Traffic("retries, logs and spans", replace(plain, settings=busy), Load("/flaky"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    proxy = ours(parser.parse_args().binary)
    with running_origin() as origin:
        for lesson in lessons(origin):
            with proxy.serving(lesson.job) as server:
                send(lesson.load, server.port, 1)


if __name__ == "__main__":
    main()
