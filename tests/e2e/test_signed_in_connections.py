"""NTLM and its kin sign a connection in, not a request, so that connection must stay with its client."""
import time
from base64 import b64decode, b64encode
from struct import pack

import pytest

from support.programs import curl
from support.upstream import Gate, perform
from support.waiting import eventually

PATIENT_POOL = {"idle_timeout": "5m"}


def intranet(call):
    """Takes `SCHEME hello` and then `SCHEME NAME` on one connection, and from then on serves it as NAME."""
    connection = call.whole().connection
    scheme, _, token = (call.headers.get("authorization") or "").partition(" ")
    if token == "hello":
        connection.challenged = True
        return call.respond(401, b"", {"WWW-Authenticate": f"{scheme} challenge"})
    if token and getattr(connection, "challenged", False):
        connection.user = token
    if hasattr(connection, "user"):
        return call.respond(200, connection.user.encode())
    call.respond(401, b"", {"WWW-Authenticate": "NTLM"})


def signed_in(proxy, name, scheme="NTLM"):
    client = proxy.connect()
    assert client.get("/", {"Authorization": f"{scheme} hello"}).status == 401
    assert proxy.get().status == 401
    assert client.get("/", {"Authorization": f"{scheme} {name}"}).body == name.encode()
    return client


@pytest.mark.parametrize("scheme", ["NTLM", "Negotiate", "kerberos"])
@pytest.mark.parametrize("sides", ["h1 h1", "h2 h1", "h1-tls h1-tls", "h1 h2", "h2 h2"])
def test_each_client_is_served_as_itself(pair, sides, scheme):
    proxy, _ = pair(*sides.split(), intranet)
    ann, bob = signed_in(proxy, "ann", scheme), signed_in(proxy, "bob", scheme)
    for _ in range(3):
        assert (proxy.get().status, ann.get().body, bob.get().body) == (401, b"ann", b"bob")


@pytest.mark.parametrize("upstream_side", ["h1", "h2"])
def test_the_connection_is_closed_with_its_client(serve, upstream, upstream_side):
    server = upstream(intranet, http2=upstream_side == "h2")
    proxy = serve({"url": server.url, "http2": server.http2, **PATIENT_POOL})
    ann = signed_in(proxy, "ann")
    connection = server.calls[-1].connection
    assert not connection.closed
    ann.close()
    eventually(lambda: connection.closed, "the upstream's connection to close")


def test_a_client_stays_signed_in_past_the_pools_idle_timeout(serve, upstream):
    ann = signed_in(serve({"url": upstream(intranet).url, "idle_timeout": "20ms"}), "ann")
    time.sleep(0.2)
    assert ann.get().body == b"ann"


def test_a_client_stays_with_its_endpoint(serve, upstream):
    ann = signed_in(serve([upstream(intranet).url for _ in range(3)]), "ann")
    assert [ann.get().body for _ in range(4)] == [b"ann"] * 4


def test_a_client_stays_with_its_address(serve, upstream, resolver):
    first = upstream(intranet)
    upstream(intranet, host="127.0.0.2", port=first.port)
    resolver.point("app.test", "127.0.0.1", "127.0.0.2")
    ann = signed_in(serve(f"http://app.test:{first.port}", env=resolver.env), "ann")
    assert [ann.get().body for _ in range(4)] == [b"ann"] * 4


def test_a_retry_is_still_signed_in_and_no_hedge_is_sent(serve, upstream):
    server, gate = upstream(intranet), Gate()
    hedged = {"match": {"prefix": "/slow"}, "retry_config": {"hedge": {"after": "1ms"}}}
    ann = signed_in(serve(server, routes=[hedged]), "ann")
    server.play(gate.then(503), intranet)
    response = ann.send("GET", "/slow")
    server.wait_for_calls(4)
    time.sleep(0.1)
    gate.set()
    assert (response.whole().verdict, response.body) == ((200, 2, None), b"ann")


