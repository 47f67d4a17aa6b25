"""Proxies that share quotas and pauses through a real store."""
import time

import pytest

from support.quotas import assert_paced, key, limited
from support.upstream import hint
from support.waiting import eventually

SERVED = (200, 1, None)
PATIENT = {"max_delay": "1h"}
RATE = 20


@pytest.fixture
def fleet(serve):
    """Starts proxies that are all alike, and waits until they know of each other."""

    def start(count, shared, *arguments, **keys):
        proxies = [serve(*arguments, fleet={"url": shared.url}, **keys) for _ in range(count)]
        for proxy in proxies:
            proxy.wait_for_metric("fleet_members", count)
        return proxies

    return start


def assert_one_rate(server, proxies, count):
    """Sends that many requests, shared among the proxies. Each proxy may have one turn in hand."""
    before, since = len(server.calls), time.monotonic()
    requests = [proxies[number % len(proxies)].send(headers=key("shared")) for number in range(count)]
    assert [request.whole().verdict for request in requests] == [SERVED] * count
    assert_paced(server.calls[before:], since, 1 / RATE, ahead=len(proxies))


def test_a_fleet_keeps_to_one_rate(fleet, store, upstream):
    server = upstream()
    proxies = fleet(3, store(), limited(server, rate=f"{RATE}/s"))
    assert_one_rate(server, proxies, 45)


def test_the_only_busy_proxy_gets_most_of_the_rate(fleet, store, upstream):
    busy, *_ = fleet(3, store(), limited(upstream(), rate=f"{RATE}/s"))
    client = busy.connect(http2=True)
    for _ in range(100):
        client.send()

    def share():
        callers = busy.admin("/status").json["routes"][0]["rate_limit"]["busiest"]
        return sum(caller["share"] for caller in callers)

    eventually(lambda: share() > 0.7, "its share to grow")


def test_a_hint_to_one_proxy_stops_that_caller_on_another_under_rate_limit(fleet, store, upstream):
    server = upstream(hint(1800, 429), 200)
    first, second = fleet(2, store(), limited(server, rate="1000/s", max_wait="1h"), PATIENT)
    first.send(headers=key("refused"))
    server.wait_for_calls(1)
    hurried = {**key("refused"), "X-Stainless-Timeout": "60"}
    eventually(lambda: second.get(headers=hurried).verdict == (429, 0, "rate_limited"), "the hint to spread")
    assert second.get(headers=key("another")).verdict == SERVED


def test_a_hint_to_one_proxy_pauses_that_caller_on_another_under_hold(fleet, store, upstream):
    server = upstream(hint(3600, 429), 200)
    first, second = fleet(2, store(), server, PATIENT, circuit_breaker={"when_open": "hold"})
    first.send("GET", "/first", key("refused"))
    second.wait_for_metric("paused_callers", 1)
    second.send("GET", "/same", key("refused"))
    second.wait_for_metric("held_requests", 1)
    assert second.get("/other", key("another")).verdict == SERVED
    assert server.targets == ["/first", "/other"]


@pytest.mark.parametrize("fail, mend", [("stop", "start"), ("hang", "resume")])
def test_without_the_store_traffic_goes_on_at_the_same_rate(fleet, store, upstream, fail, mend):
    server, shared = upstream(), store()
    proxies = fleet(2, shared, limited(server, rate=f"{RATE}/s"))
    assert_one_rate(server, proxies, 10)
    getattr(shared, fail)()
    assert_one_rate(server, proxies, 20)
    for proxy in proxies:
        proxy.wait_for_metric("fleet_connected", 0)
    assert_one_rate(server, proxies, 20)
    assert [proxy.get(headers=key("new")).verdict for proxy in proxies] == [SERVED] * 2
    getattr(shared, mend)()
    for proxy in proxies:
        proxy.wait_for_metric("fleet_connected", 1)
        proxy.wait_for_metric("fleet_members", 2)
