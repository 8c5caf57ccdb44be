"""decrest.InferenceSession against onnxruntime.InferenceSession, on the same calls."""

import gc
import queue
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import networks
import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from conftest import PROGRAM, ROOT
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

CPU = ["CPUExecutionProvider"]
FLOAT, INT64, STRING = TensorProto.FLOAT, TensorProto.INT64, TensorProto.STRING
X = np.arange(-4, 4, dtype=np.float32).reshape(2, 4)
declare, make_node = helper.make_tensor_value_info, helper.make_node


def build_model(nodes, inputs, outputs, **initializers):
    tensors = [numpy_helper.from_array(value, name) for name, value in initializers.items()]
    graph = helper.make_graph(nodes, "graph", inputs, outputs, tensors, doc_string="graph doc")
    opsets = [helper.make_opsetid(*opset) for opset in [("", 18), ("ai.onnx.ml", 1), ("test", 1)]]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9, producer_name="producer")
    model.domain, model.doc_string, model.model_version = "org.example", "model doc", 7
    helper.set_model_props(model, {"labels": "café", "empty": ""})
    return model


def build_unary(op="Relu", shape=("n", 4), output_shape=None, **attributes):
    nodes = [make_node(op, ["x"], ["y"], **attributes)]
    return build_model(nodes, [declare("x", FLOAT, shape)], [declare("y", FLOAT, output_shape)])


def build_gather():
    inputs = [declare("ids", INT64, ["batch", None]), declare("scale", FLOAT, [1])]
    nodes = [make_node("Gather", ["table", "ids"], ["t"]), make_node("Mul", ["t", "scale"], ["y"])]
    table = np.arange(64 * 1024, dtype=np.float32).reshape(64, 1024)
    outputs = [declare("y", FLOAT, None)]
    return build_model(nodes, inputs, outputs, table=table, scale=np.float32([2]))


def build_containers():
    scalar = helper.make_tensor_type_proto(FLOAT, None)
    maps = helper.make_sequence_type_proto(helper.make_map_type_proto(INT64, scalar))
    nodes = [
        make_node("Cast", ["x"], ["label"], to=STRING),
        make_node("ZipMap", ["x"], ["map"], domain="ai.onnx.ml", classlabels_int64s=[3, 2, 1, 0]),
        make_node("SplitToSequence", ["x"], ["rows"]),
    ]
    outputs = [
        declare("label", STRING, None),
        helper.make_value_info("map", maps),
        helper.make_tensor_sequence_value_info("rows", FLOAT, None),
    ]
    return build_model(nodes, [declare("x", FLOAT, [2, 4])], outputs)


def build_optional():
    optional = helper.make_optional_type_proto(helper.make_tensor_type_proto(FLOAT, [2, 4]))
    nodes = [make_node("OptionalHasElement", ["x"], ["y"])]
    outputs = [declare("y", TensorProto.BOOL, [])]
    return build_model(nodes, [helper.make_value_info("x", optional)], outputs)


def build_aliases():
    x, y = declare("x", FLOAT, ["n", 4]), declare("y", FLOAT, ["n", 4])
    return build_model([make_node("Neg", ["x"], ["y"])], [x], [x, y, y])


def build_strings():
    x, y = declare("x", STRING, ["n"]), declare("y", STRING, ["n"])
    return build_model([make_node("Identity", ["x"], ["y"])], [x], [y])


def parse_model(graph):
    header = '<ir_version: 9, opset_import: ["": 18, "ai.onnx.ml": 1]>'
    return onnx.parser.parse_model(f"{header} graph {graph}")


def build_map(value_type):
    return parse_model(
        f"(map(string, {value_type}) x) => ({value_type}[1, 2] y) "
        '{ y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(x) }'
    )


