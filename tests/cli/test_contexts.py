"""Precompiled context models: what `--emit-context` writes, and running them on the HTP emulator.

A pair has a variant with barriers (nodes that pause the NPU) and a fused one without them.
"""

import os
import shutil
import time

import networks
import numpy as np
import onnx
import onnxruntime
import oracle
import pytest
from conftest import ROOT, TIMEOUT_S, Decrest
from onnx import helper

CONTEXT, FUSED = "context.onnx", "context.onnx.fused.onnx"
PAIR_FILES = {CONTEXT, f"{CONTEXT}.bin", FUSED, f"{FUSED}.bin"}
SPLIT_OPTIONS = ("--at=block1", "--pause=0.02", "--verify=none", f"--emit-context={CONTEXT}")
DEVICE_PATH = ROOT / "devices/xperia-1-vi.device"
SAMPLES = networks.generate_samples(2)


def read_metadata(path):
    entries = onnx.load(path, load_external_data=False).metadata_props
    return {entry.key.removeprefix("decrest."): entry.value for entry in entries}


def update_metadata(path, values):
    model = onnx.load(path)
    for entry in model.metadata_props:
        entry.value = values.get(entry.key.removeprefix("decrest."), entry.value)
    onnx.save(model, path)


@pytest.fixture(scope="module")
def pair_directory(tmp_path_factory, cache_home):
    """Has model.onnx, its split out.onnx, and their context pair, with measured peaks."""
    directory = tmp_path_factory.mktemp("pair")
    command = Decrest(directory, tmp_path_factory.mktemp("scratch"), cache_home)
    networks.save_model(networks.build_chain(), directory / "model.onnx")
    command.force_split("model.onnx", *SPLIT_OPTIONS[:-1])
    peaks = {"fused.peak_a": "3.12", "fused.origin": "measured"}
    peaks |= {"split.peak_a": "1.94", "split.origin": "measured"}
    update_metadata(directory / "out.onnx", peaks)
    command.run_json("verify", "out.onnx", *SPLIT_OPTIONS[-2:])
    return directory


@pytest.fixture
def pair(pair_directory, tmp_path):
    """Copies the files of pair_directory into the working directory."""
    shutil.copytree(pair_directory, tmp_path, dirs_exist_ok=True)
    return tmp_path / CONTEXT


@pytest.fixture(scope="module")
def npu_outputs(pair_directory):
    return run_samples(oracle.create_emulator_session(pair_directory / "model.onnx"))


def run_samples(session):
    return np.stack([session.run(None, {"x": sample[None]})[0] for sample in SAMPLES])


def compile_context(source_path, context_path, embed_mode="0"):
    """Write a context model with ONNX Runtime alone, and return the session that compiled it."""
    config = {"enable": "1", "file_path": str(context_path), "embed_mode": embed_mode}
    config = {f"ep.context_{key}": value for key, value in config.items()}
    return oracle.create_emulator_session(source_path, config)


def run_model(decrest, model, *options):
    """Return the JSON of `decrest run` on SAMPLES, and the outputs."""
    np.save(decrest.directory / "x.npy", SAMPLES)
    arguments = ["--inputs=x.npy", "--runs=2", "--save-outputs=outputs", "--no-cache", *options]
    result = decrest.run_json("run", model, *arguments)
    assert (result["served"], result["failed"]) == (2, 0)
    return result, np.load(decrest.directory / "outputs/y.npy")


def get_plan(result):
    return [(segment["unit"], segment["barriers"]) for segment in result["plan"]]


def list_rejections(result):
    return [segment["refusal"] for segment in result["tried"] if segment["refusal"]]


def assert_falls_back(decrest, model, cause, source="model.onnx"):
    result, outputs = run_model(decrest, model, "--units=npu", f"--fallback={source}")
    assert get_plan(result) == [("cpu", False)]
    assert any(cause in reason for reason in list_rejections(result))
    expected = run_samples(oracle.create_cpu_session(decrest.directory / source))
    np.testing.assert_allclose(outputs, expected, atol=1e-4)


