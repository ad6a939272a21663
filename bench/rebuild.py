"""Times builds of a model through a series of edits, beside other compilers'."""

import os
import shutil
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from bench import report, rivals
from bench.edits import EDITS
from bench.engines import Build, Workspace, check, median, reference
from bench.models import MODELS, PUBLISHED, Arrays
from bench.rivals import INDUCTOR, PEERS

# The models, as single files.
VARIANTS = {"minilm": PUBLISHED, "resnet50": "script-inline", "bert": "dynamo-inline"}


@dataclass(frozen=True)
class Step:
    """One build in the series. Its edit adds to those before it."""

    title: str  # empty if the build is not reported
    edit: str  # one of EDITS, if any
    compiles: range | None  # how many partitions it may compile, or None for all
    targets: dict[str, int]  # how many times faster than each rival it is to be


NONE = range(1)
STEPS = (
    Step("Cold", "", None, {INDUCTOR: 10} | dict.fromkeys(PEERS, 2)),
    Step("Nothing changed", "", NONE, {INDUCTOR: 300}),
    Step("One weight tensor", "tensor", NONE, {INDUCTOR: 50}),
    Step("One layer's structure", "layer", range(1, 4), {INDUCTOR: 50} | dict.fromkeys(PEERS, 10)),
    # An output folder keeps two generations, so only from the second checkpoint on is there a whole one to delete.
    Step("", "checkpoint", NONE, {}),
    Step("New checkpoint", "checkpoint", NONE, {INDUCTOR: 15}),
)


def versions(name: str, original: Path, folder: Path) -> list[Path]:
    """Saves the model as it is at each of STEPS."""
    model, paths = onnx.load(original), [original]
    for i, step in enumerate(STEPS[1:]):
        paths.append(folder / f"{i}.onnx" if step.edit else paths[-1])
        if step.edit:
            EDITS[step.edit](model, name)
            onnx.save(model, paths[-1])
    return paths


def verify(space: Workspace, inputs: Arrays, model: Path, before: Arrays | None) -> Arrays:
    """Checks the artifact against ONNX Runtime, and that the one which gave before would have failed that."""
    want = reference(model, 2)(inputs)
    check(space.load(2)(inputs), want)
    if before is not None:
        try:
            check(before, want)
        except AssertionError:
            return want
        raise AssertionError(f"the edit of {model} is too small to tell a stale artifact by")
    return want


def series(name: str, paths: list[Path], verified: bool) -> list[Build]:
    """Builds each version in turn, starting with an empty cache, so that no edit has been seen before."""
    builds, outputs = [], None
    with tempfile.TemporaryDirectory() as scratch:
        space, model = Workspace(Path(scratch), MODELS[name].flags), Path(scratch, "model.onnx")
        for step, path in zip(STEPS, paths, strict=True):
            saved = bool(step.edit) or not model.exists()
            if saved:
                shutil.copyfile(path, model)
                os.sync()
            builds.append(build := space.build(model))
            if build.compiled not in (step.compiles or [build.unique]):
                raise AssertionError(f"{name}: {build.compiled} of {build.unique} partitions were compiled in {step}")
            if verified and saved:
                outputs = verify(space, MODELS[name].inputs(np.random.default_rng(0)), model, outputs)
    return builds


class Comparison:
    """Gathers the rivals' times over modelc's."""

    def __init__(self, inductor: rivals.Inductor | None, peers: Sequence[str], limit: float) -> None:
        self.inductor, self.peers, self.limit = inductor, peers, limit
        self.names = [INDUCTOR] * bool(inductor) + list(peers)
        self.ratios: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)  # by step and rival, then by model
        self.failures: dict[tuple[str, str], str] = {}  # by rival and model

    def cells(self, rival: str, name: str, number: int, path: Path, ours: float) -> list[str]:
        """Times a rival at one of STEPS, and returns its seconds and the ratio."""
        step = STEPS[number]
        if rival not in step.targets:
            return ["", ""]
        if rival == INDUCTOR:
            assert self.inductor
            edits = [done.edit for done in STEPS[: number + 1] if done.edit]
            theirs = self.inductor.warm(name, edits) if number else self.inductor.cold(name)
        elif (rival, name) in self.failures:
            return ["not tried", ""]
        else:
            try:
                theirs = rivals.peer(rival, path, MODELS[name].flags, self.limit)
            except (rivals.PeerError, TimeoutError) as error:
                self.failures[rival, name] = str(error)
                return ["failed", ""]
        self.ratios[step.title, rival][name] = theirs / ours
        return [f"{theirs:.1f}", f"{theirs / ours:.0f}"]

    def summarise(self) -> None:
        if self.failures:
            print()
        for (rival, name), why in self.failures.items():
            print(f"- {rival} did not compile {name}: {why}")
        if not self.ratios:
            return
        report.table("Geometric means", ["Case", "Against", "Models", "Ratio", "Target", "Met"])
        for step in STEPS:
            for rival, target in step.targets.items():
                if ratios := self.ratios.get((step.title, rival)):
                    mean = statistics.geometric_mean(ratios.values())
                    met = "yes" if mean >= target else "no"
                    report.row([step.title, rival, ", ".join(ratios), f"{mean:.1f}", target, met])


def run(files: dict[str, Path], repeats: int, comparison: Comparison) -> None:
    columns = ["Model", "Case", "Compiled", "Read (MB)", "Packed (MB)", "modelc (ms)"]
    report.table("Rebuilds", columns + [title for rival in comparison.names for title in (f"{rival} (s)", "Ratio")])
    for name, original in files.items():
        with tempfile.TemporaryDirectory() as scratch:
            paths = versions(name, original, Path(scratch))
            runs = [series(name, paths, verified=i == 0) for i in range(repeats)]
            for i, step in enumerate(STEPS):
                if not step.title:
                    continue
                build = median(builds[i] for builds in runs)
                cells = [name, step.title, build.compiled, report.mb(build.read_bytes), report.mb(build.packed_bytes)]
                cells.append(round(build.seconds * 1e3))
                for rival in comparison.names:
                    cells += comparison.cells(rival, name, i, paths[i], build.seconds)
                report.row(cells)
    comparison.summarise()
