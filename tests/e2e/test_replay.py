"""Request bodies are recorded as they are forwarded, and resent exactly."""
import os
import resource
from pathlib import Path

import pytest

from support.stream import KIB, MIB, payload
from support.upstream import Gate, echo
from support.waiting import eventually

either_framing = pytest.mark.parametrize("chunked", [False, True], ids=["length", "chunked"])


@either_framing
@pytest.mark.parametrize("size", [100 * KIB, 3 * MIB])
def test_each_attempt_sends_the_same_bytes(serve, upstream, size, chunked):
    def fails_half_way(call):
        call.read_up_to(size // 2)
        call.respond(503, b"busy", {"Connection": "close"})
        call.wait_closed()

    body = payload(size)
    server = upstream(fails_half_way, 503, 200)
    proxy = serve({"url": server.url, "headers": {"X-Token": "t"}})
    response = proxy.connect().open("PUT", "/", {} if chunked else {"Content-Length": size})
    response.send(body[: size // 2])
    server.wait_for_calls(2)
    response.send(body[size // 2:])
    response.end()
    assert response.whole().verdict == (200, 3, None)

    first, second, third = server.calls
    assert (first.body, second.body, third.body) == (body[: size // 2], body, body)
    assert [call.headers.get("x-retry-attempt") for call in server.calls] == [None, "2", "3"]
    for call in server.calls:
        assert call.headers.without("x-retry-attempt") == first.headers
        assert [len(call.headers.all(name)) for name in ("via", "x-forwarded-for", "x-token")] == [1, 1, 1]


@either_framing
@pytest.mark.parametrize("limit", [10 * KIB, 1 * MIB])
def test_a_body_past_the_limit_goes_through_whole_and_once(serve, upstream, limit, chunked):
    server = upstream(503)
    proxy = serve(server, {"attempts": 2}, limits={"replay_body": limit})
    for size, attempts, stop in [
        (limit - 1, 2, "attempts"),
        (limit, 2, "attempts"),
        (limit + 1, 1, "body_too_large"),
        (limit * 20, 1, "body_too_large"),
    ]:
        server.calls.clear()
        body = payload(size)
        assert proxy.request("PUT", body=body, chunked=chunked).verdict == (503, attempts, stop)
        assert [call.body == body for call in server.calls] == [True] * attempts


def test_the_default_limit_is_64_mib(serve, upstream):
    proxy = serve(upstream(503), {"attempts": 2})
    assert proxy.request("PUT", body=bytes(64 * MIB)).verdict == (503, 2, "attempts")
    assert proxy.request("PUT", body=bytes(64 * MIB + 1)).verdict == (503, 1, "body_too_large")


@either_framing
def test_a_failed_connect_is_retried_even_for_a_body_past_the_limit(serve, upstream, chunked):
    body = payload(10 * KIB + 1)
    server = upstream(echo, up=False)
    proxy = serve(
        server,
        {"attempts": 1000, "backoff": "fixed", "initial_delay": "30ms"},
        limits={"replay_body": "10KiB"},
    )
    response = proxy.send("POST", body=body, chunked=chunked)
    proxy.wait_for_metric("waiting_requests", 1)
    server.start()
    assert (response.whole().status, response.body, len(server.calls)) == (200, body, 1)


def held_upload(proxy, server, size):
    """A PUT that the upstream has read whole."""
    response = proxy.send("PUT", body=payload(size))
    eventually(lambda: server.calls and server.calls[-1].complete and len(server.calls[-1].body) == size)
    return response


def failing_later(gate):
    return lambda call: gate.then(503)(call.whole())


@pytest.mark.parametrize(
    "size, limits, files",
    [
        (256 * KIB, {}, 0),
        (256 * KIB + 1, {}, 1),
        (30 * KIB, {"replay_memory": "64KiB"}, 0),
        (64 * KIB + 1, {"replay_memory": "64KiB"}, 1),
    ],
    ids=str,
)
def test_a_body_spills_to_an_unlinked_file_that_goes_with_the_request(serve, upstream, size, limits, files):
    gate = Gate()
    server = upstream(failing_later(gate), echo)
    proxy = serve(server, limits=limits)
    response = held_upload(proxy, server, size)
    assert (proxy.metric("replay_bytes", store="disk") > 0) == (files > 0)
    eventually(lambda: len(proxy.spill_files()) == files and not any(proxy.spill_folder.iterdir()))
    gate.set()
    assert response.whole().body == payload(size)
    eventually(lambda: not proxy.spill_files(), "the file to be closed")
    proxy.wait_for_metric("replay_bytes", 0)


def descriptors(proxy):
    return list(Path(f"/proc/{proxy.process.pid}/fd").iterdir())


def test_all_bodies_share_one_file_whose_space_is_given_back(serve, upstream):
    def space_used():
        paths = [path for path in descriptors(proxy) if os.path.realpath(path) in proxy.spill_files()]
        return sum(path.stat().st_blocks * 512 for path in paths)

    first, rest = Gate(), Gate()
    server = upstream(failing_later(first), *[failing_later(rest)] * 19, echo)
    proxy = serve(server, limits={"replay_memory": 0}, workers=2)
    holder = held_upload(proxy, server, 100 * KIB)
    bodies = [payload(300 * KIB, seed) for seed in range(19)]
    responses = [proxy.send("PUT", body=body) for body in bodies]
    server.wait_for_calls(20)
    eventually(lambda: space_used() >= 5800 * KIB, "the bodies to be written")
    assert len(proxy.spill_files()) == 1
    rest.set()
    assert [response.whole().body for response in responses] == bodies
    eventually(lambda: space_used() < 200 * KIB, "the space to be given back")
    first.set()
    assert holder.whole().body == payload(100 * KIB)


def test_a_body_spills_although_no_descriptor_is_left(serve, upstream):
    server = upstream(200, 503, echo, 503, echo)
    proxy = serve({"url": server.url, "idle_timeout": "1m"})
    client = proxy.connect()
    client.get()
    taken = {int(path.name) for path in descriptors(proxy)}
    first_free = min(set(range(len(taken) + 1)) - taken)
    limits = resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE, (first_free, limits[1]))
    try:
        for _ in range(2):
            response = client.request("PUT", body=payload(3 * MIB))
            assert (response.verdict, response.body) == ((200, 2, None), payload(3 * MIB))
    finally:
        resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE, limits)


def test_the_disk_limit_is_shared_by_all_requests_and_given_back(serve, upstream):
    gate = Gate()
    server = upstream(failing_later(gate), 503)
    proxy = serve(server, {"attempts": 2}, limits={"replay_disk": "2MiB"})
    holder = held_upload(proxy, server, MIB + 512 * KIB)
    assert proxy.request("PUT", body=payload(MIB)).verdict == (503, 1, "body_too_large")
    assert server.calls[-1].body == payload(MIB)
    gate.set()
    assert holder.whole().verdict == (503, 2, "attempts")
    proxy.wait_for_metric("replay_bytes", 0)
    assert proxy.request("PUT", body=payload(2 * MIB - 1)).verdict == (503, 2, "attempts")
    assert proxy.request("PUT", body=payload(3 * MIB)).verdict == (503, 1, "body_too_large")
