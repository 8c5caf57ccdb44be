"""The runtime runs what ONNX Runtime runs, with the same outputs, whatever happens to its files."""

import os
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper, parser

X = np.float32([0, 1, 2, 3])
WIDTH = 64
UNITS = [["cpu"], ["cpu", "aux=cpu"], ["aux=cpu"]]

# Each case has a graph in ONNX's text format, its inputs, and optionally its model header.
HEADER = '<ir_version: 9, opset_import: ["": 17, "ai.onnx.ml": 1]>'
CASES = {
    "opset 9": (
        "(float[4] x) => (float[4] y) { y = Relu(x) }",
        {"x": X},
        '<ir_version: 4, opset_import: ["": 9]>',
    ),
    "no default opset": (
        "(float[1,4] x) => (float[1,4] y) { y = ai.onnx.ml.Binarizer<threshold = 1.5>(x) }",
        {"x": X[None]},
        '<ir_version: 9, opset_import: ["ai.onnx.ml": 1]>',
    ),
    "undeclared rank": (
        "(float[] x) => (float[] y) { a = Neg(x) b = Softmax(a) y = Neg(b) }",
        {"x": X.reshape(2, 1, 2)},
    ),
    "undeclared rank of a scalar": (
        "(float[] x) => (float[] y) { y = Neg(x) }",
        {"x": np.array(2, np.float32)},
    ),
    "stale batch size": (
        "(float[n,2] x) => (float[1,2] y) { a = Neg(x) b = Softmax(a) y = Neg(b) }",
        {"x": X.reshape(2, 2)},
    ),
    "stale data-dependent size": ("(float[4] x) => (int64[1,4] y) { y = NonZero(x) }", {"x": X}),
    "overridden initializer": (
        "(float[4] x, float[1] scale = {2.0}) => (float[4] y)"
        "{ a = Softmax(x) b = Softmax(a) y = Mul(b, scale) }",
        {"x": X, "scale": np.float32([3])},
    ),
    "default initializer": (
        "(float[4] x, float[1] scale = {2.0}) => (float[4] y) { y = Mul(x, scale) }",
        {"x": X},
    ),
    "string output": (
        "(float[4] x) => (string[4] label, float[4] y) { label = Cast<to = 8>(x) y = Neg(x) }",
        {"x": X},
    ),
    "string input": (
        "(string[n] x) => (string[m] y) { y = Concat<axis = 0>(x, x) }",
        {"x": np.array(["", "größe"], object)},
    ),
    "sequence output": ("(float[4] x) => (seq(float[1]) y) { y = SplitToSequence(x) }", {"x": X}),
    "sequence input": (
        "(seq(float[n]) x) => (float[m] y) { y = ConcatFromSequence<axis = 0>(x) }",
        {"x": [X, X[:1]]},
    ),
    "map output": (
        "(float[1,4] x) => (seq(map(string, float)) y)"
        '{ y = ai.onnx.ml.ZipMap<classlabels_strings = ["a", "b", "c", "d"]>(x) }',
        {"x": X[None]},
    ),
    "map input": (
        "(map(string, float) x) => (float[1,2] y)"
        '{ y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(x) }',
        {"x": {"b": 2.5}},
    ),
    "optional input": (
        "(optional(float[4]) x) => (bool y) { y = OptionalHasElement(x) }",
        {"x": X},
    ),
    "omitted optional input": (
        "(optional(float[4]) x) => (bool y) { y = OptionalHasElement(x) }",
        {"x": None},
    ),
    "input as an output": (
        "(float[n] x) => (float[n] x, float[n] y) { y = Neg(x) }",
        {"x": X},
    ),
    "transposed input": (
        "(float[2,2] x) => (float[2,2] y) { y = Neg(x) }",
        {"x": X.reshape(2, 2).T},
    ),
    "nested lists": ("(int64[a,b] x) => (int64[a,b] y) { y = Neg(x) }", {"x": [[1, 2, 3]]}),
}


