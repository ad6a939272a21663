"""Times cold builds and rebuilds beside other compilers. docs/benchmarks.md gives the method."""

import os
import statistics
import tempfile
from pathlib import Path

from bench import rebuild, report, scaling
from bench.engines import Build, Workspace, median
from bench.models import MODELS, ensure
from bench.rivals import INDUCTOR, PEERS, Inductor

PARTS = ("cold", "rebuild", "scaling")
RIVALS = (INDUCTOR, *PEERS)


def cold_build(name: str, path: Path) -> Build:
    with tempfile.TemporaryDirectory() as scratch:
        os.sync()
        return Workspace(Path(scratch), MODELS[name].flags).build(path)


def cold(files: dict[str, Path], repeats: int, inductor: Inductor | None) -> None:
    columns = ["Model", "Partitions", "Unique", "Peak heap (MB)", "Peak RSS (MB)", "modelc (s)"]
    report.table("Cold build", columns + [f"{INDUCTOR} (s)", "Ratio"] * bool(inductor))
    ratios = []
    for name, path in files.items():
        build = median(cold_build(name, path) for _ in range(repeats))
        heap, rss = report.mb(build.peak_heap_bytes), report.mb(build.peak_rss_bytes)
        cells = [name, build.partitions, build.unique, heap, rss, f"{build.seconds:.2f}"]
        if inductor:
            theirs = inductor.cold(name)
            ratios.append(theirs / build.seconds)
            cells += [f"{theirs:.1f}", f"{ratios[-1]:.1f}"]
        report.row(cells)
    if inductor:
        report.row(["Geometric mean", *[""] * len(columns), f"{statistics.geometric_mean(ratios):.1f}"])


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--against", nargs="*", choices=RIVALS, default=RIVALS, help="with no name, modelc runs alone")
    parser.add_argument("--limit", type=float, default=60, help="seconds for each compile of IREE's or TVM's")
    parser.add_argument("--repeats", type=int, default=3, help="of each modelc build")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as caches:
        compared = INDUCTOR in args.against and {"cold", "rebuild"} & set(args.parts)
        inductor = Inductor(Path(caches)) if compared else None
        if "cold" in args.parts:
            cold(report.files(args), args.repeats, inductor)
        if "rebuild" in args.parts:
            files = {name: ensure(name, variant) for name, variant in rebuild.VARIANTS.items() if name in args.models}
            peers = [peer for peer in PEERS if peer in args.against]
            rebuild.run(files, args.repeats, rebuild.Comparison(inductor, peers, args.limit))
    if "scaling" in args.parts:
        scaling.run(args.repeats)


if __name__ == "__main__":
    main()