def write_battery(directory, percent, voltage_v):
    battery = directory / "sys/class/power_supply/battery"
    battery.mkdir(parents=True, exist_ok=True)
    values = {"type": "Battery", "status": "Discharging", "capacity": percent}
    for name, value in (values | {"voltage_now": round(voltage_v * 1e6)}).items():
        (directory / "attribute").write_text(f"{value}\n")
        (directory / "attribute").replace(battery / name)


def test_split_writes_both_variants_with_their_peaks(decrest, chain_model, tmp_path, npu_outputs):
    decrest.force_split(chain_model, *SPLIT_OPTIONS)
    assert {path.name for path in tmp_path.glob("context*")} == PAIR_FILES
    metadata, fused_metadata = read_metadata(tmp_path / CONTEXT), read_metadata(tmp_path / FUSED)
    split_metadata = read_metadata(tmp_path / "out.onnx")
    for key in ("fused.peak_a", "split.peak_a", "split.origin", "compiler"):
        assert metadata[key] == split_metadata[key]
    assert (metadata["barriers"], metadata["context.fused_file"]) == ("block1", FUSED)
    assert fused_metadata["fused.peak_a"] == metadata["fused.peak_a"]
    assert not {"barriers", "split.peak_a"} & set(fused_metadata)
    for name in (CONTEXT, FUSED):
        outputs = run_samples(oracle.create_emulator_session(tmp_path / name))
        np.testing.assert_array_equal(outputs, npu_outputs)


def test_skipped_split_writes_one_variant(decrest, chain_model, tmp_path, npu_outputs):
    decrest.run_json("split", chain_model, "-o=out.onnx", "--peak=100", *SPLIT_OPTIONS[-2:])
    assert {path.name for path in tmp_path.glob("context*")} == {CONTEXT, f"{CONTEXT}.bin"}
    result, outputs = run_model(decrest, CONTEXT, "--units=npu")
    assert get_plan(result) == [("npu", False)]
    np.testing.assert_array_equal(outputs, npu_outputs)


def test_unwritable_variant_leaves_no_output(decrest, chain_model, tmp_path):
    (tmp_path / f"{FUSED}.bin").mkdir()
    arguments = ["split", chain_model, "--force", *SPLIT_OPTIONS]
    assert FUSED in decrest.expect_failure(*arguments, "-o=out.onnx")["message"]
    assert "overwrite" in decrest.expect_failure(*arguments, "-o", FUSED, status=2)["message"]


@pytest.mark.parametrize("fallback_path", [None, "model.onnx"])
def test_pair_switches_variants_under_falling_battery(
    api, pair, tmp_path, npu_outputs, fallback_path
):
    write_battery(tmp_path, 90, 4.2)
    options = {"governor": {"sysfs": tmp_path / "sys", "device_path": DEVICE_PATH}, "in_flight": 2}
    options["fallback_path"] = fallback_path and tmp_path / fallback_path
    with api.Runtime(pair, units=["npu"], no_cache=True, **options) as runtime:

        def serve_until(has_barriers):
            deadline_s, request_count = time.monotonic() + TIMEOUT_S / 5, 0
            while not request_count or runtime.inspect().plan[0].has_barriers != has_barriers:
                assert time.monotonic() < deadline_s, runtime.inspect()
                for sample in SAMPLES:
                    runtime.submit({"x": sample[None]})
                for expected in npu_outputs:
                    np.testing.assert_array_equal(runtime.collect().outputs["y"], expected)
                request_count += len(SAMPLES)
            return request_count

        request_count = serve_until(has_barriers=False)
        write_battery(tmp_path, 10, 3.3)
        request_count += serve_until(has_barriers=True) + serve_until(has_barriers=True)
        report = runtime.inspect()
    assert (report.served, report.dropped) == (request_count, 0)
    assert [(unit.runs, unit.failures) for unit in report.units] == [(0, 0), (request_count, 0)]


def test_pair_runs_without_its_fused_variant(decrest, pair, tmp_path, npu_outputs):
    """Release 0.1 documents two files to ship."""
    (tmp_path / FUSED).unlink()
    result, outputs = run_model(decrest, pair, "--units=npu", "--mode=performance")
    assert get_plan(result) == [("npu", True)]
    assert FUSED in list_rejections(result)[0]
    np.testing.assert_array_equal(outputs, npu_outputs)


