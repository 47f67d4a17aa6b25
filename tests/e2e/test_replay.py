"""Request bodies are recorded as they are forwarded, and resent exactly."""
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
    assert len(proxy.spill_files()) == files
    assert list(proxy.spill_folder.iterdir()) == []
    gate.set()
    assert response.whole().body == payload(size)
    eventually(lambda: not proxy.spill_files(), "the file to be closed")
    proxy.wait_for_metric("replay_bytes", 0)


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
