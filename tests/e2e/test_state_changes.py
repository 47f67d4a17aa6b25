"""Each change of a circuit is one line in the log, with its cause."""
import json

import pytest

from support.endpoints import endpoints, states
from support.upstream import hint
from support.waiting import eventually

NO_RETRY = {"attempts": 1}
HOLD = {"when_open": "hold"}


def circuit_lines(proxy):
    lines = map(json.loads, proxy.diagnostics.splitlines())
    return [(line["level"], line["message"].removeprefix('circuit of route "default" is '))
            for line in lines if line["message"].startswith("circuit ")]


@pytest.mark.parametrize("admin", ["127.0.0.1:0", False])
def test_a_rejecting_circuit_is_logged_on_time_without_traffic(serve, upstream, admin):
    server = upstream(503, 503, 200)
    breaker = {"failure_threshold": 2, "success_threshold": 2, "timeout": "200ms"}
    proxy = serve(server, NO_RETRY, circuit_breaker=breaker, admin=admin)
    assert [proxy.get().status for _ in range(2)] == [503, 503]
    proxy.wait_for_log("is half open")
    assert [proxy.get().status for _ in range(2)] == [200, 200]
    proxy.wait_for_log(r"is closed: 2 attempts in a row succeeded; it was open for \d")
    assert circuit_lines(proxy)[:-1] == [
        ("warning", "open: 2 attempts in a row failed, the last with status 503; "
                    "requests are refused for 200ms"),
        ("info", "half open: its timeout of 200ms has passed, and trial requests may go")]


def test_a_holding_circuit_logs_no_probe(serve, upstream):
    server = upstream(up=False)
    proxy = serve(server, circuit_breaker={**HOLD, "timeout": "10ms", "success_threshold": 1})
    response = proxy.send()
    eventually(lambda: proxy.metric("attempts_total") > 30, "many probes")
    server.start()
    assert response.whole().status == 200
    proxy.wait_for_log("is closed: 1 attempt succeeded")
    lines = [text for _, text in circuit_lines(proxy)]
    assert lines[0] == "open: 5 attempts in a row failed, the last with connection refused; requests are held"
    assert [line.split(":")[0] for line in lines[1:]] == ["half open", "closed"]


def test_a_hint_that_stops_everybody_is_an_open_circuit(serve, upstream):
    proxy = serve(upstream(hint("1")), NO_RETRY, circuit_breaker=HOLD)
    assert proxy.get().status == 503
    proxy.wait_for_log("is open: the upstream asked for a wait of 1s, with status 503")
    proxy.wait_for_log("is closed: the wait that the upstream asked for is over")


def test_a_reload_keeps_an_open_circuit_or_says_why_not(serve, upstream):
    proxy = serve(upstream(503), NO_RETRY, circuit_breaker={"failure_threshold": 1, "timeout": "1h"})
    proxy.get()
    proxy.reload()
    proxy.reload(upstream=upstream().url)
    assert [text.split(";")[0] for _, text in circuit_lines(proxy)] == [
        "open: an attempt failed with status 503", "closed: the route has another upstream"]


def test_a_circuit_that_flaps_has_few_lines_and_the_last_is_true(serve, upstream):
    server = upstream(503)
    breaker = {"failure_threshold": 1, "success_threshold": 1, "timeout": "1ms"}
    proxy = serve(server, NO_RETRY, circuit_breaker=breaker)
    client = proxy.connect()
    eventually(lambda: client.get("/") and len(server.calls) >= 60, "60 failures")
    server.play(200)
    eventually(lambda: client.get("/").status == 200, "the circuit to close")
    client.close()
    proxy.process.terminate()
    assert proxy.wait_for_exit() == 0
    lines = circuit_lines(proxy)
    assert 20 < len(lines) < 30
    assert lines[-1][1].startswith("closed") and "it flaps" in lines[-1][1]


def test_a_checked_name_lists_only_its_addresses_and_keeps_their_states(serve, upstream, resolver):
    server = upstream(503)
    resolver.point("app.test", "127.0.0.1")
    url = f"http://app.test:{server.port}"
    check = {"path": "/", "every": "50ms", "timeout": "10s"}
    proxy = serve({"url": url, "health_check": check}, env=resolver.env)
    eventually(lambda: states(proxy) == ["unhealthy"], "one endpoint, checked")
    assert endpoints(proxy)[0]["address"] == "127.0.0.1"
    proxy.reload()
    server.wait_for_calls(len(server.calls) + 3)
    assert proxy.diagnostics.count("is unhealthy") == 1
    proxy.reload(upstream=url)
    assert proxy.diagnostics.count("is healthy: health_check is off") == 1