def test_variant_from_another_compilation_is_not_used(decrest, pair, tmp_path):
    shutil.copy(f"{pair}.bin", tmp_path / f"{FUSED}.bin")
    result, _ = run_model(decrest, pair, "--units=npu", "--mode=performance")
    assert get_plan(result) == [("npu", True)]
    assert "from another compilation" in list_rejections(result)[0]


@pytest.mark.parametrize("cause", ["was not found", "is corrupt"])
def test_unusable_binary_fails_or_falls_back(decrest, pair, tmp_path, cause):
    for path in tmp_path.glob("*.bin"):
        os.truncate(path, 4096) if cause == "is corrupt" else path.unlink()
    assert cause in decrest.expect_failure("run", pair, "--units=npu", "--no-cache")["message"]
    assert_falls_back(decrest, pair, cause)


def test_context_for_another_soc_fails_or_falls_back(decrest, chain_model, tmp_path):
    decrest.force_split(chain_model, "--soc=sc8480xp", *SPLIT_OPTIONS)
    arguments = ["run", CONTEXT, "--units=npu", "--no-cache"]
    assert "soc_model 88, but npu has soc_model 57" in decrest.expect_failure(*arguments)["message"]
    assert_falls_back(decrest, CONTEXT, "another SoC")
    result, _ = run_model(decrest, CONTEXT, "--units=npu", "--unit-option=npu.soc_model=88")
    assert get_plan(result)[0][0] == "npu"

    # Older providers record no SoC, so QNN itself rejects the binary.
    update_metadata(tmp_path / CONTEXT, {"ep_compatibility_info.QNNExecutionProvider": ""})
    message = decrest.expect_failure(*arguments)["message"]
    assert "may be for another SoC or compiler" in message and "--fallback" in message


def test_context_requires_its_unit_or_its_source(decrest, pair):
    for units in ([], ["--units=cpu"]):
        error = decrest.expect_failure("run", pair, *units, "--no-cache")
        assert error["status"] == "missing" and "--fallback" in error["message"]
    arguments = ["run", pair, "--units=npu", "--place=cpu", "--no-cache"]
    assert "--fallback" in decrest.expect_failure(*arguments, status=2)["message"]


def test_source_may_be_split_or_saved_differently(decrest, pair, save_model):
    model = networks.build_chain()
    for index, node in enumerate(model.graph.node):
        node.name = f"renamed{index}"
    for source in ("out.onnx", save_model(model, "copy/model.onnx", external=True)):
        result, _ = run_model(decrest, pair, "--units=cpu", f"--fallback={source}")
        assert get_plan(result) == [("cpu", False)]


def test_other_source_is_rejected(decrest, pair, save_model):
    other_op = networks.build_chain()
    other_op.graph.node[1].op_type = "Sigmoid"
    for source, cause in (
        (save_model(networks.build_chain(seed=1), "a.onnx"), "nodes or weights differ"),
        (save_model(other_op, "b.onnx"), "nodes or weights differ"),
        (save_model(networks.build_with_two_inputs(), "c.onnx"), '"z" differs'),
        (FUSED, "it is a context model"),
    ):
        error = decrest.expect_failure("run", pair, f"--fallback={source}", status=2)
        assert cause in error["message"]
    error = decrest.expect_failure("run", "out.onnx", "--fallback=model.onnx", status=2)
    assert "not a precompiled" in error["message"]


def test_other_input_sizes_run_on_source(decrest, save_model):
    source = save_model(networks.build_chain(shape=("batch", *networks.SHAPE[1:])))
    decrest.force_split(source, "--dim=batch=1", *SPLIT_OPTIONS)
    arguments = ["run", CONTEXT, "--units=npu", f"--fallback={source}", "--runs=4", "--no-cache"]
    for dims, expected_runs in (([], [0, 4]), (["--dim=batch=2,1"], [2, 2])):
        result = decrest.run_json(*arguments, *dims)
        assert [unit["runs"] for unit in result["units"]] == expected_runs


