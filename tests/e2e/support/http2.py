"""HTTP/2 for either end. A thread moves the bytes, so that each stream can be used as if it blocked."""
import select
import socket
import ssl
import struct
import threading
from collections import deque
from contextlib import contextmanager, suppress
from functools import partial

import h2.config
import h2.connection
import h2.events
import h2.exceptions
import h2.settings
from h2.errors import ErrorCodes
from hyperframe.frame import GoAwayFrame

from support.stream import MIB, Broken, Connection, Headers, Stream
from support.waiting import PATIENCE

WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class _Machine(h2.connection.H2Connection):
    goaway = None

    def __init__(self, client_side, max_streams):
        super().__init__(
            h2.config.H2Configuration(
                client_side,
                header_encoding="latin-1",
                validate_outbound_headers=False,
                normalize_outbound_headers=False,
                normalize_inbound_headers=False,
            )
        )
        self.local_settings = h2.settings.Settings(
            client_side,
            {
                h2.settings.SettingCodes.MAX_CONCURRENT_STREAMS: max_streams,
                h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: MIB,
            },
        )
        self.encoder.encode = partial(self.encoder.encode, huffman=False)  # hpack's Huffman is quadratic
        self.decoder.max_header_list_size = 16 * MIB
        self.initiate_connection()
        self.increment_flow_control_window(1 << 30)

    def _receive_goaway_frame(self, frame):
        # h2 would refuse all later frames, though streams below the GOAWAY's id may finish.
        self.goaway = frame
        return [], []


class Http2Connection(Connection):
    def __init__(self, sock, on_request=None, max_streams=1000):
        self.socket = sock
        self.scheme = "https" if isinstance(sock, ssl.SSLSocket) else "http"
        self.on_request = on_request
        self.machine = _Machine(on_request is None, max_streams)
        self.streams = {}
        self.outbox = bytearray(self.machine.data_to_send())
        self.changed = threading.Condition()
        self.closed = False
        self.violation = None
        sock.setblocking(False)
        # A server greets in run(), so that its peer cannot act on a connection that is not yet on record.
        if on_request is None:
            self._flush()

    def new_stream(self):
        return Http2Stream(self)

    def wait_for(self, condition):
        with self.changed:
            if not self.changed.wait_for(lambda: condition() or self.closed, PATIENCE):
                raise TimeoutError("nothing came on an HTTP/2 connection")
            assert self.violation is None, f"the peer broke HTTP/2: {self.violation!r}"

    def wait_closed(self):
        self.wait_for(lambda: False)

    def wait_for_goaway(self):
        self.wait_for(lambda: self.machine.goaway)
        return self.machine.goaway

    @contextmanager
    def sending(self):
        with self.changed:
            if self.closed:
                raise Broken("closed")
            try:
                yield self.machine
            except h2.exceptions.StreamClosedError as error:
                raise Broken(error) from error
            self._flush()

    def write(self, data):
        """Sends bytes that h2 would not."""
        with self.sending():
            self.outbox += data

    def go_away(self, last_stream_id):
        self.write(GoAwayFrame(last_stream_id=last_stream_id).serialize())

    def close(self):
        with self.changed:
            self.closed = True
            self.changed.notify_all()
            with suppress(OSError):
                self.socket.shutdown(2)

    def reset(self):
        with self.changed:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            # This wakes the thread, and sends nothing.
            self.socket.shutdown(socket.SHUT_RD)
            self.socket.close()
            self.closed = True

    def run(self):
        poller = select.poll()
        try:
            while not self.closed:
                poller.register(self.socket, select.POLLIN | (select.POLLOUT if self.outbox else 0))
                poller.poll(50)
                with self.changed:
                    self._receive()
                    self._flush()
                    self.changed.notify_all()
        except h2.exceptions.ProtocolError as error:
            self.violation = error
        except OSError:
            pass
        finally:
            self.close()
            self.socket.close()

    def _flush(self):
        self.outbox += self.machine.data_to_send()
        with suppress(OSError):  # if the socket is dead rather than full, reading finds out
            while self.outbox:
                del self.outbox[: self.socket.send(self.outbox)]

    def _receive(self):
        with suppress(*WOULD_BLOCK):
            while not self.closed and (data := self.socket.recv(1 << 18)):
                for event in self.machine.receive_data(data):
                    self._deliver(event)
            self.closed = True

    def _deliver(self, event):
        if isinstance(event, h2.events.RequestReceived):
            self.streams[event.stream_id] = Http2Stream(self, event.stream_id)
            self.on_request(self.streams[event.stream_id])
        if stream := self.streams.get(getattr(event, "stream_id", None)):
            if isinstance(event, h2.events.StreamReset):
                stream.reset_code = event.error_code
            elif not isinstance(event, (h2.events.WindowUpdated, h2.events.PriorityUpdated)):
                stream.events.append(event)


