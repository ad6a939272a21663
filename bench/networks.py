"""The PyTorch form of each model in bench.models, the edits that users make to one, and its export."""

import contextlib
import io
import itertools
import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import torchvision
import transformers

from bench.edits import GROWTH
from bench.models import MODELS

logging.getLogger("torch.onnx").setLevel(logging.ERROR)


@dataclass(frozen=True)
class Source:
    """Where a model comes from."""

    activation: str  # the path of one activation in the second layer or stage
    architecture: str = ""  # a class of transformers; empty for torchvision's MobileNetV2
    repository: str = ""
    small: dict[str, Any] = field(default_factory=dict)  # a configuration that exports in seconds


SOURCES = {
    "minilm": Source(
        "encoder.layer.1.intermediate.intermediate_act_fn", "BertModel", "sentence-transformers/all-MiniLM-L6-v2"
    ),
    "resnet50": Source(
        "resnet.encoder.stages.1.layers.1.layer.1.activation",
        "ResNetForImageClassification",
        "microsoft/resnet-50",
        {"embedding_size": 8, "hidden_sizes": [16, 40], "depths": [2, 3], "num_labels": 10},
    ),
    "bert": Source(
        "encoder.layer.1.intermediate.intermediate_act_fn",
        "BertModel",
        "google-bert/bert-base-uncased",
        {"hidden_size": 48, "num_hidden_layers": 3, "num_attention_heads": 3, "intermediate_size": 80},
    ),
    "distilgpt2": Source(
        "transformer.h.1.mlp.act",
        "GPT2LMHeadModel",
        "distilbert/distilgpt2",
        {"n_embd": 48, "n_layer": 3, "n_head": 3, "vocab_size": 30001},
    ),
    "mobilenetv2": Source("features.3.conv.1.2"),
}


class Network(torch.nn.Module):
    """A model in evaluation mode, with positional inputs and one plain tensor as its output."""

    def __init__(self, name: str, model: torch.nn.Module) -> None:
        super().__init__()
        self.model, self.source = model, SOURCES[name]
        self.example = {k: torch.from_numpy(a) for k, a in MODELS[name].inputs(np.random.default_rng(0)).items()}
        if self.source.architecture:
            model.config.use_cache = False  # type: ignore[union-attr]
        self.eval()

    def forward(self, *args: torch.Tensor) -> Any:
        if not self.source.architecture:
            return self.model(*args)
        return self.model(**dict(zip(self.example, args, strict=True)))[0]


def untrained(name: str, small: bool = False) -> Network:
    """Returns a model as it is initialised: with zero biases, and many equal tensors."""
    source = SOURCES[name]
    torch.manual_seed(0)
    if not source.architecture:
        return Network(name, torchvision.models.mobilenet_v2())
    factory = getattr(transformers, source.architecture)
    config = factory.config_class(**source.small) if small else factory.config_class.from_pretrained(source.repository)
    return Network(name, factory(config))


def trained(name: str, small: bool = False) -> Network:
    """Returns a model with its published weights, or with random ones that stand in where it has none."""
    source = SOURCES[name]
    if source.repository and not small:
        return Network(name, getattr(transformers, source.architecture).from_pretrained(source.repository))
    network = untrained(name, small)
    imitate_training(network)
    return network


def imitate_training(network: torch.nn.Module) -> None:
    """Gives a new network distinct parameters and fitting batch statistics, and leaves it in evaluation mode."""
    perturb(network, seed=1)
    # Without real batch statistics, the output of a deep random network hardly depends on its input.
    norms = [layer for layer in network.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    if norms:
        for norm in norms:
            norm.momentum = None
        with torch.no_grad():
            network.train()(torch.randn(8, 3, 224, 224))
    network.eval()


def perturb(network: torch.nn.Module, seed: int) -> None:
    """Moves every parameter a little, as fine-tuning does."""
    torch.manual_seed(seed)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.add_(torch.randn_like(parameter) * (0.05 * parameter.std() + 0.001))


def swap_activation(network: Network) -> None:
    """Replaces one layer's activation with SiLU, which none of the models uses."""
    network.model.set_submodule(network.source.activation, torch.nn.SiLU(), strict=True)


def scale_tensor(network: Network) -> None:
    """Changes the matrix or filter that is used last before that activation."""
    before = itertools.takewhile(lambda layer: layer[0] != network.source.activation, network.model.named_modules())
    layer = [layer for _, layer in before if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d)][-1]
    with torch.no_grad():
        layer.weight.mul_(GROWTH)


# What bench.edits does to an ONNX file, by the same names.
EDITS: dict[str, Callable[[Network], None]] = {
    "tensor": scale_tensor,
    "layer": swap_activation,
    "checkpoint": lambda network: perturb(network, seed=2),
}


def export(network: Network, path: Path, variant: str) -> None:
    """Writes network to path with the exporter and the data placement that variant names."""
    exporter, data = variant.split("-")
    dynamo, external = exporter == "dynamo", data == "external"
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()), torch.no_grad():
        torch.onnx.export(
            network,
            tuple(network.example.values()),
            path,
            input_names=list(network.example),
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
