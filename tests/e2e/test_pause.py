"""`pause` and `resume`: what waits, and what is waited for."""
import pytest

from support.control import LONG, outcome
from support.http1 import Http1Connection
from support.proxy import open_socket
from support.stream import MIB
from support.upgrades import open_tunnel, tunnel_echo
from support.upstream import Gate, by_path, reply, stall
from support.waiting import Stopwatch, at_least, eventually

BRIEF = ("--timeout", "500ms")


def route(name, server, **keys):
    return {"name": name, "match": {"prefix": f"/{name}"}, "upstream": server.url, **keys}


def falling_back_to(server):
    return {"attempts": 1, "on_failure": {"fallback": {"upstream": server.url}}}


def assert_in_flight(control, count, *options):
    assert f"ended with {count} attempt" in control.run("pause", *BRIEF, *options, status=1).stderr


@pytest.mark.parametrize("breaker", [False, {}, {"when_open": "hold"}])
def test_new_attempts_wait_until_resume(serve, upstream, control, breaker):
    server = upstream()
    proxy = serve(server, control=control.path, circuit_breaker=breaker, workers=2)
    control.run("pause", *LONG)
    responses = [proxy.send("POST", body=b"pay") for _ in range(4)]
    proxy.wait_for_metric("held_requests", 4)
    assert server.calls == []
    assert (proxy.metric("paused", route="default"), proxy.admin("/readyz").status) == (1, 200)
    assert proxy.admin("/status").json["routes"][0]["paused"] is True

    control.run("resume")
    assert [response.whole().verdict for response in responses] == [(200, 1, None)] * 4
    assert (proxy.metric("paused"), proxy.admin("/status").json["routes"][0]["paused"]) == (0, False)
    proxy.wait_for_log("ended the pause of all routes: resume was run")
    assert [proxy.diagnostics.count(words) for words in ("paused ", "ended the pause")] == [1, 1]


def test_it_ends_by_itself(serve, upstream, control):
    proxy = serve(upstream(), control=control.path)
    watch = Stopwatch()
    control.run("pause", "--timeout", "2s")
    assert proxy.get().status == 200
    assert watch.seconds >= at_least(2)
    proxy.wait_for_log("its timeout of 2s has passed")


@pytest.mark.parametrize("side", ["h1", "h2"])
def test_it_waits_for_a_head_and_then_for_the_body(pair, control, side):
    head, rest = Gate(), Gate()

    def streams(call):
        head.passed()
        call.start(200)
        call.send(b"part")
        rest.passed()
        call.end()

    proxy, server = pair(side, side, streams, control=control.path)
    response = proxy.send()
    server.wait_for_calls(1)
    assert_in_flight(control, 1)
    pausing = control.start("pause", *LONG)
    head.set()
    response.read_up_to(4)
    assert_in_flight(control, 1)
    assert pausing.poll() is None
    rest.set()
    assert outcome(pausing) == (0, "")
    assert response.whole().body == b"part"


def test_it_waits_for_a_hedge_but_not_for_a_tunnel_or_a_backoff(serve, upstream, control):
    server = upstream(by_path({"/": tunnel_echo, "/hedged": stall, "/failing": 503}))
    proxy = serve(server, control=control.path, routes=[
        route("hedged", server, retry_config={"hedge": {"after": "10ms"}}),
        route("failing", server, retry_config={"initial_delay": "5m", "max_delay": "5m"})])
    tunnel, hedged = open_tunnel(proxy), proxy.send("GET", "/hedged")
    proxy.send("GET", "/failing")
    server.wait_for_calls(4)
    proxy.wait_for_metric("waiting_requests", 1)
    assert_in_flight(control, 2)
    hedged.abort()
    control.run("pause", *LONG)
    tunnel.write(b"still here")
    assert tunnel.read_exactly(10) == b"still here"


def test_a_fallback_to_the_paused_upstream_is_waited_for_and_waits(serve, upstream, control):
    gate = Gate()
    app, broken = upstream(gate.then(200), 200), upstream(503)
    proxy = serve(control=control.path, routes=[
        route("app", app), route("other", broken, retry_config=falling_back_to(app))])
    early = proxy.send("GET", "/other")
    app.wait_for_calls(1)
    assert_in_flight(control, 1, "--route", "app")
    gate.set()
    assert early.whole().status == 200

    control.run("pause", "--route", "app", *LONG)
    late = proxy.send("GET", "/other")
    proxy.wait_for_metric("gave_up_total", 2, route="other")
    control.run("pause", "--route", "app", *LONG)
    assert len(app.calls) == 1
    control.run("resume")
    assert late.whole().status == 200


def test_a_fallback_goes_on_if_the_pause_waits_for_the_response_before_it(serve, upstream, control):
    gate = Gate()
    server = upstream(gate.then(reply(503, bytes(MIB))), 200)
    proxy = serve(server, falling_back_to(server), control=control.path)
    response = proxy.send()
    server.wait_for_calls(1)
    pausing = control.start("pause", *LONG)
    proxy.wait_for_metric("paused", 1)
    gate.set()
    assert response.whole().status == 200
    assert outcome(pausing) == (0, "")


