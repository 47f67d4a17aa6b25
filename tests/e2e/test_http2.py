"""What only HTTP/2 has: many streams on a connection, refusals, flow control."""
import time
from contextlib import suppress

import pytest
from h2.errors import ErrorCodes
from hyperframe.frame import DataFrame, GoAwayFrame, HeadersFrame, SettingsFrame, WindowUpdateFrame

from support.proxy import NO_QUARANTINE
from support.stream import KIB, MIB, Broken, payload
from support.upgrades import UPGRADE
from support.upstream import Gate, by_path, echo, raw, reply, stall
from support.waiting import eventually, in_background


def refuse(call):
    call.whole().abort(ErrorCodes.REFUSED_STREAM)


def go_away_before(call):
    call.whole().connection.go_away(max(call.id - 2, 0))


def is_refused(stream):
    try:
        return stream.whole().status in (400, 431)
    except Broken:
        return True


@pytest.mark.parametrize("refusal", [refuse, go_away_before])
def test_a_post_reported_unprocessed_is_resent(pair, refusal):
    proxy, server = pair("h1", "h2", 200, refusal, echo)
    proxy.get()
    response = proxy.request("POST", body=b"pay")
    assert (response.status, response.body, len(server.calls)) == (200, b"pay", 3)


@pytest.mark.parametrize("refusal", [refuse, go_away_before])
def test_endless_refusals_use_up_the_attempts(pair, refusal):
    proxy, server = pair("h1", "h2", refusal)
    assert proxy.request("POST", body=b"pay").verdict == (502, 3, "attempts")
    assert len(server.calls) <= 4


def test_a_stream_below_a_goaway_finishes_and_new_ones_go_elsewhere(pair):
    gate = Gate()

    def goes_away_after(call):
        call.connection.go_away(call.id)
        gate.then(echo)(call)

    proxy, server = pair("h1", "h2", goes_away_after, 200)
    first = proxy.send("POST", body=b"pay")
    server.wait_for_calls(1)
    eventually(lambda: proxy.get() and len(server.connections) == 2, "a new connection")
    gate.set()
    assert (first.whole().verdict, first.body) == ((200, 1, None), b"pay")


def test_a_post_below_a_goaway_is_not_resent_when_its_connection_dies(pair):
    def dies(call):
        call.whole().connection.go_away(call.id)
        call.connection.close()

    proxy, _ = pair("h1", "h2", dies, 200)
    assert proxy.request("POST", body=b"pay").verdict == (502, 1, "not_idempotent")


def test_requests_share_one_upstream_connection(pair):
    gate = Gate()
    proxy, server = pair("h1", "h2-tls", gate.then(echo))
    responses = [proxy.send("POST", body=b"%d" % number) for number in range(50)]
    server.wait_for_calls(50)
    gate.set()
    assert [int(response.whole().body) for response in responses] == list(range(50))
    assert len(server.connections) == 1


def test_more_connections_are_opened_past_the_upstreams_stream_limit(serve, upstream):
    gate = Gate()
    server = upstream(200, gate.then(200), http2=True, max_streams=2)
    proxy = serve({"url": server.url, "http2": True})
    proxy.get()
    responses = [proxy.send() for _ in range(7)]
    server.wait_for_calls(8)
    gate.set()
    assert [response.whole().status for response in responses] == [200] * 7


def test_streams_waiting_out_a_backoff_stall_no_others(pair):
    steps = by_path({"/waits": 503, "/other": echo})
    proxy, _ = pair("h2", "h2", steps, retry={"initial_delay": "30s"})
    client = proxy.connect()
    for _ in range(100):
        client.send("PUT", "/waits", body=bytes(60 * KIB))
    proxy.wait_for_metric("waiting_requests", 100)
    assert client.request("PUT", "/other", body=payload(2 * MIB)).body == payload(2 * MIB)


def test_uploads_that_nobody_reads_stall_no_others(pair):
    proxy, _ = pair("h2", "h2", by_path({"/unread": lambda call: call.wait_closed(), "/other": echo}))
    client = proxy.connect()
    for _ in range(10):
        in_background(client.open("POST", "/unread").send, bytes(8 * MIB))
    for _ in range(3):
        assert client.request("PUT", "/other", body=payload(2 * MIB)).body == payload(2 * MIB)


