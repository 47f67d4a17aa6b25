"""HTTP/1.1 over a blocking socket: strict in what it reads, free in what it writes."""
import re
import socket
import struct
from contextlib import suppress
from http.client import responses

from support.stream import Broken, Connection, Headers, Stream


def field_lines(headers):
    return "".join(f"{name}: {value}\r\n" for name, value in Headers(headers)).encode("latin-1") + b"\r\n"


class Http1Connection(Connection):
    def __init__(self, sock):
        self.socket = sock
        self.buffer = b""
        self.closed = False

    def new_stream(self):
        return Http1Stream(self)

    def write(self, data):
        try:
            self.socket.sendall(data)
        except TimeoutError:
            raise
        except OSError as error:
            raise Broken(error) from error

    def read(self, most=1 << 20):
        """Returns b"" after the peer's FIN."""
        if self.buffer:
            data, self.buffer = self.buffer[:most], self.buffer[most:]
            return data
        try:
            return self.socket.recv(min(most, 1 << 18))
        except TimeoutError:
            raise
        except OSError as error:
            raise Broken(error) from error

    def read_some(self, most):
        if data := self.read(most):
            return data
        raise Broken("closed")

    def read_exactly(self, size):
        data = bytearray()
        while len(data) < size:
            data += self.read_some(size - len(data))
        return data

    def read_line(self):
        data = b""
        while b"\r\n" not in data:
            data += self.read_some(1 << 20)
        line, self.buffer = data.split(b"\r\n", 1)
        assert b"\r" not in line and b"\n" not in line, f"a bare line break in {line}"
        return line.decode("latin-1")

    def read_fields(self):
        lines = (line.split(":", 1) for line in iter(self.read_line, ""))
        return Headers((name, value.strip(" \t")) for name, value in lines)

    def wait_closed(self):
        """Returns whatever else came before the close or reset."""
        rest = bytearray()
        with suppress(Broken):
            while data := self.read():
                rest += data
        return rest

    def half_close(self):
        self.socket.shutdown(socket.SHUT_WR)

    def close(self):
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)  # also wakes a thread that is reading
        self.socket.close()

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()


class Http1Stream(Stream):
    def __init__(self, connection):
        super().__init__(connection)
        self.asked_for_head = False
        self.sending_chunks = False
        self.incoming = None

    def read_head(self):
        line = self.connection.read_line()
        if match := re.fullmatch(r"(HTTP/1\.[01]) (\d{3}) (.*)", line):
            self.version, self.status, self.reason = match[1], int(match[2]), match[3]
        else:
            self.method, self.target, self.version = line.split(" ")
        self.headers = self.connection.read_fields()
        self.incoming = self._body()

    def read_piece(self):
        return next(self.incoming, b"")

    def _body(self):
        if self.asked_for_head or self.status in (101, 204, 304):
            return
        if "transfer-encoding" in self.headers:
            assert self.headers["transfer-encoding"] == "chunked" and "content-length" not in self.headers
            while size := int(self.connection.read_line(), 16):
                yield from self._counted(size)
                assert self.connection.read_line() == ""
            self.trailers = self.connection.read_fields()
        elif "content-length" in self.headers:
            yield from self._counted(int(self.headers["content-length"]))
        elif self.status:
            yield from iter(self.connection.read, b"")

    def _counted(self, size):
        while size:
            piece = self.connection.read_some(size)
            size -= len(piece)
            yield piece

    def _send_head(self, line, headers, end):
        headers = Headers(headers)
        self.sending_chunks = not end and "content-length" not in headers
        if self.sending_chunks:
            headers.append(("transfer-encoding", "chunked"))
        self.connection.write(f"{line}\r\n".encode("latin-1") + field_lines(headers))

    def send_request_head(self, method, target, headers, end):
        self.asked_for_head = method == "HEAD"
        self._send_head(f"{method} {target} HTTP/1.1", headers, end)

    def start(self, status, headers=(), end=False):
        self._send_head(f"HTTP/1.1 {status} {responses.get(status, 'Other')}", headers, end or status < 200)

    def send(self, data):
        if data:
            self.connection.write(b"%x\r\n%b\r\n" % (len(data), data) if self.sending_chunks else data)

    def end(self, trailers=()):
        if self.sending_chunks:
            self.connection.write(b"0\r\n" + field_lines(trailers))

    def abort(self):
        self.connection.reset()

    def wait_closed(self):
        return self.connection.wait_closed()
