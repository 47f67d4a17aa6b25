"""One request and its response, seen from either end, in either protocol."""
import json
import random

KIB = 1 << 10
MIB = 1 << 20


def payload(size, seed=0):
    """Bytes in which any shift, gap or repeat shows."""
    return random.Random(seed).randbytes(size)


class Broken(Exception):
    """The peer closed or reset the stream before the end of its message."""


class Headers(list):
    """(name, value) pairs in order. headers[name] ignores case and insists on there being one such line."""

    def __init__(self, pairs=()):
        pairs = pairs.items() if isinstance(pairs, dict) else pairs
        super().__init__((name, str(value)) for name, value in pairs)

    def all(self, name):
        return [value for key, value in self if key.lower() == name.lower()]

    def get(self, name):
        return self[name] if name in self else None

    def without(self, name):
        return [(key, value) for key, value in self if key.lower() != name.lower()]

    def __contains__(self, name):
        return bool(self.all(name))

    def __getitem__(self, name):
        values = self.all(name)
        assert len(values) == 1, f"expected one {name} in {list(self)}"
        return values[0]


class Stream:
    """The attributes describe the peer's message, as far as it has been read.

    A protocol supplies read_head, read_piece, send_request_head, start, send, end, abort and wait_closed.
    """

    def __init__(self, connection):
        self.connection = connection
        self.version = self.method = self.target = self.status = self.headers = None
        self.interim = []
        self.body = bytearray()
        self.trailers = Headers()
        self.complete = False

    def __repr__(self):
        return f"<{self.status or self.method} {self.target or ''} {self.headers} {bytes(self.body[:200])}>"

    def head(self):
        """Reads up to the final head, noting any 1xx on the way."""
        while self.headers is None:
            self.read_head()
            if self.status is not None and self.status < 200 and self.status != 101:
                self.interim.append((self.status, self.headers))
                self.headers = None
        return self

    def pieces(self):
        """Yields the rest of the body without keeping it."""
        self.head()
        while not self.complete:
            if piece := self.read_piece():
                yield piece
            else:
                self.complete = True

    def read_up_to(self, size):
        """Reads until the body holds at least that many bytes, and returns it."""
        pieces = self.pieces()
        while len(self.body) < size:
            self.body += next(pieces)
        return self.body

    def whole(self):
        for piece in self.pieces():
            self.body += piece
        return self

    def until_broken(self):
        """Reads a message that must not come to a proper end."""
        try:
            self.whole()
        except Broken:
            return self
        raise AssertionError(f"ended as if whole: {self}")

    def respond(self, status, body=b"", headers=()):
        if status in (204, 304):
            return self.start(status, headers, end=True)
        bodiless = not body or self.method == "HEAD"
        self.start(status, Headers(headers) + [("content-length", len(body))], end=bodiless)
        if not bodiless:
            self.send(body)
            self.end()

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def verdict(self):
        """A response's status, X-Retry-Attempts and X-Retry-Stop."""
        return self.status, int(self.headers["x-retry-attempts"]), self.headers.get("x-retry-stop")


class Connection:
    """What a client can do in either protocol. A protocol supplies new_stream and close."""

    authority = "proxy.test"

    def open(self, method, target="/", headers=(), end=False):
        """Sends a head. Unless it gives a length or ends the request, a body of unknown length follows."""
        headers = Headers(headers)
        if "host" not in headers:
            headers.insert(0, ("host", self.authority))
        stream = self.new_stream()
        stream.send_request_head(method, target, headers, end)
        return stream

    def send(self, method="GET", target="/", headers=(), body=None, chunked=False, trailers=()):
        """Sends a whole request and leaves the response unread."""
        if body is None:
            return self.open(method, target, headers, end=True)
        length = [] if chunked or trailers else [("content-length", len(body))]
        stream = self.open(method, target, Headers(headers) + length)
        stream.send(body)
        stream.end(trailers)
        return stream

    def request(self, *arguments, **options):
        return self.send(*arguments, **options).whole()

    def get(self, target="/", headers=()):
        return self.request("GET", target, headers)
