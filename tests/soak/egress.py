"""An egress proxy that tunnels to the run's own upstreams, and refuses some tunnels."""
import asyncio
import base64
import random
from contextlib import suppress

from ledger import Ledger
from plan import EGRESS_SECRET

REFUSALS = (b"HTTP/1.1 403 Forbidden\r\n\r\n", b"HTTP/1.1 503 Unavailable\r\n\r\n", b"HTTP/1.1 20", b"")
REFUSED_SHARE = 0.1


async def carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while (data := await source.read(1 << 16)) and not sink.is_closing():
            sink.write(data)
            await sink.drain()
    sink.close()


class Egress:
    def __init__(self, ledger: Ledger, seed: int, ports: set[int]) -> None:
        self.ledger, self.draw, self.ports = ledger, random.Random(seed), ports

    async def start(self) -> str:
        """Gives its URL."""
        self.listener = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        return f"http://soak:{EGRESS_SECRET}@127.0.0.1:{self.listener.sockets[0].getsockname()[1]}"

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            await self._tunnel(await reader.readuntil(b"\r\n\r\n"), reader, writer)
        writer.close()

    async def _tunnel(self, head: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        port = int(head.split()[1].rpartition(b":")[2])
        if port not in self.ports or base64.b64encode(f"soak:{EGRESS_SECRET}".encode()) not in head:
            return self.ledger.violation(f"the egress proxy was asked {head!r}")
        if self.draw.random() < REFUSED_SHARE:
            self.ledger.counts["egress: tunnel refused"] += 1
            return writer.write(self.draw.choice(REFUSALS))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        self.ledger.counts["egress: tunnel"] += 1
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer))
