"""A scripted upstream that records what it saw.

A script is a list of steps: request n is handed to step n, and the last step takes all the rest. A step is a
function of the request's Stream, or a status as short for reply(status).
"""
import itertools
import socket
import threading
import time
from contextlib import suppress

from support.http1 import Http1Connection
from support.http2 import Http2Connection
from support.stream import Broken
from support.waiting import PATIENCE, eventually


def reply(status=200, body=None, headers=(), after=0):
    def step(call):
        call.whole()
        time.sleep(after)
        call.respond(status, b"status %d" % status if body is None else body, headers)

    return step


def hint(value, status=503):
    return reply(status, headers={"Retry-After": value})


def raw(data, close=True):
    def step(call):
        call.whole().connection.write(data)
        if close:
            call.connection.close()

    return step


def echo(call):
    call.respond(200, call.whole().body)


def hang_up(call):
    call.whole().connection.close()


def reset(call):
    call.whole().abort()


def stall(call):
    call.whole().wait_closed()
    call.cancelled = True


def by_path(steps):
    return lambda call: perform(steps[call.target], call)


def perform(step, call):
    (reply(step) if isinstance(step, int) else step)(call)


class Gate(threading.Event):
    """Holds up a step until the test calls set()."""

    def passed(self):
        assert self.wait(PATIENCE), "the gate was never opened"

    def then(self, step):
        def gated(call):
            self.passed()
            perform(step, call)

        return gated


def bound_socket(host="127.0.0.1", port=0):
    sock = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    sock.bind((host, port))
    return sock


class Upstream:
    def __init__(
        self, *steps, http2=False, tls=None, unix=None, host="127.0.0.1", port=0, up=True, max_streams=1000
    ):
        self.http2, self.tls, self.unix, self.host, self.max_streams = http2, tls, unix, host, max_streams
        self.calls, self.connections, self.failed_handshakes, self.errors = [], [], [], []
        self.lock = threading.Lock()
        self.listener = None
        # A test may hold up a new connection here. They are numbered from 0, in the order of their arrival.
        self.before_greeting = lambda number: None
        self.numbers = itertools.count()
        self.play(*steps)
        # Bound but not listening: it refuses connections, and keeps the port from other tests while down.
        self.reservation = bound_socket(host, port)
        self.port = self.reservation.getsockname()[1]
        self.authority = f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"
        self.url = f"unix:{unix}" if unix else f"{'https' if tls else 'http'}://{self.authority}"
        if tls:
            tls.set_alpn_protocols(["h2" if http2 else "http/1.1"])
        if up:
            self.start()

    def play(self, *steps):
        """Replaces the script."""
        with self.lock:
            self.steps = list(steps or [200])

    def wait_for_calls(self, count):
        eventually(lambda: len(self.calls) >= count, f"request {count} at the upstream")
        return self.calls[count - 1]

    @property
    def targets(self):
        return [call.target for call in self.calls]

    @property
    def gaps(self):
        """Seconds from each request's arrival to the next one's."""
        return [later.arrived - earlier.arrived for earlier, later in zip(self.calls, self.calls[1:])]

    def start(self):
        if self.unix:
            self.listener = socket.socket(socket.AF_UNIX)
            self.listener.bind(str(self.unix))
        else:
            self.listener = bound_socket(self.host, self.port)
        self.listener.listen(1024)
        self._spawn(self._accept, self.listener)

    def stop(self):
        if self.listener:
            self.listener.shutdown(socket.SHUT_RDWR)
            self.listener.close()
            self.listener = None
        self.close_connections()

    def close_connections(self):
        for connection in list(self.connections):
            connection.close()

    def finish(self):
        errors = list(self.errors)
        self.stop()
        self.reservation.close()
        if errors:
            raise errors[0]

    def _spawn(self, function, *arguments):
        def run():
            try:
                with suppress(Broken, OSError):
                    function(*arguments)
            except Exception as error:
                self.errors.append(error)

        threading.Thread(target=run, daemon=True).start()

    def _accept(self, listener):
        while True:
            self._spawn(self._serve, listener.accept()[0], next(self.numbers))

    def _serve(self, sock, number):
        self.before_greeting(number)
        if not self.unix:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.tls:
            try:
                sock = self.tls.wrap_socket(sock, server_side=True)
            except OSError as error:
                return self.failed_handshakes.append(error)
        if self.http2:
            connection = Http2Connection(sock, lambda call: self._spawn(self._handle, call), self.max_streams)
        else:
            connection = Http1Connection(sock)
        if self.tls:
            connection.server_name = getattr(sock, "asked_name", None)
            connection.certificate, connection.resumed = sock.getpeercert(), sock.session_reused
        self.connections.append(connection)
        (self._serve_http2 if self.http2 else self._serve_http1)(connection)

    def _serve_http1(self, connection):
        try:
            while True:
                self._handle(connection.new_stream()).whole()
        finally:
            connection.close()
            connection.closed = True

    def _serve_http2(self, connection):
        connection.run()
        if connection.violation:
            raise connection.violation

    def _handle(self, call):
        call.head()
        with self.lock:
            call.arrived, call.cancelled = time.monotonic(), False
            self.calls.append(call)
            step = self.steps.pop(0) if len(self.steps) > 1 else self.steps[0]
        perform(step, call)
        return call
