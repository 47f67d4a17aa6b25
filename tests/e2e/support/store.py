"""A real Valkey or Redis server, for a fleet."""
import os
import shutil
import signal
import socket
import subprocess
from urllib.parse import quote

from support.waiting import PATIENCE, eventually


class StoreError(Exception):
    """An error reply."""


def _server_program():
    path = os.environ["PATH"] + ":/usr/sbin"
    found = shutil.which("valkey-server", path=path) or shutil.which("redis-server", path=path)
    assert found, "neither valkey-server nor redis-server is installed; ./dev test installs one"
    return found


def _encode(*words):
    parts = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%s\r\n" % (len(part), part) for part in parts)


def read_value(file):
    """One reply or command of the store's protocol."""
    line = file.readline()
    if not line:
        raise ConnectionResetError
    kind, rest = line[:1], line[1:-2]
    if kind == b"-":
        raise StoreError(rest.decode())
    if kind == b"+":
        return rest
    if kind == b":":
        return int(rest)
    if int(rest) < 0:
        return None
    return file.read(int(rest) + 2)[:-2] if kind == b"$" else [read_value(file) for _ in range(int(rest))]


class Store:
    """Serves on a loopback port that stays reserved while it is stopped, and keeps nothing on disk.

    A `user` may run only the commands that a fleet needs, on a fleet's keys. With an `identity`, `url` is for
    TLS; call() always has a Unix socket of its own.
    """

    RIGHTS = ["~retry-proxy:*", "+select", "+time", "+multi", "+exec", "+hset", "+pexpire", "+hvals"]

    def __init__(self, folder, password=None, user=None, identity=None, clients_from=None, up=True):
        self.folder, self.password, self.process = folder, password, None
        self.reservation = socket.socket()
        self.reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.reservation.bind(("127.0.0.1", 0))
        self.port = self.reservation.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        credentials = f"{quote(user or '', safe='')}:{quote(password, safe='')}@" if password else ""
        self.url = f"{'rediss' if identity else 'redis'}://{credentials}{self.address}"
        self.options = ["--bind", "127.0.0.1", "--port", 0 if identity else self.port, "--save", "",
                        "--unixsocket", "store.sock", "--logfile", "store.log"]
        if password:
            self.options += ["--requirepass", "not " + password if user else password]
            self.password = self.options[-1]
        if user:
            self.options += ["--user", user, "on", ">" + password, *self.RIGHTS]
        if identity:
            self.options += ["--tls-port", self.port, "--tls-cert-file", identity.cert_file,
                             "--tls-key-file", identity.key_file]
            self.options += (["--tls-ca-cert-file", clients_from.file] if clients_from
                             else ["--tls-auth-clients", "no"])
        if up:
            self.start()

    def start(self):
        self.process = subprocess.Popen([_server_program(), *map(str, self.options)], cwd=self.folder)
        eventually(self._answers, "the store to answer")

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "store.log").read_text()
        try:
            return self.call("PING") == b"PONG"
        except (ConnectionError, FileNotFoundError):
            return False

    def call(self, *words, database=0):
        """Runs one command with every right, and returns its reply."""
        commands = [("AUTH", self.password)] if self.password else []
        commands += [("SELECT", database)] if database else []
        with socket.socket(socket.AF_UNIX) as sock:
            sock.settimeout(PATIENCE)
            sock.connect(str(self.folder / "store.sock"))
            sock.sendall(b"".join(_encode(*command) for command in [*commands, words]))
            with sock.makefile("rb") as file:
                return [read_value(file) for _ in range(len(commands) + 1)][-1]

    def info(self, section="stats"):
        """Such as total_commands_processed and total_net_input_bytes, as text."""
        lines = self.call("INFO", section).decode().splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def stop(self):
        """It dies at once, and loses all that it held."""
        if self.process:
            self.process.kill()
            self.process.wait(PATIENCE)

    def restart(self):
        self.stop()
        self.start()

    def hang(self):
        """Its connections stay open, and new ones are still accepted."""
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def finish(self):
        self.stop()
        self.reservation.close()