READ_ONLY_X = np.frombuffer(X.tobytes(), np.float32).reshape(X.shape)
UNALIGNED_X = np.frombuffer(bytearray(b"\0" + X.tobytes()), np.float32, offset=1).reshape(X.shape)
LARGE_X = np.arange(1 << 16, dtype=np.float32).reshape(-1, 4)
ARRAYS = [X, X[::-1], np.asfortranarray(X), READ_ONLY_X, UNALIGNED_X, X.tolist()]
CASES = {
    "static": (build_unary(shape=[2, 4]), [{"x": x} for x in ARRAYS]),
    "dynamic": (build_unary(), [{"x": x} for x in [*ARRAYS, X[:0], LARGE_X, X[:1]]]),
    "no_rank": (build_unary(shape=None), [{"x": x} for x in (X, X[0], np.array(X[1, 1]))]),
    "stale_shape": (build_unary(output_shape=[1, 4]), [{"x": x} for x in (X, X[:1], LARGE_X)]),
    "initializer": (
        build_gather(),
        [{"ids": [[1, 2]], "scale": np.float32([3])}, {"ids": np.arange(64)[None]}],
    ),
    "containers": (build_containers(), [{"x": X}]),
    "optional": (build_optional(), [{"x": X}, {}, {"x": None}]),
    "aliases": (build_aliases(), [{"x": X}, {"x": LARGE_X}]),
    "strings": (
        build_strings(),
        [{"x": x} for x in (["a", "ü"], np.array(["b", ""]), np.array([1, np.nan, None]), [])],
    ),
    "map": (build_map("float"), [{"x": {"a": 1, "b": 2}}, {"x": {"b": 0.1}}]),
}


def assert_identical(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_identical(*pair)
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(actual, expected, strict=True)
        assert actual.flags.writeable
    else:
        assert actual == expected


def describe_session(session):
    lists = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    names = [name for name in dir(onnxruntime.ModelMetadata) if not name.startswith("_")]
    return (
        [[(value.name, value.type, value.shape) for value in values] for values in lists],
        {name: getattr(session.get_modelmeta(), name) for name in names},
        session.get_providers(),
        session.get_provider_options(),
    )


def create_options(**attributes):
    options = onnxruntime.SessionOptions()
    for name, value in {"log_severity_level": 4, **attributes}.items():
        setattr(options, name, value)
    return options


def convert_to_ort_format(path):
    ort_path = path.with_suffix(".ort")
    onnxruntime.InferenceSession(path, create_options(optimized_model_filepath=str(ort_path)), CPU)
    return ort_path


@pytest.fixture
def open_session(api):
    def open_model(model=None, options=None, providers=CPU, *arguments, **keywords):
        serialized_model = (model or build_unary()).SerializeToString()
        return api.InferenceSession(serialized_model, options, providers, *arguments, **keywords)

    return open_model


@pytest.mark.parametrize(
    ("case", "source_kind"),
    [
        (case, kind)
        for case in CASES
        for kind in ("path", "bytes", "ort_path", "ort_bytes")
        if case != "optional" or not kind.startswith("ort")
    ],  # ORT format has no optional type.
)
def test_description_and_outputs_match_ort(api, save_model, case, source_kind):
    model, feeds = CASES[case]
    source = Path(save_model(model))
    if source_kind.startswith("ort"):
        source = convert_to_ort_format(source)
    if source_kind.endswith("bytes"):
        source = source.read_bytes()
    session, reference = (
        package.InferenceSession(source, create_options(), CPU) for package in (api, onnxruntime)
    )
    assert describe_session(session) == describe_session(reference)
    for names in None, [], [value.name for value in reference.get_outputs()][:-3:-1]:
        for feed in feeds:
            assert_identical(session.run(names, feed), reference.run(names, feed))


def test_ort_format_runs_on_another_unit_and_from_the_command(api, decrest, chain_model):
    path = convert_to_ort_format(Path(chain_model))
    assert "cpu" in decrest.run_text("run", path, "--runs", "2", "--units", "cpu", "--cold")
    feed = {"x": networks.generate_samples(1).reshape(networks.SHAPE)}
    with api.Runtime(path, units=["cpu", "second=cpu"]) as runtime:
        runtime.pin(["second"])
        runtime.run(feed)
        runtime.settle()
        assert [segment.unit for segment in runtime.inspect().plan] == ["second"]
        (expected,) = onnxruntime.InferenceSession(path).run(None, feed)
        assert_identical(runtime.run(feed)["y"], expected)


@pytest.mark.parametrize("x", [X, LARGE_X])
def test_outputs_outlive_later_runs_and_the_session(api, open_session, x):
    session = open_session(build_unary("Neg"))
    outputs = [session.run(None, {"x": x + index})[0] for index in range(8)]
    if hasattr(api._request, "_accelerator"):
        assert outputs[0].flags.owndata == (x is X)  # A large output is not copied.
    assert_identical(session.run(None, {"x": outputs[0]})[0], x)
    session.runtime.close()
    del session
    gc.collect()
    assert_identical(outputs, [-(x + index) for index in range(8)])


def test_output_outlives_the_last_ort_environment(api, save_model):
    script = f"""
import decrest, numpy
session = decrest.InferenceSession({str(save_model(build_unary()))!r}, providers={CPU})
first, second = (session.run(None, {{"x": numpy.ones((1 << 16, 4), "f")}})[0] for _ in range(2))
del session
print(first.sum())
del first
"""
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=Path(api.__file__).parents[1], capture_output=True
    )
    assert (result.returncode, result.stdout) == (0, b"262144.0\n")


