"""Connections to upstreams that are retired, go silent, are slow to open, or run short."""
import ctypes
import socket
import struct
import threading
import time

import pytest
from h2.errors import ErrorCodes

from support.programs import Nginx, run
from support.stream import KIB, payload
from support.upstream import Gate, echo, reply
from support.waiting import PATIENCE, eventually, in_background

BREAKER = {"failure_threshold": 2}


def over_http2(server, **keys):
    return {"url": server.url, "http2": True, "idle_timeout": "5m", **keys}


def swallow_packets(sock):
    """Makes the socket drop all that arrives, as a machine that has gone does."""
    so_attach_filter, drop = 26, ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0))
    sock.setsockopt(socket.SOL_SOCKET, so_attach_filter, struct.pack("HP", 1, ctypes.addressof(drop)))


@pytest.mark.parametrize("streams, clients", [(1, 20), (10, 40), (100, 250)])
def test_a_server_that_retires_its_connections_loses_no_post(serve, new_folder, streams, clients):
    folder = new_folder()
    (folder / "body").write_text("pay")
    listen = f"listen unix:{folder}/h2 http2; keepalive_requests {streams};"
    nginx = Nginx(folder, "", http=f"server {{ {listen} return 200 ok; }}")
    try:
        proxy = serve({"url": f"unix:{folder}/h2", "http2": True}, {"attempts": 1}, circuit_breaker=BREAKER)
        load = run("h2load", "--h1", "-n", 1000, "-c", clients, "-d", folder / "body", proxy.url)
        assert "1000 2xx" in load.stdout
        assert proxy.metric("attempts_total") == 1000
        eventually(lambda: len(nginx.requests()) == 1000, "each request to have run once")
    finally:
        nginx.finish()


@pytest.mark.parametrize("by", ["RST_STREAM", "GOAWAY"])
def test_a_request_goes_again_over_http1_when_the_upstream_asks(serve, upstream, by):
    def demand_http1(call):
        call.whole()
        server.http2 = False
        if by == "GOAWAY":
            call.connection.write(struct.pack(">BHBBIII", 0, 8, 7, 0, 0, 0, ErrorCodes.HTTP_1_1_REQUIRED))
        else:
            call.abort(ErrorCodes.HTTP_1_1_REQUIRED)

    server = upstream(demand_http1, echo, http2=True)
    response = serve(over_http2(server), {"attempts": 1}).request("POST", body=b"pay")
    assert (response.verdict, response.body) == ((200, 1, None), b"pay")
    assert [call.version for call in server.calls] == ["HTTP/2", "HTTP/1.1"]


def test_a_silent_http2_connection_is_found_dead(serve, upstream):
    server = upstream(http2=True)
    proxy = serve(over_http2(server, dead_after="1s"))
    proxy.get()
    # Its kernel goes on acknowledging, as a load balancer's does.
    with server.connections[0].changed:
        read, payment = proxy.send(), proxy.send("POST", body=b"pay")
        assert read.whole().verdict == (200, 1, None)
        assert payment.whole().verdict == (502, 1, "not_idempotent")
        assert b"dead_after" in payment.body
        assert proxy.get().status == 200


@pytest.mark.parametrize("secure", [False, True], ids=["plain", "TLS"])
def test_an_http1_connection_to_a_machine_that_has_gone_is_found_dead(
    serve, upstream, secure, identity, authority
):
    server = upstream(tls=identity.server_context() if secure else None)
    trust = {"tls": {"ca_file": authority.file}} if secure else {}
    proxy = serve({"url": server.url, "idle_timeout": "5m", "dead_after": "1s", **trust}, {"attempts": 1})
    proxy.get()
    swallow_packets(server.connections[0].socket)
    assert proxy.get().verdict == (200, 1, None)


def test_a_machine_that_goes_while_it_is_working_on_a_request_is_found_dead(serve, upstream):
    gate = Gate()
    server = upstream(gate.then(200))
    proxy = serve({"url": server.url, "dead_after": "1s"})
    payment = proxy.send("POST", body=b"pay")
    swallow_packets(server.wait_for_calls(1).connection.socket)
    assert payment.whole().verdict == (502, 1, "not_idempotent")
    gate.set()