@pytest.mark.parametrize("embed_mode", ["0", "1"])
def test_context_from_onnxruntime_runs(decrest, save_model, tmp_path, embed_mode):
    """It has two NPU graphs around a CPU node and, like those of release 0.1, no metadata."""
    source, context = save_model(networks.build_with_cpu_node()), tmp_path / "compiled/a.onnx"
    context.parent.mkdir()
    expected = run_samples(compile_context(source, context, embed_mode))
    assert [node.op_type for node in onnx.load(context).graph.node].count("EPContext") == 2
    for options in ([], [f"--fallback={source}", "--tolerance=100"]):
        result, outputs = run_model(decrest, "compiled/a.onnx", "--units=npu", *options)
        assert get_plan(result) == [("npu", False)]
        np.testing.assert_array_equal(outputs, expected)


def build_with_failing_node():
    """The CPU runs the Reshape, which fails unless "shape" fits, and the Add with its weights."""
    builder = networks.Builder()
    reshaped = builder.add_node("Reshape", [builder.add_blocks("x", [0]), "shape"], "reshaped")
    offset = builder.add_weight("offset", SAMPLES[0])
    model = builder.build_model(builder.add_node("Add", [reshaped, offset], "y"))
    model.graph.input.append(helper.make_tensor_value_info("shape", onnx.TensorProto.INT64, [4]))
    return model


def test_context_without_source_recovers_from_failed_request(
    api, save_model, tmp_path, monkeypatch
):
    inputs = {"x": SAMPLES[:1], "shape": np.array(networks.SHAPE)}
    invalid_inputs = inputs | {"shape": np.array([7, 7, 7, 7])}
    session = compile_context(save_model(build_with_failing_node()), tmp_path / CONTEXT)
    monkeypatch.chdir(tmp_path)
    with api.Runtime(CONTEXT, units=["npu"], no_cache=True) as runtime:
        monkeypatch.chdir("/")
        with pytest.raises(api.Error, match="Reshape"):
            runtime.run(invalid_inputs)
        np.testing.assert_array_equal(runtime.run(inputs)["y"], session.run(None, inputs)[0])

        # A new session must not load another binary.
        next(tmp_path.glob("context*.bin")).write_bytes(b"another binary")
        with pytest.raises(api.Error):
            runtime.run(invalid_inputs)
        with pytest.raises(api.Error, match="has changed since the model was opened"):
            runtime.run(inputs)


def test_embedded_context_opens_from_bytes(api, chain_model, tmp_path, npu_outputs):
    compile_context(chain_model, tmp_path / CONTEXT, embed_mode="1")
    with api.Runtime((tmp_path / CONTEXT).read_bytes(), units=["npu"], no_cache=True) as runtime:
        np.testing.assert_array_equal(runtime.run({"x": SAMPLES[:1]})["y"], npu_outputs[0])


def test_serialized_context_finds_its_binary_by_the_session_option(api, pair, npu_outputs):
    options, providers = onnxruntime.SessionOptions(), ["QNNExecutionProvider"]
    with pytest.raises(Exception, match="open that from a file"):
        api.InferenceSession(pair.read_bytes(), options, providers, no_cache=True)
    options.add_session_config_entry("ep.context_file_path", str(pair))
    session = api.InferenceSession(pair.read_bytes(), options, providers, no_cache=True)
    np.testing.assert_array_equal(run_samples(session), npu_outputs)


def test_name_that_qnn_rejects_is_not_written(decrest, pair):
    for name in "v1..2.onnx", "context.":
        error = decrest.expect_failure("verify", "out.onnx", f"--emit-context={name}", status=2)
        assert "--emit-context to another name" in error["message"]


def test_commands_that_need_the_source_reject_a_context(decrest, pair):
    for command in "scan", "verify", "ab-test":
        assert "use its source model" in decrest.expect_failure(command, pair)["message"]


def test_fallback_applies_to_one_of_several_models(decrest, pair):
    arguments = ["--units=cpu", "--fallback=context:model.onnx", "--runs=2", "--no-cache"]
    assert decrest.run_json("run", pair, "out.onnx", *arguments)["served"] == 4


def test_binary_outside_model_directory_is_rejected(decrest, pair):
    model = onnx.load(pair)
    attributes = {attribute.name: attribute for attribute in model.graph.node[0].attribute}
    attributes["ep_cache_context"].s = f"../{pair.parent.name}/{CONTEXT}.bin".encode()
    onnx.save(model, pair)
    assert "relative path" in decrest.expect_failure("run", pair, "--units=npu")["message"]
