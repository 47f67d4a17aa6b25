"""The access log and diagnostics."""
import json
import re

import pytest

from support.upstream import hint, reset

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
TRACED = {"traceparent": f"00-{TRACE_ID}-00f067aa0ba902b7-01"}


def test_a_json_line_shows_every_attempt(serve, upstream):
    server = upstream(reset, hint("0.05"), 429)
    proxy = serve(server, {"retry_after": {"spread": 0}}, routes=[{"name": "api"}])
    proxy.request("PUT", "/a", TRACED, b"x")
    entry = proxy.access_entry()
    assert [entry[key] for key in ("method", "path", "route", "status", "stop", "trace_id")] == [
        "PUT",
        "/a",
        "api",
        429,
        "attempts",
        TRACE_ID,
    ]
    assert [
        (attempt["outcome"], attempt.get("wait_ms"), attempt.get("hinted")) for attempt in entry["attempts"]
    ] == [("connection reset", 10, None), ("503", 50, True), ("429", None, None)]
    assert all(
        attempt["duration_ms"] >= 0 and server.authority in attempt["upstream"]
        for attempt in entry["attempts"]
    )
    assert entry["duration_ms"] >= 59
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z", entry["time"])


def test_a_text_line_shows_every_attempt(serve, upstream):
    proxy = serve(upstream(503, 200), log={})
    proxy.get("/a", TRACED)
    assert re.fullmatch(
        rf"\S+ GET /a 200 [\d.]+ms route=default attempts=2 "
        rf"\[503 [\d.]+ms, wait 10ms; 200 [\d.]+ms\] trace={TRACE_ID}",
        proxy.access_lines()[0],
    )
    assert "\x1b" not in proxy.diagnostics


@pytest.mark.parametrize(
    "access, expected",
    [("all", ["/fine", "/retried", "/failed"]), ("failures", ["/retried", "/failed"]), ("off", [])],
)
def test_access_picks_the_requests_that_are_logged(serve, upstream, access, expected):
    proxy = serve(upstream(200, 503, 200, 404), log={"format": "json", "access": access})
    for path in ("/fine", "/retried", "/failed"):
        proxy.get(path)
    proxy.process.terminate()
    proxy.wait_for_exit()
    assert [json.loads(line)["path"] for line in proxy.output] == expected


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_no_query_body_or_credential_is_logged(serve, upstream, log_format):
    proxy = serve(upstream(503), log={"format": log_format, "level": "trace"})
    proxy.request(
        "PUT",
        "/a?key=s3cret",
        {"Authorization": "s3cret", "Cookie": "s3cret", "traceparent": "s3cret"},
        b"s3cret",
    )
    assert "s3cret" not in proxy.access_lines()[0] + proxy.diagnostics


def test_a_clients_text_stays_text(serve, upstream):
    path = '/"\\%0a{}%s\xff\x9b'
    as_json, as_text = serve(upstream(404)), serve(upstream(404), log={})
    for proxy in (as_json, as_text):
        proxy.get(path)
        proxy.access_lines()
        assert (proxy.folder / "stdout").read_bytes().decode("utf-8").rstrip("\n").isprintable()
    assert as_json.access_entry()["path"].startswith('/"\\%0a{}%s')


def test_diagnostics_are_json_too(serve, upstream):
    proxy = serve({"url": upstream().url}, {"attempts": 0})
    proxy.config_file.write_text('"a\\nb": 1\nroutes: 2\n')
    proxy.wait_for_log("reload failed")
    lines = [json.loads(line) for line in proxy.diagnostics.splitlines()]
    assert all(line.keys() >= {"time", "level", "message"} for line in lines)
    assert any(line["level"].startswith("warn") and "attempts" in line["message"] for line in lines)


def test_log_settings_change_on_reload(serve, upstream):
    proxy = serve(upstream(), log={"access": "off"})
    proxy.reload(log={"access": "all", "format": "json"})
    proxy.get("/after")
    assert proxy.access_entry()["path"] == "/after"