@pytest.mark.parametrize("http2", [False, True], ids=["HTTP/1.1", "HTTP/2"])
def test_an_upstream_that_is_slow_to_read_an_upload_is_not_dead(serve, upstream, http2):
    def dawdle(call):
        time.sleep(2.5)
        reply()(call)

    server = upstream(dawdle, http2=http2)
    proxy = serve({"url": server.url, "http2": http2, "dead_after": "1s"}, {"attempts": 1})
    assert proxy.request("POST", body=payload(8192 * KIB)).status == 200


def test_connections_that_take_one_stream_each_open_side_by_side(serve, upstream):
    answers, all_dialled = Gate(), threading.Barrier(19)
    server = upstream(answers.then(200), http2=True, max_streams=1)

    def wait_until_all_have_dialled(number):
        # The first greeting tells the proxy that a connection takes one stream.
        if number > 0:
            all_dialled.wait(PATIENCE)

    server.before_greeting = wait_until_all_have_dialled
    proxy = serve(over_http2(server), {"attempts": 1}, timeouts={"connect": "20s"})
    responses = [proxy.send() for _ in range(20)]
    server.wait_for_calls(20)
    answers.set()
    assert [response.whole().status for response in responses] == [200] * 20


@pytest.mark.parametrize("http2", [False, True], ids=["HTTP/1.1", "HTTP/2"])
def test_two_addresses_of_a_name_are_served_under_max_connections(serve, upstream, resolver, http2):
    gate = Gate()

    def answer(call):
        (gate.then(200) if call.target == "/long" else reply())(call)

    first = upstream(answer, http2=http2)
    second = upstream(answer, http2=http2, host="127.0.0.2", port=first.port)
    resolver.point("app.test", first.host, second.host)
    settings = {"url": f"http://app.test:{first.port}", "http2": http2, "max_connections": 1 if http2 else 2}
    settings.update(idle_timeout="5m", balance="round_robin")
    proxy = serve(settings, {"attempts": 1}, env=resolver.env)
    long = proxy.send("GET", "/long")
    eventually(lambda: first.calls or second.calls, "the long request")
    responses = [proxy.send() for _ in range(20)]
    assert [response.whole().status for response in responses] == [200] * 20
    gate.set()
    assert long.whole().status == 200


def test_with_few_descriptors_large_uploads_wait_and_can_all_be_retried(serve, upstream):
    def fail_first(call):
        (reply(200) if "x-retry-attempt" in call.headers else reply(503, after=0.05))(call)

    server = upstream(fail_first)
    proxy = serve(server, process={"wrapper": ["prlimit", "--nofile=256"]})
    body = payload(300 * KIB)
    uploads = [in_background(lambda: proxy.request("PUT", body=body).verdict) for _ in range(400)]
    assert {upload.result(3 * PATIENCE) for upload in uploads} == {(200, 2, None)}


def test_streams_that_need_more_descriptors_than_there_are_wait_and_harm_no_bystander(serve, upstream):
    gate = Gate()
    slow, bystander = upstream(gate.then(200)), upstream()
    proxy = serve(
        slow,
        {"attempts": 1},
        routes=[{"match": {"prefix": "/other"}, "upstream": bystander.url}, {"name": "slow"}],
        process={"wrapper": ["prlimit", "--nofile=256"]},
        workers=4,
    )
    client = proxy.connect(http2=True)
    responses = [client.send() for _ in range(200)]
    slow.wait_for_calls(120)
    others = [proxy.connect() for _ in range(8)]
    assert [other.get("/other").status for other in others] == [200] * 8
    assert proxy.admin("/healthz").status == 200
    proxy.reload(log={"access": "off"})
    gate.set()
    assert [response.whole().status for response in responses] == [200] * 200


def test_more_clients_than_descriptors_are_warned_of_and_served_in_turn(serve, nginx):
    limit = {"wrapper": ["prlimit", "--nofile=128"]}
    proxy = serve(nginx, {"attempts": 1}, limits={"connections": 1000}, process=limit)
    assert "limits.connections is 1000, but" in proxy.diagnostics
    for response in [proxy.send() for _ in range(300)]:
        assert response.whole().status == 200
        response.connection.close()
