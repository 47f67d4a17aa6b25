"""`explain`, which reads a file and opens no socket."""
import json
import subprocess

import pytest

ROUTES = """
upstream: http://127.0.0.1:1
routes:
  - name: pay
    match: {prefix: /pay, methods: [POST]}
    retry_config:
      retry_after: {over_max: give_up}
      retry_unless: [{status: 429, pattern: insufficient_quota}]
  - name: tenant
    match: {host: "*.example.com", headers: {X-Tenant: a}}
    retry_config: {idempotent: true, jitter: full}
  - name: first
    match: {prefix: /chain}
    retry_config: {attempts: 1, on_failure: continue}
  - name: second
    match: {prefix: /chain}
    retry_config: {attempts: 1, on_failure: {fallback: {command: "exit 1"}}}
"""
PAY = ("--method", "post", "--path", "/pay/1")


@pytest.fixture
def explain(binary, tmp_path):
    def run(text, *flags, status=0):
        file = tmp_path / "config.yaml"
        file.write_text(text, encoding="utf-8")
        done = subprocess.run([binary, "explain", file, *flags], capture_output=True, encoding="utf-8",
                              timeout=60)
        assert done.returncode == status, done.stderr
        if status:
            assert done.stdout == ""
            return done.stderr
        return json.loads(done.stdout) if "--json" in flags else done.stdout
    return run


@pytest.fixture
def schedule(explain):
    def of(settings):
        (route,) = explain(f"retry_config: {{{settings}}}", "--json")["routes"]
        return {**route, "waits": [(wait["min_ms"], wait["max_ms"]) for wait in route["waits"]]}
    return of


@pytest.mark.parametrize("settings, seconds", [
    ("backoff: fixed, initial_delay: 2s", [2, 2, 2, 2, 2]),
    ("backoff: {linear: {increment: 2s}}", [1, 3, 5, 7, 9]),
    ("backoff: exponential", [1, 2, 4, 8, 16]),
    ("backoff: exponential", [1, 2, 4, 8, 16, 30, 30]),
    ("backoff: fibonacci", [1, 1, 2, 3, 5]),
    ("backoff: fixed", []),
])
def test_gives_prodigys_tables(schedule, settings, seconds):
    route = schedule(f"attempts: {len(seconds) + 1}, {settings}")
    assert (route["name"], route["attempts"]) == ("default", len(seconds) + 1)
    assert route["waits"] == [(1000 * wait, 1000 * wait) for wait in seconds]
    assert route["max_total_wait_ms"] == 1000 * sum(seconds)


@pytest.mark.parametrize("jitter, waits", [
    ("true", [(850, 1150), (1700, 2300)]),
    ("full", [(0, 1000), (0, 2000)]),
    ("equal", [(500, 1000), (1000, 2000)]),
    ("decorrelated", [(1000, 3000), (1000, 9000)]),
])
def test_jitter_shows_as_a_range(schedule, jitter, waits):
    assert schedule(f"jitter: {jitter}")["waits"] == waits


def test_a_budget_cuts_the_schedule_short(schedule):
    route = schedule("attempts: 9, retry_budget: 10s")
    assert (route["reachable_attempts"], route["max_total_wait_ms"]) == (4, 7000)
    assert route["stop"] == "retry_budget"


def test_a_billion_attempts_are_summed_but_not_listed(schedule, explain):
    route = schedule("attempts: 1000000001")
    assert len(route["waits"]) == 1000
    assert route["max_total_wait_ms"] == 31_000 + 30_000 * (10**9 - 5)
    assert len(explain("retry_config: {attempts: 1000000001}").splitlines()) < 50


