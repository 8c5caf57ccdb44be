"""`decrest verify`, which checks the barriers that `split` inserted into a model.

A barrier is a node group that idles the NPU's matrix unit. A fence is a bit-exact barrier, whose
last op (the gate) is an identity. Format 1 is the metadata format of release 0.1, in which "fused"
is the model without barriers.
"""

import fake_device
import networks
import numpy as np
import onnx
import oracle
import pytest


@pytest.fixture
def split_result(decrest, chain_model):
    return decrest.force_split(chain_model, "--at=block2", "--at=block5")


def replace_gate_op(path, op_type, input_count, **attributes):
    """Replaces the last op of the barrier at block5, which subtracts zero from a bias."""
    model = onnx.load(path)
    (node,) = (
        node for node in model.graph.node if node.output[0].startswith("decrest/barrier1/out:")
    )
    node.op_type = op_type
    del node.input[input_count:]
    node.attribute.extend(onnx.helper.make_attribute(*item) for item in attributes.items())
    onnx.save(model, path)


def test_verify_reports_same_barriers_as_split(decrest, split_result, output_path):
    result = decrest.run_json("verify", output_path, "--no-cache")
    assert (result["barriers"], result["after"]) == (
        split_result["barriers"],
        split_result["after"],
    )
    assert (result["identical_on"], result["compiles"]) == ("emulator", 2)


def test_verify_accepts_another_soc(decrest, split_result, output_path):
    result = decrest.run_json("verify", output_path, "--soc", "X2 Elite")
    assert [after["soc"] for after in result["after"]] == [88] and len(result["barriers"]) == 2


def test_verify_emits_context_model(decrest, split_result, chain_model, output_path, tmp_path):
    decrest.run_json("verify", output_path, "--emit-context", "context.onnx")
    oracle.assert_identical_outputs(
        chain_model, tmp_path / "context.onnx", create_session=oracle.create_emulator_session
    )


def test_folded_barrier_is_rejected(decrest, split_result, output_path):
    replace_gate_op(output_path, "Cast", input_count=1, to=onnx.TensorProto.FLOAT)
    error = decrest.expect_failure("verify", output_path, "--emit-context", "context.onnx")
    assert error["status"] == "unverified"
    assert [rejection["tensor"] for rejection in error["rejections"]] == ["block5"]


@pytest.mark.parametrize("output_check", ["emulator", "cpu"])
def test_barrier_that_changes_output_is_rejected(decrest, split_result, output_path, output_check):
    replace_gate_op(output_path, "Min", input_count=2)
    assert decrest.run_json("verify", output_path, "--verify", "none")["identical_on"] is None
    error = decrest.expect_failure("verify", output_path, "--verify", output_check)
    assert error["status"] == "unverified" and "output" in error["rejections"][0]["reason"]


def test_modified_barrier_is_reported(decrest, split_result, output_path):
    replace_gate_op(output_path, "Add", input_count=2)
    assert "changed barrier 1" in decrest.expect_failure("verify", output_path)["message"]


def test_removed_barrier_is_reported(decrest, split_result, chain_model, output_path):
    model = onnx.load(output_path)
    model.graph.CopyFrom(onnx.load(chain_model).graph)
    onnx.save(model, output_path)
    assert decrest.expect_failure("verify", output_path)["status"] == "bad_input"


def test_output_of_skipped_split_passes(decrest, chain_model, output_path):
    assert not decrest.run_json("split", chain_model, "-o", output_path)["barriers"]
    assert "passes without barriers" in decrest.run_json("verify", output_path)["verdict"]


def test_unsplit_model_fails_if_split_would_lower_peak(decrest, burst_model, slow_device):
    error = decrest.expect_failure("verify", burst_model, "--device", slow_device)
    assert error["status"] == "unverified" and "run `decrest split`" in error["message"]


@pytest.mark.parametrize(
    ("constants", "reason"),
    [({"pause_factor": 3}, "over the limit"), ({"base_a": 50}, "the estimated peak goes from")],
)
def test_recorded_limits_are_enforced(
    decrest, split_burst, slow_device, output_path, constants, reason
):
    effect = split_burst()["effect"]
    command = ["verify", output_path, "--verify=none", "--device", slow_device]
    assert decrest.run_json(*command)["effect"]["after_peak"] == effect["after_peak"]
    fake_device.write_description(slow_device, fake_device.SLOW_CONSTANTS | constants)
    error = decrest.expect_failure(*command)
    assert error["status"] == "unverified" and reason in error["message"]


