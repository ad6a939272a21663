"""The models of bench.gpu, made from a seed alone. As a script, exports one with every size of its inputs left open."""

import argparse
import warnings
from pathlib import Path
from typing import Any

import torch
import torchvision
import transformers

from bench import networks
from bench.gpu_jobs import AXES, SEQUENCE

VOCABULARY = 30522
# Trained residual branches are weaker than their shortcuts. At full strength, a random network magnifies rounding.
BRANCH_GAIN = 0.25


class Bert(torch.nn.Module):
    """BERT without its pooler, with positional inputs and the last hidden state as its output."""

    def __init__(self, small: bool) -> None:
        super().__init__()
        sizes = networks.SOURCES["bert"].small if small else {}
        config = transformers.BertConfig(**sizes, use_cache=False, attn_implementation="sdpa")
        self.model = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: torch.Tensor) -> Any:
        return self.model(input_ids=input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids)[0]


def create(name: str, small: bool) -> torch.nn.Module:
    """Returns the same float32 model in every process."""
    torch.set_num_threads(1)  # sums are then in one order, and a dozen of these processes run at once
    torch.manual_seed(0)
    model: torch.nn.Module
    if name == "bert":
        model = Bert(small)
    else:
        block = torchvision.models.resnet.Bottleneck
        model = torchvision.models.ResNet(block, [1] * 4, width_per_group=4) if small else torchvision.models.resnet50()
        for path, parameter in model.named_parameters():
            if path.endswith("bn3.weight"):
                torch.nn.init.constant_(parameter, BRANCH_GAIN)
    networks.imitate_training(model)
    return model.requires_grad_(False)


def inputs(name: str, batch: int, sequence: int = SEQUENCE, seed: int = 0) -> list[torch.Tensor]:
    """Returns inputs in the order of AXES. Texts end in padding."""
    generator = torch.Generator().manual_seed(seed)
    if name != "bert":
        return [torch.randn(batch, 3, 224, 224, generator=generator)]
    used = torch.randint(max(sequence // 4, 1), max(sequence, 2), (batch, 1), generator=generator)
    return [
        torch.randint(VOCABULARY, (batch, sequence), generator=generator),
        (torch.arange(sequence) < used).long(),
        torch.randint(2, (batch, sequence), generator=generator),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=AXES)
    parser.add_argument("path", type=Path)
    parser.add_argument("exporter", choices=["script", "dynamo"])
    parser.add_argument("--small", action="store_true")
    args = parser.parse_args()
    axes = {name: dict(enumerate(sizes)) for name, sizes in AXES[args.model].items()}
    dynamo = args.exporter == "dynamo"
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            create(args.model, args.small),
            tuple(inputs(args.model, 2)),
            args.path,
            input_names=list(axes),
            output_names=["output"],
            dynamo=dynamo,
            dynamic_shapes=tuple(axes.values()) if dynamo else None,
            dynamic_axes=None if dynamo else axes,
        )


if __name__ == "__main__":
    main()
