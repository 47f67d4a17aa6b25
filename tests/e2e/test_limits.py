"""Limits on heads, time and connections: just under, just over, far over. Bodies are in test_replay.py."""
import select
import time
from contextlib import suppress

import pytest

from support.proxy import NO_QUARANTINE
from support.stream import KIB, MIB, Broken
from support.upstream import raw, reply
from support.waiting import Stopwatch, at_least, eventually, in_background

REQUEST = b"GET / HTTP/1.1\r\nHost: a\r\n"
RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"

head_limits = pytest.mark.parametrize(
    "limits, size",
    [({}, 64 * KIB), ({"header_size": "2KiB"}, 2 * KIB), ({"header_size": "256KiB"}, 256 * KIB)],
    ids=str,
)


def head_of(size, start):
    return (start + b"X-Padding: ").ljust(size - 4, b"a") + b"\r\n\r\n"


def flood(connection, start, filler):
    """Sends up to 256 MiB."""
    with suppress(Broken):
        connection.write(start)
        for _ in range(256):
            connection.write(filler * (MIB // len(filler)))


@head_limits
def test_a_request_head_may_fill_header_size(serve, upstream, limits, size):
    server = upstream()
    proxy = serve(server, limits=limits)
    statuses = [proxy.send_raw(head_of(size + extra, REQUEST)).whole().status for extra in (-1, 0, 1)]
    assert (statuses, len(server.calls)) == ([200, 200, 431], 2)


@head_limits
def test_a_response_head_may_fill_header_size(serve, upstream, limits, size):
    server = upstream(*(raw(head_of(size + extra, RESPONSE)) for extra in (-1, 0, 1)))
    proxy = serve(server, limits=limits)
    assert [proxy.get().status for _ in range(3)] == [200, 200, 502]


def test_http2_header_lists_have_the_same_limit(pair):
    def padding(size):
        return {f"x-padding-{number}": "a" * KIB for number in range(size // KIB)}

    proxy, _ = pair("h2", "h2", reply(headers=padding(56 * KIB)), reply(headers=padding(65 * KIB)))
    client = proxy.connect()
    assert [client.get("/", padding(size * KIB)).status for size in (56, 65, 1)] == [200, 431, 502]


@pytest.mark.parametrize(
    "start, filler, statuses",
    [
        (b"GET /", b"a", [414, 431]),
        (REQUEST + b"X: ", b"a", [431]),
        (REQUEST, b"X: a\r\n", [431]),
        (b"", b"\r\n", [400, 431]),
        (REQUEST + CHUNKED + b"1;", b"a", [400, 431]),
        (REQUEST + CHUNKED + b"0\r\n", b"X: a\r\n", [400, 431]),
    ],
    ids=["target", "one header", "many headers", "blank lines", "chunk extension", "trailers"],
)
def test_a_request_far_over_the_limit_is_refused_in_little_memory(serve, upstream, start, filler, statuses):
    proxy = serve(upstream(), env=NO_QUARANTINE)
    proxy.get()
    before, client = proxy.peak_memory(), proxy.connect()
    in_background(flood, client, start, filler)
    assert client.new_stream().whole().status in statuses
    assert proxy.peak_memory() - before < 16 * MIB


@pytest.mark.parametrize(
    "start, filler",
    [
        (b"HTTP/1.1 200 ", b"a"),
        (RESPONSE, b"X: a\r\n"),
        (b"HTTP/1.1 200 OK\r\n" + CHUNKED + b"1;", b"a"),
        (b"HTTP/1.1 200 OK\r\n" + CHUNKED + b"0\r\n", b"X: a\r\n"),
    ],
    ids=["reason", "many headers", "chunk extension", "trailers"],
)
def test_a_response_far_over_the_limit_is_refused_in_little_memory(serve, upstream, start, filler):
    proxy = serve(upstream(200, lambda call: flood(call.connection, start, filler)), env=NO_QUARANTINE)
    proxy.get()
    before, response = proxy.peak_memory(), proxy.send()
    if CHUNKED in start and response.head().status == 200:
        response.until_broken()
    else:
        assert response.whole().status == 502
    assert proxy.peak_memory() - before < 16 * MIB


def test_a_head_may_take_its_time_within_header_timeout(serve, upstream):
    response = serve(upstream(reply(after=2)), limits={"header_timeout": "2s"}).send_raw(REQUEST)
    time.sleep(0.3)
    response.connection.write(b"\r\n")
    assert response.whole().status == 200


def test_a_trickle_does_not_put_off_header_timeout(serve, upstream):
    proxy = serve(upstream(), limits={"header_timeout": "400ms"})
    watch = Stopwatch()
    response = proxy.send_raw(REQUEST + b"X: ")
    while not select.select([response.connection.socket], [], [], 0.05)[0]:
        assert watch.seconds < 10
        response.connection.write(b"a")
    assert (response.whole().status, response.wait_closed()) == (408, b"")
    assert watch.seconds >= at_least(0.4)


def test_a_tls_handshake_must_end_within_header_timeout(pair):
    proxy, _ = pair("h1-tls", "h1", limits={"header_timeout": "200ms"})
    proxy.authority = None
    assert proxy.send_raw(b"\x16\x03").wait_closed() == b""


@pytest.mark.parametrize("side", ["h1", "h2"])
def test_a_client_is_closed_after_client_idle_but_not_while_it_waits(pair, side):
    proxy, _ = pair(side, "h1", reply(after=1.2), 200, limits={"client_idle": "1s"})
    client = proxy.connect()
    assert client.get().status == 200
    time.sleep(0.1)
    watch = Stopwatch()
    assert client.get().status == 200
    assert not client.wait_closed()
    assert watch.seconds >= at_least(1)


def test_an_upload_that_stalls_is_ended_by_the_idle_timeout(serve, upstream):
    server = upstream()
    stream = serve(server, timeouts={"idle": "200ms"}).connect().open("PUT", "/", {"Content-Length": 10})
    stream.send(b"half")
    assert (stream.whole().status, len(server.calls)) == (408, 1)


def test_a_client_that_stops_reading_is_ended_by_the_idle_timeout(serve, upstream):
    def endless(call):
        call.start(200)
        while True:
            call.send(bytes(MIB))

    server = upstream(endless)
    response = serve(server, timeouts={"idle": "200ms"}).send()
    eventually(lambda: server.calls and server.calls[0].connection.closed, "the attempt to be cut")
    response.until_broken()


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("excess", [1, 200])
def test_accepting_pauses_at_the_connection_limit(serve, upstream, workers, excess):
    server = upstream()
    proxy = serve(server, workers=workers, limits={"connections": 4})
    served = [proxy.send().whole() for _ in range(4)]
    queued = [proxy.send() for _ in range(excess)]
    time.sleep(0.2)
    assert (len(server.calls), proxy.metric("client_connections")) == (4, 4)
    served[0].connection.close()
    for response in queued:
        assert response.whole().status == 200
        response.connection.close()
