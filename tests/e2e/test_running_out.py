"""Shortages: healthy requests are served throughout, or as soon as the shortage ends."""
import os
import resource
import socket
import time

import psutil
import pytest

from support.programs import run
from support.stream import KIB, MIB, payload
from support.upstream import by_path, echo
from support.waiting import eventually


def test_the_soft_descriptor_limit_is_raised_to_the_hard_one(serve, upstream):
    proxy = serve(upstream(), process={"wrapper": ["prlimit", "--nofile=64:512"]})
    assert resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE) == (512, 512)


def test_a_crowd_larger_than_the_descriptor_limit_is_served_in_turn(serve, nginx):
    proxy = serve(nginx, {"attempts": 1}, process={"wrapper": ["prlimit", "--nofile=128"]})
    for response in [proxy.send() for _ in range(400)]:
        assert response.whole().status == 200
        response.connection.close()


def test_with_no_descriptor_left_it_waits_without_spinning_and_recovers(serve, upstream):
    """UBSan's vptr check must be off: it needs a descriptor, and without one calls every object invalid."""
    proxy = serve({"url": upstream().url, "idle_timeout": "1m"})
    established = proxy.connect()
    established.get()
    process = psutil.Process(proxy.process.pid)
    limits = process.rlimit(resource.RLIMIT_NOFILE)
    process.rlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    try:
        queued, cpu_before = proxy.send(), sum(process.cpu_times()[:2])
        time.sleep(1)
        assert sum(process.cpu_times()[:2]) - cpu_before < 0.2
        assert established.get().status == 200
    finally:
        process.rlimit(resource.RLIMIT_NOFILE, limits)
    assert queued.whole().status == 200


@pytest.mark.parametrize(
    "shortage",
    [
        {"env": {"TMPDIR": "absent"}},
        {"env": {"TMPDIR": os.devnull}},
        {"process": {"wrapper": ["prlimit", f"--fsize={MIB}"]}},
    ],
    ids=["missing", "not a folder", "full"],
)
def test_with_nowhere_to_spill_a_large_body_goes_through_whole_and_once(serve, upstream, shortage):
    server = upstream(503, 503, echo)
    proxy = serve(server, **shortage)
    assert proxy.request("PUT", body=payload(4 * MIB)).verdict == (503, 1, "body_too_large")
    assert server.calls[0].body == payload(4 * MIB)
    assert proxy.request("PUT", body=payload(100 * KIB)).verdict == (200, 2, None)


@pytest.fixture
def logging_to_a_pipe(serve, nginx):
    """A proxy, and the reading end of its standard output."""
    reading, writing = os.pipe()
    with open(reading, "rb") as reader:
        with open(writing, "wb") as writer:
            proxy = serve(nginx, process={"stdout": writer})
        yield proxy, reader


def test_a_stalled_log_reader_stalls_neither_traffic_nor_the_exit(logging_to_a_pipe):
    proxy, _ = logging_to_a_pipe

    def serves_until_lines_are_dropped():
        assert "2000 2xx" in run("h2load", "--h1", "-n", 2000, "-c", 8, f"{proxy.url}/{'a' * 2000}").stdout
        return proxy.metric("log_dropped_lines_total") > 0

    eventually(serves_until_lines_are_dropped, "the log's queue to overflow", patience=90)
    proxy.process.terminate()
    assert proxy.wait_for_exit() == 0


def test_a_closed_log_pipe_does_no_harm(logging_to_a_pipe):
    proxy, reader = logging_to_a_pipe
    reader.close()
    assert [proxy.get().status for _ in range(50)] == [200] * 50


@pytest.fixture
def crowd():
    """How many slow clients to use: 10,000 if the descriptor limit allows the proxy two for each."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    yield min(10_000, limits[1] // 2 - 500)
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_crowd_that_sends_a_byte_at_a_time_starves_nobody(serve, nginx, crowd):
    proxy = serve(nginx, limits={"header_timeout": "2m"})
    slow = [proxy.connect() for _ in range(crowd)]
    for byte in b"GET":
        for client in slow:
            client.write(bytes([byte]))
        assert proxy.get().status == 200
    proxy.wait_for_metric("client_connections", crowd)
    slow[0].write(b" / HTTP/1.1\r\nHost: a\r\n\r\n")
    assert slow[0].new_stream().whole().status == 200


def most_bytes_queued_for(clients):
    """The most that the kernel holds for one of them, on the proxy's side."""
    ports = {(client.socket.getpeername()[1], client.socket.getsockname()[1]) for client in clients}
    with open("/proc/net/tcp") as table:
        rows = [line.split() for line in table][1:]
    return max(int(row[4][:8], 16) for row in rows if (int(row[1][-4:], 16), int(row[2][-4:], 16)) in ports)


@pytest.mark.parametrize(
    "headers, most_queued",
    [({"Content-Length": 16 * MIB}, 2 * MIB), ({}, 256 * KIB)],
    ids=["spliced", "copied"],
)
def test_clients_that_read_a_byte_at_a_time_starve_nobody(serve, upstream, headers, most_queued):
    block = bytes(MIB)

    def large(call):
        call.start(200, headers)
        for _ in range(16):
            call.send(block)

    proxy = serve(upstream(by_path({"/large": large, "/": 200})))
    slow = [proxy.connect() for _ in range(100)]
    for client in slow:
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * KIB)
        client.send("GET", "/large")
    for byte in b"HTTP":
        assert {client.read(1) for client in slow} == {bytes([byte])}
        assert proxy.get().status == 200
    assert most_bytes_queued_for(slow) < most_queued
