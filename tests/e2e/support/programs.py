"""Other people's programs. A missing one fails its tests: nothing is skipped."""
import os
import shutil
import subprocess

import pytest

from support.proxy import open_socket
from support.upstream import bound_socket
from support.waiting import PATIENCE, eventually


def program(name):
    path = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")
    return path or pytest.fail(f"{name} is not installed; ./dev test installs it", pytrace=False)


def run(name, *arguments, status=0, timeout=6 * PATIENCE, **options):
    result = subprocess.run(
        [program(name), *map(str, arguments)], capture_output=True, text=True, timeout=timeout, **options
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def curl(*arguments):
    return run("curl", "--disable", "--silent", "--show-error", *arguments).stdout


def accepts(address):
    try:
        return open_socket(address).close() is None
    except ConnectionRefusedError:
        return False


class Nginx:
    """Serves the given `server` block's directives on a port that stays reserved while it is stopped."""

    def __init__(self, folder, directives, http=""):
        self.folder, self.process = folder, None
        self.reservation = bound_socket()
        self.address = "127.0.0.1:%d" % self.reservation.getsockname()[1]
        self.url = f"http://{self.address}"
        temporary = "".join(
            f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (folder / "nginx.conf").write_text(
            f"""
            daemon off; master_process off; pid nginx.pid; events {{}}
            http {{
              {temporary}
              log_format brief '$request_method $request_uri';
              access_log access.log brief;
              keepalive_requests 1000000;
              {http}
              server {{ listen {self.address}; {directives} }}
            }}"""
        )
        self.start()

    def start(self):
        self.process = subprocess.Popen(
            [program("nginx"), "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]
        )
        eventually(lambda: accepts(self.address), "nginx to listen")

    def stop(self):
        self.process.terminate()
        self.process.wait(PATIENCE)

    def requests(self):
        return (self.folder / "access.log").read_text().splitlines()

    def finish(self):
        self.stop()
        self.reservation.close()
