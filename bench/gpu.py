"""Checks the GPU backend on real hardware, and times it beside PyTorch. docs/benchmarks.md gives the method."""

import argparse
import asyncio
import contextlib
import dataclasses
import fcntl
import importlib.metadata
import importlib.util
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from bench import ROOT
from bench.gpu_jobs import AXES, NAME, OPEN_SIZES, READY, RESULT, RIVALS, SEQUENCE, Job, Result
from bench.gpu_process import elapsed, say, spawn
from bench.gpu_report import LIMITS, Check, report

PARTS = ("kit", "sanitizer", "accuracy", "dynamic", "speed", "profile")
LOGS = ("kit", "sanitizer", "build", "models", "profile")

# Shares of --limit. Each part must end by its own, so that one that hangs leaves time for the others.
CHECKS_END, LAST_COMPILE, PREPARATION_END = 0.45, 0.6, 0.8

# The kit's cases that a precision affects, and those that each sanitizer can get through in seconds.
ROUNDED = "^(large|index|random)/|^op/(matmul|linear|conv|attention)/"
SANITIZED = {
    "memcheck": "^(large|index)/|^random/.$",
    "racecheck": "^large/(.*/(remainders|deep|masked|odd_channels|column_mean|long_layer_norm)|block/bottleneck)$",
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/gpu.sh", description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS[:-1], help="default: all but profile")
    add("--models", nargs="+", choices=AXES, default=list(AXES))
    add("--batches", nargs="+", type=int, default=[1, 32])
    add("--precisions", nargs="+", choices=LIMITS, default=list(LIMITS))
    add("--rivals", nargs="*", choices=RIVALS, default=RIVALS, help="graphs is torch.compile's reduce-overhead mode")
    add("--logs", type=Path, default=Path("gpu-logs"), help="the folder for report.md and five logs")
    add("--work", type=Path, help="keep exports, artifacts and caches here, and use the exports that are there")
    add("--limit", type=float, default=460, help="seconds for everything")
    add("--rounds", type=int, default=7)
    add("--cases", type=int, default=40, help="random cases in each run of the kit")
    add("--exporter", choices=["script", "dynamo"], default="script")
    add("--bin", type=Path, default=ROOT / "bin")
    add("--backend", choices=["gpu", "cpu"], default="gpu", help="cpu rehearses the run without a GPU")
    add("--target", help="default: the first GPU's")
    add("--backend-option", action="append", default=[], metavar="BACKEND.KEY=VALUE")
    add("--small", action="store_true", help="use tiny models, for a rehearsal")
    args = parser.parse_args()
    if min(args.batches) < 1 or args.rounds < 1:
        parser.error("batches and rounds must be at least 1")
    for program in ("modelc", f"modelc-backend-{args.backend}"):
        if not os.access(args.bin / program, os.X_OK):
            parser.error(f"{args.bin} has no {program}; run make")
    if args.backend == "gpu" and not shutil.which("nvidia-smi"):
        parser.error("there is no nvidia-smi, so this machine has no NVIDIA GPU")
    return args


def use_python_libraries() -> None:
    """Lets modelc find NVRTC in the packages that PyTorch depends on."""
    spec = importlib.util.find_spec("nvidia")
    roots = (spec.submodule_search_locations if spec else None) or []
    found = [str(path.parent) for root in roots for path in sorted(Path(root).glob("*/lib/libnvrtc.so.*"))[::-1]]
    found += os.environ.get("LD_LIBRARY_PATH", "").split(":")
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, dict.fromkeys(found)))


