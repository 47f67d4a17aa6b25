"""Reads HTTP/1.1 with h11, and refuses what h11 would quietly mend. The soak links to this file."""
import re
from collections.abc import Iterator
from typing import Any

import h11

# h11 lets through a bare LF, a folded line, a chunk extension and a status with no space after it.
FIRST_LINE = rb"HTTP/1\.[01] \d{3} [^\r\n]*|\S+ \S+ HTTP/\d\.\d|(?:\r\n)?[\da-fA-F]+"
LINES = re.compile(rb"(?:(?:%b)\r\n(?:[!-9;-~]+:[^\r\n]*\r\n)*+)?(?:\r\n)?.*" % FIRST_LINE)
# It also merges equal lengths, puts a coding in lower case, and accepts a length beside a coding.
FRAMING = re.compile(rb"\n(?:content-length|transfer-encoding):[ \t]*(.*?)[ \t]*\r", re.IGNORECASE)


def check(text: bytearray) -> None:
    if text:
        assert LINES.fullmatch(text), f"a malformed line in {text}"
        assert re.fullmatch(rb"\d*|chunked", b",".join(FRAMING.findall(text))), f"bad framing in {text}"


def message_parts(buffer: bytearray, asked_for_head: bool = False) -> Iterator[Any]:
    """Yields the first line's three words, the headers, the body's pieces as bytes, and the trailers.

    It yields None whenever it needs more in the buffer, and leaves there whatever follows the message.
    """
    while b"\r\n" not in buffer:
        yield None
    fed = buffer.index(b"\r\n") + 2
    line = buffer[:fed]
    parser = h11.Connection(h11.CLIENT if line.startswith(b"HTTP/") else h11.SERVER, 1 << 30)
    if asked_for_head or line.startswith(b"HTTP/1.1 1"):
        # h11 reads these responses only after a request, and the real one may have been raw bytes.
        parser.send(h11.Request(method="HEAD", target="/", headers=[("host", "a"), ("upgrade", "a")]))
    # h11 refuses a target that is not ASCII, which the proxy must pass on.
    parser.receive_data(re.sub(rb"[\x80-\xff]", b"?", line))
    yield line[:-2].decode("latin-1").split(" ", 2)
    while True:
        if len(buffer) > fed:
            parser.receive_data(buffer[fed:])
        event: Any = parser.next_event()
        if event is h11.NEED_DATA:
            fed = len(buffer)
            check(buffer)
            yield None
        elif event is h11.PAUSED:  # A 101 has no body.
            yield []
        else:
            fed, piece = len(parser.trailing_data[0]), bytes(getattr(event, "data", b""))
            check(buffer[:len(buffer) - fed - len(piece)])
            del buffer[:len(buffer) - fed]
            yield piece or [(key.decode(), text.decode("latin-1")) for key, text in event.headers.raw_items()]
