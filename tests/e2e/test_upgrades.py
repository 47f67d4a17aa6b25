"""WebSocket and other upgrades."""
import asyncio
import time
from http import HTTPStatus

import pytest
import websockets

from support.stream import MIB, payload
from support.upgrades import UPGRADE, open_tunnel, tunnel_echo
from support.upstream import echo, raw, reply
from support.waiting import PATIENCE, Stopwatch, at_least, eventually, in_background


@pytest.mark.parametrize("secure", [False, True], ids=["ws", "wss"])
def test_a_websocket_handshake_is_retried_and_messages_flow(serve, authority, identity, secure):
    refusals = [(HTTPStatus.SERVICE_UNAVAILABLE, [], b"starting")] * 2

    async def refuse_at_first(path, headers):
        return refusals.pop() if refusals else None

    async def repeat(socket):
        async for message in socket:
            await socket.send(message)

    async def converse():
        async with websockets.serve(
            repeat, "127.0.0.1", 0, process_request=refuse_at_first, subprotocols=["chat"], max_size=None
        ) as server:
            proxy = serve(
                "127.0.0.1:%d" % server.sockets[0].getsockname()[1],
                **({"tls": identity.settings} if secure else {})
            )
            async with websockets.connect(
                proxy.url.replace("http", "ws"),
                subprotocols=["chat"],
                max_size=None,
                ssl=authority.client_context() if secure else None,
            ) as socket:
                assert (socket.response_headers["x-retry-attempts"], socket.subprotocol) == ("3", "chat")
                for message in ("hello", payload(2 * MIB)):
                    await socket.send(message)
                    assert await socket.recv() == message
            assert socket.close_code == 1000

    asyncio.run(asyncio.wait_for(converse(), PATIENCE))


def test_bytes_flow_both_ways_at_once_and_past_a_half_close(serve, upstream):
    tunnel, data = open_tunnel(serve(upstream(503, tunnel_echo))), payload(16 * MIB)
    writing = in_background(tunnel.write, data)
    assert tunnel.read_exactly(len(data)) == data
    writing.result()
    tunnel.half_close()
    assert tunnel.wait_closed() == b"goodbye"


def test_the_client_may_write_on_after_the_upstreams_half_close(serve, upstream):
    def listens(call):
        call.start(101, UPGRADE)
        call.connection.half_close()
        call.heard = call.wait_closed()

    server = upstream(listens)
    proxy = serve(server)
    tunnel = open_tunnel(proxy)
    assert tunnel.read() == b""
    tunnel.write(b"last words")
    tunnel.close()
    eventually(lambda: server.connections[0].closed)
    assert server.calls[0].heard == b"last words"


def test_bytes_that_come_with_either_head_are_not_lost(serve, upstream):
    def greets(call):
        call.connection.write(b"HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\nhello ")
        call.connection.write(call.connection.read_exactly(5))

    response = serve(upstream(greets)).send_raw(
        b"GET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\nearly"
    )
    assert response.head().connection.read_exactly(11) == b"hello early"


def test_a_declined_upgrade_opens_no_tunnel(serve, upstream):
    server = upstream(200)
    client = serve(routes=[{"match": {"path": "/public"}, "upstream": server.url}]).connect()
    assert [client.get("/public", UPGRADE).status, client.get("/private").status] == [200, 404]
    assert server.targets == ["/public"]


def test_only_silence_in_both_directions_ends_a_tunnel(serve, upstream):
    def listens(call):
        call.start(101, UPGRADE)
        call.wait_closed()

    tunnel = open_tunnel(serve(upstream(listens), timeouts={"idle": "1s", "attempt": "1s", "total": "1s"}))
    for _ in range(15):
        time.sleep(0.1)
        watch = Stopwatch()
        tunnel.write(b".")
    tunnel.wait_closed()
    assert watch.seconds >= at_least(1)


def test_an_upgrade_uses_http1_though_the_upstream_offers_http2(pair):
    proxy, server = pair("h1", "h1-tls", tunnel_echo)
    server.tls.set_alpn_protocols(["h2", "http/1.1"])
    tunnel = open_tunnel(proxy)
    tunnel.write(b"ping")
    assert tunnel.read_exactly(4) == b"ping"


def echoes_body_then_tunnel(call):
    call.whole().start(101, UPGRADE)
    call.connection.write(b"body: " + call.body + b", tunnel: " + call.connection.wait_closed())
    call.connection.close()


@pytest.mark.parametrize("size", [2, MIB])
@pytest.mark.parametrize("chunked", [False, True], ids=["length", "chunked"])
def test_a_body_comes_before_the_tunnel_also_on_a_retry(serve, upstream, chunked, size):
    proxy = serve(upstream(503, echoes_body_then_tunnel), {"idempotent": True})
    response = proxy.send("POST", "/exec/1/start", UPGRADE, payload(size), chunked=chunked)
    response.connection.write(b"early ")
    assert response.head().verdict == (101, 2, None)
    response.connection.write(b"late")
    response.connection.half_close()
    assert response.connection.wait_closed() == b"body: " + payload(size) + b", tunnel: early late"


@pytest.mark.parametrize("length", [{"Content-Length": 4}, {}], ids=["length", "chunked"])
def test_a_101_may_come_before_the_body_is_all_sent(serve, upstream, length):
    def switches_at_once(call):
        call.start(101, UPGRADE)
        call.connection.write(b"body: " + call.whole().body + b", tunnel: " + call.connection.wait_closed())
        call.connection.close()

    response = serve(upstream(switches_at_once)).connect().open("POST", "/", {**UPGRADE, **length})
    response.send(b"ab")
    assert response.head().status == 101
    response.send(b"cd")
    response.end()
    response.connection.write(b"more")
    response.connection.half_close()
    assert response.connection.wait_closed() == b"body: abcd, tunnel: more"


def test_a_declined_upgrade_with_a_body_leaves_both_connections_in_step(serve, upstream):
    server = upstream(echo)
    client = serve(server).connect()
    assert [client.request("POST", "/", UPGRADE, body).body for body in (b"one", b"two")] == [b"one", b"two"]
    assert len(server.connections) == 1


@pytest.mark.parametrize(
    "head",
    [b"HTTP/1.0 101 OK\nConnection: upgrade\nUpgrade: echo", b"HTTP/1.1 101\nUpgrade: echo", b"HTTP/1.1 101"],
    ids=["version 1.0", "no Connection", "no fields"],
)
def test_a_careless_101_opens_the_tunnel(serve, upstream, head):
    response = serve(upstream(raw(head + b"\n\nhello"))).send("GET", "/", UPGRADE).head()
    assert (response.status, response.connection.read_exactly(5)) == (101, b"hello")


@pytest.mark.parametrize(
    "status, offered, passed_on",
    [
        (426, "websocket", ["websocket"]),
        (426, "TLS/1.2, h2c", ["TLS/1.2, h2c"]),
        (200, "h2c, websocket", ["websocket"]),
        (200, "h2,h2c", []),
    ],
)
def test_an_offer_to_upgrade_reaches_the_client(serve, upstream, status, offered, passed_on):
    client = serve(upstream(reply(status, headers={"Upgrade": offered}), 200)).connect()
    response = client.get()
    assert (response.status, response.headers.all("upgrade")) == (status, passed_on)
    assert response.headers.all("connection") == ["Upgrade"] * len(passed_on)
    assert client.get().body == b"status 200"
