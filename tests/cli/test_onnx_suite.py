"""Runs the models of ONNX's backend tests through the reader, the insertion and removal of barriers
(node groups that idle the NPU's matrix unit), and the extraction of stages (node ranges). Each
result must have the same outputs as the original, bit for bit."""

import contextlib
import subprocess
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import oracle
from conftest import PROGRAM
from onnx import numpy_helper, version_converter

DATA_DIRECTORY = Path(onnx.__file__).parent / "backend/test/data"
MIN_OPSET = 11


def load_node_cases():
    with warnings.catch_warnings(action="ignore"):
        from onnx.backend.test.case import node

        cases = node.collect_testcases()
    return [(case.name, case.model, case.data_sets[0][0]) for case in cases]


def load_simple_cases():
    return [
        (
            directory.name,
            onnx.load(directory / "model.onnx"),
            [onnx.load_tensor(path) for path in sorted(directory.glob("*_0/input_*.pb"))],
        )
        for directory in sorted(DATA_DIRECTORY.glob("simple/*"))
    ]


def load_light_cases():
    """The full networks in ONNX's `light` directory, which generate their weights."""
    image = np.random.default_rng(0).random((1, 3, 224, 224), np.float32)
    cases = [
        (path.stem, onnx.load(path), [image])
        for path in sorted(DATA_DIRECTORY.glob("light/*.onnx"))
    ]
    for _, model, _ in cases:
        # All weights are equal, so the final Softmax would hide any error. Expose its input.
        model.graph.output.add(name=model.graph.node[-1].input[0])
    return cases


def copy_input(value):
    """Arrays are copied because BatchNormalization in training mode writes to its inputs."""
    if isinstance(value, onnx.TensorProto):
        value = numpy_helper.to_array(value)
    return np.array(value) if isinstance(value, np.generic | np.ndarray) else value


def get_bit_pattern(value):
    """Canonicalizes NaNs, whose sign and payload IEEE 754 does not specify."""
    if isinstance(value, list):
        return [get_bit_pattern(item) for item in value]
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind == "f":
        value = np.where(np.isnan(value), value.dtype.type("nan"), value)
    return value.dtype, value.shape, value.tolist() if value.dtype == object else value.tobytes()


def run_models(paths, values):
    """Runs the models in order, feeding each from `values` and the earlier models' outputs."""
    values = dict(values)
    for path in paths:
        session = oracle.create_cpu_session(path)
        feed = {info.name: values[info.name] for info in session.get_inputs()}
        names = [info.name for info in session.get_outputs()]
        values.update(zip(names, session.run(names, feed), strict=True))
    return values


def compute_outputs(model, paths, inputs):
    weights = {weight.name for weight in model.graph.initializer}
    names = [info.name for info in model.graph.input if info.name not in weights]
    values = run_models(paths, zip(names, map(copy_input, inputs), strict=False))
    return [values[info.name] for info in model.graph.output]


def get_opset(model):
    return next(
        (opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx")), None
    )


def upgrade_opsets(cases):
    """Yields an opset 13 copy of each model below MIN_OPSET that the converter supports."""
    for name, model, inputs in cases:
        if (get_opset(model) or MIN_OPSET) < MIN_OPSET:
            with contextlib.suppress(RuntimeError):
                yield f"{name}_upgraded", version_converter.convert_version(model, 13), inputs


def compare_outputs(actual, expected):
    """The CPU keeps float32 between ops that have no float16 kernel; a cut there rounds it."""
    if get_bit_pattern(actual) == get_bit_pattern(expected):
        return "identical"
    for actual_output, expected_output in zip(actual, expected, strict=True):
        assert actual_output.dtype == np.float16
        np.testing.assert_allclose(actual_output, expected_output, rtol=2**-9, atol=2**-12)
    return "equal except for float16 rounding"


def clear_node_names(model):
    """decrest names the nodes that have no name."""
    for node in model.graph.node:
        node.ClearField("name")
    return model


def check_model(path, model, inputs, report):
    """Returns the model's outcome categories, and raises on an unexpected result. `report` is its
    line of output from onnx_round_trip."""
    if "is too old" in report:
        assert get_opset(model) < MIN_OPSET
        return ["rejected: opset under 11"]
    if "imports no opset" in report:
        assert get_opset(model) is None
        return ["rejected: no default-domain opset"]
    copy = Path(f"{path}.copy")
    assert clear_node_names(onnx.load(copy)) == clear_node_names(onnx.load(path))
    try:
        expected = compute_outputs(model, [path], inputs)
    except Exception:  # ONNX Runtime's exceptions have no common base class.
        return ["only copied: plain ONNX Runtime does not run it"]

    assert not report.startswith("error"), report
    barrier_count, stage_count = map(int, report.split())
    assert onnx.load(f"{path}.unsplit") == onnx.load(copy)
    assert oracle.count_barriers(f"{path}.split") == barrier_count
    edits = [f"{path}.split"], [f"{path}.stage{stage}" for stage in range(stage_count)]
    # The rounding category sorts before "identical".
    worst_match = min(
        compare_outputs(compute_outputs(model, files, inputs), expected) for files in edits
    )
    return [
        worst_match,
        *["with barriers"] * (barrier_count > 0),
        *["in stages"] * (stage_count > 1),
    ]


def check_models(cases, directory):
    paths = [directory / f"{name}.onnx" for name, _, _ in cases]
    for path, (_, model, _) in zip(paths, cases, strict=True):
        onnx.save(model, path)
    reports = subprocess.check_output([PROGRAM.with_name("onnx_round_trip"), *paths], text=True)
    counts, failures = Counter(), {}
    for path, (name, *case), report in zip(paths, cases, reports.splitlines(), strict=True):
        try:
            counts.update(check_model(path, *case, report))
        except Exception as failure:
            failures[name] = str(failure)[:300]
    print(f"{len(cases)} models:", dict(counts))
    assert not failures, "\n".join(f"{name}: {failure}" for name, failure in failures.items())
    return counts


def test_single_operator_models(tmp_path):
    cases = load_node_cases() + load_simple_cases()
    counts = check_models([*cases, *upgrade_opsets(cases)], tmp_path)
    assert counts["identical"] >= 1600
    # A barrier needs a tensor between two nodes, and most of these models have one node.
    assert counts["with barriers"] >= 400
    assert counts["in stages"] >= 400
    assert counts["equal except for float16 rounding"] <= 10


def test_full_networks(tmp_path):
    cases = load_light_cases()
    counts = check_models([*cases, *upgrade_opsets(cases)], tmp_path)
    assert counts["identical"] == counts["with barriers"] == counts["in stages"] == len(cases) >= 9
