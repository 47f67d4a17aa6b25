"""The admin port's status page, in a real browser."""
import re
import signal

import pytest

from support.browser import Browser
from support.upstream import by_path, reply, stall
from support.waiting import eventually

ID = "X-Request-Id"


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture
def visit(chromium):
    """Opens a proxy's page. The test fails if the page throws, or breaks its own security policy."""
    def open_page(proxy, rest="", **size):
        chromium.open(f"http://{proxy.admin_address}/{rest}", **size)
        return chromium

    chromium.complaints.clear()
    yield open_page
    chromium.close_tab()
    assert not chromium.complaints


def test_text_from_the_file_and_from_clients_stays_text(visit, serve, upstream):
    hostile_id = """<img src=x onerror=alert(1)>"'&+%41</script>"""
    route = {"name": "<b>x</b>&", "match": {"prefix": "/<i>y</i>"}}
    proxy = serve(upstream(503), request_id=ID, routes=[route])
    proxy.get("/<i>y</i>/<script>alert(1)</script>?token=s3cret", {ID: hostile_id, "Cookie": "s3cret"})
    proxy.get("/" + "w" * 3000)
    page = visit(proxy, width=400)
    page.text_with(".route", "<b>x</b>&", "/<i>y</i>")
    page.text_with(".request", "/www")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    page.type("#request-search", hostile_id)
    page.text_with(".request .facts", hostile_id, "GET /<i>y</i>/<script>alert(1)</script>")
    assert page.evaluate("document.querySelectorAll('main :is(i, img, script)').length") == 0
    assert b"s3cret" not in proxy.admin("/status/requests").body
    fetched = page.evaluate("performance.getEntriesByType('resource').map(entry => entry.name)")
    assert {url.split("?")[0] for url in fetched} == {
        f"http://{proxy.admin_address}/status/{path}" for path in ("overview", "requests")}


def test_its_policy_lets_no_other_script_run(chromium, serve, upstream):
    proxy = serve(upstream(200))
    chromium.open(f"http://{proxy.admin_address}/")
    chromium.text_with("#state", "serving")
    chromium.evaluate("""window.refused = [];
        addEventListener("securitypolicyviolation", event => refused.push(event.effectiveDirective));
        document.body.append(Object.assign(new Image(), {src: "/healthz"}));
        document.body.innerHTML = "<p>markup</p>";""")
    eventually(lambda: sorted(chromium.evaluate("refused")) == ["img-src", "require-trusted-types-for"])
    policies = [proxy.admin("/").headers["content-security-policy"] for _ in range(2)]
    assert policies[0] != policies[1] and "unsafe" not in policies[0]


def test_it_says_what_retries_saved_before_it_was_opened_and_across_a_reload(visit, serve, upstream):
    server = upstream(503, 200, by_path({"/down": 503, "/missing": 404, "/": 200}))
    proxy = serve(server, retry={"attempts": 4, "backoff": "fibonacci", "jitter": "full", "max_delay": "2s"})
    assert [proxy.get(path).status for path in ("/", "/down", "/down", "/missing")] == [200, 503, 503, 404]
    proxy.reload()
    page = visit(proxy)

    page.text_with(".tile", "Saved by retries 1 for 175% extra load 7 extra attempts")
    page.text_with(".tile", "Failed for the client 2 of them (50%)")
    page.text_with(".policy", "4 attempts · fibonacci backoff from 10ms, at most 2s · full jitter")
    page.text_with(".endpoint", server.url, "11 attempts", "82% failed")
    reasons = [text.split()[:2] for text in page.texts(".reasons li")]
    assert reasons == [["2", "attempts"], ["1", "not_retryable"]]
    page.text_with(".trouble", f"Endpoint {server.url} is failing", "only endpoint", "since")
    page.text_with(".change", "configuration reloaded")
    bars = "document.querySelector('.tile path:not(.faint)').getBBox().height"
    eventually(lambda: page.evaluate(bars) == 100, "the traffic's bar")


def test_it_names_an_ejected_replica_with_the_cause(visit, serve, upstream):
    well, sick = upstream(200), upstream(503)
    proxy = serve({"url": [well.url, sick.url], "eject": {"for": "5m"}})
    page = visit(proxy)
    page.text_with("#troubles", "No trouble in the last ten minutes")

    eventually(lambda: proxy.get().status == 200 and proxy.metric("ejections_total"), "an ejection")
    trouble = page.text_with(".trouble", f"{sick.url} is ejected", "row failed, the last with status 503")
    assert trouble.count("the last with") == 1
    assert re.search(r"since \d\d:\d\d:\d\d", trouble)
    page.text_with(".endpoint", sick.url, "ejected", "100% failed")
    page.text_with(".endpoint", well.url, "healthy", " 0% failed")
    page.text_with(".change", "is ejected")


