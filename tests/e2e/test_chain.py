"""Three proxies in a row, with services between them that run OpenTelemetry's own instrumentation."""
import subprocess
from contextlib import ExitStack
from pathlib import Path

import grpc
import pytest

from support.programs import program
from support.upstream import reply
from support.waiting import PATIENCE

SERVICE = Path(__file__).parent / "support" / "traced_service.cjs"
CHAINED = {"attempts": 4, "chain": True, "idempotent": True, "initial_delay": "5ms"}


def grpc_reply(status):
    def step(call):
        call.whole()
        headers = {"content-type": "application/grpc"}
        if status:
            return call.start(200, {**headers, "grpc-status": str(status)}, end=True)
        call.start(200, headers)
        call.send(bytes(5))
        call.end({"grpc-status": "0"})

    return step


class Chain:
    """client, proxy, service, proxy, service, proxy, deepest"""

    def __init__(self, protocol, deepest, proxies):
        self.is_grpc, self.deepest, self.proxies = protocol == "grpc", deepest, proxies

    def calls_for(self, path, *works, headers=(), timeout=PATIENCE):
        """Sends one request, whose calls at the deepest service work or fail in this order.

        Gives whether it succeeded, and those calls.
        """
        steps = [grpc_reply(0 if ok else 14) if self.is_grpc else reply(200 if ok else 503) for ok in works]
        self.deepest.play(*steps)
        before = len(self.deepest.calls)
        return self._send(f"/Chain/{path}", dict(headers), timeout), self.deepest.calls[before:]

    def _send(self, path, headers, timeout):
        if not self.is_grpc:
            return self.proxies[0].get(path, headers).status == 200
        with grpc.insecure_channel(self.proxies[0].address, [("grpc.enable_retries", 0)]) as channel:
            call = channel.unary_unary(path).future(b"", timeout=timeout, metadata=list(headers.items()))
            assert call.code() in (grpc.StatusCode.OK, grpc.StatusCode.UNAVAILABLE)
            return call.code() == grpc.StatusCode.OK


@pytest.fixture(params=["http", "grpc"])
def chain(request, serve, upstream):
    protocol, http2 = request.param, request.param == "grpc"
    deepest = upstream(http2=http2)
    proxies = [serve({"url": deepest.url, "http2": http2}, CHAINED)]
    with ExitStack() as stack:
        for _ in range(2):
            command = [program("node"), SERVICE, protocol, proxies[0].address]
            service = stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            )
            url = f"http://127.0.0.1:{int(service.stdout.readline())}"
            proxies.insert(0, serve({"url": url, "http2": http2}, CHAINED))
        yield Chain(protocol, deepest, proxies)


def test_three_layers_of_four_attempts_do_not_multiply(chain):
    def count(path):
        succeeded, calls = chain.calls_for(path, False)
        assert not succeeded
        return len(calls)

    assert (count("pass"), count("plain")) == (4, 10)
    assert chain.proxies[0].metric("gave_up_total", reason="already_retried") == 1
    for proxy in chain.proxies:
        proxy.reload(retry_config={**CHAINED, "chain": False})
    assert count("plain") == 64


def test_what_retries_can_mend_is_mended_and_the_baggage_arrives(chain):
    for path, failures in (("pass", 1), ("pass", 3), ("plain", 1), ("plain", 9)):
        succeeded, calls = chain.calls_for(path, *[False] * failures, True, headers={"baggage": "tenant=a"})
        assert succeeded and len(calls) == failures + 1
        members = [call.headers["baggage"].split(",") for call in calls]
        assert members[0] == ["tenant=a"]
        assert all(len(each) == 2 and each[0] == "tenant=a" for each in members[1:])


@pytest.mark.parametrize("chain", ["grpc"], indirect=True)
def test_a_grpc_deadline_shrinks_through_the_services(chain):
    _, calls = chain.calls_for("pass", False, timeout=30)
    left = [int(call.headers["grpc-timeout"].removesuffix("m")) for call in calls]
    assert len(set(left)) == 4 and left == sorted(left, reverse=True) and left[0] < 30_100


def test_a_deadline_shrinks_at_each_hop_and_attempt(serve, upstream):
    deepest = upstream(503)
    inner = serve(deepest, CHAINED)
    outer = serve(inner.url, CHAINED)
    assert outer.get("/", {"X-Request-Timeout-Ms": "30000"}).verdict == (503, 1, "already_retried")
    left = [int(call.headers["x-request-timeout-ms"]) for call in deepest.calls]
    assert len(set(left)) == 4 and left == sorted(left, reverse=True) and left[0] <= 30_000
    assert outer.get("/", {"X-Request-Timeout-Ms": "0"}).verdict == (504, 0, "deadline")
    assert len(deepest.calls) == 4


def test_a_dead_replica_behind_a_live_sidecar_is_retried_elsewhere(serve, upstream):
    dead, well = serve(upstream(up=False), CHAINED), serve(upstream(200), CHAINED)
    both = serve({"url": [dead.url, well.url], "balance": "round_robin", "eject": False}, CHAINED)
    assert [both.get().status for _ in range(4)] == [200] * 4
    assert dead.metric("requests_total") >= 2
    assert serve(dead.url, CHAINED).get().verdict == (502, 1, "already_retried")
