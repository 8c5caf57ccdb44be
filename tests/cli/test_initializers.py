"""Initializers inside subgraphs, and initializers that are also graph inputs.

`scan` compiles a model for the NPU and reports its op schedule. `split` also inserts barriers (node
groups that idle the NPU's matrix unit). A context model is the compiled EPContext model.
"""

from functools import partial

import networks
import numpy as np
import onnx
import oracle
import pytest
from networks import CHANNEL_COUNT, SHAPE, Builder
from onnx import TensorProto, helper, numpy_helper

CACHE = ("--cache", "cache")


def make_graph(builder, outputs, inputs=()):
    """The nodes and initializers of `builder`, as a subgraph. A string is a tensor of SHAPE."""

    def make_value_infos(values):
        return [
            builder.make_value_info(value, SHAPE) if isinstance(value, str) else value
            for value in values
        ]

    return helper.make_graph(
        builder.nodes, "body", make_value_infos(inputs), make_value_infos(outputs), builder.weights
    )


def make_conv_branch(x, seed, **options):
    """Every such branch has the same tensor names, with values that depend on `seed`."""
    builder = Builder(seed=seed, **options)
    return make_graph(builder, [builder.add_conv(x, "inner")])


def make_128_byte_branch(x, seed):
    """The smallest initializer that ONNX Runtime moves out of its TensorProto."""
    builder = Builder(seed=seed)
    table = builder.add_weight("table", builder.rng.normal(size=32).astype(np.float32))
    index = builder.add_node(
        "ArgMax",
        [builder.add_node("ReduceMax", [x], "maxima", axes=[0, 1, 2], keepdims=0)],
        "index",
    )
    return make_graph(
        builder,
        [
            builder.add_node(
                "Add", [x, builder.add_node("Gather", [table, index], "offset")], "inner"
            )
        ],
    )


def make_constant_node_branch(x, seed):
    builder = Builder(seed=seed)
    kernel = builder.add_node(
        "Constant", [], "kernel", value=numpy_helper.from_array(builder.generate_kernel())
    )
    return make_graph(builder, [builder.add_node("Conv", [x, kernel], "inner")])


def make_capturing_branch(x, seed):
    builder = Builder()
    return make_graph(builder, [builder.add_node("Conv", [x, f"conv{seed}.weight"], "inner")])


def make_folding_branch(x, seed):
    """It has no initializer until ONNX Runtime folds the Transpose."""
    builder = Builder()
    kernel = builder.add_node("Transpose", [f"conv{seed}.weight"], "kernel", perm=[1, 0, 2, 3])
    return make_graph(builder, [builder.add_node("Conv", [x, kernel], "inner")])


def make_scalar_capturing_branch(x, _seed):
    builder = Builder()
    return make_graph(builder, [builder.add_node("Max", [x, "branched.zero"], "inner")])


def make_fusing_branch(x, seed):
    """ONNX Runtime can fuse the captured scale into the captured kernel."""
    builder = Builder()
    convolved = builder.add_node("Conv", [x, f"conv{seed}.weight"], "convolved")
    return make_graph(builder, [builder.add_node("Mul", [convolved, "gain"], "inner")])


def make_shadowing_branch(x, seed):
    """One branch defines the name that the other captures."""
    builder = Builder(seed=seed)
    if seed == 2:
        builder.add_weight("conv1.weight", builder.generate_kernel())
    return make_graph(builder, [builder.add_node("Conv", [x, "conv1.weight"], "inner")])


def make_activation_branch(x, seed):
    builder = Builder()
    return make_graph(builder, [builder.add_node("Abs" if seed == 1 else "Neg", [x], "inner")])


def make_nested_branch(x, seed, make_inner=make_conv_branch):
    builder = Builder(seed=seed)
    return make_graph(
        builder, [add_if(builder, builder.add_conv(x, "outer"), "selected", make_inner)]
    )


def add_if(builder, x, output, make_branch, condition=None):
    if not condition:
        peak = builder.add_node("ReduceMax", [x], f"{output}.peak", keepdims=0)
        zero = builder.add_weight(f"{output}.zero", builder.dtype.type(0))
        condition = builder.add_node("Greater", [peak, zero], f"{output}.condition")
    branches = {"then_branch": make_branch(x, 1), "else_branch": make_branch(x, 2)}
    return builder.add_node("If", [condition], output, **branches)