def test_a_link_with_an_id_or_a_trace_id_shows_where_the_time_went(visit, serve, upstream):
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    server = upstream(503, 200, 404)
    proxy = serve(server, {"initial_delay": "300ms"}, request_id=ID, log={"access": "off"})
    response = proxy.get("/orders/7", {"traceparent": f"00-{trace}-00f067aa0ba902b7-01"})
    request_id = response.headers[ID.lower()]
    proxy.get("/other")

    for wanted in (request_id, trace):
        page = visit(proxy, f"#request={wanted}")
        page.text_with(".request[open]", "/orders/7", "retried 200", "backoff", "in 2 attempts", request_id)
        steps = [re.sub(r" <?[\d.]+ m?s$", "", step) for step in page.texts(".step") if "body" not in step]
        assert steps == [f"attempt 1: 503 {server.url}", "backoff", f"attempt 2: 200 {server.url}"]
        assert len(page.texts(".request")) == 1


def test_it_shows_an_open_circuit_and_then_what_the_hold_saved(visit, serve, upstream):
    server = upstream(503)
    proxy = serve(server, circuit_breaker={"when_open": "hold", "failure_threshold": 1, "timeout": "5m",
                                           "max_hold": "10m"})
    page = visit(proxy)
    page.text_with(".route", "circuit closed")

    calls = []
    # The second goes as a probe, since the first may be the only one that fails.
    for path in ("/first", "/second", "/third"):
        calls.append(proxy.send("GET", path))
        proxy.wait_for_metric("held_requests", len(calls))
    page.text_with(".trouble", "The circuit of route default is open", "3 requests are waiting")
    page.text_with(".route", "circuit open", "3 held")

    server.play(200)
    proxy.reload(circuit_breaker=False)
    assert [call.whole().status for call in calls] == [200] * 3
    page.text_with(".tile", "Saved by retries 2 ", "hold saved 1")
    page.text_with(".request", "/third", "held 200", " held")


def test_it_shows_each_quota_its_queue_and_the_fleet(visit, serve, upstream, store):
    headers = {"RateLimit-Policy": '"<b>hourly</b>";q=200;w=3600', "RateLimit": '"<b>hourly</b>";r=11;t=3000'}
    limit = {"rate": "1/min", "max_wait": "5m"}
    server = store()
    proxy = serve({"url": upstream(reply(200, headers=headers)).url, "rate_limit": limit})
    assert proxy.get().status == 200
    for _ in range(2):
        proxy.send("GET", "/")
    page = visit(proxy)

    # They wait for the stated rate, and not for the quota.
    page.text_with(".trouble", "The rate limit of", "2 requests are waiting", "since")
    page.text_with(".route", "rate limit 1/min · 2 queued · 1 caller", "<b>hourly</b>", "11 of 200 left")
    assert page.evaluate("document.querySelector('.bar div').style.width") == "5.5%"
    gauges = [proxy.metric(f"rate_limit_{name}") for name in ("queued", "callers", "left_ratio")]
    assert gauges == [2, 1, pytest.approx(0.055)]

    proxy.reload(fleet={"url": server.url, "name": "shop"})
    page.text_with("#fleet", "fleet shop: 1 member")
    server.stop()
    page.text_with("#fleet", "fleet shop: no store")
    page.text_with(".trouble", "The store of fleet shop does not answer")


def test_it_names_a_quota_that_has_too_little_left_for_one_more_call(visit, serve, upstream):
    def tokens(left):
        figures = {"limit-requests": "500", "remaining-requests": "490", "reset-requests": "1s",
                   "limit-tokens": "5000", "remaining-tokens": str(left), "reset-tokens": "50s"}
        return reply(headers={f"x-ratelimit-{name}": value for name, value in figures.items()})

    proxy = serve({"url": upstream(*map(tokens, (4000, 3000, 2000, 1000))).url, "rate_limit": "auto"})
    assert [proxy.get().status for _ in range(4)] == [200] * 4
    proxy.send()
    visit(proxy).text_with(".trouble", 'Quota "tokens"', "1 request is waiting", "1000 of 5000", "resets in")
    assert proxy.metric("rate_limit_spent_quotas") == 1


def test_a_hang_whose_clients_leave_first_is_a_problem(visit, serve, upstream):
    server = upstream(stall)
    proxy = serve(server)
    for number in range(1, 11):
        client = proxy.connect()
        client.send("GET", "/")
        proxy.wait_for_metric("endpoint_in_flight", 1)
        client.close()
        proxy.wait_for_metric("requests_total", number)
    page = visit(proxy)
    page.text_with(".trouble:has(.problem)", "is losing its clients", "10 of 10 requests left")
    page.text_with(".tile", "10 left unanswered")
    eventually(lambda: len(proxy.admin("/status").json["troubles"]) == 2, "ten seconds of silence", 30)
    page.text_with(".trouble:has(.problem)", f"{server.url} is not answering", "none of 10 attempts", "since")
    page.text_with(".endpoint", "10 unanswered", "not answering")
    assert proxy.metric("endpoint_reply_seconds_count") == 0


