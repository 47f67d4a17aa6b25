"""What /metrics says of each endpoint, and of the limits and their queues."""
import re
import time

import pytest

from support.endpoints import states, urls
from support.programs import run
from support.upstream import Gate, hang_up, reply, stall
from support.waiting import eventually

NO_RETRY = {"attempts": 1}


def series(proxy, name, label):
    """The values of a metric by one of its labels."""
    text = proxy.admin("/metrics").body.decode()
    found = re.findall(rf'^retry_proxy_{name}\{{(?:.*,)?{label}="([^"]*)".*\}} (\S+)$', text, re.M)
    return {key: sum(float(value) for other, value in found if other == key) for key, _ in found}


def outcomes(proxy):
    counts = series(proxy, "endpoint_attempts_total", "outcome")
    return {outcome: count for outcome, count in counts.items() if count}


@pytest.mark.parametrize("kind", ["tcp", "unix", "http2"])
def test_the_only_endpoint_is_counted_by_all_workers_and_through_a_reload(serve, upstream, new_folder, kind):
    server = upstream(200, 404, 500, 503, 200, unix=new_folder() / "app" if kind == "unix" else None,
                      http2=kind == "http2")
    settings = {"url": server.url, "http2": kind == "http2"}
    proxy = serve(settings, NO_RETRY, workers=2)
    assert [proxy.get().status for _ in range(2)] == [200, 404]
    assert not series(proxy, "endpoint_failing_timestamp_seconds", "endpoint")
    began = time.time()
    assert [proxy.get().status for _ in range(2)] == [500, 503]
    proxy.reload(upstream={**settings, "idle_timeout": "3s"})
    assert outcomes(proxy) == {"success": 1, "other": 1, "server_error": 2}
    name = server.url.removeprefix("http://")
    assert series(proxy, "endpoint_failures_total", "endpoint") == {name: 2}
    assert proxy.metric("endpoint_reply_seconds_count") == 4
    assert began - 2 <= proxy.metric("endpoint_failing_timestamp_seconds") <= time.time() + 1
    assert proxy.get().status == 200
    assert not series(proxy, "endpoint_failing_timestamp_seconds", "endpoint")


def test_a_failed_connect_counts_at_its_endpoint_though_the_attempt_moves_on(serve, upstream):
    dead, live = servers = [upstream(up=False), upstream()]
    proxy = serve({"url": urls(servers), "eject": False}, NO_RETRY)
    assert proxy.get().verdict == (200, 1, None)
    assert outcomes(proxy) == {"network": 1, "success": 1}
    assert series(proxy, "endpoint_failures_total", "endpoint") == {dead.authority: 1, live.authority: 0}
    assert series(proxy, "endpoint_reply_seconds_count", "endpoint") == {dead.authority: 0, live.authority: 1}
    assert list(series(proxy, "endpoint_failing_timestamp_seconds", "endpoint")) == [dead.authority]


def test_an_ejection_shows_with_its_time_and_goes_with_its_endpoint(serve, upstream):
    bad, good = servers = [upstream(500), upstream()]
    began = time.time()
    proxy = serve({"url": urls(servers), "eject": {"for": "1h"}})
    eventually(lambda: proxy.get() and states(proxy)[0] == "ejected", "the ejection")
    assert proxy.metric("endpoint_state", endpoint=bad.authority, state="ejected") == 1
    assert series(proxy, "endpoint_ejections_total", "endpoint") == {bad.authority: 1, good.authority: 0}
    assert began - 2 <= proxy.metric("endpoint_changed_timestamp_seconds") <= time.time() + 1
    proxy.reload(upstream=good.url)
    assert f'{bad.authority}"' not in proxy.admin("/metrics").body.decode()
    assert outcomes(proxy) == {"success": len(good.calls)}


def test_each_address_of_a_name_has_series_until_it_leaves_the_name(serve, upstream, resolver):
    first = upstream()
    upstream(host="127.0.0.2", port=first.port)
    upstream(host="127.0.0.3", port=first.port)
    resolver.point("app.test", "127.0.0.1", "127.0.0.2")
    proxy = serve(f"http://app.test:{first.port}", env=resolver.env, workers=2)
    assert [proxy.get().status for _ in range(8)] == [200] * 8
    counts = series(proxy, "endpoint_attempts_total", "address")
    assert (set(counts), sum(counts.values())) == ({"127.0.0.1", "127.0.0.2"}, 8)

    # One connection reaches one worker. The other worker still lists the old addresses.
    resolver.point("app.test", "127.0.0.3")
    client = proxy.connect()
    eventually(lambda: client.get("/") and list(series(proxy, "endpoint_state", "address")) == ["127.0.0.3"],
               "the new address alone")


def test_a_name_that_does_not_resolve_fails_under_its_own_name(serve, resolver):
    proxy = serve("http://gone.test", NO_RETRY, env=resolver.env)
    assert proxy.get().status == 502
    assert series(proxy, "endpoint_failures_total", "endpoint") == {"gone.test:80": 1}


def test_the_loser_of_a_hedge_is_cancelled_and_no_failure(serve, upstream):
    proxy = serve(upstream(stall, 200), {"hedge": {"after": "200ms"}})
    assert proxy.get().status == 200
    eventually(lambda: outcomes(proxy) == {"success": 1, "cancelled": 1}, "both attempts")
    assert (proxy.metric("endpoint_failures_total"), proxy.metric("endpoint_in_flight")) == (0, 0)


@pytest.mark.parametrize("timeout", ["attempt", "total"])
def test_a_timeout_is_a_failure_and_a_slow_reply(serve, upstream, timeout):
    proxy = serve(upstream(stall), NO_RETRY, timeouts={timeout: "500ms"})
    assert proxy.get().status == 504
    assert (outcomes(proxy), proxy.metric("endpoint_failures_total")) == ({"timeout": 1}, 1)
    assert proxy.metric("endpoint_reply_seconds_sum") > 0.25


