"""No reply can crash or hang the proxy, or have a cut body pass for a whole one."""
import pytest

from support.odd_messages import RESPONSES
from support.stream import KIB, payload
from support.upstream import Gate, raw
from support.waiting import Stopwatch, at_least

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"

MALFORMED = {
    "not HTTP": b"SSH-2.0-OpenSSH_9.2\r\n\r\n",
    "noise": payload(2000),
    "half a status line": b"HTTP/1.1 20",
    "half a head": OK + b"Content-Le",
    "two-digit status": b"HTTP/1.1 20 OK\r\n\r\n",
    "status under 100": b"HTTP/1.1 099 OK\r\nContent-Length: 0\r\n\r\n",
    "two lengths": OK + b"Content-Length: 2\r\nContent-Length: 3\r\n\r\nabc",
    "negative length": OK + b"Content-Length: -1\r\n\r\n",
    "length and chunked": OK + b"Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "no colon": OK + b"nonsense\r\n\r\n",
    "bare CR in a value": OK + b"X: a\rSet-Cookie: b\r\nContent-Length: 0\r\n\r\n",
    "an unasked upgrade": b"HTTP/1.1 101 Switching\r\nUpgrade: x\r\nConnection: upgrade\r\n\r\n",
    "only an interim response": b"HTTP/1.1 103 Early Hints\r\n\r\n",
    "a short body cut": OK + b"Content-Length: 10\r\n\r\nhalf",
    "64 KiB cut at its last byte": OK + b"Content-Length: 65536\r\n\r\n" + bytes(65535),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_response_is_a_network_failure(serve, upstream, name):
    proxy = serve(upstream(raw(MALFORMED[name])), {"retry_on": ["network"]})
    response = proxy.get()
    assert response.verdict == (502, 3, "attempts")
    assert response.json["status"] == 502


@pytest.mark.parametrize(
    "answer",
    [
        b"HTTP/1.1 200\r\nContent-Length: 2\r\n\r\nok",
        b"HTTP/1.1 200 \r\nContent-Length: 2\r\n\r\nok",
        CHUNKED + b"01;name=value\r\no\r\n1\r\nk\r\n000\r\n\r\n",
        b"HTTP/1.1 100 Continue\r\n\r\n" + OK + b"Content-Length: 2\r\n\r\nok",
    ],
    ids=["no space after the status", "no reason", "chunk extensions", "an unasked 100"],
)
def test_what_real_servers_send_is_accepted(serve, upstream, answer):
    response = serve(upstream(raw(answer))).get()
    assert (response.verdict, response.body) == ((200, 1, None), b"ok")


@pytest.mark.parametrize(
    "start, rest",
    [
        (CHUNKED + b"5\r\nhello\r\n", b""),
        (CHUNKED + b"9\r\nhello", b""),
        (CHUNKED + b"5\r\nhello\r\n", b"0\r\n"),
        (CHUNKED + b"5\r\nhello\r\n", b"zz\r\n0\r\n\r\n"),
        (OK + b"Content-Length: 65537\r\n\r\nhello", b""),
    ],
    ids=["between chunks", "in a chunk", "before the last line", "bad chunk", "by length"],
)
def test_a_stream_that_breaks_is_broken_off(serve, upstream, start, rest):
    received = Gate()

    def breaks(call):
        call.connection.write(start)
        received.then(raw(rest))(call)

    server = upstream(breaks, 200)
    response = serve(server).send()
    response.read_up_to(5)
    received.set()
    assert (response.until_broken().body, len(server.calls)) == (b"hello", 1)


@pytest.mark.parametrize("request_line", [b"GET / HTTP/1.1", b"GET / HTTP/1.0"])
@pytest.mark.parametrize(
    "start", [OK + b"\r\nhello", CHUNKED + b"5\r\nhello\r\n"], ids=["until close", "chunked"]
)
def test_a_reset_is_not_taken_for_the_end_of_a_body_without_a_length(serve, upstream, start, request_line):
    received = Gate()

    def resets(call):
        call.connection.write(start)
        received.passed()
        call.abort()

    response = serve(upstream(resets)).send_raw(request_line + b"\r\nHost: a\r\n\r\n")
    response.read_up_to(5)
    received.set()
    assert response.until_broken().body == b"hello"


def test_a_short_body_that_stalls_is_retried(serve, upstream):
    server = upstream(raw(OK + b"Content-Length: 10\r\n\r\nhalf", close=False), 200)
    proxy = serve(server, timeouts={"idle": "700ms"})
    watch = Stopwatch()
    assert proxy.get().verdict == (200, 2, None)
    assert watch.seconds >= at_least(0.7)


def test_a_failure_whose_body_never_ends_is_still_retried(serve, upstream):
    def endless(call):
        call.start(503)
        while True:
            call.send(bytes(64 * KIB))

    assert serve(upstream(endless, 200)).get().verdict == (200, 2, None)


def test_a_failure_whose_body_never_comes_is_still_retried(serve, upstream):
    server = upstream(raw(b"HTTP/1.1 503 Busy\r\nTransfer-Encoding: chunked\r\n\r\n", close=False), 200)
    assert serve(server).get().verdict == (200, 2, None)


def test_endless_interim_responses_do_not_put_off_the_timeout(serve, upstream):
    def dithers(call):
        while True:
            call.start(102)

    proxy = serve(upstream(dithers), {"attempts": 1}, timeouts={"attempt": "200ms"})
    assert proxy.get().status in (502, 504)


def test_an_old_servers_response_is_passed_on_in_clean_form(pair):
    answer = b"HTTP/1.0 200\nX-Old : 1\nX-Long: a\n\tb\nX[1]: c\nX-Bell: d\x07e\nContent-Length: 2\n\nok"
    for client_side in ("h1", "h2"):
        response = pair(client_side, "h1", raw(answer))[0].get()
        fields = {name.lower(): value for name, value in response.headers if name.lower().startswith("x")}
        assert fields == {"x-old": "1", "x-long": "a b", "x-bell": "d e", "x-retry-attempts": "1"}
        assert response.body == b"ok"


@pytest.mark.parametrize(
    "answer, connections",
    [
        (RESPONSES["LF throughout"], 1),
        (RESPONSES["space before the colon"], 1),
        (RESPONSES["spaces after a size"], 1),
        (RESPONSES["identity and length"], 2),
        (RESPONSES["chunked twice"], 2),
        (RESPONSES["LF after a chunk"], 2),
        (RESPONSES["bytes after the body"], 2),
        (b"HTTP/1.1 204 None\r\nContent-Length: 2\r\n\r\n", 2),
        (b"HTTP/1.1 103 Hints\r\nContent-Length: 2\r\n\r\n" + RESPONSES["plain"], 2),
    ],
)
def test_a_connection_is_used_again_only_if_its_framing_was_in_no_doubt(serve, upstream, answer, connections):
    server = upstream(raw(answer, close=False), 200)
    client = serve(server).connect()
    assert client.get().verdict[1:] == (1, None)
    assert (client.get().body, len(server.connections)) == (b"status 200", connections)
