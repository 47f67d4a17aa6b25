"""How long a stream's first content takes to reach the client, with and without `stream`."""

import asyncio
import json
import socket
import time
from statistics import median

from footprint import collect
from load import PATH
from processes import BenchError
from proxies import Job, Proxy
from report import Row
from rounds import Bench
from wire import REQUEST_TAIL, Reply, listening, reserve_port

STREAMS = 300
THINKING_SECONDS = 0.005  # between the opening events and the content; a real model takes far longer
SETTINGS = {"content": "^event: content_block_delta"}
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
LAST_CHUNK = b"0\r\n\r\n"
FIRST_WORDS = "the first words"


def event(name: str, text: str) -> bytes:
    data = f"event: {name}\ndata: {json.dumps({'type': name, 'error': None, 'text': text})}\n\n".encode()
    return b"%x\r\n%b\r\n" % (len(data), data)


class Model:
    """An upstream for one stream at a time. It ends a stream only once its content has been seen."""

    def __init__(self, opening_size: int) -> None:
        self.opening = HEAD + event("message_start", "x" * opening_size) + event("ping", "")
        self.content = event("content_block_delta", FIRST_WORDS)
        self.replies: asyncio.Queue[Reply] = asyncio.Queue()

    def answer(self, _: bytes, reply: Reply) -> None:
        reply(self.opening)
        self.replies.put_nowait(reply)

    async def time_content(self, port: int) -> float:
        """The median microseconds from the upstream's write of the content to the client's read of it."""
        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=1 << 20)
        times = []
        for _ in range(STREAMS):
            writer.write(b"GET %s HTTP/1.1\r\n%s" % (PATH.encode(), REQUEST_TAIL))
            content = asyncio.create_task(reader.readuntil(FIRST_WORDS.encode()))
            reply = await self.replies.get()
            await asyncio.sleep(THINKING_SECONDS)
            began = time.perf_counter()
            reply(self.content)
            if not (await content).startswith(b"HTTP/1.1 200"):
                raise BenchError("a stream was not a 200")
            times.append((time.perf_counter() - began) * 1e6)
            reply(LAST_CHUNK)
            await reader.readuntil(b"\r\n" + LAST_CHUNK)
        writer.close()
        return median(times)


def after_opening(bench: Bench, label: str, opening_size: int) -> list[Row]:
    async def sample(proxy: Proxy) -> list[float]:
        model, reserved = Model(opening_size), reserve_port()
        # Otherwise the content would wait 40 ms for the opening events to be acknowledged.
        reserved.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port = reserved.getsockname()[1]
        async with listening(reserved, model.answer):
            times = [await model.time_content(port)]
            for settings in ({}, {"stream": SETTINGS}):
                with proxy.serving(Job(port, settings={"retry_config": settings})) as server:
                    times.append(await model.time_content(server.port))
        return [*times, times[2] - times[0]]

    direct, plain, watched, added = collect(bench, bench.ours(), 4, sample)
    return [Row(f"First content after {label} of opening events: direct", "µs", direct),
            Row("Through the proxy", "µs", plain),
            Row("Through the proxy with `stream`", "µs", watched),
            Row("What the proxy with `stream` adds to direct", "µs", added)]


def stream(bench: Bench) -> list[Row]:
    return [*after_opening(bench, "1 KiB", 1 << 10), *after_opening(bench, "128 KiB", 128 << 10)]
