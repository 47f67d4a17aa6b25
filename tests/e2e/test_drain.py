"""SIGTERM and SIGINT."""
import signal

import pytest

from support.upgrades import open_tunnel, tunnel_echo
from support.upstream import Gate, stall
from support.waiting import Stopwatch, at_least, eventually


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_idle_connections_are_closed_and_requests_in_flight_finished(serve, upstream, number):
    gate = Gate()
    server = upstream(200, gate.then(200))
    proxy = serve(server)
    idle = proxy.connect()
    idle.get()
    busy = proxy.send()
    server.wait_for_calls(2)

    proxy.signal(number)
    assert idle.wait_closed() == b""
    eventually(proxy.refuses_connections, "the listener to close")
    assert (proxy.admin("/readyz").status, proxy.admin("/healthz").status) == (503, 200)
    gate.set()
    assert (busy.whole().status, busy.headers["connection"]) == (200, "close")
    assert proxy.wait_for_exit() == 0
    assert len(proxy.output) == 2


def test_a_service_that_is_stopping_too_can_make_one_more_call_within_the_delay(serve, upstream):
    proxy = serve(upstream(503, 200), shutdown={"delay": "3s"})
    watch = Stopwatch()
    proxy.process.terminate()
    eventually(lambda: proxy.admin("/readyz").status == 503, "not ready")
    assert proxy.get().verdict == (200, 2, None)
    assert proxy.wait_for_exit() == 0
    assert watch.seconds >= at_least(3)


def test_a_wait_that_ends_in_time_runs_and_a_longer_one_is_answered_at_once(serve, upstream):
    short, long = upstream(503, 200), upstream(503, 200)
    proxy = serve(
        short,
        {"initial_delay": "1s"},
        shutdown={"timeout": "1m"},
        routes=[
            {
                "match": {"prefix": "/long"},
                "upstream": long.url,
                "retry_config": {"initial_delay": "5m", "max_delay": "5m"},
            }
        ],
    )
    patient, hopeless = proxy.send(), proxy.send("GET", "/long")
    proxy.wait_for_metric("waiting_requests", 1, route="route-1")
    short.wait_for_calls(1)
    proxy.process.terminate()
    assert (hopeless.whole().verdict, hopeless.body) == ((503, 1, "draining"), b"status 503")
    assert patient.whole().verdict == (200, 2, None)
    assert proxy.wait_for_exit() == 0


def test_what_is_unfinished_at_the_timeout_is_ended_visibly(serve, upstream):
    def streams(call):
        call.start(200)
        call.send(b"part")
        call.wait_closed()

    server = upstream(streams, tunnel_echo, stall)
    proxy = serve(server, shutdown={"timeout": "500ms"})
    stream, tunnel, unanswered = proxy.send().head(), open_tunnel(proxy), proxy.send()
    server.wait_for_calls(3)
    watch = Stopwatch()
    proxy.process.terminate()
    assert stream.until_broken().body == b"part"
    assert watch.seconds >= at_least(0.5)
    tunnel.wait_closed()
    assert unanswered.wait_closed()[:10] in (b"", b"HTTP/1.1 5")
    assert proxy.wait_for_exit() == 0


def test_a_second_signal_exits_at_once(serve, upstream):
    server = upstream(stall)
    proxy = serve(server, shutdown={"timeout": "5m"})
    proxy.send()
    server.wait_for_calls(1)
    proxy.process.terminate()
    eventually(proxy.refuses_connections, "the drain to begin")
    proxy.process.terminate()
    assert proxy.wait_for_exit() >= 0


def test_every_request_that_had_reached_the_proxy_is_answered(serve, nginx):
    """Pausing the proxy leaves requests unread on old connections, and new connections unaccepted."""
    proxy = serve(nginx, workers=2)
    old = [proxy.connect() for _ in range(30)]
    for client in old:
        client.get()
    proxy.signal(signal.SIGSTOP)
    responses = [client.send("POST", body=b"pay") for client in old] + [proxy.send() for _ in range(100)]
    proxy.process.terminate()
    proxy.signal(signal.SIGCONT)
    assert [response.whole().status for response in responses] == [200] * 130
    assert proxy.wait_for_exit() == 0


def test_http2_clients_get_goaway_and_their_answers(serve, upstream):
    gate = Gate()
    server = upstream(gate.then(200))
    proxy = serve(server)
    client = proxy.connect(http2=True)
    response = client.send()
    server.wait_for_calls(1)
    proxy.process.terminate()
    goaway = client.wait_for_goaway()
    assert goaway.error_code == 0 and goaway.last_stream_id >= response.id
    gate.set()
    assert response.whole().body == b"status 200"
    assert proxy.wait_for_exit() == 0