def test_an_idle_signed_in_connection_gives_way_under_max_connections(serve, upstream):
    server = upstream(intranet)
    proxy = serve({"url": server.url, "max_connections": 1})
    ann = proxy.connect()
    assert [ann.get("/", {"Authorization": f"NTLM {word}"}).status for word in ("hello", "ann")] == [401, 200]
    assert proxy.get().status == 401
    eventually(lambda: [connection.closed for connection in server.connections] == [True, False])


@pytest.mark.parametrize("answers", [True, False])
def test_a_client_that_is_signing_in_keeps_its_place_under_max_connections_for_a_while(
    serve, upstream, answers
):
    gate = Gate()
    server = upstream(gate.then(intranet), intranet)
    proxy = serve({"url": server.url, "max_connections": 1})
    ann = proxy.connect()
    challenge = ann.send("GET", "/", {"Authorization": "NTLM hello"})
    server.wait_for_calls(1)
    # Pipelined, the answer is in the proxy as soon as the challenge has left it.
    answer = ann.send("GET", "/", {"Authorization": "NTLM ann"}) if answers else None
    stranger = proxy.send()
    time.sleep(0.1)
    gate.set()
    assert (challenge.whole().status, stranger.whole().status) == (401, 401)
    assert not answers or answer.whole().body == b"ann"


def test_a_request_with_its_own_token_leaves_a_sick_endpoint_and_its_client_follows(serve, upstream):
    sick, well = upstream(503), upstream()
    client = serve([sick.url, well.url]).connect()
    assert [client.get("/", {"Authorization": "Negotiate ticket"}).status for _ in range(4)] == [200] * 4
    assert (len(sick.calls), len(well.calls)) == (1, 4)


def test_a_client_stays_signed_in_until_a_reload_changes_its_upstream(serve, upstream):
    server = upstream(intranet)
    proxy = serve(server)
    ann = signed_in(proxy, "ann")
    proxy.reload(shutdown={"timeout": "20s"})
    assert (proxy.get().status, ann.get().body) == (401, b"ann")
    proxy.reload(upstream={"url": server.url, **PATIENT_POOL})
    eventually(lambda: ann.get().status == 401)
    assert [ann.get("/", {"Authorization": f"NTLM {word}"}).status for word in ("hello", "ann")] == [401, 200]
    assert (proxy.get().status, ann.get().body) == (401, b"ann")


def test_a_server_can_say_that_any_scheme_has_signed_the_connection_in(serve, upstream):
    def sign_in(call):
        call.whole().connection.user = "ann"
        call.respond(200, b"", {"Persistent-Auth": "true"})

    proxy = serve(upstream(sign_in, intranet))
    ann = proxy.connect()
    ann.get("/", {"Authorization": "Custom ann"})
    assert (proxy.get().status, ann.get().body) == (401, b"ann")


def test_other_schemes_still_share_connections(serve, upstream):
    server = upstream()
    proxy = serve({"url": server.url, **PATIENT_POOL})
    for value in ("Bearer a", "Basic dTpw", "token b"):
        proxy.get("/", {"Authorization": value})
    assert len(server.connections) == 1


def test_curl_signs_in_by_ntlm(serve, upstream):
    challenge = b"NTLMSSP\0" + pack("<IHHII", 2, 0, 0, 32, 0x8201) + b"12345678"

    def windows(call):
        token = b64decode((call.headers.get("authorization") or "").removeprefix("NTLM "))
        if token[8:9] == b"\1":
            call.whole().connection.challenged = True
            return call.respond(401, b"", {"WWW-Authenticate": f"NTLM {b64encode(challenge).decode()}"})
        if token[8:9] == b"\3" and call.connection.challenged:
            call.connection.user = "ann"
        perform(200 if hasattr(call.connection, "user") else 401, call)

    proxy = serve([upstream(windows).url for _ in range(2)])
    assert curl("--ntlm", "--user", "ann:secret", f"{proxy.url}/[1-3]") == "status 200" * 3
    assert [proxy.get().status for _ in range(2)] == [401, 401]
