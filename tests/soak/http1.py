"""HTTP/1.1 for either end."""
from collections.abc import Callable
from typing import Any

from http1_reader import message_parts
from wire import Broken, Channel, Head, Wire


class Http1Wire(Wire):
    def __init__(self, on_open: Callable[[Wire], None] | None = None) -> None:
        super().__init__(on_open)
        self.buffer = bytearray()

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        self.changed.notify()

    async def more(self) -> None:
        if self.closed:
            raise Broken
        await self.changed.wait()


class Http1Channel(Channel):
    wire: Http1Wire
    received: Head
    chunked = False

    async def _next_part(self) -> Any:
        while (part := next(self.incoming)) is None:
            await self.wire.more()
        return part

    async def head(self) -> Head:
        self.incoming = message_parts(self.wire.buffer)
        words = await self._next_part()
        self.received = (
            {":status": words[1]} if words[0] == "HTTP/1.1" else {":method": words[0], ":path": words[1]}
        )
        self.received |= {name.lower(): value for name, value in await self._next_part()}
        return self.received

    async def body(self) -> bytes:
        if self.received.keys().isdisjoint(("content-length", "transfer-encoding")):
            # h11 would read a response until the close, and the ledger would not hear of the lost framing.
            size = int(self.received.get("x-tunnel-length", 0))
            while len(self.wire.buffer) < size:
                await self.wire.more()
            return bytes(self.wire.buffer[:size])
        pieces = []
        while isinstance(part := await self._next_part(), bytes):
            pieces.append(part)
        return b"".join(pieces)

    def send_head(self, head: Head, end: bool) -> None:
        status = head.get(":status")
        first = (
            f"HTTP/1.1 {status} Soak"
            if status
            else f"{head[':method']} {head[':path']} HTTP/1.1\r\nhost: soak"
        )
        lines = [f"{name}: {value}\r\n" for name, value in head.items() if name[0] != ":"]
        self.chunked = not end and head.keys().isdisjoint(("content-length", "connection"))
        if self.chunked:
            lines.append("transfer-encoding: chunked\r\n")
        self.wire.write(f"{first}\r\n{''.join(lines)}\r\n".encode())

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
