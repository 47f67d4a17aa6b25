"""The program under test, as a running process."""
import json
import os
import re
import signal
import socket
import subprocess
from contextlib import closing
from pathlib import Path

import psutil

from support.http1 import Http1Connection
from support.http2 import Http2Connection
from support.waiting import PATIENCE, eventually, in_background

SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")


def sanitizer_options(*options):
    return {"ASAN_OPTIONS": ":".join(filter(None, [os.environ.get("ASAN_OPTIONS"), *options]))}


# For tests that measure memory: AddressSanitizer would hold on to what is freed.
NO_QUARANTINE = sanitizer_options("quarantine_size_mb=0", "thread_local_quarantine_size_kb=0")


def open_socket(address):
    if address.startswith("unix:"):
        sock = socket.socket(socket.AF_UNIX)
        sock.settimeout(PATIENCE)
        sock.connect(address.removeprefix("unix:"))
        return sock
    host, port = address.rsplit(":", 1)
    sock = socket.create_connection((host.strip("[]"), int(port)), PATIENCE)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


def _whole_lines(path):
    return path.read_text(errors="replace").split("\n")[:-1]


class Proxy:
    def __init__(self, command, folder, env=(), stdout=None, stderr=None):
        self.folder = folder
        self.spill_folder = folder / "spill"
        self.spill_folder.mkdir()
        self.config, self.config_file = None, None
        self.http2, self.authority = False, None  # how connect() speaks to it; a CA means TLS
        self.expected_status = 0
        self.clients = []
        with open(folder / "stdout", "wb") as out, open(folder / "stderr", "wb") as err:
            self.process = subprocess.Popen(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=stdout or out,
                stderr=stderr or err,
                env={**os.environ, "TMPDIR": str(self.spill_folder), **dict(env)},
            )

    def wait_until_listening(self):
        self.address = self.wait_for_log(r"listening on ([^\s\"]+)")[1]
        self.url = f"{'https' if self.authority else 'http'}://{self.address}"
        admin = re.search(r"admin on ([^\s\"]+)", self.diagnostics)
        self.admin_address = admin and admin[1]
        return self

    # Traffic

    def connect(self, http2=None, address=None, context=None, session=None):
        http2 = self.http2 if http2 is None else http2
        sock = open_socket(address or self.address)
        if self.authority:
            context = context or self.authority.client_context(["h2" if http2 else "http/1.1"])
            sock = context.wrap_socket(sock, server_hostname="proxy.test", session=session)
        connection = Http2Connection(sock) if http2 else Http1Connection(sock)
        if http2:
            in_background(connection.run)
        self.clients.append(connection)
        return connection

    def send(self, *arguments, **options):
        """Sends a request on a new connection, and leaves the response unread."""
        return self.connect().send(*arguments, **options)

    def request(self, *arguments, **options):
        with closing(self.connect()) as connection:
            return connection.request(*arguments, **options)

    def get(self, target="/", headers=()):
        return self.request("GET", target, headers)

    def send_raw(self, data):
        connection = self.connect(http2=False)
        connection.write(data)
        return connection.new_stream()

    def refuses_connections(self):
        try:
            open_socket(self.address).close()
        except ConnectionError:
            return True
        return False

    # What it reports

    @property
    def output(self):
        return _whole_lines(self.folder / "stdout")

    @property
    def diagnostics(self):
        return "\n".join(_whole_lines(self.folder / "stderr"))

    def wait_for_log(self, pattern, count=1):
        def found():
            running = self.process.poll() is None
            matches = list(re.finditer(pattern, self.diagnostics))
            assert running or len(matches) >= count, f"it exited:\n{self.diagnostics}"
            return len(matches) >= count and matches[count - 1]

        return eventually(found, f"{pattern!r} in the log")

    def access_lines(self, count=1):
        eventually(lambda: len(self.output) >= count, f"line {count} of the access log")
        return self.output

    def access_entry(self, number=1):
        return json.loads(self.access_lines(number)[number - 1])

    def waits_ms(self, number=1):
        """The waits between the attempts of a logged request."""
        return [attempt.get("wait_ms", 0) for attempt in self.access_entry(number)["attempts"][:-1]]

    def admin(self, target, method="GET"):
        with closing(Http1Connection(open_socket(self.admin_address))) as connection:
            return connection.request(method, target)

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        samples = re.findall(
            rf"^retry_proxy_{name}(\{{.*\}})? (\S+)$", self.admin("/metrics").body.decode(), re.M
        )
        return sum(
            float(value)
            for found, value in samples
            if all(f'{key}="{wanted}"' in found for key, wanted in labels.items())
        )

    def wait_for_metric(self, name, value, **labels):
        eventually(lambda: self.metric(name, **labels) == value, f"{name}{labels or ''} to be {value}")

    # The process

    def peak_memory(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024

    def spill_files(self):
        """The temporary files that it has open."""
        files = Path(f"/proc/{self.process.pid}/fd").iterdir()
        return [path for path in map(os.path.realpath, files) if path.startswith(str(self.spill_folder))]

    def children(self):
        return psutil.Process(self.process.pid).children()

    def signal(self, number):
        self.process.send_signal(number)

    def config_text(self, **changes):
        return json.dumps({**self.config, **changes}, indent=1)

    def reload(self, **changes):
        """Changes top-level keys of the file, and waits until they are in force."""
        done = self.diagnostics.count("configuration reloaded")
        draft = self.config_file.with_suffix(".new")
        draft.write_text(self.config_text(**changes))
        draft.rename(self.config_file)
        self.signal(signal.SIGHUP)
        self.wait_for_log("configuration reloaded", done + 1)

    def wait_for_exit(self):
        self.expected_status = self.process.wait(PATIENCE)
        return self.expected_status

    def finish(self):
        """Stops it, and fails if it crashed, hung or upset a sanitizer."""
        for client in self.clients:
            client.close()
        self.process.terminate()
        try:
            status = self.process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
            status = "none: it had to be killed"
        print("diagnostics:", self.diagnostics[-8000:], "output:", *self.output[-15:], sep="\n")
        assert not SANITIZER_REPORT.search(self.diagnostics), self.diagnostics
        assert status == self.expected_status, f"exit status {status}"
