"""The circuit breaker when it rejects, and the throttle."""
from support.upstream import Gate, by_path
from support.waiting import Stopwatch

CLOSED, OPEN, HALF_OPEN = 0, 1, 2
ONCE = {"attempts": 1}


def test_failures_in_a_row_open_the_circuit_for_all_workers(serve, upstream):
    server = upstream(503)
    proxy = serve(server, ONCE, workers=2, circuit_breaker={"failure_threshold": 5})
    verdicts = [proxy.get().verdict for _ in range(10)]
    assert (verdicts, len(server.calls)) == ([(503, 1, "attempts")] * 5 + [(503, 0, "circuit_open")] * 5, 5)
    rejection = proxy.get()
    assert 1 <= int(rejection.headers["retry-after"]) <= 30 and rejection.json["status"] == 503
    assert proxy.metric("circuit_state") == OPEN


def test_successes_and_failures_that_are_not_retried_keep_it_closed(serve, upstream):
    script = [503, 503, 200, 503, 503, 200, 404, 404, 404, 404, 200]
    proxy = serve(upstream(*script), ONCE, circuit_breaker={"failure_threshold": 3})
    assert [proxy.get().status for _ in script] == script


def test_an_open_circuit_ends_a_requests_retries(serve, upstream):
    proxy = serve(upstream(503), {"attempts": 10}, circuit_breaker={"failure_threshold": 2})
    assert proxy.get().verdict == (503, 2, "circuit_open")


def test_half_open_lets_a_few_through_and_their_successes_close_it(serve, upstream):
    gate = Gate()
    server = upstream(503, gate.then(200))
    proxy = serve(
        server,
        ONCE,
        circuit_breaker={
            "failure_threshold": 1,
            "timeout": "300ms",
            "half_open_requests": 2,
            "success_threshold": 2,
        },
    )
    watch = Stopwatch()
    proxy.get()
    proxy.wait_for_metric("circuit_state", HALF_OPEN)
    assert watch.seconds >= 0.299
    probes = [proxy.send(), proxy.send()]
    server.wait_for_calls(3)
    assert proxy.get().verdict == (503, 0, "circuit_open")
    gate.set()
    assert [probe.whole().status for probe in probes] == [200, 200]
    proxy.wait_for_metric("circuit_state", CLOSED)


def test_a_failed_probe_opens_it_again(serve, upstream):
    server = upstream(503)
    proxy = serve(server, ONCE, circuit_breaker={"failure_threshold": 2, "timeout": "1500ms"})
    proxy.get()
    proxy.get()
    proxy.wait_for_metric("circuit_state", HALF_OPEN)
    client = proxy.connect()
    assert [client.get().verdict, client.get().verdict] == [(503, 1, "attempts"), (503, 0, "circuit_open")]


def test_each_route_has_its_own_circuit_and_keeps_it_over_a_reload(serve, upstream):
    routes = [{"name": "bad", "match": {"prefix": "/bad"}}, {"name": "good"}]
    proxy = serve(
        upstream(by_path({"/bad": 503, "/": 200})),
        ONCE,
        routes=routes,
        circuit_breaker={"failure_threshold": 1},
    )
    proxy.get("/bad")
    proxy.reload(routes=[{"name": "new", "match": {"prefix": "/new"}}, *routes])
    assert [proxy.get("/bad").verdict, proxy.get().verdict] == [(503, 0, "circuit_open"), (200, 1, None)]


def test_a_route_with_no_name_keeps_its_circuit_when_another_is_put_above_it(serve, upstream):
    bad = {"match": {"prefix": "/bad"}}
    server = upstream(by_path({"/bad": 503, "/new": 200}))
    proxy = serve(server, ONCE, routes=[bad], circuit_breaker={"failure_threshold": 1})
    proxy.get("/bad")
    proxy.reload(routes=[{"match": {"prefix": "/new"}}, bad])
    assert proxy.get("/new").verdict == (200, 1, None)
    assert proxy.get("/bad").verdict == (503, 0, "circuit_open")


def test_a_dead_upstream_behind_a_throttle_sees_a_fifth_more_requests_plus_the_floor(serve, upstream):
    server = upstream(503)
    throttle = {"ratio": 0.2, "min_per_second": 1, "window": "60s"}
    proxy = serve(server, {"attempts": 5, "initial_delay": "1ms", "throttle": throttle}, workers=2)
    stops = [proxy.get().verdict[2] for _ in range(500)]
    assert 500 * 1.15 <= len(server.calls) <= 500 * 1.2 + 60
    assert proxy.metric("gave_up_total", reason="throttled") == stops.count("throttled") > 400


def test_the_floor_lets_a_quiet_route_retry(serve, upstream):
    proxy = serve(upstream(503, 503, 200), {"throttle": {"ratio": 0.01, "min_per_second": 10}})
    assert proxy.get().verdict == (200, 3, None)