@pytest.mark.parametrize("case", CASES)
def test_results_are_equal_without_the_accelerator(api, open_session, monkeypatch, case):
    model, feeds = CASES[case]
    session = open_session(model)
    expected = [session.run(None, feed) for feed in feeds]
    for name in "bind_inputs", "read_outputs":
        monkeypatch.setattr(api._request, name, getattr(api._request, f"{name}_in_python"))
    assert_identical([session.run(None, feed) for feed in feeds], expected)


@pytest.mark.parametrize(
    ("output_names", "feed"),
    [
        (None, {}),
        (None, {"ids": [[1]], "unknown": X}),
        (None, {"ids": np.int32([[1]])}),
        (None, {"ids": np.int64([1])}),
        (None, {"ids": [[64]]}),
        (None, {"ids": [[1]], "scale": np.float32([1, 2])}),
        (["unknown"], {"ids": [[1]]}),
    ],
)
def test_run_raises_the_exception_of_ort(open_session, output_names, feed):
    model = build_gather()
    reference = onnxruntime.InferenceSession(model.SerializeToString(), create_options())
    with pytest.raises((ValueError, ort_errors.InvalidArgument)) as expected:
        reference.run(output_names, feed)
    session = open_session(model)
    with pytest.raises(expected.type):
        session.run(output_names, feed)
    assert session.run(None, {"ids": [[1]]})[0][0, 0, 0] == 2048


def test_constructor_raises_the_exception_of_ort(api, save_model, tmp_path):
    (tmp_path / "text.onnx").write_text("not a model")
    (tmp_path / "short.ort").write_bytes(b"\x14\0\0\0ORTM" + bytes(8))
    for source in (
        tmp_path / "absent.onnx",
        tmp_path / "text.onnx",
        tmp_path / "short.ort",
        b"not a model",
        save_model(build_unary("Unknown"), "standard.onnx"),
        save_model(build_unary("Unknown", domain="test"), "custom.onnx"),
        7,
    ):
        error_types = []
        for package in onnxruntime, api:
            with pytest.raises(Exception) as error:
                package.InferenceSession(source, create_options(), CPU)
            error_types.append(error.type)
        assert error_types[0] is error_types[1], source


def test_unsupported_output_is_an_error(open_session):
    nodes = [make_node("Reshape", ["x", "shape"], ["y"])]
    inputs, outputs = [declare("x", FLOAT, [1])], [declare("y", FLOAT, None)]
    session = open_session(build_model(nodes, inputs, outputs, shape=np.ones(9, np.int64)))
    with pytest.raises(ort_errors.NotImplemented, match="rank 8"):
        session.run(None, {"x": [1.0]})


def test_lists_and_maps_have_the_declared_element_type(open_session):
    assert open_session(build_map("double")).run(None, {"x": {"b": 0.1}})[0].tolist() == [[0, 0.1]]
    session = open_session(parse_model("(seq(int8[n]) x) => (seq(int8[n]) y) { y = Identity(x) }"))
    assert_identical(session.run(None, {"x": [[1, 2]]}), [[np.int8([1, 2])]])
    with pytest.raises(ort_errors.InvalidArgument, match="has dtype >i2"):
        session.run(None, {"x": [np.ones(2, ">i2")]})


@pytest.mark.parametrize(
    ("element_type", "value", "message"),
    [
        ("bfloat16", [1.5], "expected uint16, with the bits of bfloat16"),
        ("int64", onnxruntime.OrtValue.ortvalue_from_numpy(X[0] / 2), "has dtype float32"),
        ("uint8", [300], '"x" cannot be converted to an array of uint8'),
        ("float", [[1], [1, 2]], '"x" cannot be converted'),
        ("float", None, '"x" is None'),
        ("string", X[0], "has dtype float32; expected string"),
    ],
)
def test_inconvertible_input_is_an_error(open_session, element_type, value, message):
    model = parse_model(f"({element_type}[n] x) => (float[n] y) {{ y = Cast<to = 1>(x) }}")
    with pytest.raises(ort_errors.InvalidArgument, match=message):
        open_session(model).run(None, {"x": value})


def test_string_output_is_not_truncated(open_session):
    nodes = [make_node("Constant", [], ["y"], value_strings=[b"a\0b"])]
    with pytest.raises(ort_errors.Fail, match='"y" has a NUL byte'):
        open_session(build_model(nodes, [], [declare("y", STRING, [1])])).run(None, {})


