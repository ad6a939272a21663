"""The real models that tests and benchmarks use, and how each becomes an ONNX file.

Run as a script, it writes the files that are missing under a folder:

    python -m bench.models .models resnet50 bert --variants dynamo-inline
"""

import argparse
import contextlib
import io
import shutil
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray

Arrays = dict[str, NDArray[np.generic]]
VARIANTS = ("dynamo-inline", "dynamo-external", "script-inline", "script-external")
PUBLISHED = "published"


class Wrapper(torch.nn.Module):
    """Gives a transformers model positional inputs and one plain tensor as output."""

    def __init__(self, model: torch.nn.Module, inputs: list[str], **options: bool) -> None:
        super().__init__()
        self.model, self.inputs, self.options = model, inputs, options

    def forward(self, *args: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.model(**dict(zip(self.inputs, args, strict=True)), **self.options)[0]
        return out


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


def hub(cls: str, repo: str, inputs: list[str], **options: bool) -> Callable[[bool], torch.nn.Module]:
    """Returns a loader of a Hugging Face model, with its published or with fresh weights."""

    def load(trained: bool) -> torch.nn.Module:
        import transformers

        factory = getattr(transformers, cls)
        model = factory.from_pretrained(repo) if trained else factory(factory.config_class.from_pretrained(repo))
        return Wrapper(model, inputs, **options).eval()

    return load


def mobilenet(trained: bool) -> torch.nn.Module:
    """MobileNetV2 with random weights. Real batch statistics keep its output dependent on its input."""
    import torchvision

    torch.manual_seed(int(trained))
    model: torch.nn.Module = torchvision.models.mobilenet_v2()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        model.train()(torch.randn(8, 3, 224, 224))
    return model.eval()


@dataclass(frozen=True)
class Model:
    """A benchmark model: its PyTorch form, its inputs, and a published ONNX file if it has one."""

    load: Callable[[bool], torch.nn.Module]
    inputs: Callable[[np.random.Generator], Arrays]
    published: str = ""
    flags: list[str] = field(default_factory=list)

    @property
    def variants(self) -> tuple[str, ...]:
        return (PUBLISHED,) if self.published else VARIANTS


TOKENS = ["input_ids", "attention_mask", "token_type_ids"]
MODELS = {
    "minilm": Model(
        hub("BertModel", "sentence-transformers/all-MiniLM-L6-v2", TOKENS),
        text(128, segments=True),
        published="Xenova/all-MiniLM-L6-v2",
        flags=["--dim", "batch_size=1", "--dim", "sequence_length=128"],
    ),
    "resnet50": Model(hub("ResNetForImageClassification", "microsoft/resnet-50", ["pixel_values"]), image),
    "bert": Model(hub("BertModel", "google-bert/bert-base-uncased", TOKENS), text(128, segments=True)),
    "distilgpt2": Model(
        hub("GPT2LMHeadModel", "distilbert/distilgpt2", TOKENS[:2], use_cache=False), text(64, segments=False)
    ),
    "mobilenetv2": Model(mobilenet, image),
}


def export(module: torch.nn.Module, inputs: Arrays, path: Path, variant: str) -> None:
    """Writes module to path with the exporter and the data placement that variant names."""
    exporter, data = variant.split("-")
    dynamo, external = exporter == "dynamo", data == "external"
    path.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            tuple(torch.from_numpy(a) for a in inputs.values()),
            str(path),
            input_names=list(inputs),
            output_names=["output"],
            dynamo=dynamo,
            external_data=external,
        )
    if external and not dynamo:
        # The TorchScript exporter moves data out only past 2 GB, so users do it afterwards.
        location = path.name + ".data"
        model = onnx.load(path)
        path.with_name(location).unlink(missing_ok=True)
        onnx.save(model, path, save_as_external_data=True, location=location)


def ensure(root: Path, name: str, variant: str) -> Path:
    """Returns the model's ONNX file under root, downloading or exporting it if it is not there."""
    model, folder = MODELS[name], root / f"{name}-{variant}"
    if not folder.exists():
        root.mkdir(parents=True, exist_ok=True)
        work = Path(tempfile.mkdtemp(dir=root))
        if variant == PUBLISHED:
            from huggingface_hub import hf_hub_download

            shutil.copyfile(hf_hub_download(model.published, "onnx/model.onnx"), work / "model.onnx")
        else:
            export(model.load(True), model.inputs(np.random.default_rng(0)), work / "model.onnx", variant)
        work.rename(folder)
    return folder / "model.onnx"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("names", nargs="*", default=list(MODELS))
    parser.add_argument("--variants", nargs="*", default=[PUBLISHED, *VARIANTS])
    args = parser.parse_args()
    for name in args.names:
        for variant in MODELS[name].variants:
            if variant in args.variants:
                print(ensure(args.root, name, variant), flush=True)


if __name__ == "__main__":
    main()
