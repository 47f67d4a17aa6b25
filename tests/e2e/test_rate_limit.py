"""Quotas in one proxy, on real sockets and across workers."""
import time
from contextlib import closing

import pytest

from support.programs import Nginx
from support.quotas import Express, assert_paced, call_openai, key, limited
from support.upstream import reply
from support.waiting import at_least

SERVED, REFUSED = (200, 1, None), (429, 0, "rate_limited")
# Whatever joins this queue stays there for the rest of the test.
HOURLY = {"rate": "1/hour", "max_wait": "24h"}
PERSISTENT = {"attempts": 20, "idempotent": True}
YEARS = 100_000_000


def test_a_stated_rate_spaces_requests_oldest_first(serve, upstream):
    server = upstream(http2=True)
    proxy = serve(limited(server, rate="20/s"))
    # On one HTTP/2 connection each way, the order does not depend on this test's threads.
    client, targets, since = proxy.connect(http2=True), [f"/{n}" for n in range(12)], time.monotonic()
    assert client.get("/connect").verdict == SERVED
    requests = [client.send("GET", target) for target in targets]
    assert [request.whole().verdict for request in requests] == [SERVED] * 12
    assert_paced(server.calls, since, 0.05)
    assert [call.target for call in sorted(server.calls, key=lambda call: call.id)] == ["/connect", *targets]


def test_retries_are_paced_too(serve, upstream):
    server = upstream(503, 503, 503, 200)
    proxy = serve(limited(server, rate="5/s"), {"attempts": 4, "initial_delay": "1ms"})
    since = time.monotonic()
    assert proxy.get().verdict == (200, 4, None)
    assert_paced(server.calls, since, 0.2)


def test_a_retry_goes_before_younger_requests(serve, upstream):
    server = upstream(503, 200)
    proxy = serve(limited(server, **HOURLY | {"rate": "1/s"}), {"initial_delay": "1ms"})
    client = proxy.connect(http2=True)
    oldest = client.send("GET", "/oldest")
    for _ in range(30):
        client.send("GET", "/younger")
    assert oldest.whole().verdict == (200, 2, None)
    assert server.targets.count("/younger") < 30


def test_a_burst_goes_at_once_and_no_more(serve, upstream):
    server = upstream()
    proxy = serve(limited(server, rate="1/hour", burst=5))
    assert [proxy.get().verdict for _ in range(6)] == [SERVED] * 5 + [REFUSED]
    assert len(server.calls) == 5


def test_one_callers_queue_never_delays_another(serve, upstream):
    server = upstream()
    proxy = serve(limited(server, **HOURLY), workers=2)
    for _ in range(11):
        proxy.send(headers=key("busy"))
    proxy.wait_for_metric("rate_limit_queued", 10)
    server.wait_for_calls(1)
    assert [proxy.get(headers=key(number)).verdict for number in range(5)] == [SERVED] * 5
    assert len(server.calls) == 6


@pytest.mark.parametrize("max_wait, timeouts, headers", [
    ("30m", {"total": "24h"}, {}),
    ("24h", {"total": "30m"}, {}),
    ("24h", {"total": "24h"}, {"X-Stainless-Timeout": "1800"}),
], ids=["max_wait", "total", "header"])
def test_a_request_that_could_not_go_in_time_is_refused_at_once(serve, upstream, max_wait, timeouts, headers):
    server = upstream()
    proxy = serve(limited(server, rate="1/hour", max_wait=max_wait), timeouts=timeouts)
    assert proxy.get().verdict == SERVED
    refused = proxy.request("POST", headers=headers, body=b"pay")
    assert refused.verdict == REFUSED
    assert 3500 < int(refused.headers["retry-after"]) <= 3700
    assert len(server.calls) == 1


def test_those_ahead_in_the_queue_count_towards_max_wait(serve, upstream):
    proxy = serve(limited(upstream(), rate="1/hour", max_wait="150m"))
    assert proxy.get().verdict == SERVED
    proxy.send(), proxy.send()
    proxy.wait_for_metric("rate_limit_queued", 2)
    assert proxy.get().verdict == REFUSED


def test_a_full_queue_refuses(serve, upstream):
    server = upstream()
    proxy = serve(limited(server, **HOURLY, max_queued=3), workers=2)
    assert proxy.get().verdict == SERVED
    for _ in range(3):
        proxy.send()
    proxy.wait_for_metric("rate_limit_queued", 3)
    refused = proxy.get()
    assert refused.verdict == REFUSED and "retry-after" in refused.headers
    assert proxy.get(headers=key("another")).verdict == SERVED
    assert (len(server.calls), proxy.metric("rate_limit_queued")) == (2, 3)


