"""A second try raced against a slow one."""
import pytest

from support.stream import KIB, payload
from support.upstream import Gate, echo, perform, reply, stall
from support.waiting import Stopwatch, at_least, eventually

HEDGE = {"hedge": {"after": "50ms"}}


@pytest.mark.parametrize("side", ["h1", "h2"])
def test_the_hedge_wins_and_the_loser_is_cancelled(pair, side):
    proxy, server = pair("h1", side, stall, echo, retry={"hedge": {"after": "200ms"}})
    watch = Stopwatch()
    response = proxy.request("PUT", body=payload(300 * KIB))
    assert watch.seconds >= at_least(0.2)
    assert (response.verdict, response.body) == ((200, 2, None), payload(300 * KIB))
    eventually(lambda: server.calls[0].cancelled, "the loser to be cancelled")
    assert [(attempt["outcome"], attempt.get("hedge")) for attempt in proxy.access_entry()["attempts"]] == [
        ("cancelled", None),
        ("200", True),
    ]
    assert proxy.metric("hedges_total") == 1


@pytest.mark.parametrize("hedge_does", [stall, 503])
def test_the_first_try_can_still_win(serve, upstream, hedge_does):
    gate = Gate()
    server = upstream(gate.then(reply(200, b"first", after=0.1)), hedge_does)
    response = serve(server, {"attempts": 2, **HEDGE}).send()
    server.wait_for_calls(2)
    gate.set()
    assert (response.whole().verdict, response.body) == ((200, 2, None), b"first")


def test_only_slow_requests_are_hedged_and_none_waits_for_a_stalled_reply(serve, upstream):
    def stalls_one_in_fifty(call):
        stalls = int(call.target[1:]) % 50 == 0 and "x-retry-attempt" not in call.headers
        perform(stall if stalls else 200, call)

    server = upstream(stalls_one_in_fifty)
    client = serve(server, {"hedge": {"after": "250ms"}}).connect()
    assert {client.get(f"/{number}").status for number in range(400)} == {200}
    assert 408 <= len(server.calls) < 400 * 1.03


@pytest.mark.parametrize(
    "policy, tries",
    [
        ({"attempts": 5, "hedge": {"after": "20ms"}}, 2),
        ({"attempts": 5, "hedge": {"after": "20ms", "max": 3}}, 4),
        ({"attempts": 2, "hedge": {"after": "20ms", "max": 3}}, 2),
        ({**HEDGE, "throttle": {"ratio": 0.01, "min_per_second": 0}}, 1),
    ],
    ids=str,
)
def test_hedges_are_bounded_by_max_attempts_and_the_throttle(serve, upstream, policy, tries):
    server = upstream(reply(after=1))
    assert (serve(server, policy).get().verdict, len(server.calls)) == ((200, tries, None), tries)


def test_a_post_is_never_hedged(serve, upstream):
    server = upstream(reply(after=0.3))
    assert (serve(server, HEDGE).request("POST", body=b"pay").verdict, len(server.calls)) == (
        (200, 1, None),
        1,
    )


def test_a_hedge_goes_to_another_endpoint(serve, upstream):
    proxy = serve([upstream(stall).url, upstream(200).url], HEDGE)
    assert [response.whole().status for response in [proxy.send() for _ in range(6)]] == [200] * 6


def test_a_client_that_leaves_cancels_both_tries(serve, upstream):
    server = upstream(stall)
    response = serve(server, HEDGE).send()
    server.wait_for_calls(2)
    response.abort()
    eventually(lambda: all(call.cancelled for call in server.calls), "both to be cancelled")
