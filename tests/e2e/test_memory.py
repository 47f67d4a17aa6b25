"""Bodies of any size pass through in bounded memory."""
import time
import zlib
from pathlib import Path

import pytest
from h2.settings import SettingCodes

from support.proxy import NO_QUARANTINE
from support.stream import KIB, MIB, payload
from support.upstream import Gate, reply
from support.waiting import eventually

BLOCK = payload(MIB)

# Python's HTTP/2 is slow, and a smaller body shows unbounded buffering as well.
pairings = pytest.mark.parametrize(
    "client_side, upstream_side, mebibytes", [("h1", "h1", 1024), ("h1-tls", "h1-tls", 128), ("h2", "h2", 64)]
)


def send_blocks(stream, count):
    """Returns their checksum."""
    checksum = 0
    for number in range(count):
        block = b"%8d" % number + BLOCK[8:]
        checksum = zlib.crc32(block, checksum)
        stream.send(block)
    stream.end()
    return checksum


def read_slowly(stream):
    """Returns the body's checksum. The pause lets a proxy with no backpressure run ahead."""
    time.sleep(0.5)
    checksum = 0
    for piece in stream.pieces():
        checksum = zlib.crc32(piece, checksum)
    return checksum


def added_memory(proxy, transfer, mebibytes):
    transfer(1)
    before = proxy.peak_memory()
    transfer(mebibytes)
    return proxy.peak_memory() - before


@pairings
def test_an_upload_to_a_slow_reader_adds_under_8_mib(pair, client_side, upstream_side, mebibytes):
    proxy, _ = pair(
        client_side,
        upstream_side,
        lambda call: call.respond(200, b"%d" % read_slowly(call)),
        env=NO_QUARANTINE,
    )

    def upload(count):
        stream = proxy.connect().open("PUT")
        assert send_blocks(stream, count) == int(stream.whole().body)

    assert added_memory(proxy, upload, mebibytes) < 8 * MIB


@pairings
def test_a_download_to_a_slow_reader_adds_under_8_mib(pair, client_side, upstream_side, mebibytes):
    def download(count):
        def serves(call):
            call.start(200, {"Content-Length": count * MIB})
            call.checksum = send_blocks(call, count)

        server.play(serves)
        received = read_slowly(proxy.send())
        assert received == eventually(lambda: getattr(server.calls[-1], "checksum", None))

    proxy, server = pair(client_side, upstream_side, env=NO_QUARANTINE)
    assert added_memory(proxy, download, mebibytes) < 8 * MIB


def allowing_for_sanitizers(proxy, size):
    """A sanitizer rounds each allocation up, and keeps a shadow of it."""
    libraries = Path(f"/proc/{proxy.process.pid}/maps").read_text()
    return size * (8 if "libtsan" in libraries else 2 if "libasan" in libraries else 1)


def round_trip(connection):
    """The proxy has dealt with all that was sent before."""
    assert connection.get("/unrouted").status == 404


def fill_windows(streams):
    """Sends until the proxy gives no more credit."""
    while any(stream.window() for stream in streams):
        for stream in streams:
            while size := stream.window():
                stream.send(BLOCK[:size])
        for _ in range(2):
            round_trip(streams[0].connection)


@pytest.mark.parametrize("limits", [{"replay_body": 0}, {"replay_memory": "2MiB", "replay_disk": 0}], ids=str)
def test_uploads_that_wait_on_one_http2_connection_hold_only_their_windows(serve, upstream, limits):
    proxy = serve(
        retry={"initial_delay": "1m", "max_delay": "1m"},
        routes=[{"match": {"prefix": "/up"}, "upstream": upstream(up=False).url}],
        limits=limits,
        env=NO_QUARANTINE,
    )
    client = proxy.connect(http2=True)
    round_trip(client)
    before = proxy.peak_memory()
    streams = [client.open("PUT", "/up", {"Content-Length": MIB}) for _ in range(255)]
    proxy.wait_for_metric("waiting_requests", 255)
    fill_windows(streams)
    # The windows, replay_memory, and the requests themselves.
    assert proxy.peak_memory() - before < allowing_for_sanitizers(proxy, (19 + 2 + 3) * MIB)


@pytest.mark.parametrize("upstream_side, most_each", [("h1", 160 * KIB), ("h2", 112 * KIB)])
def test_a_stalled_http2_reader_costs_little(pair, upstream_side, most_each):
    def floods(call):
        call.start(200)
        for _ in range(64):
            call.send(BLOCK)
        raise AssertionError("nothing held the upstream back")

    proxy, server = pair("h2", upstream_side, 200, floods, env=NO_QUARANTINE)
    client = proxy.connect()
    with client.sending() as machine:
        machine.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: 100 * KIB})
    client.get()
    before = proxy.peak_memory()
    streams = [client.send() for _ in range(100)]

    def has_stalled(stream):
        with client.changed:
            return sum(len(getattr(event, "data", b"")) for event in stream.events) == 100 * KIB

    eventually(lambda: all(map(has_stalled, streams)), "every window to fill")
    time.sleep(0.5)  # a proxy with no backpressure would run ahead
    assert proxy.peak_memory() - before < allowing_for_sanitizers(proxy, 100 * most_each)


def test_a_pattern_does_not_inflate_a_whole_compressed_body(serve, upstream):
    def fail_with(mebibytes):
        server.play(reply(400, zlib.compress(bytes(mebibytes * MIB)), {"Content-Encoding": "deflate"}))
        assert proxy.get().verdict == (400, 1, "not_retryable")

    server = upstream()
    proxy = serve(server, {"retry_on": [{"pattern": "deadlock"}]}, env=NO_QUARANTINE)
    assert added_memory(proxy, fail_with, 60) < 8 * MIB


def test_long_streams_do_not_keep_old_configurations_in_memory(serve, upstream, tmp_path):
    gate = Gate()

    def streams(call):
        call.start(200)
        gate.wait()
        call.end()

    # Each reload reads the file anew, so every configuration that stays costs this much.
    page = tmp_path / "page"
    page.write_bytes(2 * BLOCK)
    heavy = {
        "match": {"prefix": "/heavy"},
        "retry_config": {"on_failure": {"fallback": {"response": {"file": str(page)}}}},
    }
    proxy = serve(upstream(streams), routes=[heavy], env=NO_QUARANTINE)
    streaming, peaks = [], []
    for _ in range(25):
        streaming.append(proxy.send().head())
        proxy.reload()
        peaks.append(proxy.peak_memory())
    gate.set()
    assert [stream.whole().status for stream in streaming] == [200] * 25
    assert peaks[-1] - peaks[4] < 20 * MIB
