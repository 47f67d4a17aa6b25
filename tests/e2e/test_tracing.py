"""What spans say, and what goes upstream in traceparent."""
import json
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import grpc
import pytest

from support.collector import CLIENT, SERVER, check_otlp, exports_to, wait_for_spans
from support.programs import program
from support.upstream import hang_up, hint, raw, reply
from support.waiting import PATIENCE, in_background

SERVICE = Path(__file__).parent / "support" / "traced_service.cjs"
TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
SAMPLED, UNSAMPLED = f"00-{TRACE}-{PARENT}-01", f"00-{TRACE}-{PARENT}-00"
HALF = bytes(500_000)  # of a body that is too large to be held back


@pytest.fixture
def traced(serve, upstream):
    """Starts a proxy, whose spans(count) stops it and returns all that it exported."""

    def start(target, retry=(), sample=1, **keys):
        collector = upstream(reply(200, b"{}"))
        proxy = serve(target, retry, tracing={"endpoint": collector.url, "sample": sample}, **keys)

        def spans(count):
            proxy.finish()
            return wait_for_spans(collector, count)

        proxy.collector, proxy.spans = collector, spans
        return proxy

    return start


def grpc_status(status):
    def step(call):
        call.whole().start(200, {"content-type": "application/grpc"})
        if status == 0:
            call.send(bytes(5))
        call.end({"grpc-status": str(status)})

    return step


def call_grpc(address, method):
    with grpc.insecure_channel(address, [("grpc.enable_retries", 0)]) as channel:
        return channel.unary_unary(method).future(b"", timeout=PATIENCE).code()


def test_a_retried_request_is_a_server_span_over_a_client_span_for_each_attempt(traced, upstream):
    server = upstream(reply(503, b"s3cret", {"Connection": "close"}), hang_up, 200)
    routes = [{"name": "shop", "match": {"prefix": "/shop"}, "strip_prefix": True}]
    url = f"http://me:s3cret@{server.authority}/v2"
    proxy = traced(url, sample=0, routes=routes, request_id="X-Request-Id")
    headers = {"traceparent": SAMPLED, "tracestate": "a=1, b=2", "X-Request-Id": "r-7", "User-Agent": "app/1"}
    before = time.time_ns()
    assert proxy.get("/shop/7?key=s3cret", {**headers, "Cookie": "s3cret"}).status == 200
    request, *attempts = proxy.spans(4)

    assert (request.name, request.kind) == ("GET /shop/*", SERVER)
    assert (request.trace, request.parent) == (TRACE, PARENT)
    assert request.pop("retry_proxy.wait.backoff_ms") > 0
    assert request == {
        "http.request.method": "GET",
        "url.scheme": "http",
        "url.path": "/shop/7",
        "http.route": "/shop/*",
        "http.response.status_code": 200,
        "server.address": "proxy.test",
        "server.port": 80,
        "client.address": "127.0.0.1",
        "network.protocol.version": "1.1",
        "user_agent.original": "app/1",
        "retry_proxy.route": "shop",
        "retry_proxy.request_id": "r-7",
        "retry_proxy.attempts": 3,
    }
    assert attempts[0] == {
        "http.request.method": "GET",
        "url.full": f"{server.url}/v2/7",
        "server.address": "127.0.0.1",
        "server.port": server.port,
        "http.response.status_code": 503,
        "error.type": "503",
        "retry_proxy.route": "shop",
        "retry_proxy.outcome": "server_error",
    }
    assert {(span.name, span.kind, span.parent, span.state) for span in attempts} == {
        ("GET", CLIENT, request.id, "a=1,b=2")
    }
    assert [span.get("http.request.resend_count") for span in attempts] == [None, 1, 2]
    assert [span.get("error.type") for span in attempts] == ["503", "connection_closed_early", None]
    assert [call.headers["traceparent"] for call in server.calls] == [span.traceparent for span in attempts]
    assert [call.headers["tracestate"] for call in server.calls] == ["a=1, b=2"] * 3
    edges = [edge for span in attempts for edge in (span.start, span.end)]
    times = [before - 10**9, request.start, *edges, request.end, time.time_ns() + 10**9]
    assert times == sorted(times)
    assert "s3cret" not in json.dumps(exports_to(proxy.collector))
    assert request.resource == {"service.name": "retry-proxy"}


def test_the_check_by_otlps_definitions_finds_a_slip(traced, upstream):
    proxy = traced(upstream())
    proxy.get()
    request, _ = proxy.spans(2)
    text = json.dumps(exports_to(proxy.collector))
    for right, wrong in (('"kind": 2', '"kind": "SPAN_KIND_SERVER"'), ("intValue", "int_value"),
                         (request.id, "APBnqgupArc=")):
        check_otlp(json.loads(text.replace(right, wrong)), status=1)


