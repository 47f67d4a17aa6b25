"""HTTP/1.1 for either end."""
from collections.abc import Callable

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

    async def take(self, size: int) -> bytes:
        while len(self.buffer) < size:
            await self.more()
        data = bytes(self.buffer[:size])
        del self.buffer[:size]
        return data

    async def take_until(self, mark: bytes) -> str:
        while (end := self.buffer.find(mark)) < 0:
            await self.more()
        text = self.buffer[:end].decode("latin-1")
        del self.buffer[: end + len(mark)]
        return text


class Http1Channel(Channel):
    wire: Http1Wire
    received: Head
    chunked = False

    async def head(self) -> Head:
        first, *lines = (await self.wire.take_until(b"\r\n\r\n")).split("\r\n")
        words = first.split(" ")
        self.received = (
            {":status": words[1]} if words[0] == "HTTP/1.1" else {":method": words[0], ":path": words[1]}
        )
        for line in lines:
            name, _, value = line.partition(":")
            self.received[name.lower()] = value.strip()
        return self.received

    async def body(self) -> bytes:
        if "transfer-encoding" not in self.received:
            length = self.received.get("content-length") or self.received.get("x-tunnel-length") or 0
            return await self.wire.take(int(length))
        pieces = []
        while size := int(await self.wire.take_until(b"\r\n"), 16):
            pieces.append((await self.wire.take(size + 2))[:-2])
        while await self.wire.take_until(b"\r\n"):
            pass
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