def test_the_text_has_settings_waits_ending_and_post(explain):
    text = explain("""
        retry_config: {attempts: 4, jitter: true, throttle: {ratio: 0.1}}
        circuit_breaker: {when_open: hold}
        timeouts: {total: 1m}""")
    words = " ".join(text.split())
    for part in ("route default", "jitter_factor 0.3", "1 850ms to 1.15s █", "total wait up to 8.05s",
                 "after 4 attempts", "(deadline)", "10% of its requests", "wait for up to 30s",
                 "a POST is resent only if"):
        assert part in words
    assert "\x1b" not in text
    assert max(map(len, text.splitlines())) <= 100


def test_secrets_and_control_characters_are_not_printed(explain):
    config = """
        upstream: {url: "http://me:hunter2@127.0.0.1:1", headers: {Authorization: hunter2}}
        routes: [{match: {headers: {X-Key: hunter2}}}]"""
    for output in (explain(config, "--path", "/\x1b[2J"), json.dumps(explain(config, "--json"))):
        assert "127.0.0.1:1" in output
        assert "hunter2" not in output and "\x1b" not in output


def test_names_and_patterns_are_shown_whole(explain):
    pattern = "a:b@" + "c" * 100
    text = explain(f"routes: [{{name: café, retry_config: {{retry_on: [{{pattern: '{pattern}'}}]}}}}]")
    assert "route café" in text and pattern in text


@pytest.mark.parametrize("flags, route", [
    (PAY, "pay"),
    (("--path", "/pay"), "default"),
    (("--method", "POST", "--path", "/x/%2e%2e/pay?q=1"), "pay"),
    (("--host", "a.example.com", "--header", "x-tenant: a"), "tenant"),
    (("--header", "Host: a.example.com", "--request-header", "X-Tenant: a"), "tenant"),
    (("--host", "a.example.com"), "default"),
    (("--route", "second", "--status", "500"), "second"),
])
def test_names_the_route_that_takes_a_request(explain, flags, route):
    answer = explain(ROUTES, *flags, "--json")
    assert answer["route"] == route
    assert [shown["name"] for shown in answer["routes"]] == [route]


def test_says_when_no_route_takes_a_request(explain):
    config = "routes: [{match: {prefix: /a}, upstream: 'http://127.0.0.1:1'}]"
    assert explain(config, "--path", "/b", "--json") == {"route": None, "routes": []}
    assert "404" in explain(config, "--path", "/b")


@pytest.mark.parametrize("flags, stop, reason", [
    (("--status", "503"), None, "GET may always be resent"),
    (("--status", "404"), "not_retryable", "nothing in retry_on"),
    (("--status", "503", "--header", "X-Should-Retry: false"), "upstream_said_no", "said not to"),
    (("--status", "200", "--response-header", "grpc-status: 14"), None, "server_error"),
    (("--status", "503", "--request-header", "grpc-timeout: 500m"), "deadline", "deadline"),
    ((*PAY, "--status", "503"), "not_idempotent", "may have acted"),
    ((*PAY, "--error", "connection reset"), "not_idempotent", "may have acted"),
    ((*PAY, "--error", "timeout"), "not_idempotent", "retry_on takes it: timeout"),
    ((*PAY, "--error", "connection_refused"), None, "never got the request"),
    ((*PAY, "--status", "503", "--header", "Idempotency-Key: 1"), None, "Idempotency-Key"),
    ((*PAY, "--status", "503", "--response-header", "Idempotency-Key: 1"), "not_idempotent", "may have"),
    ((*PAY, "--status", "503", "--header", "Retry-After: 2"), None, "turned the request away"),
    ((*PAY, "--status", "429", "--header", "Retry-After: 60"), "retry_after_too_long", "over max_delay"),
    ((*PAY, "--status", "429", "--body", "insufficient_quota"), "not_retryable", "retry_unless"),
])
def test_says_whether_a_failure_is_retried_and_why(explain, flags, stop, reason):
    answer = explain(ROUTES, *flags, "--json")
    assert (answer["failed"], answer["retried"], answer["stop"]) == (True, stop is None, stop)
    assert reason in " ".join(answer["reasons"])
    assert (f"not retried ({stop})" if stop else "retried after") in explain(ROUTES, *flags)