def assert_equal_values(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(actual, expected, strict=True)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_equal_values(actual_item, expected_item)
    else:
        assert actual == expected


@pytest.mark.parametrize("units", UNITS, ids=",".join)
@pytest.mark.parametrize("name", CASES)
def test_outputs_match_onnx_runtime(api, tmp_path, name, units):
    graph, inputs, header = (*CASES[name], HEADER)[:3]
    path = tmp_path / "model.onnx"
    onnx.save(parser.parse_model(f"{header} graph {graph}"), path)
    expected = onnxruntime.InferenceSession(path).run(None, inputs)
    with api.Runtime(path, units=units, no_cache=True) as runtime:
        for _ in range(3):
            assert_equal_values(list(runtime.run(inputs).values()), expected)
            runtime.settle()
        assert [unit.failures for unit in runtime.inspect().units if unit.failures] == []


def save_residual_model(directory, seed, is_external=False, ir_version=9, lists_weights=False):
    """ONNX Runtime repacks the weights of MatMul, but uses those of Add where they are."""
    rng, shape = np.random.default_rng(seed), (WIDTH, WIDTH)
    weights = [numpy_helper.from_array(rng.normal(0, 0.1, shape).astype("f"), n) for n in "wb"]
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"]),
        helper.make_node("Add", ["product", "b"], ["y"]),
    ]
    values = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in "yxwb"]
    graph = helper.make_graph(
        nodes, "graph", values[1 : 4 if lists_weights else 2], values[:1], weights
    )
    opsets = [helper.make_opsetid("", 8 if ir_version == 3 else 17)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)
    directory.mkdir()
    onnx.save(model, directory / "model.onnx", save_as_external_data=is_external, location="data")
    return directory / "model.onnx"


@pytest.mark.parametrize("ir_version", [3, 9])
def test_large_weights_that_are_also_inputs(api, tmp_path, ir_version):
    path = save_residual_model(tmp_path / "model", 0, ir_version=ir_version, lists_weights=True)
    session, ones = onnxruntime.InferenceSession(path), np.ones((WIDTH, WIDTH), "f")
    with api.Runtime(path, units=["cpu"]) as runtime:
        assert [tensor.name for tensor in runtime.inputs] == ["x"]
        for inputs in [{"x": ones}] + [{"x": ones, "b": ones}] * (ir_version > 3):
            np.testing.assert_array_equal(runtime.run(inputs)["y"], session.run(None, inputs)[0])


def test_model_may_be_bytes(api, tmp_path):
    path = save_residual_model(tmp_path / "model", 0)
    inputs = {"x": np.ones((WIDTH, WIDTH), "f")}
    with api.Runtime(path.read_bytes(), units=["cpu", "aux=cpu"], no_cache=True) as runtime:
        expected = onnxruntime.InferenceSession(path).run(None, inputs)
        assert_equal_values(list(runtime.run(inputs).values()), expected)
        runtime.settle()
        assert list_rejection_reasons(runtime) == []


def list_rejection_reasons(runtime):
    return [segment.refusal for segment in runtime.inspect().tried if segment.refusal]


@pytest.mark.parametrize("unit", ["aux=cpu", "npu"])
@pytest.mark.parametrize("action", ["overwrite", "truncate"])
@pytest.mark.parametrize("is_external", [False, True], ids=["inline", "external"])
def test_modified_file_changes_neither_outputs_nor_cache(api, tmp_path, is_external, action, unit):
    original = save_residual_model(tmp_path / "original", 1, is_external)
    other = save_residual_model(tmp_path / "other", 2, is_external)
    directory = shutil.copytree(original.parent, tmp_path / "open")
    target = directory / ("data" if is_external else "model.onnx")
    inputs = {"x": np.ones((WIDTH, WIDTH), "f")}
    expected = onnxruntime.InferenceSession(original).run(None, inputs)[0]
    options = {"units": ["cpu", unit], "cache_folder": tmp_path / "cache"}

    with api.Runtime(directory / "model.onnx", **options) as runtime:
        times = target.stat()
        target.write_bytes((other.parent / target.name).read_bytes() * (action == "overwrite"))
        os.utime(target, ns=(times.st_atime_ns, times.st_mtime_ns))
        for _ in range(3):
            np.testing.assert_allclose(runtime.run(inputs)["y"], expected, atol=0.02)
            runtime.settle()

    with api.Runtime(original, **options) as runtime:
        runtime.run(inputs)
        runtime.settle()
        assert list_rejection_reasons(runtime) == []
        assert {segment.unit for segment in runtime.inspect().tried} == {"cpu", unit.split("=")[0]}


@pytest.mark.parametrize("name", ["opset 9", "undeclared rank", "stale batch size"])
def test_run_command_reads_samples_for_any_numeric_model(decrest, name):
    graph, inputs, header = (*CASES[name], HEADER)[:3]
    path = decrest.directory / "model.onnx"
    onnx.save(parser.parse_model(f"{header} graph {graph}"), path)
    np.save(decrest.directory / "x.npy", inputs["x"])
    decrest.run_json("run", path, "--inputs", "x.npy", "--save-outputs", "out", "--runs", 2)
    expected = onnxruntime.InferenceSession(path).run(None, inputs)[0]
    assert_equal_values(np.load(decrest.directory / "out/y.npy"), expected)
