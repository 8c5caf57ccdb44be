"""`decrest run` on the CPU, WebGPU and the NPU emulator, compared with ONNX Runtime in Python.

The runtime partitions a model into stages (subgraphs), and --place assigns them to compute units.
In the result, "plan" lists the active segments (consecutive stages on one unit), and "tried" all
that were profiled. A split model has barriers: nodes that pause the NPU to lower its peak current.
"""

import os
import random
import runpy

import networks
import numpy as np
import onnxruntime_ep_webgpu
import oracle
import pytest
from conftest import ROOT
from onnx import TensorProto, helper

UNITS = ["cpu", "gpu", "npu"]
ALL_UNITS_OPTION = "--units=cpu,gpu,npu"
SAMPLE_COUNT = 4
MAX_STAGES = 40

needs_gpu = pytest.mark.skipif(
    "VK_DRIVER_FILES" not in os.environ, reason="`make test` provides a software Vulkan driver"
)


def generate_noise(*shape):
    return np.random.default_rng(2).normal(size=(SAMPLE_COUNT, *shape)).astype(np.float32)


def build_mobilenet():
    """Return a narrow MobileNetV4 (inverted bottlenecks), its inputs and its --dim options."""
    builder = networks.Builder()

    def add_conv(x, name, in_channels, out_channels, size=1, stride=1, group=1, relu=True):
        shape = (out_channels, in_channels // group, size, size)
        kernel = builder.rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)
        weight = builder.add_weight(f"{name}.weight", kernel)
        attributes = {"strides": [stride] * 2, "pads": [size // 2] * 4, "group": group}
        x = builder.add_node("Conv", [x, weight], name, **attributes)
        return builder.add_node("Relu", [x], f"{name}.act") if relu else x

    x = add_conv("x", "stem", 3, 16, size=3, stride=2)
    for index, stride in enumerate([2, 1, 2, 1]):
        block = f"block{index}"
        branch = add_conv(x, f"{block}.dw_start", 16, 16, size=3, group=16, relu=False)
        branch = add_conv(branch, f"{block}.expand", 16, 48)
        branch = add_conv(branch, f"{block}.dw_mid", 48, 48, size=5, stride=stride, group=48)
        branch = add_conv(branch, f"{block}.project", 48, 16, relu=False)
        x = builder.add_node("Add", [x, branch], block) if stride == 1 else branch
    x = add_conv(builder.add_node("GlobalAveragePool", [x], "pooled"), "head", 16, 32, relu=False)
    model = builder.build_model(builder.add_node("Flatten", [x], "y"), (1, 3, 32, 32), (1, 32))
    return model, {"x": generate_noise(1, 3, 32, 32)}, []


def build_minilm(width=32, sequence_length=12):
    """Return a two-layer BERT encoder, its inputs and its --dim options.

    Like a real export, it has dynamic dimensions, shape arithmetic, an attention mask that every
    layer reads, and a decomposed GELU.
    """
    builder = networks.Builder()
    add_node, add_weight = builder.add_node, builder.add_weight

    def add_matrix(name, *shape):
        return add_weight(name, builder.rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32))

    def add_linear(x, name):
        return add_node("MatMul", [x, add_matrix(f"{name}.weight", width, width)], name)

    def add_head_projection(x, name, permutation):
        leading_dims = add_node("Shape", [x], f"{name}.leading_dims", end=2)
        shape = add_node("Concat", [leading_dims, "head_dims"], f"{name}.shape", axis=0)
        x = add_node("Reshape", [add_linear(x, name), shape], f"{name}.split")
        return add_node("Transpose", [x], f"{name}.heads", perm=permutation)

    def add_attention(x, mask_bias, name):
        query = add_head_projection(x, f"{name}.q", [0, 2, 1, 3])
        key = add_head_projection(x, f"{name}.k", [0, 2, 3, 1])
        scores = add_node("MatMul", [query, key], f"{name}.scores")
        scores = add_node("Add", [scores, mask_bias], f"{name}.masked")
        probabilities = add_node("Softmax", [scores], f"{name}.probabilities")
        value = add_head_projection(x, f"{name}.v", [0, 2, 1, 3])
        context = add_node("MatMul", [probabilities, value], f"{name}.context")
        context = add_node("Transpose", [context], f"{name}.transposed", perm=[0, 2, 1, 3])
        shape = add_node("Shape", [x], f"{name}.shape")
        return add_linear(add_node("Reshape", [context, shape], f"{name}.merged"), f"{name}.out")

    def add_feed_forward(x, name):
        x = add_linear(x, f"{name}.up")
        erf = add_node("Erf", [add_node("Div", [x, "sqrt2"], f"{name}.div")], f"{name}.erf")
        x = add_node("Mul", [x, add_node("Add", [erf, "one"], f"{name}.add")], f"{name}.mul")
        return add_linear(add_node("Mul", [x, "half"], f"{name}.gelu"), f"{name}.down")

    def add_residual_norm(x, residual, name):
        x = add_node("Add", [x, residual], f"{name}.sum")
        return add_node("LayerNormalization", [x, "norm_scale"], name)

    for name, value in {"one": 1, "half": 0.5, "sqrt2": 2**0.5, "mask_value": -1e4}.items():
        add_weight(name, np.float32(value))
    add_weight("head_dims", [2, width // 2])
    add_weight("norm_scale", np.ones(width, np.float32))
    mask = add_node("Unsqueeze", ["mask", add_weight("axes", [1, 2])], "mask.unsqueezed")
    mask = add_node("Cast", [mask], "mask.float", to=TensorProto.FLOAT)
    mask = add_node("Sub", ["one", mask], "mask.inverted")
    mask_bias = add_node("Mul", [mask, "mask_value"], "mask.bias")
    x = add_node("Gather", [add_matrix("embedding_table", 50, width), "ids"], "embeddings")
    for layer, output in ("layer0", "layer0"), ("layer1", "y"):
        x = add_residual_norm(add_attention(x, mask_bias, layer), x, f"{layer}.attention")
        x = add_residual_norm(add_feed_forward(x, layer), x, output)
    model = builder.build_model(x, output_shape=("batch", "seq", width), inputs=())
    for name in "ids", "mask":
        value_info = helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "seq"])
        model.graph.input.append(value_info)
    ids = builder.rng.integers(0, 50, (SAMPLE_COUNT, 1, sequence_length))
    token_counts = ids[..., :1] % 5 + 6
    inputs = {"ids": ids, "mask": (np.arange(sequence_length) < token_counts).astype(np.int64)}
    return model, inputs, ["--dim=batch=1", f"--dim=seq={sequence_length}"]


def build_example_transformer():
    """Return a small instance of the example's model, its inputs and its --dim options."""
    example = runpy.run_path(ROOT / "examples/make_transformer.py")
    return example["build_transformer"](64, 8), {"x": generate_noise(1, 8, 64)}, []


def build_with_edge_case_outputs():
    """Its other outputs are an input, a weight, a constant, an intermediate and y again."""
    model = networks.build_chain()
    model.graph.node.append(helper.make_node("Neg", ["conv1.bias"], ["negated"]))
    for name in "x", "conv0.bias", "negated", "block2", "y":
        model.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
    model.graph.initializer[1].name = model.graph.node[0].input[2] = "bias"
    model.graph.output[2].name = "bias"
    return model


def get_used_units(result):
    return {unit["name"] for unit in result["units"] if unit["runs"]}


def get_plan_units(result):
    return [segment["unit"] for segment in result["plan"]]


def get_rejection_reasons(result):
    return [segment["refusal"] for segment in result["tried"] if segment["refusal"]]


def run_and_compare(decrest, model, *options, inputs=None):
    """Run all samples concurrently, compare the outputs with the CPU's, and return the result.

    `inputs` defaults to noise of networks.SHAPE.
    """
    inputs = inputs or {"x": generate_noise(*networks.SHAPE)}
    for name, array in inputs.items():
        np.save(decrest.directory / f"{name}.npy", array)
    input_options = [f"--inputs={name}={name}.npy" for name in inputs]
    load_options = [f"--in-flight={SAMPLE_COUNT}", f"--runs={SAMPLE_COUNT}"]
    result = decrest.run_json(
        "run", model, *input_options, *load_options, "--save-outputs=out", *options
    )
    tolerance = 0.02 if "npu" in get_used_units(result) else 1e-4
    session = oracle.create_cpu_session(model)
    for index in range(SAMPLE_COUNT):
        expected_outputs = session.run(None, {name: array[index] for name, array in inputs.items()})
        for output, expected in zip(session.get_outputs(), expected_outputs, strict=True):
            actual = np.load(decrest.directory / f"out/{output.name}.npy")[index]
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
            error_norm = np.linalg.norm(actual - expected)
            assert error_norm <= tolerance * np.linalg.norm(expected), output.name
    return result


@needs_gpu
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("build_model", [build_mobilenet, build_minilm, build_example_transformer])
def test_random_placements_match_plain_onnx_runtime(decrest, save_model, build_model, seed):
    model, inputs, dim_options = build_model()
    rng = random.Random(seed)
    placement = rng.sample(UNITS, len(UNITS)) + rng.choices(UNITS, k=MAX_STAGES - len(UNITS))
    options = [ALL_UNITS_OPTION, f"--place={','.join(placement)}", *dim_options]
    result = run_and_compare(decrest, save_model(model), *options, inputs=inputs)
    stage_units = [segment["unit"] for segment in result["plan"] for _ in range(segment["stages"])]
    assert get_rejection_reasons(result) == []
    assert stage_units == placement[: result["stages"]]
    assert get_used_units(result) == set(UNITS)
    is_emulated = [unit["stand_in"] for unit in result["units"]]
    assert is_emulated == [False, True, True]
    assert result["copied_bytes"] > 0


@needs_gpu
@pytest.mark.parametrize("placement", ["cpu,gpu", "gpu,cpu"])
@pytest.mark.parametrize(
    "build_model", [networks.build_with_if, networks.build_with_loop, build_with_edge_case_outputs]
)
def test_control_flow_and_edge_case_outputs_are_partitioned(
    decrest, save_model, build_model, placement
):
    model = save_model(build_model(), external=True)
    result = run_and_compare(decrest, model, "--units=cpu,gpu", f"--place={placement}")
    assert get_used_units(result) == {"cpu", "gpu"}
    assert len(result["plan"]) > 4
    assert get_rejection_reasons(result) == []


def test_model_with_local_functions_is_partitioned(decrest, save_model):
    model = networks.build_with_functions()
    nodes = list(model.graph.node)
    nodes[4].input[0] = "probabilities"
    nodes.insert(4, helper.make_node("Softmax", ["block3"], ["probabilities"]))
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    result = run_and_compare(decrest, save_model(model), "--units=cpu,npu", "--place=npu,cpu")
    assert get_plan_units(result) == ["npu", "cpu", "npu"]


def test_model_without_nodes_returns_its_input(decrest, save_model):
    model = save_model(networks.Builder().build_model("x", (2, 3)))
    run_and_compare(decrest, model, "--units=cpu,aux=cpu", inputs={"x": generate_noise(2, 3)})


@needs_gpu
def test_planner_profiles_all_units_and_avoids_slow_emulator(decrest, save_model):
    model, inputs, _ = build_mobilenet()
    result = run_and_compare(
        decrest, save_model(model), ALL_UNITS_OPTION, "--goal=latency", inputs=inputs
    )
    full_model_units = {
        segment["unit"] for segment in result["tried"] if segment["stages"] == result["stages"]
    }
    assert full_model_units == set(UNITS)
    assert "npu" not in get_used_units(result)


@needs_gpu
def test_plugin_is_loaded_by_path(decrest, chain_model):
    units_option = f"--units=web={onnxruntime_ep_webgpu.get_library_path()}"
    result = run_and_compare(
        decrest, chain_model, units_option, "--unit-option=web.preferredLayout=NCHW"
    )
    assert get_used_units(result) == {"web"}
    assert result["units"][1]["provider"] == "WebGpuExecutionProvider"
    error = decrest.expect_failure(
        "run", chain_model, units_option, "--unit-option=web.preferredLayout=sideways"
    )
    assert "none of the units" in error["message"]
    assert "sideways" in error["message"]


def test_unit_exceeding_tolerance_is_not_used(decrest, chain_model):
    arguments = ["run", chain_model, "--units=cpu,npu", "--place=npu", "--runs=2"]
    assert get_plan_units(decrest.run_json(*arguments)) == ["npu"]
    assert get_plan_units(decrest.run_json(*arguments, "--tolerance=0.001")) == ["cpu"]
    assert "the tolerance is 0.001%" in decrest.run_text(*arguments, "--tolerance=0.001")


def test_dynamic_model_is_validated_on_supplied_inputs(decrest, save_model, tmp_path):
    """The supplied inputs overflow the NPU's float16; the default noise does not."""
    model = save_model(networks.build_chain((1, 64, "height", 16)))
    np.save(tmp_path / "x.npy", 1e6 * networks.generate_samples(1))
    arguments = ["run", model, "--units=cpu,npu", "--place=npu", "--dim=height=16", "--runs=1"]
    assert get_rejection_reasons(decrest.run_json(*arguments)) == []
    reasons = get_rejection_reasons(decrest.run_json(*arguments, "--inputs=x.npy"))
    assert "off the CPU's" in reasons[0]


def test_nodes_assigned_to_cpu_by_provider_are_reported(decrest, save_model):
    model = save_model(networks.build_with_cpu_node())
    result = decrest.run_json("run", model, "--units=npu", "--tolerance=100", "--runs=1")
    (segment,) = result["plan"]
    assert (segment["unit"], segment["cpu_nodes"]) == ("npu", 1)
    assert segment["nodes"] > 10


def test_quantized_model_stays_on_one_unit_by_default(decrest, save_model):
    """The emulator is much slower than the CPU, so only that rule keeps the model on it."""
    arguments = [
        "run",
        save_model(networks.build_quantized(np.uint16)),
        "--units=cpu,npu",
        "--runs=3",
    ]
    default_result = decrest.run_json(*arguments, "--cold")
    assert default_result["stages"] == 1
    assert [unit["runs"] for unit in default_result["units"]] == [0, 3]
    movable_result = decrest.run_json(*arguments, "--move-quantized")
    assert movable_result["stages"] > 1
    assert movable_result["units"][0]["runs"] > 0


def test_split_model_keeps_barriers_on_npu_on_battery(decrest, chain_model, output_path, tmp_path):
    # The emulator takes seconds for the default pauses.
    assert decrest.force_split(chain_model, "--verify=none", "--pause=0.02", "-k1")["barriers"]
    battery = tmp_path / "sys/class/power_supply/BAT0"
    battery.mkdir(parents=True)
    for name, value in {"type": "Battery", "status": "Discharging", "capacity": 40}.items():
        (battery / name).write_text(f"{value}\n")
    original_segment = run_and_compare(decrest, chain_model, "--units=npu")["plan"][0]
    split_segment = run_and_compare(decrest, output_path, "--units=npu", "--sysfs=sys")["plan"][0]
    assert split_segment["barriers"]
    assert split_segment["nodes"] > original_segment["nodes"]

    result = run_and_compare(decrest, output_path, "--units=cpu,npu", "--place=npu,npu,cpu")
    assert get_used_units(result) == {"cpu", "npu"}
    variants = {(segment["unit"], segment["barriers"]) for segment in result["plan"]}
    assert variants == {("npu", True), ("cpu", False)}


def test_npu_runs_only_listed_shapes(decrest, save_model, tmp_path):
    model, inputs, _ = build_minilm()
    path = save_model(model)
    error = decrest.expect_failure("run", path, status=2)
    assert "--dim entry for each of: batch=N, seq=N" in error["message"]
    options = ["--units=cpu,npu", "--place=npu", "--dim=batch=1", "--dim=seq=4,8,16"]
    result = decrest.run_json("run", path, *options, "--runs=6", "--save-outputs=sizes")
    assert [unit["runs"] for unit in result["units"]] == [0, 6]
    shapes = [np.load(tmp_path / f"sizes/y.{i}.npy").shape for i in range(3)]
    assert shapes == [(1, 4, 32), (1, 8, 32), (1, 16, 32)]

    unlisted_result = run_and_compare(decrest, path, *options, inputs=inputs)
    assert get_used_units(unlisted_result) == {"cpu"}
    assert "--dim" in unlisted_result["units"][1]["trouble"]


@needs_gpu
def test_gpu_runs_unlisted_shapes(decrest, save_model):
    model, inputs, _ = build_minilm(sequence_length=9)
    result = run_and_compare(decrest, save_model(model), "--units=gpu", inputs=inputs)
    assert get_used_units(result) == {"gpu"}


def test_profiles_and_contexts_are_cached_and_rebuilt_if_corrupt(decrest, chain_model, tmp_path):
    def get_npu_profile(*options):
        result = run_and_compare(decrest, chain_model, "--units=cpu,npu", *options)
        (profile,) = (
            segment
            for segment in result["tried"]
            if segment["unit"] == "npu" and segment["stages"] > 1
        )
        return profile

    def get_context_mtimes():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache/*/*/*.bin")}

    assert get_npu_profile("--cache=cache", "--place=npu")["time_s"] > 0
    initial_mtimes = get_context_mtimes()
    assert len(initial_mtimes) == 1
    get_npu_profile("--cache=cache", "--place=npu")
    assert get_context_mtimes() == initial_mtimes
    # With all stages on the CPU, the NPU's latency can only come from the cache.
    cached_latency_s = get_npu_profile("--cache=cache", "--place=cpu")["time_s"]
    assert get_npu_profile("--cache=cache", "--place=cpu")["time_s"] == cached_latency_s

    for path in [*initial_mtimes, *tmp_path.glob("cache/*/times-*")]:
        path.write_bytes(path.read_bytes()[:-100] + b"\xff" * 100)
    assert not get_npu_profile("--cache=cache", "--place=npu")["refusal"]
    assert get_context_mtimes().keys() == initial_mtimes.keys()
    assert get_context_mtimes() != initial_mtimes

    get_npu_profile("--cache=cache", "--place=npu", "--unit-option=npu.soc_model=69")
    assert len(get_context_mtimes()) == 2
    get_npu_profile("--cache=unused", "--no-cache", "--place=npu")
    assert not (tmp_path / "unused").exists()
