"""Upstreams named by host name."""
import socket

import pytest

from support.waiting import Stopwatch, eventually


def named(server):
    return f"http://app.test:{server.port}"


def test_a_name_is_looked_up_again_after_a_failed_connect(serve, upstream, resolver):
    old = upstream(up=False)
    new = upstream(host="127.0.0.2", port=old.port)
    resolver.point("app.test", old.host)
    # All attempts fall within the 5 s for which a name is cached.
    proxy = serve(named(old), {"attempts": 8, "backoff": "fixed", "initial_delay": "600ms"}, env=resolver.env)
    response = proxy.send("POST", body=b"pay")
    proxy.wait_for_metric("waiting_requests", 1)
    resolver.point("app.test", new.host)
    assert response.whole().status == 200
    assert new.calls[0].headers["host"] == f"app.test:{new.port}"


def test_a_name_is_cached_but_not_for_ever(serve, upstream, resolver):
    old = upstream()
    new = upstream(host="127.0.0.2", port=old.port)
    resolver.point("app.test", old.host)
    proxy = serve(named(old), env=resolver.env)
    proxy.get()
    resolver.point("app.test", new.host)
    old.close_connections()
    proxy.get()
    assert (len(old.calls), len(new.calls)) == (2, 0)
    eventually(lambda: proxy.get() and new.calls, "traffic at the new address")


def test_the_proxy_starts_before_its_upstreams_name_exists(serve, upstream, resolver):
    server = upstream()
    proxy = serve(named(server), env=resolver.env)
    response = proxy.request("POST", body=b"pay")
    assert response.verdict == (502, 3, "attempts")
    assert "dns_error" in response.headers["proxy-status"]
    resolver.point("app.test", server.host)
    assert proxy.get().status == 200


def test_all_addresses_are_tried_within_one_attempt(serve, upstream, resolver):
    server = upstream()
    dead = upstream(host="127.0.0.2", port=server.port, up=False)
    resolver.point("app.test", dead.host, server.host)
    proxy = serve(named(server), {"attempts": 1}, env=resolver.env)
    assert [proxy.get().verdict for _ in range(4)] == [(200, 1, None)] * 4


def test_requests_take_turns_among_addresses_and_a_retry_prefers_another(serve, upstream, resolver):
    healthy = upstream()
    failing = upstream(host="127.0.0.2", port=healthy.port)
    resolver.point("app.test", healthy.host, failing.host)
    proxy = serve(named(healthy), {"attempts": 2}, env=resolver.env)
    for _ in range(10):
        proxy.get()
    assert min(len(healthy.calls), len(failing.calls)) >= 4
    failing.play(503)
    assert [proxy.get().status for _ in range(10)] == [200] * 10


def test_a_slow_lookup_times_out_and_holds_up_no_other_upstream(serve, upstream, resolver):
    server = upstream()
    resolver.point("app.test", server.host)
    resolver.point("slow.test", server.host)
    proxy = serve(
        server,
        {"attempts": 1},
        env=resolver.env,
        routes=[
            {"match": {"prefix": "/named"}, "upstream": named(server)},
            {
                "match": {"prefix": "/slow"},
                "upstream": f"http://slow.test:{server.port}",
                "timeouts": {"connect": "300ms"},
            },
        ],
    )
    with resolver.stalled("slow.test"):
        assert proxy.get("/slow").verdict == (504, 1, "attempts")
        assert proxy.get("/").status == 200
        assert proxy.get("/named").status == 200
    eventually(lambda: proxy.get("/slow").status == 200, "the name to resolve")


def test_a_slow_lookup_does_not_hold_up_the_exit(serve, upstream, resolver):
    proxy = serve(named(upstream()), {"attempts": 1}, env=resolver.env, timeouts={"connect": "100ms"})
    with resolver.stalled("app.test"):
        assert proxy.get().status == 504
        proxy.process.terminate()
        assert proxy.wait_for_exit() == 0


def test_requests_that_share_a_dial_move_on_from_an_address_that_swallows_packets(serve, upstream, resolver):
    server = upstream(http2=True)
    with socket.create_server(("127.0.0.2", server.port), backlog=0) as full:
        with socket.create_connection(full.getsockname()):
            resolver.point("app.test", "127.0.0.2", server.host)
            proxy = serve({"url": named(server), "http2": True}, {"attempts": 1}, env=resolver.env,
                          timeouts={"connect": "4s"})
            responses = [proxy.send() for _ in range(200)]
            assert [response.whole().status for response in responses] == [200] * 200


def test_the_last_known_addresses_outlive_a_reload_while_the_resolver_is_down(serve, upstream, resolver):
    server = upstream()
    resolver.point("app.test", server.host)
    proxy = serve(named(server), {"attempts": 1}, env=resolver.env, workers=2)
    assert proxy.get().status == 200
    resolver.go_down()
    proxy.reload(upstream={"url": named(server), "idle_timeout": "1m"})
    # A failed connect has the name looked up again.
    server.stop()
    assert proxy.get().status == 502
    server.start()
    assert [proxy.get().status for _ in range(20)] == [200] * 20
    assert resolver.lookups() > 1


@pytest.mark.parametrize("addresses", [[], ["127.0.0.1"]], ids=["unknown", "refusing"])
def test_failing_requests_do_not_flood_the_resolver(serve, upstream, resolver, addresses):
    resolver.point("app.test", *addresses)
    proxy = serve(named(upstream(up=False)), {"attempts": 1}, env=resolver.env, workers=2)
    stopwatch = Stopwatch()
    assert [proxy.get().status for _ in range(200)] == [502] * 200
    assert 1 < resolver.lookups() <= 5 + stopwatch.seconds
