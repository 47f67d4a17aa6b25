"""When the attempts are over: continue, or fall back to another upstream or a fixed response."""
import pytest

from support.stream import KIB, payload
from support.upstream import echo, hang_up, reply


def falling_back(**to):
    return {"on_failure": {"fallback": to}}


def continuing(first, second):
    return [
        {"upstream": first.url, "retry_config": {"attempts": 2, "on_failure": "continue"}},
        {"match": {"prefix": "/other"}, "upstream": first.url},
        {"match": {"prefix": "/api"}, "upstream": second.url, "strip_prefix": True},
    ]


def test_continue_goes_to_the_next_matching_route_under_its_policy(serve, upstream):
    first, second = upstream(503), upstream(503, 503, echo)
    response = serve(routes=continuing(first, second)).request("PUT", "/api/x", body=payload(300 * KIB))
    assert (response.verdict, response.body) == ((200, 5, None), payload(300 * KIB))
    assert response.headers["x-retry-fallback"] == "continue"
    assert (first.targets, second.targets) == (["/api/x"] * 2, ["/x"] * 3)


def test_continue_with_no_further_route_is_stop(serve, upstream):
    response = serve(routes=continuing(upstream(503), upstream())).get("/elsewhere")
    assert (response.verdict, response.body) == ((503, 2, "attempts"), b"status 503")


def test_continue_passes_on_only_a_post_that_cannot_have_run(serve, upstream):
    second = upstream()
    proxy = serve(routes=continuing(upstream(503, 429), second))
    assert (proxy.request("POST", "/api", body=b"pay").verdict, second.calls) == (
        (503, 1, "not_idempotent"),
        [],
    )
    assert proxy.request("POST", "/api", body=b"pay").status == 200


def test_a_fallback_upstream_answers(serve, upstream):
    spare = upstream(echo)
    proxy = serve(upstream(503), falling_back(upstream=spare.url))
    response = proxy.request("PUT", "/a?b", body=b"hello")
    assert (response.status, response.body, spare.targets) == (200, b"hello", ["/a?b"])
    assert (response.headers["x-retry-fallback"], response.headers["x-retry-attempts"]) == ("upstream", "3")
    assert proxy.access_entry()["fallback"] == "upstream"
    assert proxy.metric("fallbacks_total", kind="upstream") == 1


@pytest.mark.parametrize("failure", [500, hang_up])
def test_a_fallback_that_fails_is_tried_once_and_leaves_the_last_answer(serve, upstream, failure):
    spare, body = upstream(failure), payload(200 * KIB)
    response = serve(upstream(reply(503, body)), falling_back(upstream=spare.url)).get()
    assert (response.verdict, response.body, len(spare.calls)) == ((503, 3, "attempts"), body, 1)
    assert "x-retry-fallback" not in response.headers


def test_a_fallback_upstream_gets_only_a_post_that_cannot_have_run(serve, upstream):
    first, spare = upstream(503), upstream(echo)
    proxy = serve(first, falling_back(upstream=spare.url))
    assert (proxy.request("POST", body=b"pay").status, spare.calls) == (503, [])
    first.stop()
    assert proxy.request("POST", body=b"pay").body == b"pay"


def test_credentials_follow_a_fallback_only_to_the_same_origin(serve, upstream):
    def credentials(call):
        return call.headers.get("authorization"), call.headers.get("cookie")

    first, spare = upstream(503), upstream()
    for fallback in (
        spare.url,
        {"url": spare.url, "headers": {"Authorization": "own"}},
        first.url + "/spare",
    ):
        serve(first, falling_back(upstream=fallback)).get("/", {"Authorization": "a", "Cookie": "c"})
    assert [credentials(call) for call in spare.calls] == [(None, None), ("own", None)]
    assert (first.calls[-1].target, credentials(first.calls[-1])) == ("/spare/", ("a", "c"))


def test_a_fixed_response_answers_any_method(serve, upstream):
    fixed = {"status": 202, "headers": {"Content-Type": "application/json"}, "body": '{"cached": true}'}
    client = serve(upstream(503), falling_back(response=fixed)).connect()
    assert client.request("HEAD").status == 202
    for response in (client.get(), client.request("POST", body=b"pay")):
        assert (response.status, response.json) == (202, {"cached": True})
        assert (response.headers["content-type"], response.headers["x-retry-fallback"]) == (
            "application/json",
            "response",
        )


def test_a_fixed_response_can_come_from_a_file_that_is_watched(serve, upstream, new_folder):
    file = new_folder() / "page"
    file.write_bytes(payload(100 * KIB))
    proxy = serve(upstream(up=False), falling_back(response={"file": str(file)}))
    assert proxy.get().body == payload(100 * KIB)
    file.with_name("draft").write_bytes(b"newer")
    file.with_name("draft").rename(file)
    proxy.wait_for_log("configuration reloaded")
    assert proxy.get().body == b"newer"


def test_a_failure_that_retry_on_does_not_match_gets_no_fallback(serve, upstream):
    assert serve(upstream(404), falling_back(response={"body": "x"})).get().verdict == (
        404,
        1,
        "not_retryable",
    )


def test_an_open_circuit_goes_straight_to_the_fallback(serve, upstream):
    server = upstream(503)
    proxy = serve(
        server,
        {"attempts": 1, **falling_back(response={"body": "cached"})},
        circuit_breaker={"failure_threshold": 1},
    )
    assert ([proxy.get().body for _ in range(3)], len(server.calls)) == ([b"cached"] * 3, 1)
