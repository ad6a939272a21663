"""Shows that the cost of a build follows the change, and not the size of the model."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from bench import report
from bench.engines import Build, Workspace, median
from bench.rebuild import verify

ROWS = 8
HEAP_LIMIT = 500e6
# What a graph-only edit may read: the graph, the cache's entries, and the files of the C compiler and the linker.
READ_LIMIT = 50e6


@dataclass(frozen=True)
class Stack:
    """Residual feed-forward blocks of six nodes each, with their weights in an external file."""

    blocks: int
    width: int

    def tensors(self) -> dict[str, tuple[int, ...]]:
        n, m = self.width, 4 * self.width
        shapes = {"gain": (n,), "up": (n, m), "bias": (m,), "down": (m, n)}
        return {f"{role}{i}": shape for i in range(self.blocks) for role, shape in shapes.items()}

    def save_weights(self, path: Path) -> None:
        rng = np.random.default_rng(0)
        with path.open("wb") as file:
            for shape in self.tensors().values():
                spread = np.float32(2 / np.sqrt(shape[0]) if len(shape) == 2 else 2)
                ((rng.random(shape, np.float32) - np.float32(0.5)) * spread).tofile(file)

    def save_graph(self, path: Path, weights: Path, edited: bool) -> int:
        """Returns the number of nodes. The edit replaces the activation of the middle block."""
        nodes, tensors, offset = [], [], 0
        for i in range(self.blocks):
            nodes += [
                helper.make_node("LayerNormalization", [f"x{i}", f"gain{i}"], [f"a{i}"]),
                helper.make_node("MatMul", [f"a{i}", f"up{i}"], [f"b{i}"]),
                helper.make_node("Add", [f"b{i}", f"bias{i}"], [f"c{i}"]),
                helper.make_node("Tanh" if edited and i == self.blocks // 2 else "Relu", [f"c{i}"], [f"d{i}"]),
                helper.make_node("MatMul", [f"d{i}", f"down{i}"], [f"e{i}"]),
                helper.make_node("Add", [f"e{i}", f"x{i}"], [f"x{i + 1}"]),
            ]
        for name, shape in self.tensors().items():
            tensor = onnx.TensorProto(name=name, data_type=onnx.TensorProto.FLOAT, dims=shape)
            tensor.data_location, length = onnx.TensorProto.EXTERNAL, 4 * int(np.prod(shape))
            for key, value in {"location": weights.name, "offset": offset, "length": length}.items():
                tensor.external_data.add(key=key, value=str(value))
            tensors.append(tensor)
            offset += length
        x, y = (
            helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, [ROWS, self.width]) for i in (0, self.blocks)
        )
        graph = helper.make_graph(nodes, "stack", [x], [y], tensors)
        onnx.save(helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)]), path)
        return len(nodes)


def series(stack: Stack, weights: Path, verified: bool) -> tuple[int, dict[str, Build]]:
    """Returns the number of nodes and the build of each case."""
    model = weights.with_name("model.onnx")
    inputs = {"x0": np.random.default_rng(0).standard_normal((ROWS, stack.width), np.float32)}
    with tempfile.TemporaryDirectory(dir=weights.parent) as scratch:
        space = Workspace(Path(scratch))
        nodes = stack.save_graph(model, weights, edited=False)
        os.sync()
        builds = {"Cold": space.build(model), "Nothing changed": space.build(model)}
        before = space.load(2)(inputs) if verified else None
        stack.save_graph(model, weights, edited=True)
        os.sync()
        edit = builds["One layer's structure"] = space.build(model)
        if verified:
            verify(space, inputs, model, before)
    if not 1 <= edit.compiled <= 3 or edit.packed_bytes or edit.read_bytes > READ_LIMIT:
        raise AssertionError(f"an edit of the graph alone did too much: {edit}")
    if any(build.peak_heap_bytes > HEAP_LIMIT for build in builds.values()):
        raise AssertionError(f"the heap passed {HEAP_LIMIT / 1e6:.0f} MB: {builds}")
    return nodes, builds


def run(repeats: int) -> None:
    columns = ["Nodes", "Weights (MB)", "Case", "Compiled", "Read (MB)", "Packed (MB)", "Peak heap (MB)", "modelc (ms)"]
    report.table("Scaling", columns)
    for stack, runs in ((Stack(100, 64), repeats), (Stack(1000, 64), repeats), (Stack(23, 2048), 1)):
        with tempfile.TemporaryDirectory() as scratch:
            weights = Path(scratch, "model.onnx.data")
            stack.save_weights(weights)
            results = [series(stack, weights, verified=i == 0) for i in range(runs)]
            nodes, cases = results[0]
            for case in cases:
                build = median(builds[case] for _, builds in results)
                sizes = map(report.mb, (build.read_bytes, build.packed_bytes, build.peak_heap_bytes))
                cells = [nodes, report.mb(weights.stat().st_size), case, build.compiled, *sizes]
                report.row([*cells, round(build.seconds * 1e3)])