def test_a_stream_that_is_not_read_holds_back_its_upstream_and_no_other_stream(pair):
    sent = []

    def floods(call):
        call.start(200)
        for _ in range(64):
            call.send(bytes(MIB))
            sent.append(MIB)
        call.end()

    proxy, _ = pair("h2", "h2", by_path({"/flood": floods, "/other": echo}))
    client = proxy.connect()
    unread = client.send("GET", "/flood").head()
    assert client.request("PUT", "/other", body=payload(4 * MIB)).body == payload(4 * MIB)
    time.sleep(0.5)
    assert sum(sent) <= 8 * MIB
    assert sum(map(len, unread.pieces())) == 64 * MIB


def test_resetting_a_waiting_stream_ends_its_attempts_alone(pair):
    proxy, server = pair("h2", "h1", 503, 200, retry={"initial_delay": "30s"})
    client = proxy.connect()
    waiting = client.send()
    proxy.wait_for_metric("waiting_requests", 1)
    waiting.abort(ErrorCodes.CANCEL)
    assert proxy.access_entry()["stop"] == "client_gone"
    assert (client.get().status, len(server.calls)) == (200, 2)


def test_a_client_may_have_256_streams_and_no_more(pair):
    gate = Gate()
    proxy, server = pair("h2", "h2", 200, gate.then(200))
    client, greedy = proxy.connect(), proxy.connect()
    client.get()
    assert client.machine.remote_settings.max_concurrent_streams == 256
    responses = [client.send() for _ in range(256)]
    server.wait_for_calls(257)

    greedy.wait_for(lambda: greedy.machine.remote_settings.max_concurrent_streams == 256)
    del greedy.machine.remote_settings[3]  # h2 would keep to the limit
    assert is_refused([greedy.send("GET", f"/{number}") for number in range(257)][-1])
    gate.set()
    assert [response.whole().status for response in responses] == [200] * 256
    assert "/256" not in server.targets


def test_split_cookies_are_joined_for_http1(pair):
    proxy, server = pair("h2", "h1")
    proxy.get("/", [("cookie", "a=1"), ("cookie", "b=2")])
    assert server.calls[0].headers["cookie"] == "a=1; b=2"


def test_http1_connection_headers_never_reach_an_http2_peer(pair):
    hops = {"Connection": "keep-alive", "Keep-Alive": "timeout=5", "Upgrade": "h2c"}
    to_client, _ = pair("h2", "h1", reply(headers=hops))
    to_upstream, server = pair("h1", "h2")
    assert to_upstream.get("/", {**hops, "TE": "gzip, trailers"}).status == 200
    for headers in (to_client.get().headers, server.calls[0].headers):
        assert [name for name in hops if name in headers] == []


@pytest.mark.parametrize(
    "method, target, headers",
    [
        ("GET", "/", {"x": "a\r\nx-injected: 1"}),
        ("GET", "/", {"x": "a\0b"}),
        ("GET", "/", {"x y": "1"}),
        ("GET", "/", {"x:y": "1"}),
        ("GET", "/", {"transfer-encoding": "chunked"}),
        ("GET", "/", {"connection": "x"}),
        ("GET", "/", {"host": "a\r\nx-injected: 1"}),
        ("GET", "/", {"content-length": "5"}),
        ("GET", "/ HTTP/1.1\r\nx-injected: 1\r\nx:", {}),
        ("GET", "/a b", {}),
        ("GET", "a", {}),
        ("GET /a", "/", {}),
    ],
    ids=repr,
)
def test_a_request_that_http1_could_not_carry_ends_its_stream_alone(pair, method, target, headers):
    proxy, server = pair("h2", "h1")
    client = proxy.connect()
    assert is_refused(client.send(method, target, headers))
    assert (client.get("/fine").status, server.targets) == (200, ["/fine"])


@pytest.mark.parametrize(
    "body", [b"abc", b"abcdeGET /smuggled HTTP/1.1\r\nHost: a\r\n\r\n"], ids=["short", "long"]
)
def test_a_body_that_belies_its_length_is_refused(pair, body):
    proxy, server = pair("h2", "h1")
    client = proxy.connect()
    stream = client.open("POST", "/", {"content-length": 5})
    client.write(DataFrame(stream.id, body, flags=["END_STREAM"]).serialize())
    assert is_refused(stream)
    assert proxy.get("/fine").status == 200
    assert [call.target for call in server.calls if call.complete] == ["/fine"]


