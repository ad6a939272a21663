"""A rebuild compiles only what an edit touched, when the edit arrives through a real export."""

from pathlib import Path

import onnx
import pytest
from support import assert_matches_reference, needs_hub

from bench import edits, networks, rebuild
from bench.engines import Workspace, check, reference
from bench.models import MODELS, ensure

# Each exporter meets each data placement.
VARIANTS = {
    "bert": ("dynamo-external", "script-inline"),
    "distilgpt2": ("dynamo-inline", "script-external"),
    "resnet50": ("dynamo-external", "script-inline"),
    "mobilenetv2": ("dynamo-inline", "script-external"),
}


@pytest.mark.parametrize(
    ("name", "variant", "size"),
    [
        pytest.param(name, variant, size, marks=() if size == "small" else pytest.mark.all_models)
        for name, variants in VARIANTS.items()
        for variant in variants
        for size in ("small", "full")
        if size == "full" or networks.SOURCES[name].small
    ],
)
def test_edits(name: str, variant: str, size: str, tmp_path: Path) -> None:
    space, path = Workspace(tmp_path, MODELS[name].flags), tmp_path / "model.onnx"

    def compiled_after_export(network: networks.Network) -> int:
        networks.export(network, path, variant)
        compiled = space.build(path).compiled
        assert_matches_reference(space, name, path)
        return compiled

    with needs_hub():
        untrained, trained = networks.untrained(name, size == "small"), networks.trained(name, size == "small")

    assert any(not parameter.any() for parameter in untrained.parameters()), "the untrained model has no zero bias"
    assert compiled_after_export(untrained) > 0
    library = space.library.read_bytes()
    assert space.build(path).compiled == 0, "with nothing changed"

    assert compiled_after_export(trained) == 0, "from untrained to trained"
    assert space.library.read_bytes() == library, "from untrained to trained"

    networks.perturb(trained, seed=2)
    assert compiled_after_export(trained) == 0, "after fine-tuning"
    assert space.library.read_bytes() == library, "after fine-tuning"

    layers = getattr(getattr(trained.model, "config", None), "num_hidden_layers", 0)
    assert sum("attention" in ops for ops in space.partition_ops(path)) == layers, "attention is fused"

    networks.swap_activation(trained)
    assert 1 <= compiled_after_export(trained) <= 3, "after swapping one activation"


@pytest.mark.all_models
@pytest.mark.parametrize("name", rebuild.VARIANTS)
def test_benchmark_gives_every_compiler_the_same_edits(name: str, tmp_path: Path) -> None:
    with needs_hub():
        network, model = networks.trained(name), onnx.load(ensure(name, rebuild.VARIANTS[name]))
    for edit in ("tensor", "layer"):
        networks.EDITS[edit](network)
        edits.EDITS[edit](model, name)
    onnx.save(model, tmp_path / "model.onnx")
    (got,) = reference(tmp_path / "model.onnx", 2)({k: v.numpy() for k, v in network.example.items()}).values()
    check({"output": network(*network.example.values()).detach().numpy()}, {"output": got})