def test_missing_device_description_skips_limits_with_warning(decrest, split_burst, output_path):
    split_burst()
    (warning,) = decrest.run_json("verify", output_path, "--verify=none")["warnings"]
    assert "were not checked" in warning and "--device" in warning


def create_format_1_model(shape=networks.SHAPE):
    """networks.build_chain() with a fence at block3, with the nodes and metadata of format 1."""
    builder, prefix = networks.Builder(), "decrest/barrier0/"
    entry = builder.add_node(
        "Relu", [builder.add_conv(builder.add_blocks("x", range(3)), "conv3")], f"{prefix}in"
    )
    dims = onnx.numpy_helper.from_array(np.array([1, 1, 64, 1024]))
    value = builder.add_node("ReduceMax", [entry], f"{prefix}ReduceMax_0")
    dummy_shape = builder.add_node("Constant", [], f"{prefix}Constant_1", value=dims)
    value = builder.add_node("Expand", [value, dummy_shape], f"{prefix}Expand_2")
    value = builder.add_node("Softmax", [value], f"{prefix}Softmax_3", axis=-1)
    value = builder.add_node("ReduceMax", [value], f"{prefix}ReduceMax_4")
    value = builder.add_node("Less", [value, value], f"{prefix}Less_5")
    zero = builder.add_node("Cast", [value], f"{prefix}Cast_6", to=onnx.TensorProto.FLOAT)
    fenced = builder.add_node("Sub", [entry, zero], "block3")
    model = builder.build_model(
        builder.add_conv(builder.add_blocks(fenced, range(4, networks.BLOCK_COUNT)), "y"), shape
    )
    metadata = {"format": "1", "version": "0.1.0", "barriers": "block3", "form": "fence"}
    metadata |= {"socs": "sm8650", "identical_on": "emulator"}
    for variant, peak_a, latency_s in (("fused", "0.87", "3e-05"), ("split", "0.73", "0.0003")):
        metadata |= {f"{variant}.peak_a": peak_a, f"{variant}.latency_s": latency_s}
        metadata |= {f"{variant}.window_s": "0.0003", f"{variant}.origin": "estimated"}
    onnx.helper.set_model_props(model, {f"decrest.{key}": metadata[key] for key in metadata})
    return model


def test_dram_spill_under_another_qnn_option_fails(decrest, save_model):
    """This fence needs its entire tensor at once, which fits only in the default on-chip memory."""
    command = ["verify", save_model(create_format_1_model((1, 64, 128, 128))), "--verify=none"]
    assert decrest.run_json(*command)["barriers"]
    error = decrest.expect_failure(*command, "--qnn-option=vtcm_mb=2")
    assert error["status"] == "unverified" and "MB to DRAM" in error["message"]


def test_format_1_model_can_be_verified_split_and_run(
    decrest, save_model, chain_model, output_path, tmp_path
):
    model = save_model(create_format_1_model(), "old.onnx")
    result = decrest.run_json("verify", model)
    assert [barrier["tensor"] for barrier in result["barriers"]] == ["block3"]
    assert result["identical_on"] == "emulator" and result["barriers"][0]["pause_s"] > 0

    oracle.assert_valid_split(
        chain_model, output_path, decrest.force_split(model, "-k2", "--verify=none")
    )
    assert b"decrest/barrier0/Less_5" not in output_path.read_bytes()

    x = networks.generate_samples(1)
    np.save(tmp_path / "x.npy", x)
    (expected,) = oracle.create_cpu_session(chain_model).run(None, {"x": x})
    for unit in ("cpu", "npu"):
        options = [f"--units={unit}", "--runs=1", "--inputs=x.npy", f"--save-outputs={unit}"]
        assert decrest.run_json("run", model, *options)["served"] == 1
        actual = np.load(tmp_path / unit / "y.npy").reshape(expected.shape)
        assert np.linalg.norm(actual - expected) < 0.01 * np.linalg.norm(expected)


def test_newer_metadata_format_is_rejected(decrest, split_result, output_path):
    model = onnx.load(output_path)
    (entry,) = (entry for entry in model.metadata_props if entry.key == "decrest.format")
    entry.value = "999"
    onnx.save(model, output_path)
    assert decrest.expect_failure("verify", output_path)["status"] == "bad_input"
