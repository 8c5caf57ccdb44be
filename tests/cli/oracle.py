"""Test oracles built on the onnx and onnxruntime packages, which share no code with decrest."""

import os
import re

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import networks
import numpy as np
import onnx
import onnxruntime
import onnxruntime_qnn

onnxruntime.set_default_logger_severity(3)
onnxruntime.register_execution_provider_library(
    onnxruntime_qnn.get_ep_name(), onnxruntime_qnn.get_library_path()
)


def create_cpu_session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # Higher levels change the layout and the summation order around any new node.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])


def create_emulator_session(path, config=None):
    """Runs on the CPU emulator of Qualcomm's NPU (the HTP), as SoC 57: the SM8650."""
    options = onnxruntime.SessionOptions()
    for key, value in (config or {}).items():
        options.add_session_config_entry(key, value)
    name = onnxruntime_qnn.get_ep_name()
    options.add_provider_for_devices(
        [device for device in onnxruntime.get_ep_devices() if device.ep_name == name],
        {
            "backend_path": onnxruntime_qnn.get_qnn_htp_path(),
            "soc_model": "57",
            "enable_htp_fp16_precision": "1",
        },
    )
    return onnxruntime.InferenceSession(str(path), options)


def assert_identical_outputs(
    original_path, split_path, shape=networks.SHAPE, create_session=create_cpu_session
):
    """Compares the outputs bit for bit, on noise with and without a NaN or an infinity."""
    original_session, split_session = create_session(original_path), create_session(split_path)
    dtype = np.float16 if "float16" in original_session.get_inputs()[0].type else np.float32
    for special_value in (0.0, np.nan, np.inf, -np.inf):
        x = networks.generate_samples(shape[0], shape).astype(dtype)
        x[0, 3, 5, 7] = special_value
        feed = {graph_input.name: x for graph_input in original_session.get_inputs()}
        for expected, actual in zip(
            original_session.run(None, feed), split_session.run(None, feed), strict=True
        ):
            assert special_value != 0 or len(np.unique(expected)) > 4, (
                "the output is nearly constant"
            )
            np.testing.assert_array_equal(actual, expected, f"an input element is {special_value}")
            assert actual.tobytes() == expected.tobytes(), f"bits differ with {special_value}"


def count_barriers(path):
    """Counts the node groups that `decrest split` inserted to idle the NPU's matrix unit."""
    graph = onnx.load(path, load_external_data=False).graph
    names = " ".join(name for node in graph.node for name in node.output)
    return len(set(re.findall(r"decrest/barrier(\d+)/", names)))


def assert_valid_split(original_path, split_path, result, shape=networks.SHAPE):
    """Asserts that the split model is valid, has `result`'s barriers and is bit-identical."""
    onnx.checker.check_model(split_path, full_check=True)
    assert count_barriers(split_path) == len(result["barriers"]) > 0
    assert_identical_outputs(original_path, split_path, shape)
