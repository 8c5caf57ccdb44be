"""Generates very deep and very large models for the benchmarks, with seeded random weights.

Each has an input "x" and an output "y" of one fixed shape, and only operators that the NPU runs.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def save_model(
    path: Path, nodes: list[onnx.NodeProto], weights: list[TensorProto], shape: list[int]
) -> Path:
    """The first of `nodes` reads "x". The output of the last is renamed to "y"."""
    nodes[-1].output[0] = "y"
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in "xy")
    graph = helper.make_graph(nodes, path.stem, [x], [y], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    path.write_bytes(model.SerializeToString())
    return path


def make_node(op_type: str, name: str, *inputs: str) -> onnx.NodeProto:
    return helper.make_node(op_type, inputs, [name], f"/{name}/{op_type}")


def write_deep_model(path: Path, node_count: int = 50_000, width: int = 16) -> Path:
    """Writes residual blocks of four nodes. No weights are shared."""
    rng, nodes, weights, x = np.random.default_rng(0), [], [], "x"
    for i in range(node_count // 4):
        for name, shape in (f"w{i}", (width, width)), (f"b{i}", (width,)):
            values = rng.normal(0, 1 / width, shape).astype(np.float32)
            weights.append(numpy_helper.from_array(values, name))
        nodes += [
            make_node("MatMul", f"product{i}", x, f"w{i}"),
            make_node("Add", f"biased{i}", f"product{i}", f"b{i}"),
            make_node("Tanh", f"tanh{i}", f"biased{i}"),
            make_node("Add", f"sum{i}", f"tanh{i}", x),
        ]
        x = f"sum{i}"
    return save_model(path, nodes, weights, [1, width])


def write_external_data_model(path: Path, size_bytes: float = 3e9, width: int = 4096) -> Path:
    """Writes square MatMuls with their weights in PATH.data, one matrix in memory at a time."""
    matrix = np.random.default_rng(0).normal(0, width**-0.5, (width, width)).astype(np.float32)
    data_path, nodes, weights, x = Path(f"{path}.data"), [], [], "x"
    with data_path.open("wb") as file:
        for i in range(round(size_bytes / matrix.nbytes)):
            weight = TensorProto(name=f"w{i}", data_type=TensorProto.FLOAT, dims=matrix.shape)
            weight.data_location = TensorProto.EXTERNAL
            location = {
                "location": data_path.name,
                "offset": i * matrix.nbytes,
                "length": matrix.nbytes,
            }
            for key, value in location.items():
                weight.external_data.add(key=key, value=str(value))
            weights.append(weight)
            np.roll(matrix, i, axis=0).tofile(file)  # so that the weights cannot be deduplicated
            nodes += [
                make_node("MatMul", f"product{i}", x, f"w{i}"),
                make_node("Tanh", f"tanh{i}", f"product{i}"),
            ]
            x = f"tanh{i}"
    return save_model(path, nodes, weights, [1, width])
