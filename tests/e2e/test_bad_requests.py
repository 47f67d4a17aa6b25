"""Requests that could be read in two ways, or in none, are refused and never reach the upstream."""
import pytest

from support.upstream import echo

POST = b"POST / HTTP/1.1\r\nHost: a\r\n"
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"
FOLLOWER = b"GET /smuggled HTTP/1.1\r\nHost: a\r\n\r\n"

BAD_HEADS = {
    "length and chunked": POST + b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "chunked and length": POST + b"Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n",
    "two lengths": POST + b"Content-Length: 0\r\nContent-Length: 5\r\n\r\n",
    "a list of lengths": POST + b"Content-Length: 0, 5\r\n\r\n",
    "negative length": POST + b"Content-Length: -1\r\n\r\n",
    "signed length": POST + b"Content-Length: +0\r\n\r\n",
    "hex length": POST + b"Content-Length: 0x0\r\n\r\n",
    "empty length": POST + b"Content-Length: \r\n\r\n",
    "overflowing length": POST + b"Content-Length: 18446744073709551616\r\n\r\n",
    "coding not ending in chunked": POST + b"Transfer-Encoding: chunked, gzip\r\n\r\n0\r\n\r\n",
    "unknown coding": POST + b"Transfer-Encoding: xchunked\r\n\r\n0\r\n\r\n",
    "chunked twice": POST + b"Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "chunked in HTTP/1.0": b"POST / HTTP/1.0\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "space before colon": POST + b"Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n",
    "bare CR in a value": POST + b"X: a\rTransfer-Encoding: chunked\r\n\r\n",
    "bare LF in a value": POST + b"X: a\nTransfer-Encoding: chunked\r\n\r\n",
    "NUL in a value": POST + b"X: a\0b\r\n\r\n",
    "empty name": POST + b": a\r\n\r\n",
    "no Host": b"GET / HTTP/1.1\r\n\r\n",
    "two Hosts": POST + b"Host: b\r\n\r\n",
    "space in Host": b"GET / HTTP/1.1\r\nHost: a b\r\n\r\n",
    "space in the target": b"GET /a b HTTP/1.1\r\nHost: a\r\n\r\n",
    "control byte in the target": b"GET /a\x01 HTTP/1.1\r\nHost: a\r\n\r\n",
    "relative target": b"GET a HTTP/1.1\r\nHost: a\r\n\r\n",
    "no version": b"GET /\r\n\r\n",
    "a TLS handshake": b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03\r\n\r\n",
}

BAD_CHUNKS = {
    "size not in hex": b"zz\r\nhello\r\n0\r\n\r\n",
    "negative size": b"-5\r\nhello\r\n0\r\n\r\n",
    "overflowing size": b"10000000000000005\r\nhello\r\n0\r\n\r\n",
    "more data than the size": b"3\r\nhello\r\n0\r\n\r\n",
    "bare LF after the size": b"5\nhello\r\n0\r\n\r\n",
    "bare LF in an extension": b"5;a\nb\r\nhello\r\n0\r\n\r\n",
}


@pytest.mark.parametrize("name", BAD_HEADS)
def test_a_bad_head_gets_400_and_a_close(serve, upstream, name):
    server = upstream()
    response = serve(server).send_raw(BAD_HEADS[name] + FOLLOWER).whole()
    assert (response.status, response.json["status"]) == (400, 400)
    assert response.wait_closed() == b""
    assert server.calls == []


@pytest.mark.parametrize("name", BAD_CHUNKS)
def test_a_bad_chunk_gets_400_and_the_upstream_no_whole_request(serve, upstream, name):
    server = upstream()
    response = serve(server).send_raw(CHUNKED + BAD_CHUNKS[name] + FOLLOWER).whole()
    assert response.status == 400
    assert response.wait_closed() == b""
    assert [call for call in server.calls if call.complete] == []


def test_a_coding_that_the_proxy_cannot_pass_on_is_refused(serve, upstream):
    response = serve(upstream()).send_raw(POST + b"Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n")
    assert response.whole().status in (400, 501)


def test_an_unknown_version_is_refused(serve, upstream):
    assert serve(upstream()).send_raw(b"GET / HTTP/3.7\r\nHost: a\r\n\r\n").whole().status in (400, 505)


def test_a_request_inside_a_body_stays_a_body(serve, upstream):
    server = upstream(echo)
    proxy = serve(server)
    for method in ("GET", "HEAD", "DELETE", "POST"):
        proxy.request(method, body=FOLLOWER)
    assert [(call.target, call.body) for call in server.calls] == [("/", FOLLOWER)] * 4


def test_the_unread_body_of_a_request_that_the_proxy_answered_is_not_taken_for_a_request(serve, upstream):
    server = upstream()
    proxy = serve(routes=[{"match": {"prefix": "/smuggled"}, "upstream": server.url}])
    response = proxy.request("POST", "/unrouted", body=FOLLOWER)
    assert response.status == 404
    assert proxy.get("/smuggled/later").status == 200
    assert server.targets == ["/smuggled/later"]


def test_trailers_do_not_become_headers_or_framing(serve, upstream):
    server = upstream(503, 200)
    response = serve(server).request("PUT", body=b"hello", trailers={"X-Sum": "1", "Host": "b"})
    assert response.status == 200
    for call in server.calls:
        assert (call.headers["host"], call.headers.get("x-sum")) == (server.authority, None)
        assert call.trailers["x-sum"] == "1"


@pytest.mark.parametrize(
    "start",
    [
        b"GET / \r\n\r\n",
        b"GET /\r\n",
        b"GET / HTTP/1.1\n",
        b"\x16\x03\x01",
        b'{"id": 1}',
        POST + b"nonsense\r\n",
        CHUNKED + b"zz",
        CHUNKED + b"5\n",
        CHUNKED + b"2\r\nhello",
        CHUNKED + b"0;\r\n",
        CHUNKED + b"0\r\n\n",
    ],
)
def test_a_fault_is_answered_without_waiting_for_more(serve, upstream, start):
    assert serve(upstream(), limits={"header_timeout": "1h"}).send_raw(start).whole().status == 400


@pytest.mark.parametrize("start", [b"GET /", POST, POST + b"Content-Length: 5\r\n\r\nhal"])
def test_a_request_that_ends_too_soon_is_answered(serve, upstream, start):
    response = serve(upstream()).send_raw(start)
    response.connection.half_close()
    assert response.whole().status == 400
