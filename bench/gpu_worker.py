"""Carries out one Job of bench.gpu: prepares PyTorch's engines, waits for its turn, then checks and times them all."""

import contextlib
import copy
import dataclasses
import fcntl
import functools
import json
import runpy
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch._dynamo.callback import CallbackArgs, CallbackTrigger, on_compile_end, on_compile_start

from bench import gpu_models
from bench.gpu_jobs import AXES, NAME, OPEN_SIZES, OURS, READY, RESULT, SEQUENCE, Job, Result

Engine = Callable[[], Any]

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
MODES = {"compile": "default", "graphs": "reduce-overhead"}
WARM_UP_CALLS = 4  # reduce-overhead records its graph in the second call, and replays it from the third
CHECKED_CALLS = 4  # an artifact copies tensors that have moved, then uses them in place, records a graph and replays it
TURN_CALLS, TURN_SECONDS = 5, 0.05  # a turn has at least this many timed calls, and lasts at least this long


def bind(model: Any, inputs: dict[str, torch.Tensor], output: torch.Tensor) -> Engine:
    """Returns the call of an artifact. On a GPU it writes to output, and nothing passes through the host."""
    options = {"out": {"output": output}} if output.is_cuda else {}
    return lambda: model.run(inputs, **options)["output"]


class Worker:
    """The state of one job."""

    def __init__(self, job: Job) -> None:
        self.job, self.result = job, Result()
        self.model = gpu_models.create(job.model, job.small).to(job.device)
        self.synchronize = torch.cuda.synchronize if job.device == "cuda" else torch.cpu.synchronize
        self.engines: dict[str, Engine] = {}
        self.lock = Path(job.lock).open()  # noqa: SIM115 (it lasts as long as the process)
        # cuDNN and Triton choose kernels by timing them, so they need the device to themselves; compiling does not.
        on_compile_start(functools.partial(self.around_compile, fcntl.LOCK_UN))
        on_compile_end(functools.partial(self.around_compile, fcntl.LOCK_EX))

    def around_compile(self, operation: int, event: CallbackArgs) -> None:
        if event.callback_trigger is CallbackTrigger.DYNAMO:
            fcntl.flock(self.lock, operation)

    @contextlib.contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """Logs how long the block takes, and turns its failure into a problem."""
        start = time.monotonic()
        try:
            yield
        except Exception as e:
            traceback.print_exc()
            self.result.problems.append(f"{what}: {type(e).__name__}: {str(e).strip().partition(chr(10))[0]}")
        print(f"{what} took {time.monotonic() - start:.1f} s", flush=True)

    def inputs(self, batch: int, sequence: int = SEQUENCE, seed: int = 0) -> list[torch.Tensor]:
        return [x.to(self.job.device) for x in gpu_models.inputs(self.job.model, batch, sequence, seed)]

    def prepare(self) -> None:
        """Makes and warms up PyTorch's engines. The compiled ones come first, since they start without the lock."""
        images = self.job.model != "bert"
        best = torch.channels_last if images else torch.preserve_format  # Inductor would otherwise convert in each call
        for rival in self.job.rivals:
            if rival in MODES:
                with self.attempt(rival):
                    if time.time() > self.job.last_compile:
                        raise TimeoutError("no time was left to compile it")
                    self.add(rival, best, MODES[rival])
        if "eager" in self.job.rivals:
            with self.attempt("eager"):
                self.add("eager", torch.preserve_format)
                if images:
                    self.add("eager channels_last", best)

    def add(self, name: str, layout: torch.memory_format, mode: str = "") -> None:
        dtype = DTYPES[self.job.precision]
        model: Any = copy.deepcopy(self.model)
        model = model.to(dtype, memory_format=layout)
        args = [x.to(dtype, memory_format=layout) if x.is_floating_point() else x for x in self.inputs(self.job.batch)]
        if mode:
            model = torch.compile(model, mode=mode, dynamic=False)
        else:
            fcntl.flock(self.lock, fcntl.LOCK_EX)
        try:
            with torch.inference_mode():
                for _ in range(WARM_UP_CALLS):
                    model(*args)
                    self.synchronize()
        finally:
            fcntl.flock(self.lock, fcntl.LOCK_UN)
        self.engines[name] = functools.partial(model, *args)

    def error(self, engine: Engine, want: torch.Tensor) -> float:
        got = torch.as_tensor(engine()).double()
        if got.shape != want.shape:
            raise AssertionError(f"the output's shape is {got.shape}, not {want.shape}")
        return float((got - want).norm() / want.norm())

    def add_ours(self) -> None:
        """Checks the artifact on several inputs, and last on those that every engine is timed with."""
        job = self.job
        model = runpy.run_path(str(Path(job.folder, f"{NAME}.py")))["Model"]()
        errors = []
        sizes = [(job.batch, SEQUENCE)] * 3 if job.batch else OPEN_SIZES
        for seed, (batch, sequence) in reversed(list(enumerate(sizes))):
            args = self.inputs(batch, sequence, seed)
            want, named = self.model(*args), dict(zip(AXES[job.model], args, strict=True))
            output = torch.empty(want.shape, device=job.device)
            engine = bind(model, named, output)
            for _ in range(CHECKED_CALLS):
                output.fill_(torch.nan)
                self.synchronize()  # the artifact has a stream of its own
                errors.append(self.error(engine, want))
        self.result.errors[OURS], self.engines[OURS] = float(np.max(errors)), engine  # unlike max, it keeps a NaN
        arrays: dict[str, Any] = {name: x.cpu().numpy() for name, x in named.items()}
        np.savez(Path(job.folder, "inputs.npz"), **arrays)

    def turn(self, engine: Engine) -> float:
        """Returns the median milliseconds of consecutive calls, after one that brings the weights back into cache."""
        times: list[float] = []
        while len(times) <= TURN_CALLS or sum(times) < TURN_SECONDS:
            start = time.perf_counter()
            engine()
            self.synchronize()
            times.append(time.perf_counter() - start)
        return statistics.median(times[1:]) * 1e3

    def measure(self) -> None:
        # The engines keep the kernels that they chose. Choosing more, for the reference, would only take time.
        torch.backends.cudnn.benchmark = False
        with self.attempt("checking PyTorch"):
            for name, engine in self.engines.items():
                self.result.errors[name] = self.error(engine, self.model(*self.inputs(self.job.batch)))
        with self.attempt(OURS):
            self.add_ours()
        if self.job.timed:
            with self.attempt("timing"):
                names = list(self.engines)
                turns: dict[str, list[float]] = {name: [] for name in names}
                for _ in range(self.job.rounds):
                    for name in names:
                        turns[name].append(self.turn(self.engines[name]))
                    names = names[1:] + names[:1]
                print("milliseconds in each round:", {name: [round(t, 3) for t in ts] for name, ts in turns.items()})
                self.result.times = {name: statistics.median(times) for name, times in turns.items()}


def main() -> None:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    worker = Worker(Job(**json.loads(sys.argv[1])))
    if worker.job.device == "cuda":
        print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    worker.prepare()
    print(READY, flush=True)
    if sys.stdin.readline():
        with torch.inference_mode():
            worker.measure()
        print(RESULT + json.dumps(dataclasses.asdict(worker.result)), flush=True)


if __name__ == "__main__":
    main()
