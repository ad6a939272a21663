"""Builds a model with the modelc in bin/, and runs it with its generated loader and with ONNX Runtime."""

import importlib.util
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime

from bench import ROOT
from bench.models import Arrays

MODELC = ROOT / "bin" / "modelc"
NAME = "net"  # of every artifact
TOLERANCE = 1e-4  # relative L2 error

Engine = Callable[[Arrays], Arrays]

onnxruntime.disable_telemetry_events()

# Linux starts a child's peak RSS at its parent's, so a small process stands between this one and modelc.
MEASURE = """
import resource, subprocess, sys, time
def bytes_read():  # counts the children that have ended
    return int(open("/proc/self/io").readline().removeprefix("rchar:"))
before, start = bytes_read(), time.perf_counter()
status = subprocess.call(sys.argv[1:])
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024, bytes_read() - before)
sys.exit(status)
"""


@dataclass(frozen=True)
class Build:
    """What `modelc build --json` reported, and what the operating system measured."""

    partitions: int
    unique: int
    compiled: int
    cached: int
    packed_bytes: int
    peak_heap_bytes: int
    read_bytes: int  # by modelc and the processes that it started
    peak_rss_bytes: int  # of modelc or of any one process that it started
    seconds: float  # from the start of the process to its exit


def median(builds: Iterable[Build]) -> Build:
    """Returns the build that took the median time."""
    ordered = sorted(builds, key=lambda build: build.seconds)
    return ordered[len(ordered) // 2]


@dataclass(frozen=True)
class Workspace:
    """A folder with its own cache and one artifact."""

    folder: Path
    flags: Sequence[str] = ()

    @property
    def library(self) -> Path:
        return self.folder / "out" / f"lib{NAME}.so"

    def build(self, model: Path) -> Build:
        report, measured = self._modelc("build", model, "-o", self.library.parent, "--name", NAME)
        fields, (seconds, rss, read) = json.loads(report), measured.split()
        keys = ("partitions", "unique", "compiled", "cached", "packed_bytes", "peak_heap_bytes")
        counts = {key: fields[key] for key in keys}
        return Build(**counts, read_bytes=int(read), peak_rss_bytes=int(rss), seconds=float(seconds))

    def partition_ops(self, model: Path) -> list[list[str]]:
        """Returns the ops of each partition of model."""
        report, _ = self._modelc("plan", model)
        return [partition["ops"] for partition in json.loads(report)["partitions"]]

    def load(self, threads: int) -> Engine:
        """Opens the artifact through its generated Python loader."""
        spec = importlib.util.spec_from_file_location(NAME, self.library.with_name(f"{NAME}.py"))
        assert spec is not None
        assert spec.loader is not None
        loader = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(loader)
        engine: Engine = loader.Model(threads=threads).run
        return engine

    def _modelc(self, *args: str | Path) -> tuple[str, str]:
        """Returns the command's JSON report, and the line that MEASURE printed."""
        done = subprocess.run(
            [sys.executable, "-IS", "-c", MEASURE, MODELC, *args, *self.flags, "--json"],
            env=os.environ | {"MODELC_CACHE_DIR": str(self.folder / "cache")},
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            raise RuntimeError(f"modelc {args[0]} {args[1]} failed:\n{done.stderr}{done.stdout}")
        report, _, measured = done.stdout.rstrip().rpartition("\n")
        return report, measured


def reference(model: Path, threads: int) -> Engine:
    """Opens model in ONNX Runtime, with all of its graph optimisations."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # errors only
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def check(got: Arrays, want: Arrays) -> float:
    """Returns the largest relative L2 error of any output. Raises if it is NaN or above TOLERANCE."""
    got_types, want_types = ({name: (a.dtype, a.shape) for name, a in arrays.items()} for arrays in (got, want))
    if got_types != want_types:
        raise AssertionError(f"the outputs are {got_types}, but ONNX Runtime's are {want_types}")
    worst = 0.0
    for name, array in want.items():
        exact = array.astype(np.float64)
        # np.linalg.norm would wake BLAS threads, which then spin during a benchmark.
        error = float(np.sqrt(np.square(got[name] - exact).sum() / np.square(exact).sum()))
        if not error <= TOLERANCE:
            raise AssertionError(f"output {name} differs from ONNX Runtime's: relative L2 error {error:.2e}")
        worst = max(worst, error)
    return worst
