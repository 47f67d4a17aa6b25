"""HTTP/1.1 for either end. It reads only the strictest form of a message, many times faster than h11."""
from __future__ import annotations

import re
from collections.abc import Callable

from wire import Broken, Channel, Head, Wire

HEAD = re.compile(r"(?:HTTP/1\.1 (\d{3}) [^\r\n]*|([A-Z]+) (/\S*) HTTP/1\.1)(?:\r\n[!-9;-~]+: [^\r\n]*)*")
CHUNK_SIZE = re.compile(rb"[\da-fA-F]+")


def parse_head(text: str) -> Head:
    match = HEAD.fullmatch(text)
    assert match, f"a malformed head: {text!r}"
    head = {":status": match[1]} if match[1] else {":method": match[2], ":path": match[3]}
    for line in text.split("\r\n")[1:]:
        name, _, value = line.partition(": ")
        name = name.lower()
        assert name not in head, f"a repeated header: {text!r}"
        head[name] = value
    return head


class Http1Wire(Wire):
    def __init__(self, on_open: Callable[[Wire], None] | None = None) -> None:
        super().__init__(on_open)
        self.buffer = b""

    def data_received(self, data: bytes) -> None:
        self.buffer = self.buffer + data if self.buffer else data
        self.changed.notify()

    async def until(self, mark: bytes) -> bytes:
        while (end := self.buffer.find(mark)) < 0:
            if self.closed:
                raise Broken(self.error)
            await self.changed.wait()
        text, self.buffer = self.buffer[:end], self.buffer[end + len(mark):]
        return text

    async def exactly(self, size: int) -> bytes:
        pieces = []
        while len(self.buffer) < size:
            if self.closed:
                raise Broken(self.error)
            pieces.append(self.buffer)
            size, self.buffer = size - len(self.buffer), b""
            await self.changed.wait()
        pieces.append(self.buffer[:size])
        self.buffer = self.buffer[size:]
        return b"".join(pieces)


class Http1Channel(Channel):
    wire: Http1Wire
    received: Head
    chunked = False

    async def head(self) -> Head:
        self.received = parse_head((await self.wire.until(b"\r\n\r\n")).decode("latin-1"))
        return self.received

    async def body(self) -> bytes:
        head = self.received
        if "transfer-encoding" not in head:
            # A response with no framing is not read until the close, so that the ledger hears of the loss.
            length = head.get("content-length", head.get("x-tunnel-length", "0"))
            assert length.isdigit(), f"bad framing in {head}"
            return await self.wire.exactly(int(length))
        assert head["transfer-encoding"] == "chunked" and "content-length" not in head, f"bad framing: {head}"
        pieces = []
        while True:
            line = await self.wire.until(b"\r\n")
            assert CHUNK_SIZE.fullmatch(line), f"a malformed chunk size: {line!r}"
            size = int(line, 16)
            pieces.append(await self.wire.exactly(size))
            ending = await self.wire.exactly(2)
            assert ending == b"\r\n", f"a chunk ended in {ending!r}"
            if not size:
                return b"".join(pieces)

    def send_head(self, head: Head, end: bool) -> None:
        self.has_sent_head = True
        if ":status" in head:
            lines = [f"HTTP/1.1 {head[':status']} Soak"]
        else:
            lines = [f"{head[':method']} {head[':path']} HTTP/1.1\r\nhost: soak"]
        for name, value in head.items():
            if name[0] != ":":
                lines.append(f"{name}: {value}")
        self.chunked = not end and "content-length" not in head and "connection" not in head
        lines.append("transfer-encoding: chunked\r\n\r\n" if self.chunked else "\r\n")
        self.wire.write("\r\n".join(lines).encode())

    async def send(self, data: bytes) -> None:
        if data:
            self.wire.write(b"%x\r\n%b\r\n" % (len(data), data) if self.chunked else data)

    def end(self, trailers: Head | None = None) -> None:
        if self.chunked:
            self.wire.write(b"0\r\n\r\n")

    def abort(self) -> None:
        self.wire.kill()

    async def wait_closed(self) -> None:
        await self.wire.wait_closed()
