"""The Node programs that the end-to-end tests use too, spoken to line by line."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from processes import CORES, BenchError

E2E = Path(__file__).resolve().parents[1] / "e2e"
# In a run of a few hundred calls the optimising compilers cost more than they save, and on other threads.
THRIFTY = ["--no-opt", "--no-wasm-tier-up", "--no-wasm-dynamic-tiering", "--single-threaded"]


class NodeProgram:
    def __init__(self, script: str, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self.script, self.input, self.output = script, process.stdin, process.stdout

    async def line(self) -> str:
        if not (line := await self.output.readline()):
            raise BenchError(f"{self.script} ended early")
        return line.decode().strip()

    def end_input(self, text: str = "") -> None:
        self.input.write(text.encode())
        self.input.close()


@asynccontextmanager
async def node_program(script: str, *arguments: object, is_busy: bool) -> AsyncIterator[NodeProgram]:
    if not (E2E / "node_modules" / "express-rate-limit").is_dir():
        raise BenchError(f"run `npm ci` in {E2E}")
    os.sched_setaffinity(0, CORES)  # the child inherits it
    # Nothing of the caller's may lead the SDK to a real account.
    process = await asyncio.create_subprocess_exec(
        "node", *([] if is_busy else THRIFTY), E2E / script, *map(str, arguments),
        env={"PATH": os.environ["PATH"]},
        stdin=asyncio.subprocess.PIPE, stdout=asyncio.subprocess.PIPE, limit=1 << 28)
    try:
        yield NodeProgram(script, process)
        await process.wait()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
