"""upstream.proxy, through a real Squid, a real tinyproxy, and scripted proxies."""
import asyncio
import json
import os
import tempfile
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import grpc
import pytest
import websockets

from support.egress import FORBIDDEN_NAME, NAME, PASSWORD, USER, Squid, Tinyproxy, tunnel_to
from support.endpoints import states
from support.programs import run
from support.resolver import Resolver
from support.stream import MIB, payload
from support.upstream import echo, hang_up, reply, stall
from support.waiting import PATIENCE, eventually

SCHEMES = pytest.mark.parametrize("scheme", ["http", "https"])


def basic(password=PASSWORD):
    return "Basic " + b64encode(f"{USER}:{password}".encode()).decode()


def signed(scripted, password=PASSWORD):
    return f"http://{USER}:{password}@{scripted.authority}"


def message_of(response):
    assert response.status in (502, 504), response
    return response.json["error"]["message"]


@pytest.fixture(scope="module")
def real_proxies(resolver_library):
    """Starts each kind once, when it is first asked for."""
    running = {}
    with ExitStack() as stack:

        def get(kind):
            if kind not in running:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="e2e-")))
                names = Resolver(resolver_library, folder)
                running[kind] = Squid(folder) if kind == "squid" else Tinyproxy(folder, names)
                stack.callback(running[kind].finish)
            return running[kind]

        yield get


@pytest.fixture(params=["squid", "tinyproxy"])
def egress(request, real_proxies):
    return real_proxies(request.param)


@pytest.fixture
def origin(upstream, identity):
    """Starts an Upstream whose `named_url` only the egress proxies can resolve."""

    def start(scheme, *steps, shows=identity, **options):
        server = upstream(*steps, tls=shows.server_context() if scheme == "https" else None, **options)
        server.named_url = f"{scheme}://{NAME}:{server.port}"
        return server

    return start


@pytest.fixture
def through(serve, resolver, authority):
    """Starts the proxy. A lookup of NAME by it would never end."""

    def start(proxy, url, keys=(), env=(), **others):
        env = {**resolver.env, "SSL_CERT_FILE": authority.file, **dict(env)}
        others.setdefault("timeouts", {"connect": f"{PATIENCE:g}s"})
        return serve({"url": url, "proxy": proxy, **dict(keys)}, env=env, **others)

    with resolver.stalled(NAME):
        yield start


@pytest.mark.parametrize("side", ["https h1", "https h2", "http h2"])
def test_requests_share_one_tunnel_which_shows_the_upstream_no_password(through, egress, origin, side):
    scheme, http2 = side.split()[0], side.endswith("h2")
    server = origin(scheme, echo, http2=http2)
    keys = {"idle_timeout": "5m", "http2": True if scheme == "http" else "auto"}
    proxy = through(egress.url, server.named_url, keys)
    for body in (b"pay", payload(MIB), b"again"):
        assert proxy.request("POST", "/a?b", {"Proxy-Authorization": "Basic own"}, body).body == body
    assert (len(server.connections), server.targets) == (1, ["/a?b"] * 3)
    assert not any("proxy-authorization" in call.headers for call in server.calls)
    assert scheme == "http" or server.connections[0].server_name == NAME


def test_plain_requests_are_forwarded_and_the_upstreams_errors_stay_its_own(through, egress, origin):
    server = origin("http", 403, 503, echo)
    proxy = through(egress.url, server.named_url + "/v2")
    assert (proxy.get().verdict[:2], proxy.get().verdict[:2]) == ((403, 1), (200, 2))
    for body in [payload(MIB), *[b"pay"] * 20]:
        assert proxy.request("POST", "/a?b", {"Host": FORBIDDEN_NAME}, body).body == body
    assert (server.calls[-1].target, server.calls[-1].headers["host"]) == ("/v2/a?b", f"{NAME}:{server.port}")
    assert not any("proxy-authorization" in call.headers for call in server.calls)
    assert proxy.request("OPTIONS", "*").status == 200
    assert proxy.metric("egress_failures_total") == 0


