"""Connections to the upstream, and the choice between several."""
import pytest

from support.upstream import Gate, bound_socket, hang_up, raw, reply, reset
from support.waiting import Stopwatch, at_least, eventually

PATIENT_POOL = {"idle_timeout": "5m"}


def test_clients_share_an_upstream_connection(serve, upstream):
    server = upstream(200, 404, 200)
    proxy = serve({"url": server.url, **PATIENT_POOL})
    assert [proxy.get().status for _ in range(4)] == [200, 404, 200, 200]
    assert len(server.connections) == 1


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_connection_closed_while_idle_troubles_no_request(serve, upstream, method):
    server = upstream()
    client = serve(server, {"attempts": 1}).connect()
    for _ in range(20):
        assert client.request(method, body=b"").verdict == (200, 1, None)
        server.close_connections()
    assert len(server.calls) == 20


@pytest.mark.parametrize("step", [hang_up, reset])
def test_a_get_that_races_with_a_close_goes_again_at_once_and_for_free(serve, upstream, step):
    server = upstream(200, step, 200)
    proxy = serve({"url": server.url, **PATIENT_POOL}, {"attempts": 1})
    proxy.get()
    assert proxy.get().status == 200
    assert (len(server.calls), len(server.connections)) == (3, 2)


def test_the_free_resend_happens_only_once(serve, upstream):
    server = upstream(200, hang_up)
    proxy = serve({"url": server.url, **PATIENT_POOL}, {"attempts": 1})
    proxy.get()
    assert (proxy.get().status, len(server.calls)) == (502, 3)


def test_a_post_that_races_with_a_close_is_not_resent(serve, upstream):
    server = upstream(200, hang_up, 200)
    proxy = serve({"url": server.url, **PATIENT_POOL})
    proxy.get()
    assert proxy.request("POST", body=b"pay").verdict == (502, 1, "not_idempotent")
    assert len(server.calls) == 2


@pytest.mark.parametrize(
    "first_answer",
    [
        b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok",
        b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok",
        b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nokHTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nextra",
    ],
    ids=["close", "HTTP/1.0", "surplus bytes"],
)
def test_a_connection_that_cannot_be_trusted_is_not_reused(serve, upstream, first_answer):
    server = upstream(raw(first_answer, close=False), reply(200, b"second"))
    proxy = serve(server)
    assert [proxy.get().body, proxy.get().body] == [b"ok", b"second"]
    assert len(server.connections) == 2


@pytest.mark.parametrize(
    "idle_timeout, headers", [("200ms", {}), ("5m", {"Keep-Alive": "timeout=2"})], ids=str
)
def test_an_idle_connection_is_closed(serve, upstream, idle_timeout, headers):
    server = upstream(reply(headers=headers))
    serve({"url": server.url, "idle_timeout": idle_timeout}).get()
    eventually(lambda: server.connections[0].closed, "the proxy to close the connection")


def test_requests_queue_for_max_connections(serve, upstream):
    gate = Gate()
    server = upstream(gate.then(200))
    proxy = serve({"url": server.url, "max_connections": 2, **PATIENT_POOL}, timeouts={"connect": "1m"})
    responses = [proxy.send() for _ in range(10)]
    server.wait_for_calls(2)
    proxy.wait_for_metric("client_connections", 10)
    gate.set()
    assert [response.whole().verdict for response in responses] == [(200, 1, None)] * 10
    assert len(server.connections) == 2


def test_a_handshake_that_never_ends_is_a_connect_timeout_and_retried_for_any_method(serve):
    with bound_socket() as silent:
        silent.listen()
        proxy = serve("https://127.0.0.1:%d" % silent.getsockname()[1], timeouts={"connect": "100ms"})
        watch = Stopwatch()
        response = proxy.request("POST", body=b"pay")
    assert watch.seconds >= at_least(0.3)
    assert response.verdict == (504, 3, "attempts")
    assert "connection_timeout" in response.headers["proxy-status"]


def test_requests_take_turns_among_endpoints(serve, upstream):
    servers = [upstream() for _ in range(3)]
    # By default an endpoint loses turns for a slow reply, which a busy machine can cause.
    proxy = serve({"url": [server.url for server in servers], "balance": "round_robin"})
    for _ in range(12):
        proxy.get()
    assert [len(server.calls) for server in servers] == [4, 4, 4]
    assert [server.calls[0].headers["host"] for server in servers] == [server.authority for server in servers]


def test_a_retry_prefers_an_endpoint_not_yet_tried(serve, upstream):
    servers = [upstream(503), upstream(up=False), upstream(200)]
    proxy = serve([server.url for server in servers])
    responses = [proxy.send("GET", f"/{number}") for number in range(30)]
    assert [response.whole().status for response in responses] == [200] * 30
    assert len(set(servers[0].targets)) == len(servers[0].targets) > 0