def test_a_request_that_a_hedge_won_is_saved_but_not_recovered(visit, serve, upstream):
    proxy = serve(upstream(stall, 200), {"hedge": {"after": "200ms"}})
    assert proxy.get().status == 200
    page = visit(proxy)
    page.text_with(".tile", "Saved by retries 1 for 100% extra load")
    page.text_with(".route summary", "1 request 0 failed")
    assert proxy.metric("recovered_total") == 0


def test_failures_that_are_injected_say_so(visit, serve, upstream):
    proxy = serve(upstream(200), {"attempts": 1}, fault={"share": 1, "status": 503})
    assert [proxy.get().status for _ in range(3)] == [503] * 3
    visit(proxy).text_with(".trouble", "is failing requests", "3 of them with an injected fault")


def test_a_link_scrolls_to_its_request_and_a_404_is_not_red(visit, serve, upstream):
    proxy = serve(upstream(404), request_id=ID)
    assert proxy.get("/", {ID: "wanted"}).status == 404
    page = visit(proxy, "#request=wanted", width=400, height=300)
    page.text_with(".request[open]", "rejected 404")
    assert page.evaluate("document.querySelector('.request').getBoundingClientRect().top < innerHeight")
    assert page.evaluate("document.querySelectorAll('.track .problem').length") == 0


def test_a_rehearsed_fault_and_its_fallback_are_marked(visit, serve, upstream):
    fallback = upstream(200)
    proxy = serve(upstream(200), {"attempts": 1, "on_failure": {"fallback": {"upstream": fallback.url}}},
                  fault={"share": 1, "status": 503})
    assert proxy.get().status == 200
    page = visit(proxy)
    page.text_with(".trouble", "Route default is rehearsing a fault", "100% of attempts")
    page.text_with(".route", "fault injected", "1 fallback endpoint", fallback.url)
    page.text_with(".request", "fallback 200", "injected fault")
    page.text_with(".tile", "fallbacks saved 1")


def test_with_1000_routes_it_shows_trouble_first_and_keeps_what_the_reader_did(visit, serve, upstream):
    routes = [{"name": f"r{i}", "match": {"prefix": f"/{i}"}} for i in range(1000)]
    server = upstream(lambda call: reply(503 if "bad" in call.target else 200)(call))
    proxy = serve(server, {"attempts": 1}, routes=routes)

    def fail(route, times=3):
        assert [proxy.get(f"/{route}/bad").status for _ in range(times)] == [503] * times

    fail(777)
    for _ in range(5):
        proxy.get("/3")
    page = visit(proxy)
    page.text_with("#route-count", "1,001 in all")
    assert page.texts(".route strong")[:2] == ["r777", "r3"] and len(page.texts(".route")) == 20
    assert len(proxy.admin("/status/overview").body) < 100_000

    page.type("#route-filter", "r12")
    page.text_with("#route-count", "11 of 1,001 match")
    page.click("[data-key=r125] summary")
    page.click(".request summary")
    page.text_with(".route[open] .policy", "/125")
    page.evaluate("getSelection().selectAllChildren(document.querySelector('.tile strong'))")
    fail(129, 8)
    page.text_with(".route:first-child", "r129")
    page.text_with(".request:first-child", "/129/bad")
    assert page.evaluate("[getSelection().toString(), byId('route-filter').value]") == ["8", "r12"]
    assert page.evaluate("byId('still').checkVisibility()")
    page.text_with(".route[open]", "r125")
    page.text_with(".request[open]", "/777/bad")


def test_a_grpc_call_that_fails_with_http_200_has_failed(serve, upstream):
    grpc = {"content-type": "application/grpc"}
    server = upstream(*[reply(200, b"", {**grpc, "grpc-status": code}) for code in ("13", "5")], http2=True)
    proxy = serve({"url": server.url, "http2": True})
    proxy.http2 = True
    for _ in range(2):
        assert proxy.request("POST", "/shop.Cart/Add", {**grpc, "te": "trailers"}, b"\0" * 5).status == 200
    proxy.access_lines(2)
    requests = proxy.admin("/status/requests").json["requests"]
    assert [(request["grpc_status"], request["result"]) for request in requests] == [
        ("NOT_FOUND", "rejected"), ("INTERNAL", "failed")]
    assert proxy.admin("/status").json["last_10m"]["failed"] == 1


def test_a_slow_request_is_kept_though_nothing_failed(serve, upstream):
    proxy = serve(upstream(reply(200, after=1.05)))
    proxy.get()
    proxy.access_lines(1)
    (request,) = proxy.admin("/status/requests").json["requests"]
    assert request["result"] == "slow" and request["in_attempts_ms"] >= 1000


def test_it_says_when_the_proxy_is_gone(visit, serve, upstream):
    proxy = serve(upstream(200))
    page = visit(proxy)
    page.text_with("[role=status]", "serving")

    proxy.signal(signal.SIGTERM)
    assert proxy.wait_for_exit() == 0
    page.text_with("[role=status]", "unreachable")