@pytest.mark.parametrize(
    "headers",
    [{"x": "a\r\nset-cookie: b"}, {"x y": "1"}, {"transfer-encoding": "chunked"}, {"content-length": "5"}],
    ids=repr,
)
def test_a_response_that_http1_could_not_carry_is_a_502(pair, headers):
    proxy, _ = pair("h1", "h2", lambda call: call.start(200, headers, end=True))
    assert proxy.get().verdict == (502, 3, "attempts")


BAD_FRAME = WindowUpdateFrame(0, (1 << 31) - 1).serialize()


def test_a_clients_protocol_error_ends_its_connection_alone(pair):
    proxy, server = pair("h2", "h2", stall, 200)
    offender, bystander = proxy.connect(), proxy.connect()
    offender.send()
    call = server.wait_for_calls(1)
    offender.write(BAD_FRAME)
    assert offender.wait_for_goaway().error_code != 0
    offender.wait_closed()
    eventually(lambda: call.cancelled, "the attempt to be cancelled")
    assert (bystander.get().status, len(server.connections)) == (200, 1)


def test_an_upstreams_protocol_error_is_a_network_failure(pair):
    proxy, server = pair("h2", "h2", raw(BAD_FRAME, close=False), 200, retry={"retry_on": ["network"]})
    assert (proxy.get().verdict, len(server.connections)) == ((200, 2, None), 2)


def test_an_upstream_that_does_not_speak_http2_is_a_502(serve, nginx):
    assert serve({"url": nginx.url, "http2": True}).get().verdict == (502, 3, "attempts")


def test_a_status_under_100_is_malformed(pair):
    proxy, _ = pair("h1", "h2", lambda call: call.start("099"))
    assert proxy.get().verdict == (502, 3, "attempts")


@pytest.mark.parametrize(
    "side, start",
    [
        ("h1", b"PRI * HTTP/2.0\r\n\r\nXX\r\n\r\n"),
        ("h1-tls", b"NOT A PREFACE AT ALL\r\n\r\n"),
        ("h1-tls", b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"),
    ],
)
def test_an_invalid_preface_ends_the_connection_with_a_goaway(pair, authority, side, start):
    proxy, server = pair(side, "h1")
    connection = proxy.connect(context=authority.client_context(["h2"]))
    connection.write(start)
    assert connection.wait_closed().endswith(GoAwayFrame(error_code=ErrorCodes.PROTOCOL_ERROR).serialize())
    assert server.calls == []


@pytest.mark.parametrize("offer", [[], ["http/1.1"]])
def test_under_tls_the_preface_is_enough_without_h2_in_alpn(pair, authority, offer):
    proxy, _ = pair("h1-tls", "h1")
    assert proxy.connect(http2=True, context=authority.client_context(offer)).get().status == 200


def test_a_client_that_provokes_frames_and_never_reads_them_is_cut_off(serve, upstream):
    proxy = serve(upstream(), env=NO_QUARANTINE)
    proxy.get()
    before = proxy.peak_memory()
    connection = proxy.connect(http2=False)
    connection.write(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + SettingsFrame().serialize())
    # A head with a method alone is answered with a reset.
    frame = HeadersFrame(1, b"\x82", flags=["END_HEADERS"]).serialize()
    streams = range(1, 3_000_000, 2)
    with suppress(OSError, Broken):
        connection.write(b"".join(frame[:5] + n.to_bytes(4, "big") + frame[9:] for n in streams))
    assert proxy.get().status == 200
    assert proxy.peak_memory() - before < 32 * MIB


def test_an_upgrade_takes_the_place_of_an_unused_shared_connection(serve, upstream, authority, identity):
    server = upstream(200, http2=True, tls=identity.server_context())
    settings = {"max_connections": 1, "idle_timeout": "1h", "tls": {"ca_file": authority.file}}
    proxy = serve({"url": server.url, **settings}, {"attempts": 1})
    proxy.get()
    server.http2 = False
    assert proxy.send(headers=UPGRADE).whole().status == 200