class Run:
    """One run of the chosen parts."""

    def __init__(self, args: argparse.Namespace, work: Path) -> None:
        self.args, self.work, self.modelc = args, work, args.bin / "modelc"
        self.checks: list[Check] = []
        self.machine, target = "the CPU", args.target
        if args.backend == "gpu":
            query = ["nvidia-smi", "--id=0", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
            name, driver, capability = subprocess.check_output(query, text=True).strip().rsplit(", ", 2)
            self.machine, target = f"{name} (driver {driver})", target or "sm_" + capability.replace(".", "")
        self.machine += f", with PyTorch {importlib.metadata.version('torch')}"
        self.flags = [f"--backend-option={option}" for option in args.backend_option]
        self.flags += ["--target", target] if target else []
        self.exports: dict[str, asyncio.Task[bool]] = {}
        self.lock = work / "device.lock"

    async def command(self, name: str, log: str, words: Sequence[object], end: float, listed: bool = True) -> bool:
        """Runs a command until the given share of the limit. One that is not listed is reported only if it fails."""
        start = elapsed()
        async with spawn(name, words, self.args.logs / f"{log}.log") as child:
            await child.read(end * self.args.limit)
            ok = child.process.returncode == 0
        last = [line for line in child.lines if " passed, " in line or line.startswith("modelc: ")][:1]
        last += [] if ok else child.lines[-1:]
        check = Check(name, ok, elapsed() - start, " ".join(last).replace("|", "/")[:200])
        say(f"{name}: {'ok' if ok else 'FAILED'} {check.summary}")
        if listed or not ok:
            self.checks.append(check)
        return ok

    async def check_kernels(self, precision: str) -> None:
        """Runs the kit, and then, from the cache that it filled, the sanitizers. They leave bf16 to f16."""
        args = self.args
        kit = [self.modelc, "backends", "test", args.backend, *self.flags, "--precision", precision]
        kit += ["--cases", args.cases]
        if "kit" in args.parts:
            subset = [] if precision == args.precisions[0] else ["--run", ROUNDED]
            await self.command(f"kit {precision}", "kit", [*kit, "--timeout=20s", *subset], CHECKS_END)
        if "sanitizer" in args.parts and (precision != "bf16" or "f16" not in args.precisions):
            async with asyncio.TaskGroup() as group:
                for tool, cases in SANITIZED.items():
                    wrapper = f"compute-sanitizer --tool {tool} --error-exitcode 9 --report-api-errors no"
                    words = [*kit, "--run", cases, "--exec", wrapper]
                    group.create_task(self.command(f"{tool} {precision}", "sanitizer", words, CHECKS_END))

    async def export(self, model: str, path: Path) -> bool:
        done = path.with_suffix(".done")
        words = [sys.executable, "-m", "bench.gpu_models", model, path, self.args.exporter]
        words += ["--small"] * self.args.small
        if not done.exists() and await self.command(f"export {model}", "build", words, LAST_COMPILE, listed=False):
            done.touch()
        return done.exists()

    async def build(self, job: Job) -> None:
        path = self.work / f"{job.model}-{self.args.exporter}{'-small' * job.small}.onnx"
        if job.model not in self.exports:
            self.exports[job.model] = asyncio.create_task(self.export(job.model, path))
        shutil.rmtree(job.folder, ignore_errors=True)  # or an earlier run's artifact would stand in for a failed build
        sizes: dict[str, object] = {"batch": job.batch, "sequence": SEQUENCE}
        if not job.batch:
            sizes = {name: f"1..{max(size[i] for size in OPEN_SIZES)}" for i, name in enumerate(sizes)}
        words = [self.modelc, "build", path, "-o", job.folder, "--name", NAME, "--precision", job.precision]
        words += ["--backend", self.args.backend, "--no-fallback", "--json", *self.flags]
        words += [f"--dim={name}={sizes[name]}" for name in next(iter(AXES[job.model].values()))]
        if await self.exports[job.model]:
            await self.command(f"build {job.label}", "build", words, PREPARATION_END, listed=False)

    def jobs(self) -> list[Job]:
        args, chosen = self.args, []
        if {"accuracy", "speed", "profile"} & set(args.parts):
            chosen += list(itertools.product(args.precisions, args.models, args.batches))
        if "dynamic" in args.parts:
            chosen += [(precision, "bert", 0) for precision in args.precisions[:2]]
        return [
            Job(
                model,
                batch,
                precision,
                folder=str(self.work / f"{model}-{batch}-{precision}"),
                lock=str(self.lock),
                device="cuda" if args.backend == "gpu" else "cpu",
                small=args.small,
                timed=(timed := batch > 0 and "speed" in args.parts),
                rivals=[rival for rival in RIVALS if timed and rival in args.rivals],
                rounds=args.rounds,
                last_compile=time.time() - elapsed() + LAST_COMPILE * args.limit,
            )
            for precision, model, batch in chosen
        ]

    async def everything(self) -> list[tuple[Job, Result]]:
        """Prepares all jobs at once while the kit runs, and then gives each the device in turn."""
        jobs, limit, results = self.jobs(), self.args.limit, []
        async with contextlib.AsyncExitStack() as stack:
            lock = stack.enter_context(self.lock.open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX)
            workers = []
            for job in jobs:
                words = [sys.executable, "-m", "bench.gpu_worker", json.dumps(dataclasses.asdict(job))]
                workers.append(await stack.enter_async_context(spawn(job.label, words, self.args.logs / "models.log")))
            builds = asyncio.gather(*map(self.build, jobs))
            readiness = asyncio.gather(*(worker.read(PREPARATION_END * limit, READY) for worker in workers))
            await asyncio.gather(*map(self.check_kernels, self.args.precisions))
            fcntl.flock(lock, fcntl.LOCK_UN)
            await builds
            ready = [answer is not None for answer in await readiness]
            say(f"{sum(ready)} of {len(jobs)} workers are ready")
            for worker in itertools.compress(workers, [not ok for ok in ready]):
                worker.kill()
            for job, worker, ok in zip(jobs, workers, ready, strict=True):
                answer = None
                if ok:
                    worker.tell()
                    answer = await worker.read(min(elapsed() + limit / 15, limit), RESULT)
                worker.kill()
                result = Result(**json.loads(answer)) if answer else Result(problems=[" ".join(worker.lines[-2:])])
                results.append((job, result))
                times = ", ".join(f"{name} {t:.3f} ms" for name, t in result.times.items())
                say(f"{job.label}: {'; '.join([times or 'not timed', *result.problems])}")
        if "profile" in self.args.parts:
            for job in jobs:
                words = [self.modelc, "bench", job.folder, "--inputs", f"{job.folder}/inputs.npz", "--profile"]
                await self.command(f"profile {job.label}", "profile", [*words, "--runs=20"], 1, listed=False)
        return results


def main() -> None:
    args = parse()
    args.logs.mkdir(parents=True, exist_ok=True)
    for log in LOGS:
        (args.logs / f"{log}.log").unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        work = (args.work or Path(scratch)).absolute()
        work.mkdir(parents=True, exist_ok=True)
        use_python_libraries()
        os.environ |= {
            "MODELC_CACHE_DIR": str(work / "cache"),
            "MODELC_PLUGIN_PATH": str(args.bin.absolute()),
            "TORCHINDUCTOR_CACHE_DIR": str(work / "inductor"),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",  # the workers already fill the cores
            "HF_HUB_OFFLINE": "1",
        }
        run = Run(args, work)
        results = asyncio.run(run.everything())
        text, passed = report(run.machine, sorted(run.checks, key=lambda check: check.name), results, elapsed())
        (args.logs / "report.md").write_text(text)
        print("\n" + text, end="", flush=True)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
