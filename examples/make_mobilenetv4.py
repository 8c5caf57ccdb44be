"""Write the demo's model, MobileNetV4-hybrid-large, without PyTorch.

The architecture is timm's mobilenetv4_hybrid_large (Apache-2.0), as exported by
`tools/export_models.py examples --demo-graph`. The weights are seeded noise, so the logits
are meaningless. They do depend on every block, as a comparison of outputs requires.
"""

import argparse
import gzip
import math
import os
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

GRAPH_PATH = Path(__file__).with_name("mobilenetv4-768.graph.gz")
GRAPH_RESOLUTION = 768
STRIDE = 32


def set_resolution(graph: onnx.GraphProto, size: int) -> None:
    """Updates the input, and the Reshape constants that turn tokens back into a feature map."""
    for dim in graph.input[0].type.tensor_type.shape.dim[2:]:
        dim.dim_value = size
    for node in graph.node:
        if node.op_type == "Constant":
            tensor = node.attribute[0].t
            shape = onnx.numpy_helper.to_array(tensor).astype("<i8")
            if shape.shape == (4,) and -1 not in shape:
                shape[1:3] = shape[1:3] * size // GRAPH_RESOLUTION
                tensor.raw_data = shape.tobytes()


def generate_weight(
    rng: np.random.Generator, shape: list[int], op_type: str, input_index: int, has_activation: bool
) -> NDArray[np.float64]:
    """Returns values for input `input_index` of `op_type` that preserve the activation variance."""
    noise = rng.uniform(-math.sqrt(3), math.sqrt(3), shape)  # Variance 1.
    match op_type, input_index:
        case "Conv" | "Gemm", 1:
            # Zero-mean filters remove the DC offset, which would otherwise dominate in deep layers.
            rows = noise.reshape(shape[0], -1)
            rows -= rows.mean(axis=1, keepdims=True)
            gain = 2.0 if has_activation else 1.0  # GELU halves small values.
            rows *= gain / np.linalg.norm(rows, axis=1, keepdims=True)
            return rows.reshape(shape)
        case "BatchNormalization", 1 | 4:  # Scale, variance.
            return 1.0 + 0.1 * noise
        case "Mul", _:  # A residual branch's layer scale.
            return 0.3 + 0.05 * noise
        case _:  # Biases, means.
            return 0.02 * noise


def fill_weights(graph: onnx.GraphProto) -> None:
    rng = np.random.default_rng(0)
    empty_weights = {weight.name: weight for weight in graph.initializer}
    # An exported GELU starts with a Div.
    activation_inputs = {node.input[0] for node in graph.node if node.op_type == "Div"}
    for node in graph.node:
        for input_index, name in enumerate(node.input):
            if weight := empty_weights.pop(name, None):
                shape = list(weight.dims)
                values = generate_weight(
                    rng, shape, node.op_type, input_index, node.output[0] in activation_inputs
                )
                weight.raw_data = values.astype("<f4").tobytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", metavar="OUT.onnx", type=Path)
    parser.add_argument(
        "--size", metavar="N", type=int, default=GRAPH_RESOLUTION, help="resolution (default: 768)"
    )
    args = parser.parse_args()
    if args.size <= 0 or args.size % STRIDE:
        parser.error(f"--size is {args.size}; expected a positive multiple of {STRIDE}")

    model = onnx.load_model_from_string(gzip.decompress(GRAPH_PATH.read_bytes()))
    set_resolution(model.graph, args.size)
    fill_weights(model.graph)

    temporary_path = Path(f"{args.output}.{os.getpid()}.part")
    try:
        temporary_path.parent.mkdir(parents=True, exist_ok=True)
        try:
            temporary_path.write_bytes(model.SerializeToString())
            temporary_path.replace(args.output)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        parser.exit(1, f"cannot write {args.output}: {error.strerror}\n")


if __name__ == "__main__":
    main()
