"""HTTP/1.1 over a blocking socket: strict in what it reads, free in what it writes."""
import socket
import struct
from contextlib import suppress
from http.client import responses

from support.http1_reader import message_parts
from support.stream import Broken, Connection, Headers, Stream


def field_lines(headers):
    return "".join(f"{name}: {value}\r\n" for name, value in Headers(headers)).encode("latin-1") + b"\r\n"


class Http1Connection(Connection):
    def __init__(self, sock):
        self.socket = sock
        self.buffer = bytearray()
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

    def receive(self, most=1 << 20):
        try:
            return self.socket.recv(min(most, 1 << 18))
        except TimeoutError:
            raise
        except OSError as error:
            raise Broken(error) from error

    def read(self, most=1 << 20):
        """Returns b"" after the peer's FIN."""
        data = bytes(self.buffer[:most])
        del self.buffer[:most]
        return data or self.receive(most)

    def read_some(self, most):
        if data := self.read(most):
            return data
        raise Broken("closed")

    def read_exactly(self, size):
        data = bytearray()
        while len(data) < size:
            data += self.read_some(size - len(data))
        return data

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
        self.incoming = message_parts(self.connection.buffer, self.asked_for_head)
        words, self.headers = self._next_part(), Headers(self._next_part())
        if words[0].startswith("HTTP/"):
            self.version, self.status, self.reason = words[0], int(words[1]), words[2]
        else:
            self.method, self.target, self.version = words

    def read_piece(self):
        framed = "content-length" in self.headers or "transfer-encoding" in self.headers
        if isinstance(part := self._next_part(until_close=not framed), bytes):
            return part
        self.trailers = Headers(part)
        return b""

    def _next_part(self, until_close=False):
        while (part := next(self.incoming)) is None:
            if data := self.connection.receive():
                self.connection.buffer += data
            elif until_close:
                return []
            else:
                raise Broken("closed")
        return part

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
