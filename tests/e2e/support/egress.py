"""Egress proxies on loopback, real and scripted. They alone know NAME, and reach nothing but loopback."""
import os
import socket
import subprocess
from contextlib import suppress
from urllib.parse import quote

from support.programs import accepts, program, run
from support.proxy import open_socket
from support.upstream import bound_socket
from support.waiting import PATIENCE, eventually, in_background

NAME = "upstream.test"
FORBIDDEN_NAME = "forbidden.test"
USER, PASSWORD = "alice", "s3cret-word"


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


def tunnel_to(server):
    """The step that makes a scripted Upstream open a tunnel to the server, whichever was asked for."""

    def step(call):
        with open_socket(server.authority) as far:
            call.connection.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            in_background(_copy, call.connection.socket, far)
            _copy(far, call.connection.socket)
        call.connection.close()

    return step


class EgressProxy:
    def __init__(self, folder):
        self.folder = folder
        self.reservation = bound_socket()
        self.port = self.reservation.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.url = self.url_with(PASSWORD)

    def url_with(self, password):
        return f"http://{USER}:{quote(password, safe='')}@{self.address}"

    def _start(self, *command, env=()):
        with open(self.folder / "output", "wb") as output:
            self.process = subprocess.Popen(
                command, cwd=self.folder, stdout=output, stderr=output, env={**os.environ, **dict(env)}
            )
        eventually(self._accepts, f"{command[0]} to listen")

    def _accepts(self):
        assert self.process.poll() is None, (self.folder / "output").read_text()
        return accepts(self.address)

    def finish(self):
        self.process.terminate()
        self.process.wait(PATIENCE)
        self.reservation.close()


class Squid(EgressProxy):
    def __init__(self, folder):
        super().__init__(folder)
        # Started as root, it becomes another user.
        folder.chmod(0o755)
        digest = run("openssl", "passwd", "-apr1", PASSWORD).stdout
        files = {
            "hosts": f"127.0.0.1 {NAME} {FORBIDDEN_NAME}\n",
            "users": f"{USER}:{digest}",
            "squid.conf": f"""
                http_port {self.address}
                visible_hostname squid.test
                hosts_file {folder}/hosts
                dns_nameservers 127.0.0.1
                udp_incoming_address 127.0.0.1
                auth_param basic program /usr/lib/squid/basic_ncsa_auth {folder}/users
                auth_param basic children 1 startup=1
                acl known proxy_auth REQUIRED
                acl wanted dstdomain -n {NAME} 127.0.0.1
                http_access deny !wanted
                http_access allow known
                access_log none
                cache_log /dev/null
                pid_filename none
                netdb_filename none
                pinger_enable off
                cache_mem 1 MB
                max_filedescriptors 1024
                shutdown_lifetime 0 seconds
            """,
        }
        for name, text in files.items():
            (folder / name).write_text(text)
            (folder / name).chmod(0o644)
        # The name keeps its shared memory apart from that of any other Squid.
        self._start(program("squid"), "-N", "-d1", "-n", f"test{self.port}", "-f", folder / "squid.conf")


class Tinyproxy(EgressProxy):
    def __init__(self, folder, resolver):
        super().__init__(folder)
        resolver.point(NAME, "127.0.0.1")
        (folder / "filter").write_text(FORBIDDEN_NAME + "\n")
        lines = ["Listen 127.0.0.1", f"Port {self.port}", f"BasicAuth {USER} {PASSWORD}", 'Filter "filter"']
        (folder / "tinyproxy.conf").write_text("\n".join([*lines, "LogLevel Error", ""]))
        self._start(program("tinyproxy"), "-d", "-c", "tinyproxy.conf", env=resolver.env)
