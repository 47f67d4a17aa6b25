"""WebSocket and other upgrades."""
import asyncio
import time
from http import HTTPStatus

import pytest
import websockets

from support.stream import MIB, payload
from support.upgrades import UPGRADE, open_tunnel, tunnel_echo
from support.waiting import PATIENCE, Stopwatch, at_least, eventually, in_background


@pytest.mark.parametrize("secure", [False, True], ids=["ws", "wss"])
def test_a_websocket_handshake_is_retried_and_messages_flow(serve, authority, identity, secure):
    refusals = [(HTTPStatus.SERVICE_UNAVAILABLE, [], b"starting")] * 2

    async def refuse_at_first(path, headers):
        return refusals.pop() if refusals else None

    async def echo(socket):
        async for message in socket:
            await socket.send(message)

    async def converse():
        async with websockets.serve(
            echo, "127.0.0.1", 0, process_request=refuse_at_first, subprotocols=["chat"], max_size=None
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
