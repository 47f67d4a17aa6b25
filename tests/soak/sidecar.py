"""A proxy under test: its file, its process, its control socket and its admin port."""
from __future__ import annotations

import asyncio
import json
import os
import re
import signal
import subprocess
from collections.abc import Callable
from pathlib import Path

from http1 import Http1Channel, Http1Wire
from routes import Settings


async def get(wire: Http1Wire, path: str) -> tuple[int, bytes]:
    channel = Http1Channel(wire)
    channel.send_head({":method": "GET", ":path": path}, end=True)
    return int((await channel.head())[":status"]), await channel.body()


class Sidecar:
    port: int
    admin_port: int

    def __init__(self, binary: str, folder: Path, config_after: Callable[[int], Settings]) -> None:
        """`config_after` takes the number of reloads so far."""
        self.binary, self.config_after, self.reloads = binary, config_after, 0
        self.folder, self.name = folder, folder.name
        self.file, self.log, self.spill = folder / "config.yaml", folder / "stderr", folder / "spill"
        self.spill.mkdir(parents=True)
        self.file.write_text(json.dumps(config_after(0)))
        # AddressSanitizer's default quarantine would look like a leak of 256 MiB.
        environment = {
            **os.environ,
            "TMPDIR": str(self.spill),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=4",
        }
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [binary, "run", "-c", self.file], stdout=subprocess.DEVNULL, stderr=log, env=environment
            )

    async def wait_until_listening(self) -> None:
        self.port, self.admin_port = await self._port("listening"), await self._port("admin")

    async def _port(self, word: str) -> int:
        while not (match := re.search(word + r' on [\d.]+:(\d+)"', self.log.read_text())):
            if self.process.poll() is not None:
                raise RuntimeError(f"the proxy did not start:\n{self.log.read_text()}")
            await asyncio.sleep(0.01)
        return int(match[1])

    def reload(self) -> None:
        """Every fifth file is broken."""
        self.reloads += 1
        text = json.dumps(self.config_after(self.reloads))
        draft = self.file.with_name("draft")
        draft.write_text(text[:-1] if self.reloads % 5 == 0 else text)
        draft.rename(self.file)
        self.process.send_signal(signal.SIGHUP)

    async def command(self, *words: str) -> None:
        arguments = [self.binary, *words, "--control", str(self.folder / "control")]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
            while process.poll() is None:
                await asyncio.sleep(0.01)
            output = process.communicate()[0]
        if process.returncode:
            raise RuntimeError(f"{' '.join(words)} ended with status {process.returncode}: {output!r}")

    async def admin(self, path: str) -> tuple[int, bytes]:
        wire = Http1Wire()
        await asyncio.get_running_loop().create_connection(lambda: wire, "127.0.0.1", self.admin_port)
        try:
            return await get(wire, path)
        finally:
            wire.close()

    def stop(self) -> str | None:
        """Returns what was wrong with its end, if anything."""
        self.process.terminate()
        try:
            self.process.wait(40)
        except subprocess.TimeoutExpired:
            self.process.kill()
        status, log = self.process.wait(), self.log.read_text(errors="replace")
        if status != 0 or re.search("Sanitizer|runtime error:", log):
            reports = "\n".join(line for line in log.splitlines() if not line.startswith("{"))
            return f"the proxy ended with status {status}\n{reports[:8000]}"
        return None
