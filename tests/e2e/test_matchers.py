"""Which failures are retried."""
import gzip
import zlib

import pytest

from support.stream import KIB, payload
from support.upstream import Gate, hang_up, reply, reset, stall


def attempts_after(proxy, server, step):
    server.play(step)
    return proxy.get().verdict[1]


def retried(proxy, server, statuses):
    return [status for status in statuses if attempts_after(proxy, server, status) > 1]


@pytest.mark.parametrize(
    "retry_on, expected",
    [
        ([], [408, 429, 500, 502, 503, 504, 520, 524, 529]),
        (["timeout"], [408, 504]),
        (["rate_limit"], [429]),
        (["server_error"], [500, 502, 503, 504, 520, 524, 529]),
        (["network"], []),
        ([409], [409]),
        ([{"status": [409, "520-524"]}], [409, 520, 524]),
    ],
    ids=str,
)
def test_retry_on_picks_the_statuses(serve, upstream, retry_on, expected):
    server = upstream()
    statuses = [200, 302, 400, 403, 404, 408, 409, 429, 500, 501, 502, 503, 504, 505, 520, 524, 529]
    assert retried(serve(server, {"attempts": 2, "retry_on": retry_on}), server, statuses) == expected


def test_a_failure_that_does_not_match_says_so(serve, upstream):
    assert serve(upstream(404)).get().verdict == (404, 1, "not_retryable")


@pytest.mark.parametrize("headers", [{"Retry-After": "0.01"}, {"X-RateLimit-Remaining": "0"}], ids=str)
def test_a_403_can_be_a_rate_limit(serve, upstream, headers):
    assert serve(upstream(reply(403, headers=headers), 200)).get().verdict == (200, 2, None)


@pytest.mark.parametrize("step", [hang_up, reset])
def test_a_lost_connection_is_a_network_failure(serve, upstream, step):
    assert serve(upstream(step, 200), {"retry_on": ["network"]}).get().verdict == (200, 2, None)
    assert serve(upstream(step, 200), {"retry_on": ["server_error"]}).get().verdict == (
        502,
        1,
        "not_retryable",
    )


def test_a_pattern_searches_the_status_line_and_the_first_64_kib(serve, upstream):
    server = upstream()
    proxy = serve(server, {"attempts": 2, "retry_on": [{"pattern": "deadlock|^409 Conflict"}]})
    assert attempts_after(proxy, server, 409) == 2
    assert attempts_after(proxy, server, reply(400, b"." * (64 * KIB - 8) + b"deadlock")) == 2
    assert attempts_after(proxy, server, reply(400, b"." * 64 * KIB + b"deadlock")) == 1
    assert attempts_after(proxy, server, reply(200, b"deadlock")) == 1
    assert attempts_after(proxy, server, 503) == 1


def test_a_body_that_was_searched_still_reaches_the_client_whole(serve, upstream):
    body = payload(300 * KIB)
    assert serve(upstream(reply(400, body)), {"retry_on": [{"pattern": "deadlock"}]}).get().body == body


def test_a_pattern_searches_the_words_for_an_error(serve, upstream):
    policy = {"retry_on": [{"pattern": "connection refused|attempt timeout"}]}
    assert serve(upstream(up=False), policy).get().verdict == (502, 3, "attempts")
    assert serve(upstream(stall), policy, timeouts={"attempt": "50ms"}).get().verdict == (504, 3, "attempts")
    assert serve(upstream(reset), policy).get().verdict == (502, 1, "not_retryable")


