"""Prints the seconds that AOTInductor takes to compile one model."""

import argparse
import importlib
import tempfile
import time
import warnings
from pathlib import Path

import torch

from bench import networks

# Inductor would import these in the middle of a compile, and imports are not to be timed.
# `python -X importtime` showed each to take over 10 ms, and the rest under 0.1 s together.
LAZY_MODULES = (
    "sympy.physics.units",
    "sympy.tensor.tensor",
    "torch._inductor.compile_fx",
    "torch._inductor.codegen.halide",
    "torch._inductor.codegen.pallas",
    "torch._inductor.fx_passes.mkldnn_fusion",
    "torch._inductor.fx_passes.quantization",
    "torch.utils.cpp_extension",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", choices=networks.SOURCES, help="default: one linear layer")
    parser.add_argument("edits", nargs="*", help=f"made in turn, of {', '.join(networks.EDITS)}")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for module in LAZY_MODULES:
        importlib.import_module(module)
    with torch.no_grad(), tempfile.TemporaryDirectory() as out:
        if args.model:
            network = networks.trained(args.model)
            for edit in args.edits:
                networks.EDITS[edit](network)
            program = torch.export.export(network, tuple(network.example.values()))
        else:
            program = torch.export.export(torch.nn.Linear(8, 8), (torch.ones(1, 8),))
        start = time.perf_counter()
        torch._inductor.aoti_compile_and_package(program, package_path=str(Path(out, "model.pt2")))
        print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
