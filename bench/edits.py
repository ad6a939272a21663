"""The edits of the rebuild benchmark, made to an ONNX model. bench.networks makes the same ones in PyTorch."""

from collections.abc import Callable

import numpy as np
import onnx
from onnx import helper, numpy_helper

# Which of a model's activations, in graph order, is the one that bench.networks names.
ACTIVATIONS = {"minilm": 1, "resnet50": 14, "bert": 1}
# Even in one tensor, this moves the outputs by more than the tolerance of the comparison with ONNX Runtime.
GROWTH = 1.02


def scale(tensor: onnx.TensorProto) -> None:
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * np.float32(GROWTH), tensor.name))


def weights(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    """Returns the trained tensors. Exporters keep scalars such as a divisor among the initializers too."""
    return [t for t in model.graph.initializer if t.data_type == onnx.TensorProto.FLOAT and np.prod(t.dims) > 1]


def activation(model: onnx.ModelProto, name: str) -> list[onnx.NodeProto]:
    """Returns the nodes that the edited activation is a chain of."""
    nodes = model.graph.node
    chain = [[node for node in nodes if node.op_type in ("Relu", "Gelu", "Erf")][ACTIVATIONS[name]]]
    if chain[0].op_type == "Erf":  # GELU, spelled Div Erf Add Mul Mul
        chain.insert(0, next(node for node in nodes if chain[0].input[0] in node.output))
        for _ in range(3):
            chain.append(next(node for node in nodes if chain[-1].output[0] in node.input))
    return chain


def change_tensor(model: onnx.ModelProto, name: str) -> None:
    """Scales the matrix or filter that is used last before the activation."""
    nodes = list(model.graph.node)
    matrices = {tensor.name: tensor for tensor in weights(model) if len(tensor.dims) > 1}
    before = nodes[: nodes.index(activation(model, name)[0])]
    scale([matrices[operand] for node in before for operand in node.input if operand in matrices][-1])


def change_layer(model: onnx.ModelProto, name: str) -> None:
    """Replaces the activation with SiLU."""
    chain, nodes = activation(model, name), model.graph.node
    x, y, position = chain[0].input[0], chain[-1].output[0], list(nodes).index(chain[0])
    for node in chain:
        nodes.remove(node)
    nodes.insert(position, helper.make_node("Sigmoid", [x], ["gate"]))
    nodes.insert(position + 1, helper.make_node("Mul", [x, "gate"], [y]))


def change_checkpoint(model: onnx.ModelProto, _: str) -> None:
    for tensor in weights(model):
        scale(tensor)


EDITS: dict[str, Callable[[onnx.ModelProto, str], None]] = {
    "tensor": change_tensor,
    "layer": change_layer,
    "checkpoint": change_checkpoint,
}
