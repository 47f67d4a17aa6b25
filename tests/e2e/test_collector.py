"""How spans reach the collector, and what its faults cost."""
import re

import pytest

from support.collector import spans_at, wait_for_spans
from support.programs import run
from support.proxy import NO_QUARANTINE
from support.stream import MIB
from support.upstream import Gate, raw, reply, stall
from support.waiting import PATIENCE, eventually


def collector_lines(proxy):
    return re.findall(r'"level":"(\w+)","message":"the collector at \S+ ([^"]*)', proxy.diagnostics)


def test_a_hosted_collector_gets_its_key_over_tls_and_nobody_else_does(serve, upstream, authority, identity):
    collector = upstream(tls=identity.server_context())
    tracing = {"endpoint": f"https://me:s3cret@{collector.authority}/otlp", "headers": {"X-Key": "${KEY}"}}
    env = {"KEY": "s3cret", "OTEL_SERVICE_NAME": "shop-proxy", "OTEL_RESOURCE_ATTRIBUTES": "zone=a%22b"}
    proxy = serve(upstream(), tracing=tracing, env=env)
    proxy.get()
    proxy.wait_for_log("takes no spans: certificate rejected")
    proxy.reload(tracing={**tracing, "tls": {"ca_file": str(authority.file)}})
    request, _ = wait_for_spans(collector, 2)
    assert request.resource == {"service.name": "shop-proxy", "zone": 'a"b'}
    [call] = collector.calls
    assert (call.method, call.target) == ("POST", "/otlp/v1/traces")
    assert (call.headers["x-key"], call.headers["authorization"]) == ("s3cret", "Basic bWU6czNjcmV0")
    assert call.headers["content-type"] == "application/json"
    assert "s3cret" not in proxy.diagnostics + proxy.admin("/config").body.decode()


def test_an_outage_is_two_lines_and_loses_nothing(serve, upstream):
    busy = reply(503, headers={"Retry-After": "0"})
    collector = upstream(raw(b"\x00\x00\x06\x04\xff\r\n\r\n"), busy, 200, up=False)
    proxy = serve(upstream(), tracing=collector.url)
    proxy.get()
    proxy.wait_for_log("takes no spans")
    collector.start()
    proxy.wait_for_log("takes spans again")
    assert (proxy.metric("spans_exported_total"), proxy.metric("spans_dropped_total")) == (2, 0)
    assert collector_lines(proxy) == [
        ("warning", "takes no spans: connection refused"),
        ("info", "takes spans again"),
    ]


def test_what_the_collector_refuses_is_counted_and_its_words_are_not_logged(serve, upstream):
    partial = b'{"partialSuccess": {"rejectedSpans": "1", "errorMessage": "s3cret"}}'
    proxy = serve(upstream(), tracing=upstream(reply(401, b"bad key s3cret"), reply(200, partial)).url)
    for rejected in (2, 3):
        proxy.get()
        proxy.wait_for_metric("spans_dropped_total", rejected, reason="rejected")
    assert proxy.metric("spans_exported_total") == 1
    proxy.wait_for_log("rejected 1 of 2 spans")
    assert ("warning", "takes no spans: status 401; check tracing.headers") in collector_lines(proxy)
    assert "s3cret" not in proxy.diagnostics


@pytest.mark.parametrize("hangs", [False, True])
def test_a_lost_collector_costs_no_request_and_bounded_memory(serve, upstream, nginx, hangs):
    lost, found = upstream(stall, up=hangs), upstream()
    proxy = serve(nginx.url, tracing=lost.url, workers=2, log={"access": "off"}, env=NO_QUARANTINE)

    def send(count):
        long = "x" * 1000
        report = run("h2load", "--h1", "-c4", f"-n{count}", f"-Huser-agent: {long}", f"{proxy.url}/{long}")
        assert f"{count} 2xx" in report.stdout

    send(1500)
    assert proxy.metric("spans_dropped_total", reason="queue_full") > 0
    before = proxy.peak_memory()
    send(2500)  # their spans would take 11 MiB
    assert proxy.peak_memory() - before < 4 * MIB
    proxy.reload(tracing=found.url)

    def are_all_counted():
        return proxy.metric("spans_exported_total") + proxy.metric("spans_dropped_total") == 8000

    eventually(are_all_counted, "the queue to empty")
    assert len({span.id for span in spans_at(found)}) == proxy.metric("spans_exported_total") > 1000


def test_reloads_turn_tracing_on_and_off_and_a_sampled_request_stays_sampled(serve, upstream):
    gate, collector = Gate(), upstream()
    server = upstream(200, gate.then(200), 200)
    proxy = serve(server)
    proxy.get("/before")
    assert b"\nretry_proxy_spans_" not in proxy.admin("/metrics").body
    proxy.reload(tracing=collector.url)
    assert b'retry_proxy_spans_dropped_total{reason="queue_full"} 0' in proxy.admin("/metrics").body
    during = proxy.send("GET", "/during")
    server.wait_for_calls(2)
    proxy.reload(tracing="off")
    proxy.get("/after")
    gate.set()
    during.whole()
    assert wait_for_spans(collector, 2)[0]["url.path"] == "/during"
    assert ["traceparent" in call.headers for call in server.calls] == [False, True, False]


def test_a_collector_that_hangs_does_not_keep_the_proxy_from_exiting(serve, upstream):
    proxy = serve(upstream(), tracing=upstream(stall).url)
    proxy.get()
    proxy.process.terminate()
    assert proxy.process.wait(PATIENCE) == 0
    assert "exiting with 2 spans undelivered" in proxy.diagnostics


def test_a_collectors_name_is_followed_to_the_address_that_answers(serve, upstream, resolver):
    server, collector = upstream(), upstream()
    upstream(host="127.0.0.2", port=collector.port, up=False)
    resolver.point("otel.test", "127.0.0.2", "127.0.0.1")
    resolver.point("app.test", "127.0.0.1")
    proxy = serve(f"app.test:{server.port}", tracing=f"otel.test:{collector.port}", env=resolver.env)
    proxy.get()
    _, attempt = wait_for_spans(collector, 2)
    assert (attempt["server.address"], attempt["network.peer.address"]) == ("app.test", "127.0.0.1")
    assert attempt["server.port"] == attempt["network.peer.port"] == server.port
