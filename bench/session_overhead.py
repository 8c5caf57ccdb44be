"""The time of one `run` call: decrest.InferenceSession against onnxruntime.InferenceSession.

Usage: session_overhead.py [SECONDS_PER_MODEL]

The models compute almost nothing, so the difference is the cost of the call. Both sessions are
timed in alternating batches, on one intra-op thread. Exits with status 1 if the difference of the
minima reaches the target for any model.
"""

import importlib
import statistics
import sys
import time
from typing import Any

import harness
import numpy as np
import onnxruntime
from onnx import TensorProto, helper

TARGET_US = 5
BATCH_CALL_COUNT = 4  # A short batch is rarely preempted.

# The name, the number of inputs and of outputs, the shape, and whether it is declared.
CASES = [
    ("1 static tensor", 1, (1, 16), True),
    ("1 dynamic tensor", 1, (1, 16), False),
    ("3 dynamic tensors", 3, (1, 16), False),
    ("1 static tensor of 256 kB", 1, (64, 1024), True),
    ("1 dynamic tensor of 256 kB", 1, (64, 1024), False),
    ("1 static tensor of 4 MB", 1, (1024, 1024), True),
    ("24 static tensors", 24, (1, 16), True),
    ("24 dynamic tensors", 24, (1, 16), False),
]


def build_model(tensor_count: int, shape: tuple[int, int], is_static: bool) -> bytes:
    dims = shape if is_static else ("n", shape[1])
    inputs, outputs = (
        [
            helper.make_tensor_value_info(f"{prefix}{index}", TensorProto.FLOAT, dims)
            for index in range(tensor_count)
        ]
        for prefix in "xy"
    )
    nodes = [
        helper.make_node("Relu", [x.name], [y.name]) for x, y in zip(inputs, outputs, strict=True)
    ]
    graph = helper.make_graph(nodes, "overhead", inputs, outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    return bytes(model.SerializeToString())


def time_batch_us(session: Any, feed: dict[str, Any]) -> float:
    """Returns the mean time of one call."""
    start_s = time.perf_counter()
    for _ in range(BATCH_CALL_COUNT):
        session.run(None, feed)
    return (time.perf_counter() - start_s) / BATCH_CALL_COUNT * 1e6


def main(duration_s: str = "3") -> int:
    sys.path.insert(0, str(harness.require_path(harness.BUILD_DIRECTORY / "python")))
    packages = [onnxruntime, importlib.import_module("decrest")]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    rows = [["Inputs, and outputs", "ORT, us", "decrest, us", "Difference", "Median difference"]]
    max_difference_us = 0.0
    for name, tensor_count, shape, is_static in CASES:
        model = build_model(tensor_count, shape, is_static)
        feed = {f"x{index}": np.ones(shape, np.float32) for index in range(tensor_count)}
        sessions = [
            package.InferenceSession(model, options, ["CPUExecutionProvider"])
            for package in packages
        ]
        times_us = []
        end_s = time.perf_counter() + float(duration_s)
        while time.perf_counter() < end_s:
            times_us.append([time_batch_us(session, feed) for session in sessions])
        ort_us, decrest_us = np.min(times_us, axis=0)
        median_us = statistics.median(second - first for first, second in times_us)
        values_us = ort_us, decrest_us, decrest_us - ort_us, median_us
        rows.append([name, *(f"{value:.1f}" for value in values_us)])
        max_difference_us = max(max_difference_us, decrest_us - ort_us)
    harness.print_table(rows)
    return int(max_difference_us >= TARGET_US)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
