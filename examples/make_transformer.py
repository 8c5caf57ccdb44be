"""Write a transformer encoder of six pre-norm layers, with seeded noise for weights.

Its input "x" and output "y" are float32[1, tokens, width]. Each layer has one Softmax and one GELU
between its matrix products, where an execution plan can switch compute units.
"""

import argparse
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

HEAD_WIDTH = 64


class EncoderBuilder:
    def __init__(self, width: int) -> None:
        self.width = width
        self.rng = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def add_node(
        self, op_type: str, name: str, *inputs: str | NDArray[Any], **attributes: Any
    ) -> str:
        """Returns the output's name, `name`. Arrays in `inputs` become initializers."""
        input_names = [x if isinstance(x, str) else f"{name}.{i}" for i, x in enumerate(inputs)]
        for x, input_name in zip(inputs, input_names, strict=True):
            if not isinstance(x, str):
                self.weights.append(numpy_helper.from_array(x, input_name))
        self.nodes.append(
            helper.make_node(op_type, input_names, [name], f"/{name}/{op_type}", **attributes)
        )
        return name

    def generate_noise(self, scale: float, *shape: int) -> NDArray[np.float32]:
        return self.rng.normal(0, scale, shape).astype(np.float32)

    def add_linear(self, name: str, x: str, input_width: int, output_width: int) -> str:
        matrix = self.generate_noise(input_width**-0.5, input_width, output_width)
        product = self.add_node("MatMul", f"{name}.product", x, matrix)
        return self.add_node("Add", name, product, self.generate_noise(0.02, output_width))

    def add_layer_norm(self, name: str, x: str) -> str:
        scale = 1 + self.generate_noise(0.1, self.width)
        bias = self.generate_noise(0.02, self.width)
        return self.add_node("LayerNormalization", name, x, scale, bias)

    def add_head_projection(self, name: str, x: str, permutation: list[int]) -> str:
        x = self.add_linear(name, x, self.width, self.width)
        shape = np.array([0, 0, self.width // HEAD_WIDTH, HEAD_WIDTH])
        x = self.add_node("Reshape", f"{name}.h", x, shape)
        return self.add_node("Transpose", f"{name}.t", x, perm=permutation)

    def add_attention(self, name: str, x: str) -> str:
        query = self.add_head_projection(f"{name}.query", x, [0, 2, 1, 3])
        key = self.add_head_projection(f"{name}.key", x, [0, 2, 3, 1])
        value = self.add_head_projection(f"{name}.value", x, [0, 2, 1, 3])
        x = self.add_node("MatMul", f"{name}.scores", query, key)
        scale = np.array(1 / math.sqrt(HEAD_WIDTH), np.float32)
        x = self.add_node("Mul", f"{name}.scaled", x, scale)
        x = self.add_node("Softmax", f"{name}.probabilities", x)
        x = self.add_node("MatMul", f"{name}.mixed", x, value)
        x = self.add_node("Transpose", f"{name}.t", x, perm=[0, 2, 1, 3])
        x = self.add_node("Reshape", f"{name}.joined", x, np.array([0, 0, self.width]))
        return self.add_linear(name, x, self.width, self.width)

    def add_layer(self, name: str, x: str) -> str:
        attended = self.add_attention(f"{name}.attention", self.add_layer_norm(f"{name}.norm1", x))
        x = self.add_node("Add", f"{name}.attended", x, attended)
        hidden = self.add_layer_norm(f"{name}.norm2", x)
        hidden = self.add_linear(f"{name}.up", hidden, self.width, 4 * self.width)
        hidden = self.add_node("Gelu", f"{name}.gelu", hidden)
        hidden = self.add_linear(f"{name}.down", hidden, 4 * self.width, self.width)
        return self.add_node("Add", name, x, hidden)


def build_transformer(
    width: int = 512, tokens: int | str = 128, layer_count: int = 6
) -> onnx.ModelProto:
    """A str for `tokens` names a dynamic dimension."""
    builder, x = EncoderBuilder(width), "x"
    for index in range(layer_count):
        x = builder.add_layer(f"layer{index}", x)
    builder.add_layer_norm("y", x)
    graph_input, graph_output = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, tokens, width])
        for name in "xy"
    )
    graph = helper.make_graph(
        builder.nodes, "transformer", [graph_input], [graph_output], builder.weights
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", metavar="OUT.onnx", type=Path)
    parser.add_argument("--size", metavar="N", type=int, default=512, help="width (default: 512)")
    parser.add_argument(
        "--tokens", metavar="N", type=int, default=128, help="0 for dynamic (default: 128)"
    )
    args = parser.parse_args()
    if not 0 < args.size <= 2048 or args.size % HEAD_WIDTH:
        parser.error(f"--size is {args.size}; expected a multiple of {HEAD_WIDTH} up to 2048")
    if args.tokens < 0:
        parser.error(f"--tokens is {args.tokens}; expected a value >= 0")

    temporary_path = Path(f"{args.output}.{os.getpid()}.part")
    try:
        temporary_path.parent.mkdir(parents=True, exist_ok=True)
        try:
            temporary_path.write_bytes(
                build_transformer(args.size, args.tokens or "seq").SerializeToString()
            )
            temporary_path.replace(args.output)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        parser.exit(1, f"cannot write {args.output}: {error.strerror}\n")


if __name__ == "__main__":
    main()