def test_threads_get_their_own_results(open_session):
    session = open_session(build_unary("Neg"))

    def run_requests(thread_index):
        for index in range(50):
            x = (LARGE_X if index % 2 else X) + 100 * thread_index + index
            assert_identical(session.run(None, {"x": x}), [-x])

    with ThreadPoolExecutor(40) as executor:
        list(executor.map(run_requests, range(40)))
    assert session.runtime.inspect().served == 2000


def test_run_async_passes_outputs_or_the_error_to_the_callback(open_session):
    session, results = open_session(build_unary("Neg")), queue.SimpleQueue()
    with pytest.raises(ValueError, match="missing"):
        session.run_async(None, {}, print, None)
    for index, x in enumerate([X, X + 1, X[0]]):
        session.run_async(["y"], {"x": x}, lambda *arguments: results.put(arguments), index)
    del session
    first, second, third = sorted((results.get(timeout=60) for _ in range(3)), key=lambda r: r[1])
    assert_identical([list(first), list(second)], [[[-X], 0, ""], [[-X - 1], 1, ""]])
    assert third[0] == [] and "rank 1" in third[2]


def test_ort_values_are_accepted(open_session):
    session, value = open_session(build_unary("Neg")), onnxruntime.OrtValue.ortvalue_from_numpy(X)
    assert_identical(session.run(None, {"x": value}), [-X])
    assert_identical(session.run_with_ort_values(None, {"x": value})[0].numpy(), -X)


def test_session_options_reach_ort(open_session):
    options = create_options(
        intra_op_num_threads=1,
        inter_op_num_threads=2,
        execution_mode=onnxruntime.ExecutionMode.ORT_PARALLEL,
        enable_cpu_mem_arena=False,
        enable_mem_pattern=False,
        use_deterministic_compute=True,
    )
    options.add_free_dimension_override_by_name("n", 2)
    session = open_session(build_unary("Neg"), options)
    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == [2, 4]
    assert session.get_session_options() is options
    assert_identical(session.run(None, {"x": X}), [-X])

    options = create_options()
    options.add_session_config_entry("session.strict_shape_type_inference", "1")
    with pytest.raises(ort_errors.Fail):
        open_session(build_unary(shape=[2, 4], output_shape=[1, 4]), options)


def test_optimization_level_and_disabled_optimizers_reach_ort(open_session):
    """The approximation is an optimizer that changes the result."""
    model = build_unary("Gelu", [2, 4], domain="com.microsoft")
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    model.graph.node[0].input[0] = "t"
    model.graph.node.insert(0, make_node("MatMul", ["x", "identity"], ["t"]))
    model.graph.initializer.append(numpy_helper.from_array(np.eye(4, dtype=X.dtype), "identity"))
    options = create_options()
    options.add_session_config_entry("optimization.enable_gelu_approximation", "1")

    def run_model(**keywords):
        return open_session(model, options, **keywords).run(None, {"x": X})[0].tolist()

    exact = open_session(model).run(None, {"x": X})[0].tolist()
    assert run_model() != exact
    assert run_model(disabled_optimizers=["GeluApproximation"]) == exact
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    assert run_model() == exact


def test_external_data_of_a_serialized_model(api, tmp_path):
    onnx.save(build_gather(), path := tmp_path / "model.onnx", save_as_external_data=True)
    options = create_options()
    key = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(key, str(tmp_path))
    session = api.InferenceSession(path.read_bytes(), options, CPU)
    assert session.run(None, {"ids": [[1]]})[0][0, 0, 0] == 2048


def test_custom_operator_library(open_session):
    options = create_options()
    options.register_custom_ops_library(str(PROGRAM.with_name("libcustom-op.so")))
    model = build_unary("Triple", output_shape=["n", 4], domain="test")
    assert_identical(open_session(model, options).run(None, {"x": X}), [3 * X])


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("enable_profiling", True, "enable_profiling is True, which is not supported"),
        ("optimized_model_filepath", "out.onnx", "optimized_model_filepath is 'out.onnx'"),
        ("enable_mem_reuse", False, "enable_mem_reuse is False"),
        ("log_severity_level", 0, "prints no log"),
        ("add_initializer", ("w", onnxruntime.OrtValue.ortvalue_from_numpy(X)), "add_initializer"),
        ("add_session_config_entry", ("ep.context_enable", "1"), "not supported"),
        ("add_session_config_entry", ("session.disable_prepack", "1"), "disable_prepacking"),
    ],
)
def test_unsupported_session_option_is_an_error(open_session, name, arguments, message):
    options = create_options()
    if isinstance(arguments, tuple):
        getattr(options, name)(*arguments)
    else:
        setattr(options, name, arguments)
    with pytest.raises((ValueError, ort_errors.InvalidArgument), match=message):
        open_session(None, options)


