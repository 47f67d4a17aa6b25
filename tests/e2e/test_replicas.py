"""Balancing and ejection, with the default settings."""
from concurrent.futures import wait

import pytest

from support.endpoints import endpoints, states, urls
from support.upstream import stall
from support.waiting import PATIENCE, eventually, in_background

NO_RETRY = {"attempts": 1}


def send_until(proxy, condition, what):
    """One request that hangs does not stop the next, or the proxy would have nothing more to judge by."""
    responses = []

    def step():
        responses.append(in_background(proxy.get))
        wait(responses[-1:], timeout=0.5)
        return condition()

    eventually(step, what)
    assert {response.result(PATIENCE).status for response in responses} == {200}


@pytest.mark.parametrize("balance", ["least_loaded", "round_robin"])
def test_dead_neighbours_cost_no_request_and_no_attempt(serve, upstream, balance):
    servers = [upstream(up=not 2 <= place < 6) for place in range(12)]
    proxy = serve({"url": urls(servers), "balance": balance}, NO_RETRY, workers=2)
    for _ in range(60):
        assert proxy.request("POST", body=b"pay").verdict == (200, 1, None)
    assert sum(len(server.calls) for server in servers) == 60
    eventually(lambda: proxy.get() and states(proxy)[2:6] == ["ejected"] * 4, "the four to be ejected")
    assert proxy.metric("endpoints", state="ejected") >= 4
    proxy.wait_for_log(f'endpoint .*{servers[2].authority}.* is ejected: [0-9]+ connects in a row failed')


def test_an_attempt_that_moves_on_is_sent_with_its_new_urls_host_and_path(serve, upstream):
    dead, live = upstream(up=False), upstream()
    proxy = serve([f"http://a:secret@{dead.authority}/old", live.url + "/new"], NO_RETRY)
    assert proxy.get("/x").status == 200
    call = live.calls[0]
    assert (call.target, call.headers["host"]) == ("/new/x", live.authority)
    assert "authorization" not in call.headers
    assert proxy.access_entry()["attempts"][0]["upstream"] == live.url + "/new"


def test_an_unknown_name_or_a_bad_certificate_is_passed_over(serve, upstream, resolver, identity):
    stranger, live = upstream(tls=identity.server_context()), upstream()
    proxy = serve(["http://gone.test", stranger.url, live.url], NO_RETRY, env=resolver.env)
    assert [proxy.request("POST", body=b"pay").status for _ in range(6)] == [200] * 6
    assert len(live.calls) == 6


@pytest.mark.parametrize("http2", [False, True])
def test_a_failing_replica_is_ejected_for_all_workers_and_returns(serve, upstream, http2):
    bad, *_ = servers = [upstream(status, http2=http2) for status in (500, 200, 200)]
    proxy = serve({"url": urls(servers), "http2": http2, "eject": {"for": "1h"}}, workers=2)
    send_until(proxy, lambda: states(proxy)[0] == "ejected", "the ejection")
    calls = len(bad.calls)
    proxy.reload(upstream={"url": urls(servers), "http2": http2, "eject": {"for": "2h"}})
    assert [proxy.request("POST", body=b"pay").status for _ in range(30)] == [200] * 30
    assert (len(bad.calls), states(proxy)[0]) == (calls, "ejected")
    assert proxy.metric("ejections_total") == 1

    bad.play(200)
    proxy.reload(upstream={"url": urls(servers), "http2": http2, "eject": {"for": "100ms"}})
    send_until(proxy, lambda: states(proxy)[0] == "healthy", "its return")
    assert bad.calls[calls].method == "GET"


@pytest.mark.parametrize("http2", [False, True])
def test_requests_that_hang_at_one_replica_are_answered_by_another(serve, upstream, http2):
    hung, good = upstream(stall, http2=http2), upstream(http2=http2)
    proxy = serve({"url": urls([hung, good]), "http2": http2})
    first = proxy.send("GET")
    hung.wait_for_calls(1)
    send_until(proxy, lambda: states(proxy)[0] == "ejected", "the ejection")
    assert first.whole().verdict == (200, 2, None)


@pytest.mark.parametrize("method", ["POST", "PUT"])
def test_a_write_that_hangs_is_not_copied(serve, upstream, method):
    hung, good = upstream(stall), upstream()
    proxy = serve(urls([hung, good]))
    payment = proxy.send(method, body=b"pay")
    hung.wait_for_calls(1)
    send_until(proxy, lambda: states(proxy)[0] == "ejected", "the ejection")
    assert {call.method for call in good.calls} == {"GET"}
    hung.close_connections()
    assert payment.whole().verdict == ((502, 1, "not_idempotent") if method == "POST" else (200, 2, None))


def test_a_write_that_hangs_gives_up_its_slot(serve, upstream):
    hung, good = upstream(stall), upstream()
    proxy = serve({"url": urls([hung, good]), "concurrency": {"limit": 5, "max_wait": "1m"}})
    payment = proxy.send("POST", body=b"pay")
    hung.wait_for_calls(1)
    send_until(proxy, lambda: states(proxy)[0] == "ejected", "the ejection")
    proxy.wait_for_metric("concurrency_in_flight", 0)
    hung.close_connections()
    assert payment.whole().verdict == (502, 1, "not_idempotent")


def test_each_address_of_a_name_is_an_endpoint(serve, upstream, resolver):
    bad = upstream(500)
    good = [upstream(host=f"127.0.0.{last}", port=bad.port) for last in (2, 3)]
    resolver.point("app.test", bad.host, *(server.host for server in good))
    proxy = serve(f"http://app.test:{bad.port}", env=resolver.env, workers=2)
    send_until(proxy, lambda: states(proxy) == ["ejected", "healthy", "healthy"], "the ejection")
    endpoint = endpoints(proxy)[0]
    assert (endpoint["url"], endpoint["address"]) == (f"http://app.test:{bad.port}", bad.host)
    assert (endpoint["state"], endpoint["ejections"]) == ("ejected", 1)
    assert all(server.calls for server in good)


@pytest.mark.parametrize("broken", ["/broken", "/"])
def test_none_is_ejected_for_what_fails_at_all_of_them(serve, upstream, broken):
    def step(call):
        call.whole().respond(500 if call.target.startswith(broken) else 200, b"")

    proxy = serve(urls([upstream(step) for _ in range(3)]), NO_RETRY)
    for number in range(40):
        for target in (f"/broken/{number}", "/a", "/b"):
            proxy.get(target)
    assert proxy.metric("ejections_total") == 0


def test_a_url_that_is_listed_twice_gets_two_turns(serve, upstream):
    big, small = upstream(), upstream()
    proxy = serve({"url": urls([big, big, small]), "balance": "round_robin"})
    for _ in range(9):
        proxy.get()
    assert (len(big.calls), len(small.calls)) == (6, 3)
