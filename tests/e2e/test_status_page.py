"""The admin port's status page, in a real browser."""
import json
import os
import select
import signal
import subprocess

import pytest

from support.upstream import by_path, reply
from support.waiting import PATIENCE, eventually

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe"]
CARDS = """[...document.querySelectorAll("article")].map(card => ({
    text: card.innerText,
    reasons: [...card.querySelectorAll("li")].map(item => item.innerText.split(/\\s+/, 2).join(" ")),
    ...Object.fromEntries([...card.querySelectorAll("dt")].map(
        label => [label.innerText, label.nextSibling.innerText]))
}))"""


class Browser:
    """Chromium, driven through the DevTools protocol on its descriptors 3 and 4."""

    def __init__(self, profile):
        sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >&2', "sh", *FLAGS, *sandbox,
             f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, start_new_session=True)
        self.unread, self.sent, self.session = b"", 0, {}

    def call(self, method, **params):
        self.sent += 1
        command = {"id": self.sent, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        while (message := self.receive()).get("id") != self.sent:
            pass
        return message

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], 4 * PATIENCE)[0], "Chromium is silent"
            data = self.process.stdout.read(1 << 16)
            assert data, "Chromium exited"
            self.unread += data
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def open(self, proxy):
        self.session = {}
        tab = self.call("Target.createTarget", url="about:blank")["result"]
        self.session = self.call("Target.attachToTarget", flatten=True, **tab)["result"]
        self.call("Page.navigate", url=f"http://{proxy.admin_address}/")

    def evaluate(self, script):
        """None while the page is still loading."""
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        return answer.get("result", {}).get("result", {}).get("value")

    def card_when(self, shows):
        def found():
            return next((card for card in self.evaluate(CARDS) or [] if shows(card)), None)
        return eventually(found, "a route's card to show it")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    os.killpg(browser.process.pid, signal.SIGKILL)
    browser.process.communicate()


def test_a_route_name_is_text_and_nothing_is_fetched_from_elsewhere(browser, serve, upstream):
    proxy = serve(upstream(200), routes=[{"name": "<b>x</b>", "match": {"prefix": "/<i>y</i>"}}])
    browser.open(proxy)

    assert "/<i>y</i>" in browser.card_when(lambda card: card["text"].startswith("<b>x</b>"))["text"]
    assert browser.evaluate("document.querySelectorAll('b, i').length") == 0
    fetched = browser.evaluate("performance.getEntriesByType('resource').map(entry => entry.name)")
    assert set(fetched) == {f"http://{proxy.admin_address}/status"}


def test_it_shows_the_policy_and_follows_the_traffic(browser, serve, upstream):
    server = upstream(503, 200, by_path({"/down": 503, "/missing": 404, "/": 200}))
    proxy = serve(server, retry={"attempts": 4, "backoff": "fibonacci", "jitter": "full", "max_delay": "2s"})
    browser.open(proxy)
    card = browser.card_when(lambda card: card["requests"] == "0")
    assert "4 attempts · fibonacci backoff from 10ms, at most 2s · full jitter\n" in card["text"]
    assert server.url in card["text"]

    assert [proxy.get(path).status for path in ("/", "/down", "/down", "/missing")] == [200, 503, 503, 404]
    card = browser.card_when(lambda card: card["requests"] == "4" and card["gave up"] == "3")
    assert (card["retries"], card["recovered"]) == ("7", "1")
    assert card["reasons"] == ["2 attempts", "1 not_retryable"]
    browser.card_when(lambda card: proxy.get().status == 200 and card["requests/s"] not in ("0", "–"))


def test_it_shows_an_open_circuit_and_what_it_holds(browser, serve, upstream):
    server = upstream(503)
    proxy = serve(server, circuit_breaker={"when_open": "hold", "failure_threshold": 1, "timeout": "5m",
                                           "max_hold": "10m"})
    browser.open(proxy)
    browser.card_when(lambda card: "circuit closed" in card["text"])

    proxy.send("GET", "/")
    proxy.wait_for_metric("held_requests", 1)
    proxy.send("GET", "/")
    card = browser.card_when(lambda card: card["held"] == card["waiting"] == "2")
    assert "circuit open" in card["text"]


def test_it_shows_each_quota_its_queue_and_the_fleet(browser, serve, upstream, store):
    headers = {"RateLimit-Policy": '"<b>hourly</b>";q=200;w=3600', "RateLimit": '"<b>hourly</b>";r=51;t=3000'}
    limit = {"rate": "1/min", "max_wait": "5m"}
    server = store()
    proxy = serve({"url": upstream(reply(200, headers=headers)).url, "rate_limit": limit})
    assert proxy.get().status == 200
    for _ in range(2):
        proxy.send("GET", "/")
    browser.open(proxy)

    text = browser.card_when(lambda card: "rate limit 1/min · 2 queued · 1 caller" in card["text"])["text"]
    assert "<b>hourly</b>" in text and "51 of 200 left" in text
    assert browser.evaluate("document.querySelectorAll('b').length") == 0
    assert browser.evaluate("document.querySelector('.bar div').style.width") == "25.5%"
    gauges = [proxy.metric(f"rate_limit_{name}") for name in ("queued", "callers", "left_ratio")]
    assert gauges == [2, 1, pytest.approx(0.255)]

    proxy.reload(fleet={"url": server.url, "name": "shop"})
    fleet = "document.getElementById('fleet').innerText"
    eventually(lambda: browser.evaluate(fleet) == "fleet shop: 1 member", "the page to show the fleet")
    server.stop()
    eventually(lambda: browser.evaluate(fleet) == "fleet shop: no store", "the page to miss the store")


def test_it_says_when_the_proxy_is_gone(browser, serve, upstream):
    proxy = serve(upstream(200))
    browser.open(proxy)
    state = "document.querySelector('[role=status]').innerText"
    eventually(lambda: browser.evaluate(state) == "serving", "the page to say serving")

    proxy.signal(signal.SIGTERM)
    assert proxy.wait_for_exit() == 0
    eventually(lambda: browser.evaluate(state) == "unreachable", "the page to say unreachable")
