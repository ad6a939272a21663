"""The tables and the verdict of bench.gpu."""

import math
from dataclasses import dataclass

from bench.gpu_jobs import OURS, Job, Result

# Relative L2 error against PyTorch in float32. PyTorch's own is 2e-3 in f16, and bf16 has three bits fewer.
LIMITS = {"f32": 1e-4, "f16": 0.01, "bf16": 0.05}
# By batch size, the least speed-ups over eager PyTorch and over the faster mode of torch.compile.
TARGETS = {1: (2.0, 1.0), 32: (0.0, 0.9)}

COLUMNS = (
    "Model | Error | PyTorch's error | modelc (ms) | Eager (ms) | torch.compile (ms) | With CUDA graphs (ms)"
    " | Over eager | Over torch.compile | Verdict"
)


@dataclass(frozen=True)
class Check:
    """How one command ended."""

    name: str
    ok: bool
    seconds: float
    summary: str


def number(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


def row(job: Job, result: Result) -> tuple[str, bool, bool]:
    """Returns a line of the table, whether all went right, and whether a target was missed."""
    times, ours = result.times, result.times.get(OURS)
    eager = min((t for name, t in times.items() if name.startswith("eager")), default=None)
    compiled = min((times[name] for name in ("compile", "graphs") if name in times), default=None)
    speedups = [theirs / ours if theirs and ours else None for theirs in (eager, compiled)]
    right = result.errors.get(OURS, math.nan) <= LIMITS[job.precision] and not result.problems
    slow = any(s is not None and s < t for s, t in zip(speedups, TARGETS.get(job.batch, (0, 0)), strict=True))
    cells = [
        job.label,
        *(number(result.errors.get(name), ".1e") for name in (OURS, "eager")),
        *(number(t, ".3f") for t in (ours, eager, times.get("compile"), times.get("graphs"))),
        *(number(s, ".2f") for s in speedups),
        "FAILED" if not right else "below target" if slow else "ok",
    ]
    return f"| {' | '.join(cells)} |", right, slow


def report(machine: str, checks: list[Check], results: list[tuple[Job, Result]], seconds: float) -> tuple[str, bool]:
    """Returns the report in Markdown, and whether everything passed."""
    lines = [f"On {machine}:", ""]
    if checks:
        lines += ["| Check | Seconds | Verdict | Last line |", "| --- | ---: | --- | --- |"]
        lines += [f"| {c.name} | {c.seconds:.0f} | {'ok' if c.ok else 'FAILED'} | {c.summary} |" for c in checks] + [""]
    rows = [row(*pair) for pair in results]
    if rows:
        lines += [f"| {COLUMNS} |", "| --- |" + " ---: |" * (COLUMNS.count("|") - 1) + " --- |"]
        lines += [line for line, _, _ in rows] + [""]
        lines += [f"- {job.label}: {problem}" for job, result in results for problem in result.problems]
    failed = sum(not c.ok for c in checks) + sum(not right for _, right, _ in rows)
    missed = sum(slow for _, _, slow in rows)
    passed = failed == missed == 0
    lines.append(f"{'PASS' if passed else 'FAIL'}: {failed} failed and {missed} below target, in {seconds:.0f} s")
    return "\n".join(lines) + "\n", passed
