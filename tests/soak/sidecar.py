"""A proxy under test: its file, its process, and what the process holds."""
import asyncio
import json
import os
import re
import signal
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from plan import ATTEMPTS, BACKOFF, FAILING_OVER, REPLAY_BODY, ROUTES, SPARE, SPARES_SECRET, TIMEOUT, Route

Settings = dict[str, object]

WORKERS = 2
CONNECTION_LIMITS = ("off", 3, 8)
SPARE_PIPE_ENDS = 4 * WORKERS  # each keeps two pipes for the next large body


@dataclass(frozen=True)
class Plant:
    """Settings that the ledger is not told about."""

    retry: Settings = field(default_factory=dict)
    retry_before_spare: Settings = field(default_factory=dict)
    spare: Settings = field(default_factory=dict)
    switched_off: tuple[str, ...] = ()  # keys of retry_config


def settings(urls: dict[str, str], certificate: str, egress: str, plant: Plant) -> Settings:
    def upstream(*names: str) -> Settings:
        url = [urls[name] for name in names]
        return (
            {"url": url, "tls": {"ca_file": certificate}}
            if "tls" in names[0]
            else {"url": url, "http2": names[0] == "h2"}
        )

    spare: Settings = {"url": urls[SPARE], "headers": {"X-Auth-Token": SPARES_SECRET}, **plant.spare}

    def policy(route: Route) -> object:
        planted = plant.retry_before_spare if route.name in FAILING_OVER else {}
        keys = route.policy | planted | dict.fromkeys(plant.switched_off, False)
        return json.loads(json.dumps(keys).replace(json.dumps(SPARE), json.dumps(spare)))

    routes: list[Settings] = [
        {
            "name": route.name,
            "match": {"prefix": f"/{route.name}"},
            "upstream": upstream(*route.upstreams) | ({"proxy": egress} if route.is_behind_egress else {}),
            "retry_config": policy(route),
            "circuit_breaker": route.breaker,
        }
        for route in ROUTES.values()
    ]
    return {
        "listen": "127.0.0.1:0",
        "workers": WORKERS,
        "log": {"format": "json"},
        "retry_config": {
            "attempts": ATTEMPTS,
            "backoff": "fixed",
            "initial_delay": f"{BACKOFF}s",
            **plant.retry,
        },
        "timeouts": {"attempt": f"{TIMEOUT}s", "idle": f"{4 * TIMEOUT}s"},
        "limits": {"replay_body": REPLAY_BODY, "replay_memory": "512KiB"},
        "routes": [*routes, {"name": "next", "match": {"prefix": "/continue"}, "upstream": spare}],
    }


@dataclass(frozen=True)
class Holdings:
    descriptors: int  # other than pipes
    pipe_ends: int
    temporary_files: int
    memory_kib: int

    def are_back_to(self, level: "Holdings") -> bool:
        few_pipes = self.pipe_ends <= level.pipe_ends + SPARE_PIPE_ENDS
        return self.descriptors <= level.descriptors and few_pipes and self.temporary_files == 0


class Sidecar:
    def __init__(self, binary: str, folder: Path, config: Settings) -> None:
        self.config, self.reloads = config, 0
        self.file, self.log, self.spill = folder / "config.yaml", folder / "stderr", folder / "spill"
        self.spill.mkdir(parents=True)
        self.file.write_text(json.dumps(config))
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

    async def port(self) -> int:
        while not (match := re.search(r'listening on [\d.]+:(\d+)"', self.log.read_text())):
            if self.process.poll() is not None:
                raise RuntimeError(f"the proxy did not start:\n{self.log.read_text()}")
            await asyncio.sleep(0.01)
        return int(match[1])

    def reload(self) -> None:
        """Every fifth file is broken. The others keep or replace the pools, and move their limit."""
        self.reloads += 1
        change = {
            "idle_timeout": f"{4_000 + self.reloads // 2}ms",
            "max_connections": CONNECTION_LIMITS[self.reloads % len(CONNECTION_LIMITS)],
        }
        config = json.loads(json.dumps(self.config))
        for route in config["routes"]:
            route["upstream"] |= change
        text = json.dumps(config)
        draft = self.file.with_name("draft")
        draft.write_text(text[:-1] if self.reloads % 5 == 0 else text)
        draft.rename(self.file)
        self.process.send_signal(signal.SIGHUP)

    def holdings(self) -> Holdings:
        process = Path(f"/proc/{self.process.pid}")
        files = [os.path.realpath(link) for link in (process / "fd").iterdir()]
        temporary = sum(file.startswith(str(self.spill)) for file in files) + len(list(self.spill.iterdir()))
        resident_pages = int((process / "statm").read_text().split()[1])
        pipe_ends = sum("pipe:" in file for file in files)
        return Holdings(
            len(files) - pipe_ends, pipe_ends, temporary, resident_pages * os.sysconf("SC_PAGESIZE") // 1024
        )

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
