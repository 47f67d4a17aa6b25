"""`fault`, `request_id` and the headers that tell of a wait, on real connections."""
import json

import pytest

from support.upstream import Gate, echo
from support.waiting import eventually


@pytest.mark.parametrize("client_side", ["h1", "h2"])
@pytest.mark.parametrize("injection", [{"status": 503}, {"error": "connection reset"}])
def test_each_request_of_a_rehearsal_is_sent_once_and_whole(pair, client_side, injection):
    proxy, server = pair(
        client_side,
        "h1",
        echo,
        fault={"share": 0.5, **injection},
        retry_config={"attempts": 50, "backoff": "fixed", "initial_delay": "1ms"},
    )
    assert "50% of attempts fail unsent" in proxy.diagnostics
    connection = proxy.connect()
    bodies = [b"%d" % number * 10_000 for number in range(40)]
    assert [connection.request("PUT", "/", body=body).body for body in bodies] == bodies
    assert len(server.calls) == len(bodies)

    attempts = [json.loads(line)["attempts"] for line in proxy.access_lines(len(bodies))]
    for each in attempts:
        assert [one.get("injected") for one in each] == [True] * (len(each) - 1) + [None]
    injected = sum(len(each) - 1 for each in attempts)
    assert injected > 0
    proxy.wait_for_metric("faults_injected_total", injected)
    assert proxy.metric("fault_share") == 0.5


def test_a_reload_begins_and_ends_a_rehearsal(serve, upstream):
    server = upstream()
    proxy = serve(server)
    proxy.reload(fault={"share": 1, "status": 503})
    assert "100% of attempts fail unsent with 503" in proxy.diagnostics
    eventually(lambda: proxy.get().status == 503, "the fault")
    refused = proxy.request("POST", "/payment", body=b"amount=5")
    assert (refused.status, refused.headers["x-retry-stop"]) == (503, "not_idempotent")
    proxy.reload()
    eventually(lambda: proxy.get().status == 200, "the end of the fault")
    assert "/payment" not in server.targets


def test_injected_failures_eject_no_endpoint(serve, upstream):
    proxy = serve(
        {"url": [upstream().url, upstream().url]},
        {"attempts": 50, "backoff": "fixed", "initial_delay": "1ms"},
        fault={"share": 0.6, "error": "connection refused"},
    )
    assert {proxy.get().status for _ in range(30)} == {200}
    assert proxy.metric("ejections_total") == 0


@pytest.mark.parametrize("client_side", ["h1", "h2"])
def test_the_id_in_a_response_finds_the_line_that_explains_its_wait(pair, client_side):
    proxy, server = pair(client_side, "h1", 503, 200, request_id="X-Request-Id")
    response = proxy.get()
    entry = proxy.access_entry()
    assert {call.headers["x-request-id"] for call in server.calls} == {response.headers["x-request-id"]}
    assert entry["request_id"] == response.headers["x-request-id"]
    assert int(response.headers["x-retry-wait-ms"]) == entry["waited_ms"]["backoff"] > 0


def test_a_wait_under_max_connections_is_told_as_a_queue(serve, upstream):
    gate = Gate()
    server = upstream(gate.then(200), 200)
    proxy = serve({"url": server.url, "max_connections": 1}, {"chain": True})
    proxy.send("GET", "/first")
    server.wait_for_calls(1)
    late = proxy.get("/second", {"X-Request-Timeout-Ms": "300"})
    gate.set()
    assert late.status == 504
    assert int(late.headers["x-retry-wait-ms"]) == proxy.access_entry()["waited_ms"]["queue"] > 0
