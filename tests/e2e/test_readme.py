"""The README's two files do what its text says, with only their addresses changed."""
import time

import pytest

from support import manual
from support.endpoints import states, urls
from support.quotas import key
from support.upstream import reply
from support.waiting import at_least, eventually

BEFORE_AN_API, BEFORE_REPLICAS = manual.configurations((manual.ROOT / "README.md").read_text())


@pytest.fixture
def serve_file(serve):
    def start(text, url):
        assert len(text.splitlines()) <= 10
        settings = manual.load(text)
        settings["upstream"]["url"] = url
        return serve(**{**settings, "listen": "127.0.0.1:0", "admin": "127.0.0.1:0"})

    return start


def test_a_call_waits_for_the_apis_quota_and_a_failed_one_is_retried(serve_file, upstream):
    spent = {"X-RateLimit-Limit": "10", "X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "900ms"}
    api = upstream(reply(headers=spent), 200, 503, 200)
    proxy, since = serve_file(BEFORE_AN_API, api.url), time.monotonic()
    verdicts = [proxy.get("/v1/models", key("mine")).verdict for _ in range(3)]
    assert verdicts == [(200, 1, None), (200, 1, None), (200, 2, None)]
    assert api.calls[1].arrived - since >= at_least(0.8)
    assert api.calls[0].headers["authorization"] == "Bearer mine"
    assert "x-forwarded-for" not in api.calls[0].headers


def test_a_sick_replica_is_passed_over(serve_file, upstream):
    replicas = [upstream(500), upstream(), upstream()]
    proxy = serve_file(BEFORE_REPLICAS, urls(replicas))

    def is_ejected():
        assert proxy.get().status == 200
        return states(proxy)[0] == "ejected"

    eventually(is_ejected, "an ejection")
    assert replicas[0].calls[0].headers["host"] == "proxy.test"


def test_a_restart_of_every_replica_is_one_slow_request(serve_file, upstream):
    replicas = [upstream(up=False) for _ in range(3)]
    proxy = serve_file(BEFORE_REPLICAS, urls(replicas))
    request = proxy.send("POST", "/orders", body=b"one")
    proxy.wait_for_log("circuit of route .* is open")
    replicas[1].start()
    assert (request.whole().status, replicas[1].targets) == (200, ["/orders"])
