"""The fleet's store: a real Redis or Valkey server that keeps nothing on disk."""
from __future__ import annotations

import shutil
import signal
import subprocess
from pathlib import Path

from server import bound_socket


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.reservation = bound_socket(0)  # keeps the port while the server is down
        self.port = self.reservation.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}"
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        program = shutil.which("valkey-server") or "redis-server"
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen([program, *options], cwd=self.folder, stdout=subprocess.DEVNULL)

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def freeze(self, is_frozen: bool) -> None:
        """While it is frozen its connections stay open, and new ones are still accepted."""
        if self.process:
            self.process.send_signal(signal.SIGSTOP if is_frozen else signal.SIGCONT)
