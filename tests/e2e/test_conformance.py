"""The same behaviour in every pairing of HTTP/1.1 and HTTP/2, plain and TLS."""
import itertools
from functools import partial

import pytest

from support.stream import KIB, MIB, Broken, payload
from support.upstream import Gate, echo, hang_up, hint, reply, reset, stall
from support.waiting import eventually

SIDES = ["h1", "h1-tls", "h2", "h2-tls"]


@pytest.fixture(params=itertools.product(SIDES, SIDES), ids="-to-".join)
def start(request, pair):
    return partial(pair, *request.param)


def test_heads_and_bodies_pass_unchanged(start, request):
    cookies = [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("X-Empty", ""), ("X-Text", "caf\xe9")]
    proxy, server = start(reply(201, b"made", cookies), echo)
    client = proxy.connect()
    response = client.request("PATCH", "/a%2Fb?q={1}", [("X-Two", "1"), ("X-Two", "2")], b"change")
    call = server.calls[0]
    client_side, upstream_side = request.node.callspec.params["start"]
    assert (response.version[5], call.version[5]) == (client_side[1], upstream_side[1])
    assert call.headers["x-forwarded-proto"] == ("https" if "tls" in client_side else "http")
    assert (call.method, call.target, call.body) == ("PATCH", "/a%2Fb?q={1}", b"change")
    assert (call.headers.all("x-two"), call.headers["host"]) == (["1", "2"], server.authority)
    assert (response.verdict, response.body) == ((201, 1, None), b"made")
    assert response.headers.all("set-cookie") == ["a=1", "b=2"]
    assert (response.headers["x-empty"], response.headers["x-text"]) == ("", "caf\xe9")

    for size, chunked in itertools.product([0, 1, 64 * KIB, 64 * KIB + 1, 2 * MIB], [False, True]):
        assert client.request("POST", body=payload(size), chunked=chunked).body == payload(size)


def test_responses_without_a_body_end_at_their_head(start):
    def early_hints(call):
        call.start(103, {"Link": "</a.css>"})
        call.respond(200, b"page")

    proxy, _ = start(reply(200, b"12345"), 204, reply(304, headers={"Content-Length": 5}), early_hints)
    client = proxy.connect()
    assert client.request("HEAD").headers["content-length"] == "5"
    assert [(response.status, response.body) for response in (client.get(), client.get())] == [
        (204, b""),
        (304, b""),
    ]
    page = client.get()
    assert [(status, headers["link"]) for status, headers in page.interim] == [(103, "</a.css>")]
    assert page.body == b"page"


def test_failures_are_retried_with_the_same_body_and_trailers(start):
    def with_trailers(call):
        call.whole().start(200, {"Trailer": "x-announced"})
        call.send(b"done")
        call.end({"x-announced": "1", "x-unannounced": "2"})

    body = payload(300 * KIB)
    proxy, server = start(reset, 503, hint("0.02", 429), with_trailers, retry={"attempts": 4})
    response = proxy.request("PUT", "/", {"TE": "trailers"}, body, trailers={"x-sum": "abc"})
    assert (response.verdict, response.body) == ((200, 4, None), b"done")
    assert response.trailers == [("x-announced", "1"), ("x-unannounced", "2")]
    assert "x-unannounced" not in response.headers
    assert [(call.body == body, call.trailers, "x-sum" in call.headers) for call in server.calls] == [
        (True, [("x-sum", "abc")], False)
    ] * 4


def test_a_post_is_resent_only_when_it_cannot_have_run(start):
    proxy, server = start(up=False)
    client = proxy.connect()
    assert client.request("POST", body=b"pay").verdict == (502, 3, "attempts")
    server.start()
    for step, status in [(503, 503), (reset, 502), (hang_up, 502)]:
        server.play(step, 200)
        assert client.request("POST", body=b"pay").verdict == (status, 1, "not_idempotent")
    assert len(server.calls) == 3
    server.play(429, echo)
    assert client.request("POST", body=b"pay").body == b"pay"


def test_both_directions_stream_at_once(start):
    def parrot(call):
        call.start(200, {"Content-Type": "text/event-stream"})
        for piece in call.pieces():
            call.send(piece)
        call.end()

    proxy, _ = start(parrot)
    stream = proxy.connect().open("POST")
    assert stream.head().status == 200
    sent = b""
    for number in range(5):
        event = b"data: %d\n\n" % number
        stream.send(event)
        sent += event
        assert stream.read_up_to(len(sent)) == sent
    stream.end()
    assert stream.whole().body == sent


def test_an_upload_starts_at_once_though_the_upstream_never_sends_100(start):
    proxy, server = start(503, echo)
    stream = proxy.connect().open("PUT", "/", {"Expect": "100-continue", "Content-Length": 5})
    stream.read_head()
    assert stream.status == 100
    stream.headers = None
    stream.send(b"hello")
    stream.end()
    assert (stream.whole().verdict, stream.body) == ((200, 2, None), b"hello")
    assert "expect" not in server.calls[0].headers


def test_an_answer_before_the_end_of_the_upload_is_delivered(start):
    proxy, _ = start(lambda call: call.respond(413, b"too large"))
    stream = proxy.connect().open("POST", "/", {"Content-Length": 100 * MIB})
    stream.send(b"the beginning")
    assert (stream.whole().status, stream.body) == (413, b"too large")


def test_a_cut_body_is_retried_if_short_and_broken_off_if_streamed(start):
    received = Gate()

    def cut_short(call):
        call.start(200, {"Content-Length": 10})
        call.send(b"half")
        call.connection.close()

    def streams_and(fails):
        def step(call):
            call.start(200)
            call.send(b"part")
            received.then(fails)(call)

        return step

    proxy, server = start(cut_short, 200, timeouts={"idle": "1s"})
    assert proxy.get().verdict == (200, 2, None)
    for failure in (reset, hang_up, stall):
        received.clear()
        server.play(streams_and(failure), 200)
        response = proxy.send()
        response.read_up_to(4)
        received.set()
        assert response.until_broken().body == b"part"
    assert len(server.calls) == 5


def test_a_client_that_leaves_cancels_its_attempt(start):
    def expects_a_break(call):
        with pytest.raises(Broken):
            call.whole()
        call.cancelled = True

    proxy, server = start(stall, expects_a_break)
    waiting = proxy.send()
    first = server.wait_for_calls(1)
    waiting.abort()
    uploading = proxy.connect().open("PUT")
    uploading.send(b"part")
    second = server.wait_for_calls(2)
    uploading.abort()
    eventually(lambda: first.cancelled and second.cancelled, "both attempts to be cancelled")
    assert [proxy.access_entry(number)["status"] for number in (1, 2)] == [499, 499]
    assert len(server.calls) == 2