def test_a_clients_host_is_preserved_and_does_not_steer(through, egress, origin):
    server = origin("http")
    proxy = through(egress.url, server.named_url, {"preserve_host": True})
    assert proxy.get("/", {"Host": FORBIDDEN_NAME}).status == 200
    assert server.calls[0].headers["host"] == FORBIDDEN_NAME


def test_the_certificate_must_be_the_upstreams_and_not_the_proxys(through, egress, origin, authority):
    server = origin("https", shows=authority.issue(names=["127.0.0.1"]))
    assert message_of(through(egress.url, server.named_url).get()).startswith("certificate rejected")
    assert not server.calls


@SCHEMES
def test_grpc_goes_through(through, egress, identity, scheme):
    handler = grpc.stream_stream_rpc_method_handler(lambda requests, _: requests)
    server = grpc.server(
        ThreadPoolExecutor(2),
        [grpc.method_handlers_generic_handler("test", {"echo": handler})],
        options=[("grpc.so_reuseport", 0)],
    )
    if scheme == "https":
        pair = Path(identity.key_file).read_bytes(), Path(identity.cert_file).read_bytes()
        port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair]))
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        proxy = through(egress.url, f"{scheme}://{NAME}:{port}", {"http2": True})
        with grpc.insecure_channel(proxy.address) as channel:
            messages = [b"one", payload(MIB)]
            assert list(channel.stream_stream("/test/echo")(iter(messages), PATIENCE)) == messages
    finally:
        server.stop(0).wait()