def _encoded(headers):
    return [(name.lower().encode("latin-1"), value.encode("latin-1")) for name, value in Headers(headers)]


class Http2Stream(Stream):
    def __init__(self, connection, stream_id=None):
        super().__init__(connection)
        self.id = stream_id
        self.events = deque()
        self.reset_code = None

    def _next_event(self):
        self.connection.wait_for(lambda: self.events or self.reset_code is not None)
        if not self.events:
            raise Broken(self.reset_code)
        return self.events.popleft()

    def read_head(self):
        fields = self._next_event().headers
        self.pseudo = {name: value for name, value in fields if name.startswith(":")}
        self.version = "HTTP/2"
        self.method, self.target = self.pseudo.get(":method"), self.pseudo.get(":path")
        self.status = int(self.pseudo[":status"]) if ":status" in self.pseudo else None
        self.headers = Headers((name, value) for name, value in fields if not name.startswith(":"))
        if ":authority" in self.pseudo and "host" not in self.headers:
            self.headers.append(("host", self.pseudo[":authority"]))

    def read_piece(self):
        while not isinstance(event := self._next_event(), h2.events.StreamEnded):
            if isinstance(event, h2.events.TrailersReceived):
                self.trailers = Headers(event.headers)
            elif event.data:
                with suppress(Broken, KeyError), self.connection.sending() as machine:
                    machine.increment_flow_control_window(event.flow_controlled_length, self.id)
                return event.data
        return b""

    def send_request_head(self, method, target, headers, end):
        pseudo = [
            (":method", method),
            (":scheme", self.connection.scheme),
            (":path", target),
            (":authority", headers["host"]),
        ]
        with self.connection.sending() as machine:
            self.id = machine.get_next_available_stream_id()
            self.connection.streams[self.id] = self
            machine.send_headers(self.id, _encoded(pseudo + headers.without("host")), end_stream=end)

    def start(self, status, headers=(), end=False):
        with self.connection.sending() as machine:
            machine.send_headers(self.id, _encoded([(":status", status)] + Headers(headers)), end_stream=end)

    def window(self):
        """How much the peer would accept now."""
        with self.connection.sending() as machine:
            return min(machine.local_flow_control_window(self.id), machine.max_outbound_frame_size)

    def send(self, data):
        rest = memoryview(data)
        while rest:
            with self.connection.sending() as machine:
                self.connection.wait_for(lambda: self.reset_code is not None or self.window() > 0)
                if self.reset_code is not None:
                    raise Broken(self.reset_code)
                size = self.window()
                machine.send_data(self.id, bytes(rest[:size]))
            rest = rest[size:]

    def end(self, trailers=()):
        with self.connection.sending() as machine:
            if self.reset_code is not None:
                return
            if trailers:
                machine.send_headers(self.id, _encoded(trailers), end_stream=True)
            else:
                machine.end_stream(self.id)

    def abort(self, code=ErrorCodes.INTERNAL_ERROR):
        with self.connection.sending() as machine:
            machine.reset_stream(self.id, code)

    def wait_closed(self):
        self.connection.wait_for(lambda: self.reset_code is not None)