@pytest.mark.parametrize("coding, compress", [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_a_pattern_sees_a_compressed_body_decoded(serve, upstream, coding, compress):
    body = compress(b"a deadlock, a deadlock, a deadlock")
    server = upstream(reply(400, body, {"Content-Encoding": coding}))
    response = serve(server, {"retry_on": [{"pattern": "deadlock"}]}).get(
        "/", {"Accept-Encoding": f"br, {coding}, zstd"}
    )
    assert (response.verdict, response.body) == ((400, 3, "attempts"), body)
    assert server.calls[0].headers["accept-encoding"] == coding


def test_a_corrupt_compressed_body_is_passed_on(serve, upstream):
    server = upstream(reply(400, b"not gzip", {"Content-Encoding": "gzip"}))
    response = serve(server, {"retry_on": [{"pattern": "deadlock"}]}).get()
    assert (response.verdict, response.body) == ((400, 1, "not_retryable"), b"not gzip")


def test_a_header_matcher_needs_a_failed_response_with_that_value(serve, upstream):
    server = upstream()
    proxy = serve(server, {"attempts": 2, "retry_on": [{"header": {"X-Error": "^transient"}}]})
    assert attempts_after(proxy, server, reply(400, headers={"x-error": "transient-7"})) == 2
    assert attempts_after(proxy, server, reply(400, headers={"x-error": "fatal"})) == 1
    assert attempts_after(proxy, server, reply(200, headers={"x-error": "transient-7"})) == 1


def test_retry_unless_wins_when_all_its_keys_hold(serve, upstream):
    server = upstream()
    proxy = serve(server, {"attempts": 2, "retry_unless": [{"status": 429, "pattern": "insufficient_quota"}]})
    assert attempts_after(proxy, server, reply(429, b"insufficient_quota")) == 1
    assert attempts_after(proxy, server, reply(429, b"slow down")) == 2
    assert attempts_after(proxy, server, reply(503, b"insufficient_quota")) == 2


@pytest.mark.parametrize("name", ["X-Should-Retry", "Stripe-Should-Retry"])
def test_the_upstream_may_overrule_retry_on(serve, upstream, name):
    proxy = serve(upstream(reply(400, headers={name: "true"}), 200, reply(503, headers={name: "false"})))
    assert proxy.get().verdict == (200, 2, None)
    assert proxy.get().verdict == (503, 1, "upstream_said_no")


INSIDE_SUCCESSES = {"retry_on": [{"status": 200, "pattern": "overloaded"}]}


def test_an_error_inside_a_200_is_retried(serve, upstream):
    server = upstream(reply(200, b'{"error": "overloaded"}'), reply(200, b'{"ok": true}'))
    response = serve(server, INSIDE_SUCCESSES).get()
    assert (response.verdict, response.json) == ((200, 2, None), {"ok": True})


def test_a_200_that_keeps_matching_is_passed_on_as_a_failure(serve, upstream):
    response = serve(upstream(reply(200, b"overloaded")), INSIDE_SUCCESSES).get()
    assert (response.verdict, response.body) == ((200, 3, "attempts"), b"overloaded")


def test_an_error_inside_a_200_does_not_resend_a_post(serve, upstream):
    response = serve(upstream(reply(200, b"overloaded")), INSIDE_SUCCESSES).request("POST", body=b"pay")
    assert response.verdict == (200, 1, "not_idempotent")


@pytest.mark.parametrize(
    "content_type, event",
    [("text/event-stream", b"data: %b\n\n"), ("application/x-ndjson", b'{"text": "%b"}\n')],
)
def test_only_a_streams_first_event_is_looked_at(serve, upstream, content_type, event):
    first_event_received = Gate()

    def fails_at_once(call):
        call.start(200, {"Content-Type": content_type})
        call.send(event % b"overloaded")
        call.wait_closed()

    def fails_later(call):
        call.start(200, {"Content-Type": content_type})
        call.send(event % b"hello")
        first_event_received.passed()
        call.send(event % b"overloaded")
        call.end()

    response = serve(upstream(fails_at_once, fails_later), INSIDE_SUCCESSES).send()
    assert response.read_up_to(len(event % b"hello")) == event % b"hello"
    first_event_received.set()
    assert response.whole().body == event % b"hello" + event % b"overloaded"
    assert response.verdict == (200, 2, None)
