"""What only HTTP/1 has: close-delimited bodies, pipelining, half-close."""
import time
from contextlib import suppress

import pytest

from support.stream import MIB, Broken
from support.upstream import Gate, echo, raw, reply, stall
from support.waiting import Stopwatch, at_least, eventually, in_background

UNTIL_CLOSE = raw(b"HTTP/1.0 200 OK\r\n\r\nall of it")


def test_a_close_delimited_body_is_chunked_for_an_http11_client(serve, upstream):
    client = serve(upstream(UNTIL_CLOSE)).connect()
    for _ in range(2):
        response = client.get()
        assert (response.headers["transfer-encoding"], response.body) == ("chunked", b"all of it")


@pytest.mark.parametrize(
    "step",
    [
        UNTIL_CLOSE,
        raw(
            b"HTTP/1.1 103 Early Hints\r\n\r\n"
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n9\r\nall of it\r\n0\r\nX: y\r\n\r\n"
        ),
    ],
)
def test_an_http10_client_gets_no_chunks_and_no_interim_response(serve, upstream, step):
    response = serve(upstream(step)).send_raw(b"GET / HTTP/1.0\r\n\r\n").whole()
    assert (response.body, response.interim) == (b"all of it", [])
    assert "transfer-encoding" not in response.headers


def test_an_http10_client_may_ask_for_keep_alive(serve, upstream):
    client = serve(upstream()).connect()
    for _ in range(2):
        client.write(b"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
        assert client.new_stream().whole().headers["connection"].lower() == "keep-alive"


@pytest.mark.parametrize(
    "request_bytes", [b"GET / HTTP/1.0\r\n\r\n", b"GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"]
)
def test_a_client_that_wants_one_answer_is_then_disconnected(serve, upstream, request_bytes):
    response = serve(upstream()).send_raw(request_bytes).whole()
    assert (response.status, response.wait_closed()) == (200, b"")


@pytest.mark.parametrize("framing", [b"Content-Length: 500", b"Transfer-Encoding: chunked"])
def test_no_body_is_awaited_after_head(serve, upstream, framing):
    client = serve(upstream(raw(b"HTTP/1.1 200 OK\r\n%b\r\n\r\n" % framing, close=False), 200)).connect()
    assert client.request("HEAD").status == 200
    assert client.get().body == b"status 200"


def test_pipelined_requests_are_answered_in_order(serve, upstream):
    client = serve(upstream(503, 503, echo)).connect()
    client.write(
        b"".join(b"PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n%02d" % n for n in range(50))
    )
    assert [int(client.new_stream().whole().body) for _ in range(50)] == list(range(50))


def test_a_request_may_arrive_a_byte_at_a_time_after_a_blank_line(serve, upstream):
    client = serve(upstream(echo)).connect()
    for (
        byte
    ) in (
        b"\r\nPUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n2;x=y\r\nhi\r\n0\r\nA: b\r\n\r\n"
    ):
        client.write(bytes([byte]))
        time.sleep(0.001)
    assert client.new_stream().whole().body == b"hi"


def test_an_offer_to_upgrade_to_h2c_is_ignored(serve, upstream):
    server = upstream()
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    assert serve(server).get("/", offer).status == 200
    assert "upgrade" not in server.calls[0].headers


@pytest.mark.parametrize("then", ["waits", "closes"])
def test_an_answer_in_the_middle_of_a_large_upload_reaches_the_client(serve, upstream, then):
    done = Gate()

    def refuses(call):
        call.read_up_to(MIB)
        call.respond(413, b"too large")
        if then == "waits":
            done.passed()
        call.connection.close()

    def upload():
        with suppress(Broken):
            for _ in range(200):
                response.send(bytes(MIB))

    response = serve(upstream(refuses)).connect().open("POST", "/", {"Content-Length": 200 * MIB})
    in_background(upload)
    assert (response.whole().status, response.body) == (413, b"too large")
    done.set()


@pytest.mark.parametrize("leave", ["close", "reset", "half_close"])
def test_a_client_that_leaves_during_a_wait_causes_no_further_attempt(serve, upstream, leave):
    server = upstream(503)
    proxy = serve(server, {"initial_delay": "30s"})
    client = proxy.send().connection
    proxy.wait_for_metric("waiting_requests", 1)
    getattr(client, leave)()
    assert (proxy.access_entry()["stop"], len(server.calls)) == ("client_gone", 1)
    proxy.wait_for_metric("waiting_requests", 0)


def test_a_half_closed_client_gets_its_answer(serve, upstream):
    response = serve(upstream(reply(after=0.2))).send()
    response.connection.half_close()
    assert response.whole().body == b"status 200"


def test_a_half_closed_client_gets_the_failure_and_no_retry(serve, upstream):
    half_closed = Gate()
    server = upstream(half_closed.then(reply(503, after=0.1)), 200)
    response = serve(server).send()
    response.connection.half_close()
    half_closed.set()
    assert (response.whole().status, len(server.calls)) == (503, 1)


def test_a_half_closed_clients_attempt_is_cut_after_a_second_of_silence(serve, upstream):
    server = upstream(stall)
    proxy = serve(server)
    client = proxy.send().connection
    call = server.wait_for_calls(1)
    watch = Stopwatch()
    client.half_close()
    eventually(lambda: call.cancelled, "the attempt to be cut")
    assert watch.seconds >= at_least(1)
    assert (proxy.access_entry()["status"], len(server.calls)) == (499, 1)


@pytest.mark.parametrize("client_side", ["h1", "h2"])
def test_an_empty_request_states_a_length_if_its_method_expects_a_body(pair, client_side):
    proxy, server = pair(client_side, "h1")
    for method in ("POST", "PUT", "PATCH", "GET", "DELETE"):
        proxy.request(method)
    assert [call.headers.get("content-length") for call in server.calls] == ["0", "0", "0", None, None]


def test_an_http2_request_that_ends_with_an_empty_frame_states_a_length(pair):
    proxy, server = pair("h2", "h1", 503, 200)
    # The first attempt may have left before the frame came, but the second cannot have.
    assert proxy.request("PUT", body=b"", chunked=True).status == 200
    assert server.calls[1].headers["content-length"] == "0"
