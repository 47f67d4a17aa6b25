"""How many attempts there are, how far apart, and what ends them."""
import json

import pytest

from support.programs import run
from support.upstream import by_path, reply, stall
from support.waiting import Stopwatch, at_least


@pytest.mark.parametrize(
    "policy",
    [
        {"backoff": "fixed"},
        {"backoff": {"type": "linear", "increment": "30ms"}},
        {"backoff": "exponential", "max_delay": "200ms"},
        {"backoff": "fibonacci"},
        {"backoff": {"custom": {"delays": ["90ms", "20ms"]}}, "max_delay": "120ms"},
        {"jitter": True},
        {"jitter": "full"},
        {"jitter": "equal"},
        {"jitter": "decorrelated", "max_delay": "200ms"},
    ],
    ids=str,
)
def test_the_gaps_an_upstream_sees_are_those_that_explain_prints(binary, serve, upstream, policy):
    server = upstream(503)
    proxy = serve(server, {"attempts": 5, "initial_delay": "40ms", **policy})
    explained = json.loads(run(binary, "explain", proxy.config_file, "--json").stdout)["routes"][0]["waits"]
    assert proxy.get().verdict == (503, 5, "attempts")
    assert len(explained) == 4
    for wait, logged_ms, gap in zip(explained, proxy.waits_ms(), server.gaps, strict=True):
        assert wait["min_ms"] <= logged_ms <= wait["max_ms"]
        assert at_least(logged_ms / 1000) <= gap < logged_ms / 1000 + 2


def test_the_last_response_is_passed_on_untouched_with_no_wait_after_it(serve, upstream):
    body = b'{"error": {"type": "rate_limit"}}'
    last = reply(429, body, {"Content-Type": "application/json", "Retry-After": "25", "X-Request-Id": "last"})
    proxy = serve(upstream(reply(429, headers={"X-Request-Id": "earlier"}), 429, last))
    watch = Stopwatch()
    response = proxy.get()
    assert watch.seconds < 10
    assert (response.verdict, response.body) == ((429, 3, "attempts"), body)
    assert [response.headers[name] for name in ("content-type", "retry-after", "x-request-id")] == [
        "application/json",
        "25",
        "last",
    ]


@pytest.mark.parametrize("attempts", [0, 1])
def test_one_attempt_means_no_retry(serve, upstream, attempts):
    assert serve(upstream(503), {"attempts": attempts}).get().verdict == (503, 1, "attempts")


def test_a_wait_that_would_pass_the_budget_is_not_begun(serve, upstream):
    proxy = serve(upstream(503), {"attempts": 10, "retry_budget": "69ms"})
    assert proxy.get().verdict == (503, 3, "retry_budget")
    assert proxy.waits_ms() == [10, 20]


@pytest.mark.parametrize(
    "timeouts, headers",
    [({"total": "15s"}, {}), ({}, {"X-Stainless-Timeout": "15"}), ({"total": "5m"}, {"grpc-timeout": "15S"})],
    ids=str,
)
def test_a_wait_that_would_pass_the_deadline_is_not_begun(serve, upstream, timeouts, headers):
    proxy = serve(upstream(503), {"backoff": {"custom": {"delays": ["10ms", "25s"]}}}, timeouts=timeouts)
    assert proxy.get("/", headers).verdict == (503, 2, "deadline")


def test_the_deadline_cuts_an_attempt_short(serve, upstream):
    proxy = serve(upstream(stall), timeouts={"total": "300ms"})
    watch = Stopwatch()
    assert proxy.get().verdict == (504, 1, "deadline")
    assert watch.seconds >= at_least(0.3)


def test_a_slow_attempt_is_cut_and_retried(serve, upstream):
    proxy = serve(upstream(stall, 200), timeouts={"attempt": "1s"})
    watch = Stopwatch()
    assert proxy.get().verdict == (200, 2, None)
    assert watch.seconds >= at_least(1)
    assert proxy.access_entry()["attempts"][0]["outcome"] == "attempt timeout"


def test_routes_inherit_the_policy_key_by_key(serve, upstream):
    server = upstream(by_path({"/more": 503, "/slower": 503}))
    proxy = serve(
        server,
        {"attempts": 2, "backoff": "fixed"},
        routes=[
            {"match": {"prefix": "/more"}, "retry_config": {"attempts": 4}},
            {"match": {"prefix": "/slower"}, "retry_config": {"initial_delay": "50ms"}},
        ],
    )
    proxy.get("/more")
    proxy.get("/slower")
    assert (proxy.waits_ms(1), proxy.waits_ms(2)) == ([10, 10, 10], [50])


def test_an_sdk_is_told_not_to_multiply_the_attempts(serve, upstream):
    proxy = serve(upstream(503))
    assert proxy.get("/", {"X-Stainless-Retry-Count": "0"}).headers["x-should-retry"] == "false"
    assert "x-should-retry" not in proxy.get().headers


def test_one_attempts_status_never_comes_with_anothers_body(serve, upstream):
    def limited_at_first(call):
        status = 200 if "x-retry-attempt" in call.headers else 429
        call.respond(status, f"{status} for {call.target}".encode(), {"X-For": call.target})

    proxy = serve(upstream(limited_at_first), {"initial_delay": "20ms"})
    clients = [proxy.connect() for _ in range(50)]
    for turn in range(20):
        sent = {f"/{turn}/{n}": client.send("GET", f"/{turn}/{n}") for n, client in enumerate(clients)}
        for target, response in sent.items():
            assert response.whole().verdict == (200, 2, None)
            assert (response.body.decode(), response.headers["x-for"]) == (f"200 for {target}", target)