def make_if_model(make_branch, activation="Relu", is_constant=False, **options):
    builder = Builder(**options)
    x = builder.add_node(activation, [builder.add_blocks("x")], "activated")
    builder.add_node(
        "Abs",
        [builder.add_weight("signed_gain", np.full((CHANNEL_COUNT, 1, 1), -2, builder.dtype))],
        "gain",
    )
    condition = builder.add_weight("enabled", np.True_) if is_constant else None
    return builder.build_model(
        builder.add_conv(add_if(builder, x, "branched", make_branch, condition), "y")
    )


def make_loop_model():
    builder, body = Builder(), Builder(seed=1)
    iteration, condition_in, condition_out = (
        helper.make_tensor_value_info(name, element, [])
        for name, element in [
            ("iteration", TensorProto.INT64),
            ("condition_in", TensorProto.BOOL),
            ("condition_out", TensorProto.BOOL),
        ]
    )
    body.add_node("Identity", ["condition_in"], "condition_out")
    outputs = [condition_out, body.add_conv("state", "next_state")]
    graph = make_graph(body, outputs, [iteration, condition_in, "state"])
    inputs = [
        builder.add_weight("trip_count", np.int64(2)),
        builder.add_weight("initial_condition", np.True_),
        builder.add_blocks("x"),
    ]
    return builder.build_model(builder.add_node("Loop", inputs, "y", body=graph))


def make_scan_model():
    builder, body = Builder(), Builder()
    matrix = body.add_weight("matrix", body.rng.normal(size=(16, 16)).astype(np.float32))
    body.add_node("MatMul", ["row", matrix], "product")
    graph = make_graph(
        body, [body.make_value_info("product", SHAPE[1:])], [body.make_value_info("row", SHAPE[1:])]
    )
    return builder.build_model(
        builder.add_node("Scan", [builder.add_blocks("x")], "y", body=graph, num_scan_inputs=1)
    )


def make_function_model():
    builder, body = Builder(), Builder()
    zero = body.add_node("Constant", [], "zero", value_float=0.0)
    condition = body.add_node(
        "Greater", [body.add_node("ReduceMax", ["a"], "peak", keepdims=0), zero], "is_positive"
    )
    add_if(body, "a", "b", make_constant_node_branch, condition)
    model = builder.build_model(
        builder.add_node("Select", [builder.add_blocks("x")], "y", domain="local")
    )
    model.functions.append(
        helper.make_function("local", "Select", ["a"], ["b"], body.nodes, model.opset_import)
    )
    model.opset_import.append(helper.make_opsetid("local", 1))
    return model


CONTROL_FLOW_MODELS = {
    "if": lambda: make_if_model(make_conv_branch),
    "if-128-bytes": lambda: make_if_model(make_128_byte_branch),
    "if-constant-node": lambda: make_if_model(make_constant_node_branch),
    "if-captured": lambda: make_if_model(make_capturing_branch),
    "if-folded": lambda: make_if_model(make_folding_branch),
    "if-captured-scalar": lambda: make_if_model(make_scalar_capturing_branch),
    "if-captured-fused": lambda: make_if_model(make_fusing_branch),
    "if-shadowed": lambda: make_if_model(make_shadowing_branch),
    "if-nested-captured": lambda: make_if_model(
        partial(make_nested_branch, make_inner=make_capturing_branch)
    ),
    "if-float16": lambda: make_if_model(
        lambda x, seed: make_conv_branch(x, seed, dtype=np.float16), dtype=np.float16
    ),
    "if-nested": lambda: make_if_model(make_nested_branch),
    "if-in-constant-if": lambda: make_if_model(make_nested_branch, is_constant=True),
    "if-ir-version-3": lambda: list_as_inputs(make_if_model(make_capturing_branch), ir_version=3),
    "if-in-function": make_function_model,
    "loop": make_loop_model,
    "scan": make_scan_model,
}


