"""The default split: the lowest estimated peak current within the limits that the options set.

`split` inserts barriers (by default bit-exact ones, fences), which each idle the NPU's matrix unit
for a short pause inside a burst of high current. --budget is the added latency in percent. In the
JSON, "bound" is a lower bound on the peak, and "mode" is the NPU's performance mode, like "burst".
"""

import fake_device
import networks
import oracle
import pytest

BURST_TENSORS = {f"t{index}" for index in range(5, 13)}  # the convolutions' inputs


def compute_added_latency_fraction(result):
    return result["effect"]["after_latency_s"] / result["effect"]["before_latency_s"] - 1


def test_default_split_lowers_peak_within_budget(decrest, burst_model, slow_device, output_path):
    result = decrest.run_json("split", burst_model, "-o", output_path, "--device", slow_device)
    effect, (before,), (after,) = result["effect"], result["before"], result["after"]
    assert (effect["before_peak"], effect["after_peak"]) == (before["peak_a"], after["peak_a"])
    assert effect["bound"] <= after["peak_a"] <= 0.98 * before["peak_a"]
    assert effect["has_gain"] and effect["min_peak_fraction"] < effect["max_peak_fraction"] < 1
    assert before["latency_s"] < after["latency_s"] <= 1.04 * before["latency_s"]
    assert {barrier["tensor"] for barrier in result["barriers"]} <= BURST_TENSORS
    assert result["identical_on"] == "emulator"
    oracle.assert_valid_split(burst_model, output_path, result)
    oracle.assert_identical_outputs(
        burst_model, output_path, create_session=oracle.create_emulator_session
    )


@pytest.mark.parametrize(
    "constants", [{"smoothing_s": 0.15e-3}, {"smoothing_s": 0.6e-3}, {"dram_a": 1.1}]
)
def test_peak_falls_under_other_device_parameters(
    decrest, split_burst, burst_model, output_path, constants
):
    split_burst()
    device = fake_device.write_description(
        output_path.with_name("other.device"), fake_device.SLOW_CONSTANTS | constants
    )
    before, after = (
        decrest.run_json("scan", path, "--device", device) for path in (burst_model, output_path)
    )
    assert after["peak_a"] < before["peak_a"]


def test_larger_budget_gives_lower_peak(split_burst):
    small_budget_result, large_budget_result = split_burst(), split_burst("--budget=20")
    assert (
        compute_added_latency_fraction(small_budget_result)
        <= 0.04
        < compute_added_latency_fraction(large_budget_result)
        <= 0.2
    )
    assert (
        large_budget_result["effect"]["after_peak"]
        < 0.9 * small_budget_result["effect"]["after_peak"]
    )


def test_max_barriers_is_upper_limit(split_burst):
    uncapped_count = len(split_burst("--budget=20")["barriers"])
    assert 0 < len(split_burst("--budget=20", "-k2")["barriers"]) <= 2 < uncapped_count
    assert len(split_burst("--budget=20", "-k50")["barriers"]) == uncapped_count


def test_max_compiles_limits_candidate_count(split_burst):
    for max_compiles in (1, 3):
        result = split_burst("--budget=20", f"--max-compiles={max_compiles}")
        candidate_count = result["compiles"] + result["cache_hits"] - 1  # minus the original
        assert 1 <= candidate_count <= max_compiles


def test_target_peak_adds_less_latency_than_lowest_peak(split_burst):
    lowest_peak_result, result = (
        split_burst("--budget=20"),
        split_burst("--budget=20", "--peak=2.8"),
    )
    assert lowest_peak_result["effect"]["after_peak"] < result["effect"]["after_peak"] <= 2.8
    assert (
        compute_added_latency_fraction(result)
        < compute_added_latency_fraction(lowest_peak_result) / 2
    )
    assert "That meets --peak." in result["verdict"]


def test_target_just_below_original_peak_is_met(split_burst):
    target_a = 0.995 * split_burst()["effect"]["before_peak"]
    assert split_burst("--peak", target_a)["effect"]["after_peak"] <= target_a


def test_split_is_skipped_if_original_meets_target(split_burst, burst_model, output_path):
    assert "within --peak already" in split_burst("--peak=4")["verdict"]
    assert output_path.read_bytes() == burst_model.read_bytes()


