"""Child processes that end by a deadline, and whose output goes to a shared log."""

import asyncio
import contextlib
import os
import shlex
import signal
import time
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

START = time.monotonic()


def elapsed() -> float:
    return time.monotonic() - START


def say(text: str) -> None:
    print(f"[{elapsed():5.1f} s] {text}", flush=True)


class Child:
    """A running command. Deadlines are in the seconds of elapsed()."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.process = process
        self.lines: list[str] = []

    async def read(self, deadline: float, until: str | None = None) -> str | None:
        """Returns the rest of the next line that starts with until, or None once the output or the time ends."""
        assert self.process.stdout is not None
        try:
            async with asyncio.timeout(deadline - elapsed()):
                async for raw in self.process.stdout:
                    self.lines.append(line := raw.decode(errors="replace").rstrip())
                    if until is not None and line.startswith(until):
                        return line.removeprefix(until)
                if status := await self.process.wait():
                    self.lines.append(f"(exit status {status})")
        except TimeoutError:
            self.lines.append("(stopped at its time limit)")
        return None

    def tell(self) -> None:
        assert self.process.stdin is not None
        self.process.stdin.write(b"\n")

    def kill(self) -> None:
        """Ends the command and all that it started."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)


@contextlib.asynccontextmanager
async def spawn(name: str, command: Sequence[object], log: Path) -> AsyncIterator[Child]:
    """Runs a command for as long as the block lasts, and then appends its output to log in one piece."""
    words, pipe = list(map(str, command)), asyncio.subprocess.PIPE
    child = Child(
        await asyncio.create_subprocess_exec(
            *words, stdin=pipe, stdout=pipe, stderr=asyncio.subprocess.STDOUT, start_new_session=True, limit=1 << 26
        )
    )
    try:
        yield child
    finally:
        if child.process.returncode is None:
            child.process.terminate()  # modelc's own children are in other groups, so it must end them itself
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(child.process.wait(), 2)
        child.kill()
        with log.open("a") as file:
            print(f"==== {name}", shlex.join(words), *child.lines, "", sep="\n", file=file)
