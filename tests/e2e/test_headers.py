"""What the proxy adds, removes and rewrites, and how it words its own errors."""
import base64

import pytest

from support.upstream import hang_up, reply, stall


def test_the_upstream_is_told_who_asked(serve, upstream):
    server = upstream()
    serve(server).get("/", {"Host": "shop.test"})
    headers = server.calls[0].headers
    assert headers["host"] == server.authority
    assert [headers[f"x-forwarded-{name}"] for name in ("for", "proto", "host")] == [
        "127.0.0.1",
        "http",
        "shop.test",
    ]
    assert headers["via"].startswith("1.1 retry-proxy")


def test_an_earlier_proxys_headers_are_kept(serve, upstream):
    server = upstream()
    serve(server).get("/", {"X-Forwarded-For": "192.0.2.7", "X-Forwarded-Proto": "https", "Via": "1.1 edge"})
    headers = server.calls[0].headers
    assert ", ".join(headers.all("x-forwarded-for")) == "192.0.2.7, 127.0.0.1"
    assert headers["x-forwarded-proto"] == "https"
    assert ", ".join(headers.all("via")).startswith("1.1 edge, 1.1 retry-proxy")


def test_an_upstream_can_keep_the_host_and_go_without_forwarded_headers(serve, upstream):
    server = upstream()
    serve({"url": server.url, "preserve_host": True, "forwarded_headers": False}).get(
        "/", {"Host": "shop.test"}
    )
    assert server.calls[0].headers["host"] == "shop.test"
    assert [name for name, _ in server.calls[0].headers if name.lower().startswith("x-forwarded")] == []


def test_configured_headers_are_set_and_removed(serve, upstream):
    server = upstream()
    edits = {"Authorization": "Bearer ${TOKEN}", "X-Debug": None, "Host": "inner.test"}
    proxy = serve({"url": server.url, "headers": edits}, env={"TOKEN": "s3cret"})
    proxy.get("/", [("authorization", "mine"), ("x-debug", "1"), ("X-Debug", "2")])
    headers = server.calls[0].headers
    assert (headers["authorization"], headers["host"], headers.all("x-debug")) == (
        "Bearer s3cret",
        "inner.test",
        [],
    )


def test_a_urls_user_and_password_become_basic_authorization(serve, upstream):
    server = upstream()
    serve(f"http://ann:p%40ss@{server.authority}").get()
    assert server.calls[0].headers["authorization"] == "Basic " + base64.b64encode(b"ann:p@ss").decode()


def test_hop_by_hop_headers_stop_at_the_proxy(serve, upstream):
    hops = {
        "Connection": "keep-alive, X-Hop",
        "X-Hop": "1",
        "Keep-Alive": "timeout=9",
        "Proxy-Connection": "keep-alive",
        "X-Kept": "yes",
    }
    server = upstream(reply(headers=hops))
    response = serve(server).get("/", {**hops, "Proxy-Authorization": "Basic eA==", "TE": "gzip"})
    for headers in (server.calls[0].headers, response.headers):
        assert [
            name
            for name in ("x-hop", "keep-alive", "proxy-connection", "proxy-authorization", "te")
            if name in headers
        ] == []
        assert headers["x-kept"] == "yes"


def test_connection_cannot_name_away_the_framing_or_the_proxys_own_headers(serve, upstream):
    server = upstream()
    response = serve(server).request(
        "POST", "/", {"Connection": "Content-Length, Host, X-Forwarded-For"}, b"pay"
    )
    call = server.calls[0]
    assert (response.status, call.body, call.headers["x-forwarded-for"]) == (200, b"pay", "127.0.0.1")


def test_an_upstreams_own_retry_headers_are_replaced(serve, upstream):
    server = upstream(503, reply(headers={"X-Retry-Attempts": "7"}))
    assert serve(server).get("/", {"X-Retry-Attempt": "9"}).verdict == (200, 2, None)
    assert server.calls[1].headers["x-retry-attempt"] == "2"


def test_a_chain_of_sidecars_works(serve, upstream):
    server = upstream()
    assert serve(serve(server)).get().status == 200
    assert ", ".join(server.calls[0].headers.all("via")).count("retry-proxy") == 2


def test_a_request_that_comes_back_gets_508(serve, upstream):
    proxy = serve(upstream(), {"attempts": 1})
    proxy.reload(upstream=proxy.url)
    assert proxy.get().status == 508


def test_a_location_at_the_upstream_is_turned_to_the_proxy(serve, upstream):
    server = upstream()
    proxy = serve(
        routes=[{"match": {"prefix": "/shop"}, "strip_prefix": True, "upstream": server.url + "/v2"}]
    )

    def location_for(sent):
        server.play(reply(302, headers={"Location": sent}))
        return (
            proxy.get("/shop/old", {"Host": "front.test"})
            .headers["location"]
            .removeprefix("http://front.test")
        )

    assert location_for(f"{server.url}/v2/new?a=1") == "/shop/new?a=1"
    assert location_for("/v2/new") == "/shop/new"
    for elsewhere in ("https://elsewhere.test/v2/new", f"{server.url}0/v2/new", "new"):
        assert location_for(elsewhere) == elsewhere


@pytest.mark.parametrize(
    "step, status, error",
    [(None, 502, "connection_refused"), (hang_up, 502, "connection_terminated"), (stall, 504, "timeout")],
)
def test_the_proxys_own_errors_name_the_cause_and_no_secret(serve, upstream, step, status, error):
    server = upstream(step, up=step is not None)
    proxy = serve(
        {"url": f"http://ann:s3cret@{server.authority}", "headers": {"X-Key": "s3cret"}},
        timeouts={"attempt": "100ms" if step is stall else "1m"},
    )
    response = proxy.get("/?token=s3cret")
    assert response.verdict == (status, 3, "attempts")
    assert response.headers["content-type"] == "application/problem+json"
    assert response.headers["proxy-status"].startswith("retry-proxy; error=")
    assert error in response.headers["proxy-status"]
    assert response.json["status"] == status and response.json["title"] and response.json["detail"]
    assert "s3cret" not in f"{response.headers}{response.body}{proxy.access_lines()}{proxy.diagnostics}"


def test_the_proxys_own_answer_to_head_has_no_body(serve, upstream):
    client = serve(upstream(up=False)).connect()
    assert [client.request("HEAD").status, client.get().status] == [502, 502]
