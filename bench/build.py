"""Times cold builds beside PyTorch's AOTInductor, and rebuilds. docs/benchmarks.md gives the method."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from bench import ROOT, report
from bench.engines import Build, Workspace
from bench.models import MODELS

PARTS = ("cold", "aoti", "rebuild")


def median(builds: Iterable[Build]) -> Build:
    """Returns the build that took the median time."""
    ordered = sorted(builds, key=lambda build: build.seconds)
    return ordered[len(ordered) // 2]


def cold_build(name: str, path: Path) -> Build:
    with tempfile.TemporaryDirectory() as scratch:
        os.sync()
        return Workspace(Path(scratch), MODELS[name].flags).build(path)


def aoti_seconds(*model: str) -> float:
    """Runs bench.aoti in a new process with an empty Inductor cache."""
    with tempfile.TemporaryDirectory() as cache:
        os.sync()
        command = [sys.executable, "-m", "bench.aoti", *model]
        printed = subprocess.check_output(command, cwd=ROOT, env=os.environ | {"TORCHINDUCTOR_CACHE_DIR": cache})
        return float(printed.splitlines()[-1])


def cold(files: dict[str, Path], repeats: int, aoti: bool) -> None:
    if aoti:
        aoti_seconds()  # precompiles PyTorch's C++ headers, which it keeps outside the cache
    columns = ["Model", "Partitions", "Unique", "Peak heap (MB)", "Peak RSS (MB)", "modelc (s)"]
    report.table("Cold build", columns + ["AOTInductor (s)", "Ratio"] * aoti)
    ratios = []
    for name, path in files.items():
        build = median(cold_build(name, path) for _ in range(repeats))
        heap, rss = round(build.peak_heap_bytes / 1e6), round(build.peak_rss_bytes / 1e6)
        cells = [name, build.partitions, build.unique, heap, rss, f"{build.seconds:.2f}"]
        if aoti:
            theirs = aoti_seconds(name)
            ratios.append(theirs / build.seconds)
            cells += [f"{theirs:.1f}", f"{ratios[-1]:.1f}"]
        report.row(cells)
    if aoti:
        report.row(["Geometric mean", *[""] * len(columns), f"{statistics.geometric_mean(ratios):.1f}"])


def rebuild(files: dict[str, Path], repeats: int) -> None:
    report.table("Rebuild with nothing changed", ["Model", "Compiled", "modelc (ms)"])
    for name, path in files.items():
        with tempfile.TemporaryDirectory() as scratch:
            space = Workspace(Path(scratch), MODELS[name].flags)
            space.build(path)
            os.sync()
            builds = [space.build(path) for _ in range(repeats)]
            report.row([name, max(build.compiled for build in builds), round(median(builds).seconds * 1e3)])


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="aoti includes cold")
    parser.add_argument("--repeats", type=int, default=5, help="of each modelc build")
    args = parser.parse_args()
    files = report.files(args)
    if "cold" in args.parts or "aoti" in args.parts:
        cold(files, args.repeats, "aoti" in args.parts)
    if "rebuild" in args.parts:
        rebuild(files, args.repeats)


if __name__ == "__main__":
    main()
