"""Times whole calls of modelc's artifacts beside ONNX Runtime. docs/benchmarks.md gives the method."""

import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from bench import report
from bench.engines import Engine, Workspace, check, reference
from bench.models import MODELS, Arrays

WARM_UP_CALLS = 2  # wake the engine's threads and bring its weights back into the CPU's caches
TURN_CALLS, TURN_SECONDS = 3, 0.25  # a turn has at least this many timed calls, and lasts at least this long
IDLE_SECONDS = 0.02  # two ticks of the slowest Linux timer, which is when other threads' CPU time is counted


def wait_until_idle() -> None:
    """Returns once no thread of this process is spinning."""
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        before = time.process_time()
        time.sleep(IDLE_SECONDS)
        if time.process_time() - before < IDLE_SECONDS / 20:
            return
    raise RuntimeError("an engine's threads never went to sleep, and would slow the other engine down")


def turn(engine: Engine, inputs: Arrays) -> list[float]:
    """Returns the milliseconds of consecutive calls, made while the other engine is asleep."""
    wait_until_idle()
    for _ in range(WARM_UP_CALLS):
        engine(inputs)
    times: list[float] = []
    while len(times) < TURN_CALLS or sum(times) < TURN_SECONDS * 1e3:
        start = time.perf_counter()
        engine(inputs)
        times.append((time.perf_counter() - start) * 1e3)
    return times


def compare(ours: Engine, theirs: Engine, inputs: Arrays, rounds: int) -> tuple[list[float], list[float]]:
    """Returns each engine's median in each round. They take turns at going first."""
    engines = (ours, theirs)
    medians: tuple[list[float], list[float]] = ([], [])
    for number in range(rounds):
        for side in (number % 2, 1 - number % 2):
            medians[side].append(statistics.median(turn(engines[side], inputs)))
    return medians


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    files = report.files(args)
    with tempfile.TemporaryDirectory() as scratch:
        spaces = {name: Workspace(Path(scratch, name), MODELS[name].flags) for name in files}
        for name, path in files.items():
            spaces[name].build(path)
        os.sync()  # or the kernel writes the weights back during the first rounds
        for threads in args.threads:
            columns = ["Model", "modelc (ms)", "ONNX Runtime (ms)", "Ratio", "Range over rounds", "Relative error"]
            report.table(f"Latency with {threads} thread{'s' * (threads != 1)}", columns)
            ratios = []
            for name, path in files.items():
                inputs = MODELS[name].inputs(np.random.default_rng(1))
                artifact, session = spaces[name].load(threads), reference(path, threads)
                error = check(artifact(inputs), session(inputs))
                rounds = compare(artifact, session, inputs, args.rounds)
                ours, theirs = map(statistics.median, rounds)
                each = [b / a for a, b in zip(*rounds, strict=True)]
                ratios.append(theirs / ours)
                spread = f"{min(each):.2f} to {max(each):.2f}"
                report.row([name, f"{ours:.2f}", f"{theirs:.2f}", f"{ratios[-1]:.2f}", spread, f"{error:.1e}"])
            report.row(["Geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}", "", ""])


if __name__ == "__main__":
    main()
