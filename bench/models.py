"""The real models that tests and benchmarks use. As a script, writes their missing ONNX files to .models."""

import argparse
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench import ROOT

Arrays = dict[str, NDArray[Any]]
EXPORTS = ("dynamo-inline", "dynamo-external", "script-inline", "script-external")
PUBLISHED = "published"


def image(rng: np.random.Generator) -> Arrays:
    return {"pixel_values": rng.standard_normal((1, 3, 224, 224), dtype=np.float32)}


def text(length: int, segments: bool) -> Callable[[np.random.Generator], Arrays]:
    """Returns a source of token inputs whose attention masks end in padding."""

    def draw(rng: np.random.Generator) -> Arrays:
        used = rng.integers(length // 4, length)
        arrays: Arrays = {
            "input_ids": rng.integers(0, 30000, (1, length)),
            "attention_mask": (np.arange(length) < used).astype(np.int64)[None],
        }
        if segments:
            arrays["token_type_ids"] = rng.integers(0, 2, (1, length))
        return arrays

    return draw


@dataclass(frozen=True)
class Model:
    """How to feed and build a model. bench.networks has its PyTorch form."""

    inputs: Callable[[np.random.Generator], Arrays]
    usual: str  # the variant that benchmarks and `make test` use
    repository: str = ""  # where its ONNX file is published; if it is not, the file is exported
    flags: tuple[str, ...] = ()  # for `modelc build`

    @property
    def variants(self) -> tuple[str, ...]:
        return (PUBLISHED,) if self.repository else EXPORTS


# The usual variants cover each exporter with each data placement.
MODELS = {
    "minilm": Model(
        text(128, segments=True),
        PUBLISHED,
        repository="Xenova/all-MiniLM-L6-v2",
        flags=("--dim", "batch_size=1", "--dim", "sequence_length=128"),
    ),
    "resnet50": Model(image, "script-external"),
    "bert": Model(text(128, segments=True), "dynamo-inline"),
    "distilgpt2": Model(text(64, segments=False), "dynamo-external"),
    "mobilenetv2": Model(image, "script-inline"),
}


def ensure(name: str, variant: str) -> Path:
    """Returns the model's ONNX file, downloading or exporting it if it is not there."""
    model, folder = MODELS[name], ROOT / ".models" / f"{name}-{variant}"
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            path = Path(scratch, "model", "model.onnx")
            path.parent.mkdir()
            # These imports take seconds, which a caller whose files exist is spared.
            if variant == PUBLISHED:
                from huggingface_hub import hf_hub_download

                shutil.copyfile(hf_hub_download(model.repository, "onnx/model.onnx"), path)
            else:
                from bench import networks

                networks.export(networks.trained(name), path, variant)
            path.parent.rename(folder)
    return folder / "model.onnx"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--variants", nargs="+", choices=[PUBLISHED, *EXPORTS], default=[PUBLISHED, *EXPORTS])
    args = parser.parse_args()
    for name in args.models:
        for variant in MODELS[name].variants:
            if variant in args.variants:
                print(ensure(name, variant), flush=True)


if __name__ == "__main__":
    main()