def assert_context_matches(original, context):
    """The emulator compiles `original` without writing a context model."""
    sessions = [oracle.create_emulator_session(path) for path in (original, context)]
    dtype = np.float16 if "float16" in sessions[0].get_inputs()[0].type else np.float32
    expected, actual = (
        session.run(None, {"x": networks.generate_samples(1).astype(dtype)})[0]
        for session in sessions
    )
    assert len(np.unique(expected)) > 4
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("name", "external"),
    [*((name, False) for name in CONTROL_FLOW_MODELS), ("if-nested", True), ("if-folded", True)],
)
def test_subgraph_initializers_compile(decrest, save_model, output_path, tmp_path, name, external):
    model = save_model(CONTROL_FLOW_MODELS[name](), external=external)
    verify = "--verify=emulator" if name in ("if-nested", "loop") else "--verify=none"
    result = decrest.force_split(model, "-k1", verify, "--emit-context", "context.onnx", *CACHE)
    assert oracle.count_barriers(output_path) == len(result["barriers"]) == 1
    assert not list((tmp_path / "cache").rglob("optimized.*"))
    original, split = (onnx.load(path).graph for path in (model, output_path))
    control_flow = [node for node in original.node if node.op_type in ("If", "Loop", "Scan")]
    assert [node.name for node in control_flow if node not in split.node] == []
    assert_context_matches(model, tmp_path / "context.onnx")


def test_subgraph_initializers_do_not_change_main_graph_schedule(decrest, save_model):
    """The CPU provider would expand HardSwish into two nodes."""
    actual, expected = (
        decrest.run_json("scan", save_model(make_if_model(make_branch, "HardSwish")))
        for make_branch in (make_conv_branch, make_activation_branch)
    )
    assert [node["op"] for node in actual["cpu_nodes"]] == ["If"]
    assert actual["schedules"] == expected["schedules"]


def test_rewrite_that_would_expand_operator_is_rejected(decrest, save_model):
    model = save_model(make_if_model(make_nested_branch, "HardSwish", is_constant=True))
    message = decrest.expect_failure("scan", model)["message"]
    assert "HardSwish" in message
    assert "constant If" in message


def list_as_inputs(model, suffix="", ir_version=10):
    """Adds each initializer whose name ends in `suffix` to the graph's inputs."""
    model.ir_version = ir_version
    model.graph.input.extend(
        helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        for tensor in model.graph.initializer
        if tensor.name.endswith(suffix)
    )
    return model


def make_quantized_model():
    builder, x = Builder(), "x"
    for index in range(20):
        weight = builder.add_weight(
            f"conv{index}.weight", np.round(builder.generate_kernel() * 128).astype(np.int8)
        )
        scale = builder.add_weight(f"conv{index}.scale", np.float32(1 / 128))
        x = builder.add_node(
            "Conv",
            [x, builder.add_node("DequantizeLinear", [weight, scale], f"k{index}")],
            f"c{index}",
        )
    return builder.build_model(x)


@pytest.mark.parametrize(
    "make_model", [networks.build_chain, make_quantized_model, networks.build_with_functions]
)
@pytest.mark.parametrize("command", [["scan"], ["split", "-o", "out.onnx"]], ids=["scan", "split"])
def test_overridable_weights_are_rejected_before_compiling(
    decrest, save_model, make_model, command
):
    model = save_model(list_as_inputs(make_model(), ".weight"))
    # A compile would exceed this time limit, and fail with another message.
    error = decrest.expect_failure(*command, model, "--no-cache", "--time-limit", 0.001)
    assert error["status"] == "bad_input"
    assert '0.weight", are both initializers and graph inputs' in error["message"]
    assert "remove them from graph.input" in error["message"]


def test_ir_version_3_has_no_overridable_initializers(decrest, save_model):
    model = save_model(list_as_inputs(networks.build_chain(), ir_version=3))
    result = decrest.run("scan", model, "--json")
    assert result.status == 0
    assert "graph inputs" not in result.stdout + result.stderr
    expected = decrest.run_json("scan", save_model(networks.build_chain()))
    assert result.json["schedules"] == expected["schedules"]


def test_small_overridable_initializer_causes_one_warning(decrest, save_model):
    result = decrest.force_split(
        save_model(list_as_inputs(networks.build_chain(), "y.bias")), "-k1", "--verify=none"
    )
    (warning,) = (text for text in result["warnings"] if "graph inputs" in text)
    assert '(1, such as "y.bias")' in warning
