"""What belongs to an upstream holds for the whole process, and across reloads."""
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.upstream import Gate, reply, stall
from support.waiting import eventually


class Crowd:
    """A step that notes the most requests that were ever at the upstream together."""

    def __init__(self, step):
        self.step, self.lock, self.present, self.most = step, threading.Lock(), 0, 0

    def __call__(self, call):
        with self.lock:
            self.present += 1
            self.most = max(self.most, self.present)
        self.step(call)
        with self.lock:
            self.present -= 1
        call.respond(200, b"")


def queued(proxy, count):
    responses = [proxy.send() for _ in range(count)]
    # Each worker takes its connections in order, so once later ones are answered these have been read.
    assert [proxy.get("/nowhere/..%2f").status for _ in range(4)] == [400] * 4
    return responses


def test_max_connections_holds_across_reloads(serve, upstream):
    gate = Gate()
    server = upstream(gate.then(200))
    limited = {"url": server.url + "/base", "max_connections": 4}
    proxy = serve(limited, workers=2)
    responses = queued(proxy, 8)
    for change in ({"headers": {"X-Version": "2"}}, {"idle_timeout": "1m"}):
        proxy.reload(upstream={**limited, **change})
        responses += queued(proxy, 8)
    server.wait_for_calls(4)
    assert len(server.connections) == 4
    gate.set()
    assert [response.whole().verdict for response in responses] == [(200, 1, None)] * 24


@pytest.mark.parametrize("workers, limit, urls", [(4, 1, 1), (4, 3, 1), (2, 5, 1), (3, 2, 3)])
def test_max_connections_holds_for_all_workers_and_starves_none(serve, upstream, workers, limit, urls):
    crowds = [Crowd(lambda call: threading.Event().wait(0.005)) for _ in range(urls)]
    servers = [upstream(crowd) for crowd in crowds]
    proxy = serve({"url": [server.url for server in servers], "max_connections": limit}, workers=workers)
    with ThreadPoolExecutor(12) as clients:
        assert set(clients.map(lambda _: proxy.get().verdict, range(120))) == {(200, 1, None)}
    assert max(crowd.most for crowd in crowds) <= limit


def test_one_worker_may_use_all_of_max_connections(serve, upstream):
    server = upstream(stall)
    proxy = serve({"url": server.url, "max_connections": 4}, workers=4)
    client = proxy.connect(http2=True)
    for _ in range(4):
        client.send()
    server.wait_for_calls(4)


def test_workers_take_turns_on_one_http2_connection_and_the_log_says_so(serve, upstream):
    server = upstream(reply(after=0.005), http2=True)
    proxy = serve({"url": server.url, "http2": True, "max_connections": 1}, workers=3)
    with ThreadPoolExecutor(9) as clients:
        assert set(clients.map(lambda _: proxy.get().verdict, range(60))) == {(200, 1, None)}
    assert "raise max_connections" in proxy.diagnostics


def test_a_long_http2_stream_from_before_a_reload_keeps_no_new_request_waiting(serve, upstream):
    server = upstream(stall, 200, http2=True)
    limited = {"url": server.url, "http2": True, "max_connections": 1}
    proxy = serve(limited, workers=1)
    proxy.send()
    server.wait_for_calls(1)
    proxy.reload(upstream={**limited, "idle_timeout": "1m"})
    assert proxy.get().verdict == (200, 1, None)
    assert not server.connections[0].closed


@pytest.mark.parametrize("timeout", ["attempt", "total"])
def test_a_wait_for_a_connection_never_counts_against_the_upstream(serve, upstream, timeout):
    gate = Gate()

    def streams(call):
        call.start(200)
        gate.passed()
        call.end()

    server = upstream(200, streams, 200)
    proxy = serve(
        {"url": server.url, "max_connections": 1},
        {"attempts": 1},
        circuit_breaker={"failure_threshold": 1},
        timeouts={timeout: "1s"},
    )
    proxy.get()
    stream = proxy.send().head()
    assert [response.whole().status for response in [proxy.send() for _ in range(3)]] == [504] * 3
    assert (proxy.metric("circuit_state"), proxy.metric("attempts_total", outcome="timeout")) == (0, 0)
    gate.set()
    stream.whole()
    assert proxy.get().verdict == (200, 1, None)


@pytest.mark.parametrize("handover", ["fallback", "continue"])
def test_a_list_of_fallbacks_is_balanced(serve, upstream, handover):
    spares = [upstream(), upstream()]
    both = {"url": [spare.url for spare in spares], "balance": "round_robin", "eject": False}
    on_failure = {"fallback": {"upstream": both}} if handover == "fallback" else "continue"
    first = {"upstream": [upstream(503).url for _ in range(2)], "retry_config": {"on_failure": on_failure}}
    proxy = serve(retry={"attempts": 1}, routes=[first, {"upstream": both}])
    assert [proxy.get().status for _ in range(40)] == [200] * 40
    assert [len(spare.calls) for spare in spares] == [20, 20]


@pytest.mark.parametrize("side", ["h1", "h1-tls", "h2", "h2-tls"])
def test_a_reload_keeps_warm_connections(pair, side):
    proxy, server = pair("h1", side)
    patient = {**proxy.config["upstream"], "idle_timeout": "5m"}
    for number in range(4):
        changed = {**patient, "headers": {"X-Version": number}}
        proxy.reload(upstream=changed, retry_config={"attempts": number + 1})
        assert proxy.get().status == 200
    assert [call.headers["x-version"] for call in server.calls] == ["0", "1", "2", "3"]
    assert len(server.connections) == 1


def test_a_reload_keeps_the_connections_to_the_urls_that_stay_and_closes_the_rest(serve, upstream):
    stays, goes, comes = upstream(), upstream(), upstream()
    proxy = serve({"url": [stays.url, goes.url], "idle_timeout": "5m"})
    assert [proxy.get().status for _ in range(2)] == [200] * 2
    proxy.reload(upstream={"url": [comes.url, stays.url], "idle_timeout": "5m"})
    assert [proxy.get().status for _ in range(2)] == [200] * 2
    assert (len(stays.calls), len(stays.connections)) == (2, 1)
    eventually(lambda: goes.connections[0].closed, "the proxy to close the connection")
