"""`decrest split`: skipping, strategies, explicit insertion points and output checks.

It lowers peak current by inserting barriers (by default bit-exact ones, fences), which each idle
the NPU's matrix unit for --pause ms. Each divides a superlayer, a run of layers with no idle gap.
--budget is the added latency in percent, and --gamma the peak-to-average ratio (PAPR) threshold.
"""

import re

import networks
import numpy as np
import onnx
import oracle
import pytest
from conftest import is_sanitized


def get_tensors(result):
    return [barrier["tensor"] for barrier in result["barriers"]]


@pytest.mark.skipif(is_sanitized(), reason="each of its compiles takes a minute under ASan")
def test_demo_model_reaches_half_of_max_reduction(decrest, demo_model, output_path):
    scan = decrest.run_json("scan", demo_model)
    longest_superlayer = scan["superlayers"][0]
    assert (
        "blocks.3.0/" in longest_superlayer["first"] and "blocks.3.9/" in longest_superlayer["last"]
    )

    result = decrest.run_json(
        "split", demo_model, "-o", output_path, "--verify", "cpu", "--max-compiles", 4
    )
    effect = result["effect"]
    assert effect["has_gain"] and result["identical_on"] == "cpu"
    assert effect["after_latency_s"] <= 1.04 * effect["before_latency_s"]
    max_reduction = effect["before_peak"] - effect["bound"]
    assert effect["before_peak"] - effect["after_peak"] >= 0.5 * max_reduction
    assert result["compiles"] <= 4
    onnx.checker.check_model(output_path)
    output_path.unlink()  # it is large, and pytest does not delete tmp_path


def test_forced_split_compiles_twice(decrest, chain_model, output_path):
    result = decrest.force_split(chain_model, "--no-cache")
    assert (result["compiles"], result["rejections"], len(result["barriers"])) == (2, [], 4)
    assert len(result["after"][0]["superlayers"]) == 5
    oracle.assert_valid_split(chain_model, output_path, result)


def test_emulator_outputs_are_identical_with_nan_and_infinity(decrest, chain_model, output_path):
    decrest.force_split(chain_model, "-k1")
    oracle.assert_identical_outputs(
        chain_model, output_path, create_session=oracle.create_emulator_session
    )


def test_text_output_lists_barriers_and_origins(decrest, chain_model, output_path):
    text = decrest.run_text("split", chain_model, "-o", output_path, "--force", "-k", 2)
    assert "not measured" in " ".join(text.split("\n\n")[0].split())
    assert len(re.findall(r"/(block\d)/Relu +\1\n", text)) == 2
    assert re.search(r"before +after\n  longest superlayer GMAC +0.009 +0.00\d  compiled\n", text)
    assert re.search(r"latency ms( +[\d.]+){2}  estimated", text)


@pytest.mark.parametrize(
    ("network", "options", "reason"),
    [
        (networks.build_chain, [], "budget"),
        (networks.build_chain, ["--gamma", 50, "--budget", 1e5], "PAPR"),
        (networks.build_without_matrix_ops, ["--force"], "matrix"),
    ],
)
def test_skipped_split_writes_unchanged_copy(
    decrest, save_model, output_path, network, options, reason
):
    model = save_model(network())
    result = decrest.run_json("split", model, "-o", output_path, *options)
    assert (result["barriers"], result["after"], result["identical_on"]) == ([], None, None)
    assert reason in result["verdict"]
    assert output_path.read_bytes() == model.read_bytes()


def test_barriers_without_compiled_reduction_are_not_written(
    decrest, save_model, output_path, tmp_path
):
    """Other insertion points would lower the peak, but this seed selects one near an end."""
    builder = networks.Builder()
    model = save_model(builder.build_model(builder.add_blocks("x", range(16))))
    (tmp_path / "slow.device").write_text("format = 1\nmatrix_macs_per_s = 2e9")
    options = ["-k1", "--strategy", "random", "--seed", 1, "--device", "slow.device"]
    result = decrest.run_json("split", model, "-o", output_path, *options)
    assert not result["barriers"] and "the estimated peak goes from" in result["verdict"]
    assert output_path.read_bytes() == model.read_bytes()
    assert decrest.force_split(model, *options)["barriers"]


def test_force_ignores_gamma_and_budget(decrest, chain_model):
    assert len(decrest.force_split(chain_model, "--gamma", 50, "--budget", 0)["barriers"]) == 4


def test_pause_option_sets_idle_time(decrest, chain_model):
    def get_pause_ms(*options):
        return (
            decrest.force_split(chain_model, "--at", "block3", *options)["barriers"][0]["pause_s"]
            * 1e3
        )

    assert 0.13 <= get_pause_ms() <= 0.22
    assert get_pause_ms("--pause", "0.5ms") == pytest.approx(0.5, rel=0.25)
    assert get_pause_ms("--pause", 0) < 0.05


@pytest.mark.parametrize("strategy", ["spread", "papr", "equal", "random"])
def test_each_strategy_inserts_valid_barriers(decrest, chain_model, output_path, strategy):
    result = decrest.force_split(chain_model, "--strategy", strategy, "-k", 2)
    assert len(set(get_tensors(result))) == 2
    oracle.assert_valid_split(chain_model, output_path, result)