@pytest.mark.parametrize("flags, retried", [
    (("--header", "Content-Type: text/event-stream", "--body", "data: busy\n\n"), True),
    (("--header", "Content-Type: text/event-stream", "--body", "data: hello\n\ndata: busy\n\n"), False),
    (("--response-header", "Content-Encoding: gzip", "--body", "busy"), True),
    (("--header", "Content-Type: application/grpc", "--response-header", "grpc-status: 14"), True),
    (("--header", "Content-Type: application/grpc-web", "--response-header", "grpc-status: 14"), False),
    (("--response-header", "Content-Type: application/grpc-web", "--header", "grpc-status: 14"), False),
])
def test_sees_no_more_of_a_response_than_the_proxy_does(explain, flags, retried):
    config = "retry_config: {retry_on: [server_error, {status: 200, pattern: busy}]}"
    assert explain(config, "--status", "200", *flags, "--json")["retried"] == retried


def test_a_hint_sets_the_wait(explain):
    answer = explain(ROUTES, "--status", "429", "--header", "Retry-After: 5", "--json")
    assert answer["wait"] == {"min_ms": 5000, "max_ms": 6000}


@pytest.mark.parametrize("flags, then", [
    (("--path", "/chain", "--status", "500"), "route second takes"),
    (("--path", "/chain", "--status", "200"), "this response"),
    (("--path", "/chain", "--method", "POST", "--error", "reset"), "502"),
    (("--route", "second", "--status", "500"), "fallback command"),
])
def test_says_what_the_client_gets_instead(explain, flags, then):
    assert then in explain(ROUTES, *flags, "--json")["then"]


@pytest.mark.parametrize("flags, message", [
    (("--route", "nope"), "pay, tenant, first, second, default"),
    (("--error", "gremlins"), "connection refused"),
    (("--status", "99"), "200 to 599"),
    (("--header", "no colon"), "Name: value"),
    (("--path", "pay"), "not a path"),
    (("--method", "GE T"), "not a method"),
    (("--body", "x"), "need --status"),
])
def test_bad_arguments_are_refused_with_the_cause(explain, flags, message):
    assert message in explain(ROUTES, *flags, status=2)


def test_a_bad_file_is_refused(explain):
    assert "config.yaml:1:" in explain("retry_config: {atempts: 2}", status=2)


FAILING_OVER = """
upstream: http://first
retry_config: {attempts: 1, idempotency_headers: [X-Op], on_failure: {fallback: {upstream: http://second}}}
"""
KEYED_POST = ("--method", "POST", "--request-header", "X-Op: 1", "--request-header", "X-Api-Key: k", "--json")


def test_says_when_a_keyed_post_fails_over_and_that_its_credentials_stay(explain):
    assert "on_failure is skipped" in explain(FAILING_OVER, *KEYED_POST, "--status", "500")["then"]
    then = explain(FAILING_OVER, *KEYED_POST, "--status", "429")["then"]
    assert then == "http://second is tried once, without the client's credentials"


def test_names_the_routes_own_idempotency_headers(explain):
    verdict = explain("retry_config: {idempotency_headers: [X-Op]}", *KEYED_POST, "--status", "500")
    assert "the request has an X-Op, so it may be resent" in verdict["reasons"]
    verdict = explain("retry_config: {idempotency_headers: off}", *KEYED_POST, "--status", "500")
    assert verdict["reasons"][-1].endswith("POST; idempotent: true would allow a resend")


def test_says_that_a_path_which_could_leave_its_route_is_refused(explain):
    assert "hides a .. segment" in explain("upstream: http://a/public", "--path", "/..%2Fadmin", status=2)


def test_a_concurrency_limit_is_mentioned(explain):
    def words(limit):
        return " ".join(explain(f"upstream: {{url: 'http://app', concurrency: {limit}}}").split())

    assert "past 8 at once, up to 10,000 requests wait for up to 1s" in words(8)
    assert "past a limit that is learned" in words("auto")
    assert "in overload" not in words("off")