def test_a_request_that_is_not_sampled_goes_on_as_it_came(traced, upstream):
    server = upstream()
    proxy = traced(server, sample=0)
    for parents in ([], [UNSAMPLED], ["junk"], [SAMPLED, SAMPLED]):
        proxy.get(headers=[*(("traceparent", each) for each in parents), ("tracestate", "a=1")])
        assert server.calls[-1].headers.all("traceparent") == parents
        assert server.calls[-1].headers["tracestate"] == "a=1"
    proxy.reload(tracing=proxy.collector.url)
    proxy.get(headers={"traceparent": UNSAMPLED})
    proxy.spans(0)


def test_a_trace_begins_at_the_proxy_if_no_valid_one_came(traced, upstream):
    server = upstream()
    proxy = traced(server)
    cases = ([], [SAMPLED.upper()], [SAMPLED, SAMPLED], [f"00-{'0' * 32}-{PARENT}-01"])
    for number, parents in enumerate(cases, 1):
        proxy.get(headers=[*(("traceparent", each) for each in parents), ("tracestate", "a=1")])
        proxy.access_lines(number)
    spans = proxy.spans(8)
    assert len({span.trace for span in spans} - {TRACE}) == 4
    for number, (request, attempt, call) in enumerate(zip(spans[::2], spans[1::2], server.calls), 1):
        assert (request.parent, request.state, call.headers.get("tracestate")) == (None, None, None)
        assert call.headers["traceparent"] == attempt.traceparent
        assert proxy.access_entry(number)["trace_id"] == request.trace


def test_a_later_version_goes_on_as_00_with_the_flags_that_it_knows(traced, upstream):
    server = upstream()
    proxy = traced(server, sample=0)
    proxy.get(headers={"traceparent": f"cc-{TRACE}-{PARENT}-ff-more"})
    _, attempt = proxy.spans(2)
    assert server.calls[0].headers["traceparent"] == f"00-{TRACE}-{attempt.id}-03"


def test_a_traceparent_that_is_signed_or_edited_is_left_alone(traced, upstream):
    server = upstream()
    edited = {"match": {"prefix": "/outside"}, "upstream": {"headers": {"traceparent": None}}}
    proxy = traced(server, routes=[edited])
    proxy.get("/outside")
    signature = "AWS4-HMAC-SHA256 Credential=a, SignedHeaders=host;traceparent, Signature=b"
    proxy.get(headers={"traceparent": SAMPLED, "Authorization": signature})
    assert [call.headers.get("traceparent") for call in server.calls] == [None, SAMPLED]
    proxy.spans(4)


def test_which_spans_have_failed(traced, upstream):
    cut = raw(b"HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n" + HALF)
    server, dead = upstream(404, 500, cut), upstream(up=False)
    routes = [
        {"match": {"path": "/dead"}, "upstream": dead.url},
        {"match": {"prefix": "/app"}, "upstream": server.url},
    ]
    proxy = traced(None, {"attempts": 1}, routes=routes)
    for path in ("/app", "/app", "/dead", "/nowhere"):
        proxy.get(path)
    proxy.send("GET", "/app").until_broken()
    spans = proxy.spans(9)
    assert [(span.name, span.get("http.response.status_code"), span.get("error.type")) for span in spans] == [
        ("GET /app/*", 404, None), ("GET", 404, "404"),
        ("GET /app/*", 500, "500"), ("GET", 500, "500"),
        ("GET /dead", 502, "502"), ("GET", None, "connection_refused"),
        ("GET", 404, None),
        ("GET /app/*", 200, "response_cut"), ("GET", 200, None),
    ]
    assert spans[4]["retry_proxy.stop"] == "attempts"


def test_an_unknown_method_and_bytes_that_are_no_text_spoil_nothing(traced, nginx):
    proxy = traced(nginx.url)
    head = b'PURGE /\xff"\\ HTTP/1.1\r\nHost: [::1]:81\r\nUser-Agent: \xc3("\xed\xa0\x80\r\n\r\n'
    proxy.send_raw(head).whole()
    request, attempt = proxy.spans(2)
    for span in (request, attempt):
        assert (span.name, span["http.request.method"]) == ("HTTP", "_OTHER")
        assert span["http.request.method_original"] == "PURGE"
    assert (request["url.path"], request["user_agent.original"]) == ('/%FF"\\', '%C3("%ED%A0%80')
    assert (request["server.address"], request["server.port"]) == ("::1", 81)


def test_a_hold_and_its_probes_can_be_read(traced, upstream):
    breaker = {"when_open": "hold", "failure_threshold": 1, "timeout": "100ms"}
    proxy = traced(upstream(503, 503, 200), circuit_breaker=breaker)
    assert proxy.get().status == 200
    request, *attempts = proxy.spans(4)
    assert attempts[1]["retry_proxy.probe"]
    holds = [span.get("retry_proxy.wait.hold_ms", 0) for span in attempts]
    assert request["retry_proxy.wait.hold_ms"] == pytest.approx(sum(holds), abs=0.01)