def test_random_strategy_is_determined_by_seed(decrest, chain_model):
    selections = [
        get_tensors(
            decrest.force_split(
                chain_model, "--strategy=random", "--seed", seed, "--verify=none", "-k2"
            )
        )
        for seed in (1, 1, 2, 3)
    ]
    assert selections[0] == selections[1] and selections.count(selections[0]) < 4


def test_at_accepts_tensor_and_node_names(decrest, chain_model, output_path):
    result = decrest.run_json(
        "split", chain_model, "-o", output_path, "--at", "block1", "--at", "/block6/Relu"
    )
    assert get_tensors(result) == ["block1", "block6"]
    oracle.assert_valid_split(chain_model, output_path, result)


@pytest.mark.parametrize("name", ["nonexistent", "x", "conv0.weight"])
def test_at_rejects_name_without_producer(decrest, chain_model, output_path, name):
    error = decrest.expect_failure("split", chain_model, "-o", output_path, "--at", name, status=2)
    assert name in error["message"]


def test_rejected_explicit_barrier_fails_command(decrest, save_model, output_path):
    """The compiler does not support a fence on a tensor of rank 6."""
    builder = networks.Builder()
    reshaped = builder.add_node(
        "Reshape",
        [builder.add_blocks("x", [0, 1]), builder.add_weight("rank6_shape", [1, 8, 8, 4, 4, 16])],
        "rank6",
    )
    transposed = builder.add_node("Transpose", [reshaped], "transposed", perm=[0, 2, 1, 4, 3, 5])
    restored = builder.add_node(
        "Reshape", [transposed, builder.add_weight("rank4_shape", networks.SHAPE)], "rank4"
    )
    model = save_model(
        builder.build_model(builder.add_conv(builder.add_blocks(restored, [2]), "y"))
    )
    error = decrest.expect_failure(
        "split", model, "-o", output_path, "--at", "block0", "--at", "rank6"
    )
    assert error["status"] == "unverified"
    assert [rejection["tensor"] for rejection in error["rejections"]] == ["rank6"]


def test_barriers_are_verified_on_each_soc(decrest, chain_model, output_path):
    result = decrest.force_split(chain_model, "--soc", "57,88", "-k", 2)
    assert [after["soc"] for after in result["after"]] == [57, 88]
    for before, after in zip(result["before"], result["after"], strict=True):
        assert len(after["superlayers"]) == len(before["superlayers"]) + 2
    assert [after["soc"] for after in decrest.run_json("verify", output_path)["after"]] == [57, 88]


@pytest.mark.parametrize(("output_check", "expected"), [("cpu", "cpu"), ("none", None)])
def test_verify_option_selects_output_check(decrest, chain_model, output_check, expected):
    assert decrest.force_split(chain_model, "--verify", output_check)["identical_on"] == expected


def test_input_samples_may_contain_nan_and_infinity(decrest, save_model, tmp_path):
    x = networks.generate_samples(3)
    x[1, 0, 0, 0], x[2, 0, 0, 0] = np.nan, np.inf
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "z.npy", networks.generate_samples(3))
    model = save_model(networks.build_with_two_inputs())
    for output_check in ("emulator", "cpu"):
        result = decrest.force_split(
            model, "-k2", "--inputs", "z=z.npy", "--inputs", "x.npy", "--verify", output_check
        )
        assert (result["samples"], result["identical_on"]) == (3, output_check)


def test_emitted_context_model_matches_original_outputs(decrest, chain_model, tmp_path):
    decrest.force_split(chain_model, "-k1", "--emit-context", "context.onnx")
    context = tmp_path / "context.onnx"
    assert [node.op_type for node in onnx.load(context).graph.node] == ["EPContext"]
    oracle.assert_identical_outputs(
        chain_model, context, create_session=oracle.create_emulator_session
    )


def test_emit_context_rejects_multiple_socs(decrest, chain_model, output_path):
    options = ["--soc", "57,88", "--emit-context", "context.onnx"]
    error = decrest.expect_failure("split", chain_model, "-o", output_path, *options, status=2)
    assert "one SoC" in error["message"]


def test_tensor_name_is_not_parsed_as_node_tag(decrest, save_model):
    """A node's tag is a suffix such as @900@, which decrest adds to find it in the schedule.

    Around an opset 12 Softmax the compiler adds reshapes, and names them after the tensors.
    """
    builder = networks.Builder(opset=12)
    relu = builder.add_node(
        "Relu", [builder.add_conv(builder.add_blocks("x"), "last_conv")], "relu@900@"
    )
    model = save_model(
        builder.build_model(builder.add_node("Softmax", [relu], "y@900@~900~", axis=2))
    )
    result = decrest.force_split(model, "-k2", "--verify", "none")
    assert (len(result["barriers"]), result["rejections"]) == (2, [])
    assert result["before"][0]["superlayers"][0]["last"].startswith(("/last_conv/", "/relu@"))