def test_options_with_unrecorded_calls_are_an_error(open_session):
    reference = onnxruntime.InferenceSession(build_unary().SerializeToString(), create_options())
    with pytest.raises(ValueError, match="after `import decrest`"):
        open_session(None, reference.get_session_options())


def test_run_options(open_session):
    session, options = open_session(build_unary("Neg")), onnxruntime.RunOptions()
    assert_identical(session.run(None, {"x": X}, options), [-X])
    options.terminate = True
    with pytest.raises(ort_errors.Fail, match="terminate"):
        session.run(None, {"x": X}, options)
    options.add_run_config_entry("gpu_graph_id", "1")
    with pytest.raises(ValueError, match="gpu_graph_id"):
        session.run(None, {"x": X}, options)


@pytest.mark.parametrize(
    ("providers", "provider_options", "message"),
    [
        ("CPUExecutionProvider", None, "expected a list"),
        (CPU, [{}, {}], "expected a list of 1 dicts"),
        ([(CPU[0], {})], [{}], "expected a name"),
        (CPU, [{"unknown": 1}], "expected none"),
        (["CUDAExecutionProvider"], None, "not supported"),
        (["QNNExecutionProvider"], [{"backend_path": "libQnnCpu.so"}], "expected HTP or GPU"),
        (["QNNExecutionProvider"], [{"htp_performance_mode": "balanced"}], "governor"),
        (["QNNExecutionProvider"], [{"vtcm": 4}], "vtcm_mb"),
    ],
)
def test_invalid_provider_is_an_error(open_session, providers, provider_options, message):
    with pytest.raises((ValueError, ort_errors.InvalidArgument), match=message):
        open_session(None, None, providers, provider_options)


def test_providers_select_units(api, open_session):
    assert open_session(None, None, ["AzureExecutionProvider", *CPU]).get_providers() == CPU
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = open_session(build_unary(shape=[2, 4]), None, ["CUDAExecutionProvider", *CPU])
    qnn_options = {"backend_path": "libQnnHtp.so", "htp_performance_mode": "burst", "vtcm_mb": 4}
    session.set_providers([("QNNExecutionProvider", qnn_options), *CPU])
    assert session.get_providers() == ["QNNExecutionProvider", *CPU]
    assert session.get_provider_options()["QNNExecutionProvider"]["vtcm_mb"] == "4"
    assert session.runtime.get_advice().mode is api.Mode.PERFORMANCE
    np.testing.assert_allclose(session.run(None, {"x": X})[0], X.clip(0))
    with pytest.raises(ValueError, match="cannot be disabled"):
        session.disable_fallback()


def test_io_binding_can_be_constructed_but_not_run(api, open_session, monkeypatch):
    monkeypatch.setattr(onnxruntime, "InferenceSession", api.InferenceSession)
    session = open_session()
    with pytest.raises(NotImplementedError, match="I/O binding"):
        session.run_with_iobinding(onnxruntime.IOBinding(session))


def test_governor_follows_supplied_conditions_limits_and_mode(api, open_session, tmp_path):
    runtime = open_session(engine=api.Engine(), governor={"sysfs": tmp_path}).runtime
    runtime.supply_conditions(on_mains=False, battery={"percent": 10}, units=[{"load": 0.5}])
    runtime.settle()
    assert runtime.get_advice().mode is api.Mode.SAVER
    conditions = runtime.get_conditions()
    assert conditions.on_mains is api.Answer.NO
    assert (conditions.battery.percent, conditions.units[0].load) == (10, 0.5)

    runtime.govern(api.Mode.PERFORMANCE, current_limit_a=2.5)
    runtime.settle()
    advice = runtime.get_advice()
    assert (advice.mode, advice.current_limit_a) == (api.Mode.PERFORMANCE, 2.5)
    with pytest.raises(api.Error, match="power_limit_w"):
        runtime.govern(power_limit_w=-1)
    runtime.close()
    with pytest.raises(ValueError, match="closed"):
        runtime.get_advice()


def test_include_directory_has_the_headers(api):
    command = ["cc", "-fsyntax-only", "-I", api.get_include_directory(), ROOT / "examples/embed.c"]
    subprocess.run(command, check=True)
