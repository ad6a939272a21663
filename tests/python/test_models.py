"""Full-size models build, fuse, and give ONNX Runtime's answers."""

from pathlib import Path

import pytest
from support import assert_matches_reference, needs_hub

from bench.engines import Workspace
from bench.models import MODELS, ensure

ATTENTION_LAYERS = {"minilm": 6, "bert": 12, "distilgpt2": 6}


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        pytest.param(name, variant, marks=() if variant == model.usual else pytest.mark.all_models)
        for name, model in MODELS.items()
        for variant in model.variants
    ],
)
def test_model(name: str, variant: str, tmp_path: Path) -> None:
    with needs_hub():
        path = ensure(name, variant)
    space = Workspace(tmp_path, MODELS[name].flags)
    cold = space.build(path)
    assert (cold.compiled, cold.cached) == (cold.unique, 0)
    assert_matches_reference(space, name, path)

    assert sum("attention" in ops for ops in space.partition_ops(path)) == ATTENTION_LAYERS.get(name, 0)
    if name == "bert":
        assert cold.unique <= 20
        # The weights are 436 MB. The operating system's figure does not depend on modelc's own sampling.
        assert 0 < cold.peak_heap_bytes < 300e6
        assert cold.peak_rss_bytes < 300e6

    warm = space.build(path)
    assert (warm.compiled, warm.cached) == (0, cold.unique)
