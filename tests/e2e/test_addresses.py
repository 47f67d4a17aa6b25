"""Addresses in responses lead real clients back through the proxy."""
import json
import os

import pytest

from support.programs import curl, run
from support.providers import json_reply
from support.sdks import E2E
from support.upstream import reply


@pytest.fixture
def shop(serve, upstream):
    server = upstream()
    route = {"match": {"prefix": "/shop"}, "strip_prefix": True, "upstream": server.url + "/v2"}
    return serve(routes=[route]), server


@pytest.mark.parametrize("written", ["{own}/v2", "{own}/shop", "{told}/v2", "{told}/shop", "{told}/shop/v2"])
def test_octokit_fetches_every_page_through_the_proxy(shop, written):
    proxy, server = shop

    def page(number):
        def step(call):
            start = written.format(own=server.url, told="http://" + call.headers["x-forwarded-host"])
            links = f'<{start}/issues?page=1>; rel="first", <{start}/issues?page={number + 1}>; rel="next"'
            json_reply(200, [number], {"Link": links})(call)

        return step

    server.play(page(1), 503, page(2), json_reply(200, [3]))
    script = f"""
        import {{ Octokit }} from "octokit";
        const octokit = new Octokit({{ baseUrl: "{proxy.url}/shop", retry: {{ enabled: false }} }});
        process.stdout.write(JSON.stringify(await octokit.paginate("GET /issues")), () => process.exit());
    """
    result = run("node", "--input-type=module", input=script, cwd=E2E, env={"PATH": os.environ["PATH"]})
    assert json.loads(result.stdout) == [1, 2, 3]
    assert server.targets == ["/v2/issues", "/v2/issues?page=2", "/v2/issues?page=2", "/v2/issues?page=3"]
    assert all("via" in call.headers for call in server.calls)


def test_curl_follows_a_redirect_and_brings_its_cookie(shop):
    proxy, server = shop
    fields = {"Location": f"{server.url}/v2/cart", "Set-Cookie": "id=7; Domain=127.0.0.1; Path=/v2/cart"}
    server.play(reply(302, headers=fields), reply(body=b"your cart"))
    host = ["--header", "Host: front.test", "--connect-to", f"front.test:80:{proxy.address}"]
    assert curl("--location", "--cookie", "", *host, "http://front.test/shop/login") == "your cart"
    assert (server.calls[1].target, server.calls[1].headers["cookie"]) == ("/v2/cart", "id=7")


@pytest.mark.parametrize("http2", [False, True])
def test_early_hints_are_turned_too(shop, http2):
    proxy, server = shop

    def hints(call):
        call.start(103, {"Link": "</v2/a.css>; rel=preload"})
        call.respond(200)

    server.play(hints)
    response = proxy.connect(http2=http2).get("/shop/page")
    assert [(status, fields["link"]) for status, fields in response.interim] == [
        (103, "</shop/a.css>; rel=preload")
    ]
