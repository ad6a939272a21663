"""Compiles an ONNX file with IREE or TVM, and prints the seconds that it took. It runs in .tools/peers."""

import argparse
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import onnx

Compiler = Callable[[onnx.ModelProto, Path], None]


def iree() -> Compiler:
    from iree.compiler import ir, tools
    from iree.compiler.extras import onnx_importer

    def compile_model(model: onnx.ModelProto, out: Path) -> None:
        # These are the steps of `iree-import-onnx --opset-version 17`, which would pass the weights on as text and
        # take longer. IREE lacks older forms of some ops.
        if model.opset_import[0].version < 17:
            model = onnx.version_converter.convert_version(model, 17)
        info = onnx_importer.ModelInfo(onnx.shape_inference.infer_shapes(model, data_prop=True))
        module = info.create_module(context=ir.Context()).operation
        onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
        with (out / "model.mlirbc").open("wb") as file:
            module.write_bytecode(file)
        tools.compile_file(
            file.name,
            output_file=str(out / "model.vmfb"),
            extra_args=[
                "--iree-hal-target-device=local",
                "--iree-hal-local-target-device-backends=llvm-cpu",
                "--iree-llvmcpu-target-cpu=host",
            ],
        )

    return compile_model


def tvm() -> Compiler:
    import tvm
    from tvm.relax.frontend.onnx import from_onnx

    def compile_model(model: onnx.ModelProto, out: Path) -> None:
        target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
        module = tvm.relax.transform.DecomposeOpsForInference()(from_onnx(model))
        tvm.compile(module, target).export_library(str(out / "model.so"))

    return compile_model


PEERS = {"IREE": iree, "TVM": tvm}


def pin(model: onnx.ModelProto, sizes: dict[str, str]) -> None:
    for value in (*model.graph.input, *model.graph.output, *model.graph.value_info):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in sizes:
                dim.dim_value = int(sizes[dim.dim_param])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("model", type=Path)
    parser.add_argument("out", type=Path, help="a folder")
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=N")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    compile_model = PEERS[args.peer]()
    start = time.perf_counter()
    model = onnx.load(args.model)
    pin(model, dict(size.split("=") for size in args.dim))
    compile_model(model, args.out)
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
