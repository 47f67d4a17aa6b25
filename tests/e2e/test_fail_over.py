"""The example with two providers, called through OpenAI's SDK."""
import pytest

from support.providers import Provider, error_reply
from support.sdks import E2E, OPENAI
from support.upstream import hint
from support.waiting import Stopwatch, eventually

EXAMPLE = E2E.parents[1] / "config" / "examples" / "two-providers.yaml"


@pytest.fixture
def start(launch):
    def started(first, second):
        env = {"FIRST_API": first.url, "FIRST_KEY": "one", "SECOND_API": second.url, "SECOND_KEY": "two"}
        proxy = launch("-c", EXAMPLE, "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", env=env)
        return proxy.wait_until_listening()

    return started


def test_an_empty_account_reaches_the_second_provider_under_its_own_key(start, upstream):
    first = upstream(error_reply(OPENAI, 429, "insufficient_quota"))
    second = upstream(Provider(OPENAI).acts())
    proxy = start(first, second)
    assert OPENAI.call(proxy) == {"result": "made-1"}
    keys = [call.headers["authorization"] for call in first.calls + second.calls]
    assert keys == ["Bearer one", "Bearer two"]
    assert "fallback=continue fail_over=failure" in proxy.access_lines()[0]
    assert proxy.metric("fail_overs_total", route="first", cause="failure") == 1


@pytest.mark.parametrize("trouble", [error_reply(OPENAI, 429, "insufficient_quota"), hint("6")])
def test_later_requests_go_straight_to_the_second_provider(start, upstream, trouble):
    first, second = upstream(trouble), upstream(200)
    proxy = start(first, second)
    watch = Stopwatch()
    assert [proxy.request("POST", "/", body=b"{}").status for _ in range(20)] == [200] * 20
    trials = int(watch.seconds)
    assert proxy.metric("fail_overs_total", cause="detour") >= 17 - trials
    assert len(first.calls) < 10 + trials


def test_they_return_when_the_first_provider_does(start, upstream):
    first, second = upstream(error_reply(OPENAI, 429, "insufficient_quota")), upstream(200)
    proxy = start(first, second)
    eventually(lambda: proxy.get().headers["x-retry-attempts"] == "1", "a detour")
    first.play(201)
    eventually(lambda: proxy.get().status == 201, "the return")
    assert [proxy.get().status for _ in range(5)] == [201] * 5