@pytest.mark.parametrize("side", ["h1", "h2"])
def test_no_connection_from_before_is_used_after(pair, control, side):
    proxy, server = pair("h1", side, control=control.path)
    proxy.reload(upstream={**proxy.config["upstream"], "idle_timeout": "10m"})
    proxy.get()
    control.run("pause", *LONG)
    eventually(lambda: server.connections[0].closed, "the idle connection to close")
    control.run("resume")
    assert proxy.request("POST", body=b"pay").verdict == (200, 1, None)
    assert len(server.connections) == 2


def test_pauses_of_routes_overlap_and_leave_the_others_alone(serve, upstream, control):
    server = upstream(by_path({"/a": 200, "/b": 200, "/c": stall}))
    proxy = serve(control=control.path, routes=[route(name, server) for name in "abc"])

    def paused():
        return "".join(name for name in "abc" if proxy.metric("paused", route=name))

    proxy.send("GET", "/c")
    server.wait_for_calls(1)
    first, second = (control.pause_for_command("--route", "a", *LONG) for _ in range(2))
    assert proxy.get("/b").status == 200
    control.run("pause", "--route", "b", *LONG)
    assert (outcome(first), paused()) == ((0, ""), "ab")
    control.run("resume", "--route", "b")
    assert paused() == "a"
    assert (outcome(second), paused()) == ((0, ""), "")


def test_resuming_one_route_does_not_end_a_pause_of_all(serve, upstream, control):
    proxy = serve(upstream(), control=control.path)
    control.run("pause", *LONG)
    assert "without --route" in control.run("resume", "--route", "default", status=1).stderr
    assert proxy.metric("paused") == 1


def test_resume_fails_a_pause_that_still_waits(serve, upstream, control):
    server = upstream(stall)
    proxy = serve(server, control=control.path)
    proxy.send()
    server.wait_for_calls(1)
    pausing = control.start("pause", *LONG)
    proxy.wait_for_metric("paused", 1)
    control.run("resume")
    status, errors = outcome(pausing)
    assert status == 1 and "resume was run" in errors


def test_pauses_are_bounded_in_number(serve, upstream, control):
    proxy = serve(upstream(), control=control.path)
    proxy.clients.append(direct := Http1Connection(open_socket(f"unix:{control.path}")))
    assert [direct.request("POST", "/pause", {"Timeout": "10m"}).status for _ in range(64)] == [200] * 64
    assert "64 pauses" in control.run("pause", status=1).stderr
    control.run("resume")
    assert proxy.get().status == 200


@pytest.mark.parametrize("options", [(), ("--route", "app")])
def test_it_outlives_a_reload_and_its_requests_follow_to_the_new_upstream(serve, upstream, control, options):
    old, new = upstream(), upstream()
    proxy = serve(control=control.path, routes=[route("app", old)])
    control.run("pause", *options, *LONG)
    responses = [proxy.send("POST", "/app", body=b"before")]
    proxy.wait_for_metric("held_requests", 1)
    proxy.reload(routes=[route("added", new), route("app", new)])
    responses.append(proxy.send("POST", "/app", body=b"after"))
    proxy.wait_for_metric("held_requests", 2)
    assert proxy.metric("paused", route="added") == (0 if options else 1)
    assert old.calls == new.calls == []
    control.run("resume")
    assert [response.whole().status for response in responses] == [200, 200]
    assert (len(old.calls), len(new.calls)) == (0, 2)


def test_it_waits_for_an_attempt_from_before_a_reload(serve, upstream, control):
    old = upstream(stall)
    proxy = serve(old, control=control.path)
    proxy.send()
    old.wait_for_calls(1)
    proxy.reload(upstream=upstream().url)
    assert_in_flight(control, 1, "--route", "default")


def test_it_stays_with_an_unnamed_route_that_moves(serve, upstream, control):
    first, second = ({"match": {"prefix": prefix}} for prefix in ("/first", "/second"))
    proxy = serve(upstream(), control=control.path, routes=[first])
    control.run("pause", "--route", "route-1", *LONG)
    proxy.reload(routes=[second, first])
    assert [proxy.metric("paused", route=name) for name in ("route-1", "route-2")] == [0, 1]


def test_a_routes_name_is_only_text(serve, upstream, control):
    name = 'caf\u00e9 "a"&b=%41'
    proxy = serve(upstream(), control=control.path, routes=[{"name": name}])
    for wrong in ("absent", "", "default\r\nTimeout: 1s"):
        assert "no route is named" in control.run("pause", "--route", wrong, status=2).stderr
    assert proxy.metric("paused") == 0
    control.run("pause", "--route", name, *LONG)
    assert [route["paused"] for route in proxy.admin("/status").json["routes"]] == [True, False]


@pytest.mark.parametrize("arguments, word", [
    (["--timeout", "0"], "--timeout"), (["--timeout", "off"], "--timeout"), (["--timeout", "5"], "--timeout"),
    (["--"], "command"), (["true"], "true"), (["--route", "\udcff"], "UTF-8")])
def test_bad_usage_exits_2(control, arguments, word):
    assert word in control.run("pause", *arguments, status=2).stderr