@SCHEMES
def test_a_websocket_goes_through(through, egress, identity, scheme):
    async def repeat(socket):
        assert "Proxy-Authorization" not in socket.request_headers
        async for message in socket:
            await socket.send(message)

    async def converse():
        tls = identity.server_context() if scheme == "https" else None
        async with websockets.serve(repeat, "127.0.0.1", 0, ssl=tls) as server:
            proxy = through(egress.url, f"{scheme}://{NAME}:{server.sockets[0].getsockname()[1]}")
            async with websockets.connect(proxy.url.replace("http", "ws")) as socket:
                for message in ("hello", payload(MIB // 2)):
                    await socket.send(message)
                    assert await socket.recv() == message
            assert socket.close_code == 1000

    asyncio.run(asyncio.wait_for(converse(), PATIENCE))


@SCHEMES
def test_a_denial_names_the_proxy_and_no_password(through, egress, origin, scheme):
    server = origin(scheme)
    wrong = "401" if isinstance(egress, Tinyproxy) else "407"
    cases = {
        "/none": (f"http://{egress.address}", server.named_url, "407, and its URL has no credentials"),
        "/wrong": (egress.url_with("s3cret!"), server.named_url, f"{wrong} to the credentials in its URL"),
        "/forbidden": (egress.url, server.named_url.replace(NAME, FORBIDDEN_NAME), "403"),
    }
    routes = [
        {"match": {"path": path}, "upstream": {"url": url, "proxy": via}}
        for path, (via, url, _) in cases.items()
    ]
    log = {"level": "trace", "format": "json", "access": "all"}
    proxy = through(egress.url, server.named_url, routes=routes, retry={"attempts": 1}, log=log)
    for path, (_, _, words) in cases.items():
        assert message_of(proxy.get(path)) == f"egress proxy denied: {egress.address} answered {words}"
    assert not server.calls
    proxy.wait_for_metric("egress_failures_total", 3)
    pages = [proxy.admin(page).body.decode() for page in ("/config", "/status", "/metrics")]
    shown = "".join([*pages, *proxy.access_lines(3), proxy.diagnostics])
    assert egress.address in pages[0] and "s3cret" not in shown and basic()[6:20] not in shown


@SCHEMES
def test_a_post_is_retried_until_the_proxy_reaches_the_upstream(through, egress, origin, scheme):
    server = origin(scheme, echo, up=False)
    proxy = through(egress.url, server.named_url, retry={"attempts": 400, "max_delay": "50ms"})
    response = proxy.send("POST", body=b"pay")
    eventually(lambda: proxy.metric("egress_failures_total") > 0, "a refusal")
    server.start()
    assert (response.whole().body, len(server.calls)) == (b"pay", 1)


def test_a_forwarded_post_that_may_have_run_is_not_sent_again(through, egress, origin):
    server = origin("http", hang_up)
    assert through(egress.url, server.named_url).request("POST", body=b"pay").verdict[:2] == (502, 1)
    assert len(server.calls) == 1


@SCHEMES
def test_health_checks_go_through_it_and_past_its_cache(through, egress, origin, scheme):
    sick, well = servers = [origin(scheme, reply(headers={"Cache-Control": "max-age=600"})) for _ in range(2)]
    check = {"path": "/up", "every": "50ms", "timeout": "10s"}
    proxy = through(egress.url, [server.named_url for server in servers], {"health_check": check})
    sick.wait_for_calls(2)
    sick.stop()
    proxy.wait_for_log(f"{sick.port} via {egress.address}.* is unhealthy")
    assert [proxy.request("POST", body=b"pay").verdict[:2] for _ in range(4)] == [(200, 1)] * 4
    assert (well.targets.count("/"), states(proxy)) == (4, ["unhealthy", "healthy"])


def test_a_list_is_balanced_and_an_endpoint_out_of_reach_is_ejected(through, real_proxies, origin):
    egress, servers = real_proxies("tinyproxy"), [origin("https"), origin("https"), origin("https", up=False)]
    proxy = through(egress.url, [server.named_url for server in servers], {"balance": "round_robin"})
    assert [proxy.request("POST", body=b"pay").verdict[:2] for _ in range(12)] == [(200, 1)] * 12
    proxy.wait_for_log(f"{servers[2].port} via {egress.address}.* is ejected")
    assert servers[0].calls and servers[1].calls


def test_a_post_is_retried_after_refused_tunnels(through, upstream, origin):
    server = origin("https", echo)
    scripted = upstream(503, 407, hang_up, tunnel_to(server))
    via = signed(scripted, "p%40ss%3A")
    proxy = through(via, server.named_url, {"idle_timeout": "5m"}, retry={"attempts": 4})
    assert [proxy.request("POST", body=b"pay").verdict[:2] for _ in range(2)] == [(200, 4), (200, 1)]
    asked = [(call.method, call.target, call.headers["proxy-authorization"]) for call in scripted.calls]
    assert asked == [("CONNECT", f"{NAME}:{server.port}", basic("p@ss:"))] * 4


@pytest.mark.parametrize("http2", [False, True], ids=["h1", "h2"])
def test_forwarding_is_pooled_and_a_clients_own_proxy_credentials_stop_here(through, upstream, http2):
    scripted = upstream(407, 200)
    proxy = through(scripted.url, "http://[2001:db8::1]", {"idle_timeout": "5m"})
    client = proxy.connect(http2)
    headers = {"proxy-authorization": "Basic own"}
    verdicts = [client.request("POST", "/a", headers, b"pay").verdict[:2] for _ in range(2)]
    assert verdicts == [(200, 2), (200, 1)]
    assert scripted.targets == ["http://[2001:db8::1]/a"] * 3
    assert scripted.calls[1].connection is scripted.calls[2].connection
    assert not any("proxy-authorization" in call.headers for call in scripted.calls)


def test_a_client_that_signs_in_keeps_a_tunnel_of_its_own(through, upstream, origin):
    server = origin("http")
    scripted = upstream(tunnel_to(server), 204)
    proxy = through(signed(scripted), server.named_url)
    ann = proxy.connect()
    statuses = ann.get("/in", {"Authorization": "NTLM ann"}).status, proxy.get().status, ann.get("/on").status
    assert (statuses, server.targets, len(server.connections)) == ((200, 204, 200), ["/in", "/on"], 1)
    assert not any("proxy-authorization" in call.headers for call in server.calls)


def test_a_proxy_that_cannot_be_reached_is_named(through, upstream, resolver):
    def failure(address, **keys):
        response = through(address, f"https://{NAME}", **keys).request("POST", body=b"pay")
        assert response.verdict[1] == 3
        return message_of(response)

    down, silent, hasty = upstream(up=False).authority, upstream(stall).authority, {"connect": "50ms"}
    assert failure(down) == f"egress proxy failed: {down}: connection refused"
    assert failure("egress.test:3128").startswith("egress proxy failed: egress.test:3128: name lookup failed")
    assert failure(silent, timeouts=hasty) == f"connection timeout: through the egress proxy {silent}"
    with resolver.stalled("egress.test"):
        message = failure("egress.test:3128", timeouts=hasty)
    assert message.endswith("through the egress proxy egress.test:3128")


def test_a_proxys_name_may_have_a_dead_address(through, upstream, origin, resolver):
    server = origin("https")
    scripted = upstream(tunnel_to(server))
    upstream(host="127.0.0.2", port=scripted.port, up=False)
    resolver.point("egress.test", "127.0.0.2", "127.0.0.1")
    proxy = through(f"egress.test:{scripted.port}", server.named_url)
    assert [proxy.get().verdict[:2] for _ in range(4)] == [(200, 1)] * 4


def test_a_reload_keeps_tunnels_unless_the_proxy_or_its_password_changes(through, upstream, origin):
    server = origin("https")
    first, second = upstream(tunnel_to(server)), upstream(tunnel_to(server))
    proxy = through(signed(first), server.named_url, {"idle_timeout": "5m"})
    assert proxy.get().status == 200
    for number, via in enumerate([signed(first), signed(first, "new"), signed(second, "new")]):
        proxy.reload(upstream={**proxy.config["upstream"], "proxy": via, "headers": {"X-Round": str(number)}})
        eventually(lambda: proxy.get() and server.calls[-1].headers.get("x-round") == str(number))
    assert [call.headers["proxy-authorization"] for call in first.calls] == [basic(), basic("new")]
    assert len(second.calls) == 1


def test_the_environment_decides_for_each_url_and_for_a_fallback(through, upstream, origin):
    secure, direct = origin("https"), upstream(503)
    scripted = upstream(tunnel_to(secure))
    variables = {"https_proxy": scripted.authority, "HTTP_PROXY": scripted.url, "no_proxy": "x, 127.0.0.0/8"}
    fallback = {"fallback": {"upstream": {"url": secure.named_url, "proxy": "environment"}}}
    proxy = through("environment", direct.url, env=variables, retry={"attempts": 1, "on_failure": fallback})
    assert proxy.get().status == 200
    assert (direct.targets, scripted.targets) == (["/"], [f"{NAME}:{secure.port}"])


def test_explain_says_which_way_each_url_goes(binary, tmp_path):
    (tmp_path / "c.yaml").write_text("upstream: {url: [https://a, http://b, http://c], proxy: environment}")
    via = f"{USER}:{PASSWORD}@egress:3128"
    env = {**os.environ, "https_proxy": via, "http_proxy": via, "no_proxy": "c"}
    text = " ".join(run(binary, "explain", tmp_path / "c.yaml", env=env).stdout.split())
    assert "https://a goes through egress:3128 with credentials (from https_proxy), in CONNECT" in text
    assert "(from http_proxy), which forwards" in text and "http://c goes direct, as no_proxy has c" in text
    data = run(binary, "explain", tmp_path / "c.yaml", "--json", env=env).stdout
    ways = [url["way"] for url in json.loads(data)["routes"][0]["egress"]]
    assert ways == ["tunnel", "forwarded", "direct"]
    assert PASSWORD not in text + data
