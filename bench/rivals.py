"""Times the other compilers, each compile in a new process."""

import functools
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench import ROOT

INDUCTOR = "AOTInductor"
PEERS = ("IREE", "TVM")
PEERS_PYTHON = ROOT / ".tools" / "peers" / "bin" / "python"


class Inductor:
    """AOTInductor, with a cache for each model under one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.cold = functools.cache(self._cold)
        self._compile(folder / "headers")  # precompiles PyTorch's C++ headers, which it keeps outside the cache

    def warm(self, name: str, edits: Sequence[str]) -> float:
        """Returns the seconds for a model with the given edits, when the cache holds all its earlier compiles."""
        self.cold(name)
        return self._compile(self.folder / name, name, *edits)

    def _cold(self, name: str) -> float:
        return self._compile(self.folder / name, name)

    @staticmethod
    def _compile(cache: Path, *args: str) -> float:
        os.sync()
        command = [sys.executable, "-m", "bench.aoti", *args]
        printed = subprocess.check_output(command, cwd=ROOT, env=os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(cache)})
        return float(printed.splitlines()[-1])


class PeerError(Exception):
    """A peer could not compile a model."""


def peer(name: str, model: Path, flags: Sequence[str], limit: float) -> float:
    """Returns the seconds that one of PEERS takes for a model. Raises TimeoutError if its process passes the limit."""
    os.sync()
    with (
        tempfile.TemporaryDirectory() as out,
        subprocess.Popen(
            [PEERS_PYTHON, "-m", "bench.peers", name, model, out, *flags],
            cwd=ROOT,
            env=os.environ | {"TMPDIR": out},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
        ) as process,
    ):
        try:
            printed, messages = process.communicate(timeout=limit)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"it was stopped after {limit:g} s") from None
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode != 0:
        raise PeerError(reason(messages) or f"it ended with status {process.returncode}")
    return float(printed.splitlines()[-1])


def reason(messages: str) -> str:
    """Returns the start of a compiler's first diagnostic, or else of the last Python exception."""
    exceptions = re.findall(r"(?m)^Traceback.*\n(?:\s.*\n)*(.*)", messages)
    lines: list[str] = re.findall(r"\berror: (.*)", messages)[:1] or exceptions
    return lines[-1][:200] if lines else ""