@pytest.mark.parametrize("settings, phrases", [
    ("url: ['http://a', 'http://b']", ["to the least loaded endpoint", "for 5s, after 3 failures in a row"]),
    ("url: 'http://a', balance: round_robin, eject: false", ["each endpoint in turn", "ejected never"]),
    ("url: 'http://a', eject: {after: 1, for: 1m}", ["for 1m, after one failure"]),
    ("url: 'http://a', warm_up: 1m", ["has its whole share after 1m"]),
    ("url: 'http://a', health_check: {path: /up, every: 3s}", ["GET /up goes to each endpoint every 3s"]),
    ("url: 'http://a', http2: true, health_check: {grpc: shop.Cart}", ["health check for shop.Cart goes"]),
])
def test_what_is_done_about_replicas_is_mentioned(explain, settings, phrases):
    words = " ".join(explain(f"upstream: {{{settings}}}").split())
    assert [phrase for phrase in phrases if phrase not in words] == []
    assert "endpoint" not in explain("upstream: http://a")


@pytest.mark.parametrize("settings, phrases", [
    ("rate_limit: 20 per second", ["at 20/s for each caller, known by its credentials",
                                   "up to 10,000 requests wait for up to 1m", "429 at once (rate_limited)"]),
    ("rate_limit: {rate: 9/m, burst: 3}, caller: none", ["9/min, in bursts of up to 3, for all callers"]),
    ("rate_limit: {max_wait: 0}, caller: {header: X-Id}", ["and refusals", "X-Id", "no request waits"]),
])
def test_a_rate_limit_and_its_fleet_are_mentioned(explain, settings, phrases):
    words = " ".join(explain(f"upstream: {{url: 'http://a', {settings}}}\nfleet: redis://b").split())
    assert [phrase for phrase in phrases if phrase not in words] == []
    assert "named default at redis://b:6379 share its quotas" in words


JOURNEYS = """
upstream: http://127.0.0.1:1
retry_config:
  attempts: 9
  chain: true
  stream: {content: delta}
  retry_on: [503, 429]
  fail_over_on: [{status: 429, pattern: insufficient_quota}]
  fail_over_after: 5s
  on_failure: {fallback: {upstream: http://127.0.0.1:2}}
"""
EVENTS = ("--status", "200", "--response-header", "Content-Type: text/event-stream", "--body")


def test_describes_chains_streams_and_fail_over(explain):
    text = " ".join(explain(JOURNEYS).split())
    for part in ("(already_retried)", 'first event that matches "delta"', "unretried, after {status: 429,"):
        assert part in text
    assert explain(JOURNEYS, "--json")["routes"][0]["reachable_attempts"] == 3


@pytest.mark.parametrize("flags, stop, words", [
    (("--status", "503", "--request-header", "baggage: retry-proxy.attempt=2"), "already_retried", "itself"),
    (("--status", "503", "--response-header", "X-Retry-Stop: attempts"), "already_retried", "a later layer"),
    (("--status", "503", "--request-header", "X-Request-Timeout-Ms: 0"), "deadline", "is not sent"),
    (("--status", "429", "--body", "insufficient_quota"), "not_retryable", "127.0.0.1:2 is tried once"),
    (("--status", "429", "--response-header", "Retry-After: 6"), "retry_budget", "pass fail_over_after"),
    ((*EVENTS, "event: error\ndata: {}\n\n"), None, "an error event came before any content"),
    ((*EVENTS, "event: ping\ndata: {", "--method", "POST"), "not_idempotent", "the client gets a 502"),
    (("--error", "content timeout"), None, "a timeout came before any content"),
])
def test_judges_chains_streams_and_fail_over(explain, flags, stop, words):
    verdict = explain(JOURNEYS, "--json", *flags)
    assert verdict["stop"] == stop and words in json.dumps(verdict)