def test_a_request_whose_client_left_the_queue_is_not_sent(serve, upstream):
    server = upstream()
    proxy = serve(limited(server, rate="1/3s"))
    assert proxy.get("/first").verdict == SERVED
    with closing(proxy.connect()) as leaver:
        leaver.send("GET", "/left")
        proxy.wait_for_metric("rate_limit_queued", 1)
    assert proxy.get("/last").verdict == SERVED
    assert server.targets == ["/first", "/last"]


def test_routes_and_workers_share_one_quota(serve, upstream):
    server = upstream()
    routes = [{"match": {"prefix": prefix}} for prefix in ("/a", "/b")]
    proxy = serve(limited(server, rate="40/s"), routes=routes, workers=3)
    since = time.monotonic()
    requests = [proxy.send("GET", target) for target in ("/a", "/b") * 12]
    assert [request.whole().verdict for request in requests] == [SERVED] * 24
    assert_paced(server.calls, since, 0.025)


def test_a_reload_keeps_what_is_spent_and_the_queue(serve, upstream):
    server = upstream()
    proxy = serve(limited(server, **HOURLY))
    assert proxy.get().verdict == SERVED
    proxy.send()
    proxy.wait_for_metric("rate_limit_queued", 1)
    proxy.reload(upstream=limited(server, **HOURLY, max_queued=1), retry_config={"attempts": 7})
    assert proxy.get().verdict == REFUSED
    assert (len(server.calls), proxy.metric("rate_limit_queued")) == (1, 1)


@pytest.mark.parametrize("rate", ["1000/s", "auto"])
@pytest.mark.parametrize("headers", [
    {"RateLimit-Policy": '"default";q=1;w=1', "RateLimit": '"default";r=0;t=1'},
    {"x-ratelimit-limit-requests": 1, "x-ratelimit-remaining-requests": 0,
     "x-ratelimit-reset-requests": "1s"},
], ids=["ietf", "openai"])
def test_a_quota_that_the_headers_call_spent_binds(serve, upstream, rate, headers):
    server = upstream(reply(headers=headers), 200)
    proxy = serve(limited(server, rate=rate))
    since = time.monotonic()
    assert [proxy.get().verdict for _ in range(2)] == [SERVED] * 2
    assert server.calls[1].arrived - since >= at_least(0.9)


@pytest.mark.parametrize("headers", [
    {"RateLimit": f'"default";r=0;t={YEARS}'},
    {"X-RateLimit-Limit": 0, "X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + YEARS},
    {"x-ratelimit-limit-tokens": 5, "x-ratelimit-remaining-tokens": 0, "x-ratelimit-reset-tokens": "27000h"},
], ids=["ietf", "epoch", "tokens"])
def test_absurd_headers_stall_a_caller_no_longer_than_max_wait(serve, upstream, headers):
    proxy = serve(limited(upstream(reply(headers=headers)), rate="auto", max_wait="300ms"))
    assert proxy.get().verdict == SERVED
    for _ in range(3):
        time.sleep(0.35)  # the stall is what is timed
        assert proxy.get().verdict == SERVED


@pytest.mark.parametrize("headers", ["legacy", "draft-6", "draft-7", "draft-8"])
def test_auto_keeps_the_sdk_inside_express_rate_limit(serve, headers):
    with Express(headers, 10) as api:
        proxy = serve({"url": api.url, "rate_limit": "auto"}, PERSISTENT)
        assert call_openai(proxy, calls=32, callers=6) == (32, {})
    # With no pacing, all six callers are refused in each of three windows.
    assert api.statuses.count(429) < 6


@pytest.mark.parametrize("burst", ["", "burst=10 nodelay"], ids=["strict", "burst"])
def test_auto_gets_the_sdk_through_nginx_limit_req(serve, upstream, new_folder, burst):
    server = upstream(reply(body=b"{}", headers={"Content-Type": "application/json"}))
    nginx = Nginx(
        new_folder(),
        f"limit_req zone=quota {burst}; limit_req_status 429; location / {{ proxy_pass {server.url}; }}",
        http="limit_req_zone $http_authorization zone=quota:1m rate=20r/s;",
    )
    try:
        proxy = serve({"url": nginx.url, "rate_limit": "auto"}, PERSISTENT)
        assert call_openai(proxy, calls=50, callers=6) == (50, {})
    finally:
        nginx.finish()
    assert len(server.calls) == 50
    # With no pacing, these quick retries are refused several times for each call.
    assert len(nginx.requests()) < 100