def test_a_hint_and_a_resumed_download_can_be_read(traced, upstream):
    cut = raw(b'HTTP/1.1 200 OK\r\nETag: "a"\r\nContent-Length: 1000000\r\n\r\n' + HALF)

    def rest(call):
        start = int(call.headers["range"].removeprefix("bytes=").rstrip("-"))
        headers = {"ETag": '"a"', "Content-Range": f"bytes {start}-999999/1000000"}
        call.whole().respond(206, (2 * HALF)[start:], headers)

    server = upstream(hint("0"), cut, rest)
    proxy = traced(server, {"resume": True})
    assert proxy.get().body == 2 * HALF
    request, hinted, broken, resumed = proxy.spans(4)
    assert hinted["retry_proxy.hinted"] and resumed["retry_proxy.resume"]
    assert "retry_proxy.resume" not in broken
    assert [span.has_failed for span in (request, broken, resumed)] == [False, True, False]
    assert server.calls[2].headers["traceparent"] == resumed.traceparent


def test_an_injected_fault_and_the_fallback_can_be_read(traced, upstream, new_folder):
    spare = upstream(unix=new_folder() / "spare")
    retry = {"attempts": 1, "on_failure": {"fallback": {"upstream": spare.url}}}
    proxy = traced(upstream(), retry, fault={"share": 1, "status": 503})
    assert proxy.get().status == 200
    request, injected, fallback = proxy.spans(3)
    assert request["retry_proxy.injected"] and injected["retry_proxy.injected"]
    assert request["retry_proxy.fallback"] == fallback["retry_proxy.fallback"] == "upstream"
    assert (fallback["server.address"], fallback["network.transport"]) == (str(spare.unix), "unix")
    assert spare.calls[0].headers["traceparent"] == fallback.traceparent


def test_grpc_calls_are_judged_by_their_own_status(traced, upstream):
    server = upstream(*map(grpc_status, (14, 0, 5, 12)), http2=True)
    proxy = traced({"url": server.url, "http2": True}, {"idempotent": True})
    for method in ("/shop.Cart/Add", "/shop.Cart/Add", "/made.Up/Method"):
        call_grpc(proxy.address, method)
    spans = proxy.spans(7)
    assert [(span.name, span["rpc.grpc.status_code"], span.get("error.type")) for span in spans] == [
        ("shop.Cart/Add", 0, None), ("shop.Cart/Add", 14, "UNAVAILABLE"), ("shop.Cart/Add", 0, None),
        ("shop.Cart/Add", 5, None), ("shop.Cart/Add", 5, "NOT_FOUND"),
        ("POST", 12, "UNIMPLEMENTED"), ("POST", 12, "UNIMPLEMENTED"),
    ]
    assert [spans[0][f"rpc.{key}"] for key in ("system", "service", "method")] == ["grpc", "shop.Cart", "Add"]


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_the_spans_join_those_of_opentelemetrys_sdk_in_one_tree(traced, upstream, protocol):
    """caller, proxy, service, deepest"""
    is_grpc = protocol == "grpc"
    deepest = upstream(*(map(grpc_status, (14, 0)) if is_grpc else (503, 200)), http2=is_grpc)
    with ExitStack() as stack:

        def start_service(next_address):
            command = [program("node"), SERVICE, protocol, next_address, "spans"]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process, f"127.0.0.1:{int(process.stdout.readline())}"

        def spans_of(process, count):
            return [json.loads(in_background(process.stdout.readline).result(PATIENCE)) for _ in range(count)]

        service, address = start_service(deepest.authority)
        proxy = traced({"url": address, "http2": is_grpc}, {"idempotent": True}, sample=0)
        caller, address = start_service(proxy.address)
        if is_grpc:
            assert call_grpc(address, "/Chain/plain") == grpc.StatusCode.OK
        else:
            assert proxy.connect(address=address).get().status == 200
        theirs = {"caller": spans_of(caller, 2), "service": spans_of(service, 4)}
    spans = {span.id: (span.trace, span.parent, "proxy") for span in proxy.spans(3)}
    for who, group in theirs.items():
        spans |= {span["id"]: (span["trace"], span["parent"], who) for span in group}

    def tree_under(parent):
        return [(who, tree_under(span)) for span, (_, above, who) in spans.items() if above == parent]

    attempt = ("proxy", [("service", [("service", [])])])
    assert tree_under(None) == [("caller", [("caller", [("proxy", [attempt, attempt])])])]
    assert len({trace for trace, _, _ in spans.values()}) == 1