def test_a_resend_after_a_stale_connection_is_one_attempt(serve, upstream):
    proxy = serve(upstream(200, hang_up, 200), NO_RETRY)
    assert [proxy.get().status for _ in range(2)] == [200, 200]
    assert (outcomes(proxy), proxy.metric("endpoint_in_flight")) == ({"success": 2}, 0)


def test_a_wait_for_max_connections_shows_as_a_queue_and_not_against_the_endpoint(serve, upstream):
    gate = Gate()
    server = upstream(gate.then(200))
    proxy = serve({"url": server.url, "max_connections": 1}, NO_RETRY,
                  routes=[{"match": {"prefix": "/hasty"}, "timeouts": {"attempt": "50ms"}},
                          {"match": {"prefix": "/late"}, "timeouts": {"total": "50ms"}}])
    responses = [proxy.send() for _ in range(3)]
    proxy.wait_for_metric("upstream_connections_queued", 2)
    assert [proxy.get(path).status for path in ("/hasty", "/late")] == [504, 504]
    names = ("upstream_connections", "upstream_connections_limit", "endpoint_in_flight")
    assert [proxy.metric(name) for name in names] == [1, 1, 1]
    gate.set()
    assert [response.whole().status for response in responses] == [200] * 3
    assert (outcomes(proxy), proxy.metric("upstream_connections_queued")) == ({"success": 3}, 0)


def test_routes_share_their_upstreams_series_and_a_fallback_has_its_own(serve, upstream):
    main, other = upstream(503), upstream()
    fallback = {"on_failure": {"fallback": {"upstream": {"url": other.url, "concurrency": 5}}}}
    routes = [{"name": "a", "match": {"prefix": "/a"}, "upstream": main.url + "/a"},
              {"name": "b", "match": {"prefix": "/b"}, "upstream": main.url,
               "retry_config": fallback},
              {"name": "c", "match": {"prefix": "/c"}, "upstream": {"url": main.url, "max_connections": 9}},
              {"name": "d", "match": {"prefix": "/d"}, "upstream": [other.url, other.url]}]
    proxy = serve(retry=NO_RETRY, routes=routes)
    assert [proxy.get(path).status for path in ("/a", "/b", "/c")] == [503, 200, 503]
    assert series(proxy, "endpoint_attempts_total", "upstream") == {
        main.authority: 2, other.authority: 1, f"{main.authority} (2)": 1, f"{other.authority} and 1 more": 0}
    assert proxy.metric("route_upstream_info", upstream=main.authority, role="main") == 2
    assert proxy.metric("route_upstream_info", route="b", upstream=other.authority, role="fallback") == 1
    assert series(proxy, "fallback_queued", "limit") == {"concurrency": 0}
    text = proxy.admin("/metrics").body.decode()
    names = [line.rsplit(" ", 1)[0] for line in text.splitlines() if not line.startswith("#")]
    assert len(names) == len(set(names))
    run("promtool", "check", "metrics", input=text)


def test_counters_start_at_zero_where_the_settings_make_them_possible(serve, upstream):
    plain = serve(upstream(), NO_RETRY)
    assert list(series(plain, "attempts_total", "outcome").values()) == [0] * 7
    assert series(plain, "gave_up_total", "reason")["attempts"] == 0
    assert "throttled" not in series(plain, "gave_up_total", "reason")
    assert not series(plain, "retries_total", "reason") and not series(plain, "fallbacks_total", "kind")
    rich = serve(upstream(), {"throttle": {}, "on_failure": {"fallback": {"response": {"status": 200}}}})
    assert series(rich, "gave_up_total", "reason")["throttled"] == 0
    assert series(rich, "retries_total", "reason")["network"] == 0
    assert series(rich, "fallbacks_total", "kind") == {"response": 0}


def test_the_throttles_allowance_and_a_circuits_openings_are_shown(serve, upstream):
    throttle = {"ratio": 0, "min_per_second": 1, "window": "1h"}
    proxy = serve(upstream(503), {"throttle": throttle}, circuit_breaker={"failure_threshold": 4})
    assert (proxy.metric("throttle_retries_left"), proxy.metric("circuit_openings_total")) == (3600, 0)
    proxy.get()
    assert proxy.metric("throttle_retries_left") == 3598
    proxy.get()
    assert proxy.metric("circuit_openings_total") == 1


def test_a_spent_quota_shows_with_those_who_wait_for_it(serve, upstream):
    spent = {"X-RateLimit-Limit": "10", "X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "50"}
    proxy = serve({"url": upstream(reply(headers=spent)).url, "rate_limit": "auto"})
    assert proxy.metric("rate_limit_spent_quotas") == 0
    assert proxy.get().status == 200
    proxy.send()
    proxy.wait_for_metric("rate_limit_queued", 1)
    assert proxy.metric("rate_limit_spent_quotas") == 1
    assert 1 < proxy.metric("rate_limit_next_turn_seconds") < 60


@pytest.mark.parametrize("fault", [{"status": 503}, {"error": "connection reset"}, {"delay": "1h"}])
def test_an_injected_fault_opens_the_circuit_and_leaves_the_endpoint_alone(serve, upstream, fault):
    proxy = serve(upstream(), NO_RETRY, fault={"share": 1, **fault}, timeouts={"attempt": "50ms"},
                  circuit_breaker={"failure_threshold": 1})
    assert series(proxy, "faults_injected_total", "kind") == dict.fromkeys(fault, 0)
    assert proxy.get().status >= 502
    proxy.wait_for_log(r"is open: an attempt failed with .* \(injected by fault\)")
    assert not outcomes(proxy)