def test_max_latency_overrides_budget(split_burst):
    limit_s = 1.2 * split_burst()["effect"]["before_latency_s"]
    result = split_burst("--budget=1", "--max-latency", 1e3 * limit_s)
    assert limit_s / 1.1 < result["effect"]["after_latency_s"] <= limit_s


def test_pause_option_sets_every_duration(split_burst):
    result = split_burst("--budget=20", "--pause=0.16")
    pauses_s = [barrier["pause_s"] for barrier in result["barriers"]]
    assert len(pauses_s) > 1 and pauses_s == pytest.approx([0.16e-3] * len(pauses_s), rel=0.25)
    assert compute_added_latency_fraction(result) <= 0.2


def test_tradeoffs_are_ordered_and_predict_compiled_peak(
    decrest, split_burst, burst_model, slow_device
):
    scan = decrest.run_json("scan", burst_model, "--device", slow_device)
    rows = {(row["mode"], row["latency_budget"]): row for row in scan["tradeoffs"]}
    assert split_burst()["tradeoffs"] == scan["tradeoffs"]
    assert rows["burst", 0]["peak_a"] == scan["peak_a"]
    for (mode, budget), row in rows.items():
        assert row["bound_a"] <= row["peak_a"] <= rows[mode, 0]["peak_a"]
        assert row["latency_s"] <= (1 + budget) * rows[mode, 0]["latency_s"]
        if mode != "burst":
            assert row["peak_a"] < rows["burst", budget]["peak_a"]
            assert row["latency_s"] > rows["burst", budget]["latency_s"]
    compiled_peak_a = split_burst("--budget=10")["effect"]["after_peak"]
    assert rows["burst", 0.1]["peak_a"] == pytest.approx(compiled_peak_a, rel=0.08)
    assert "high_performance" in decrest.run_text("scan", burst_model, "--device", slow_device)


def test_fences_between_rows_lower_peak_of_depth_first_chain(
    decrest, save_model, output_path, tmp_path
):
    """Each activation exceeds the on-chip memory, so the compiler interleaves the layers."""
    side = 96
    model = save_model(fake_device.build_network("ccc", side))
    constants = {"matrix_macs_per_s": 5e11, "on_chip_bytes": 2**20}
    options = ["--device", fake_device.write_description(tmp_path / "small.device", constants)]
    options += ["--qnn-option=vtcm_mb=1", "--budget=60", "--pause=0.2", "--max-compiles=3"]
    result = decrest.run_json("split", model, "-o", output_path, "--verify=none", *options)
    strip_pauses_s = [
        barrier["pause_s"] for barrier in result["barriers"] if barrier["first_row"] > 0
    ]
    assert strip_pauses_s and strip_pauses_s == pytest.approx(
        [0.2e-3] * len(strip_pauses_s), rel=0.25
    )
    assert result["effect"]["has_gain"] and compute_added_latency_fraction(result) <= 0.6
    oracle.assert_valid_split(
        model, output_path, result, shape=(1, networks.CHANNEL_COUNT, side, side)
    )


@pytest.mark.parametrize("activation", ["Relu", "HardSwish", "Gelu"])
def test_long_convolution_gets_fences_between_channels(
    decrest, save_model, slow_device, output_path, activation
):
    """One Conv is the entire burst, so no barrier between layers lowers its peak."""
    builder = networks.Builder(opset=20)
    x = builder.add_node("Softmax", ["x"], "softmax", axis=1)
    kernel = builder.add_weight(
        "kernel", builder.rng.normal(0, 0.5, (512, 64, 5, 5)).astype("float32")
    )
    bias = builder.add_weight("bias", builder.rng.normal(0, 0.1, 512).astype("float32"))
    x = builder.add_node(
        activation,
        [builder.add_node("Conv", [x, kernel, bias], "conv", pads=[2] * 4)],
        "activation",
    )
    x = builder.add_node("Softmax", [x], "y", axis=1)
    shape = (1, 64, 8, 8)
    model = save_model(builder.build_model(x, shape, output_shape=(1, 512, 8, 8)))

    result = decrest.run_json(
        "split", model, "-o", output_path, "--device", slow_device, "--budget=25"
    )
    assert max(barrier["first_channel"] for barrier in result["barriers"]) > 0
    assert result["effect"]["has_gain"] and result["identical_on"] == "emulator"
    oracle.assert_valid_split(model, output_path, result, shape)
    assert decrest.run_json("verify", output_path)["identical_on"] == "emulator"
