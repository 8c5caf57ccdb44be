"""`split --trace`, on simulated captures (current waveforms), and on a real capture of a GPU.

`split` inserts barriers, which each idle the NPU's matrix unit for a short pause, into a burst: an
interval whose current is at least gamma times the mean. PAPR is the peak-to-average ratio. "origin"
says whether a value is measured or estimated, and "fused" is the model without barriers.
"""

from pathlib import Path

import captures
import networks
import numpy as np
import onnx
import pytest

H100_DIRECTORY = (
    Path(__file__).resolve().parents[3] / "shared/samples/h100/mobilenetv4_hybrid_large_768"
)
LAYER_COUNT = 16
TIME_CONSTANT_S = 0.3e-3  # of the supply's low-pass filter in the built-in device descriptions


@pytest.fixture
def model(save_model):
    builder = networks.Builder()
    return save_model(builder.build_model(builder.add_blocks("x", range(LAYER_COUNT))))


def write_capture(directory, model, burst, peak_a=4.0, seed=0):
    """Writes a capture and its layer timings, and returns the options that name the two files.

    The layers in the slice `burst` draw `peak_a`. They last only TIME_CONSTANT_S: a pause does
    not lower the peak of a much longer layer.
    """
    names = tuple(node.name for node in onnx.load(model).graph.node if node.op_type == "Conv")
    currents = np.random.default_rng(seed).uniform(0.5, 1.1, LAYER_COUNT)
    currents[burst] = peak_a
    durations_s = np.random.default_rng(seed).uniform(2e-3, 5e-3, LAYER_COUNT)
    durations_s[burst] = TIME_CONSTANT_S
    network = captures.Network(durations_s, currents, names)
    capture = captures.Capture(network, seed, gap_s=0.03, smoothing_s=TIME_CONSTANT_S)
    capture.save_samples(directory / "capture.csv")
    capture.save_layers(directory / "layers.csv", offset_s=-17.3, drift=4e-5)
    return ["--trace", "capture.csv", "--layers", "layers.csv"]


def run_split(decrest, model, *options):
    return decrest.run_json("split", model, "-o", "out.onnx", "--max-compiles=4", *options)


def get_preceding_layers(result):
    return {int(barrier["tensor"].removeprefix("block")) for barrier in result["barriers"]}


@pytest.mark.parametrize("first_layer", [2, 9])
def test_barriers_are_inserted_in_measured_burst(decrest, model, tmp_path, first_layer):
    options = write_capture(tmp_path, model, slice(first_layer, first_layer + 4))
    result = run_split(decrest, model, "-k", 3, *options)
    assert result["barriers"] and get_preceding_layers(result) <= set(
        range(first_layer - 1, first_layer + 3)
    )
    effect = result["effect"]
    assert effect["has_gain"] and effect["after_latency_s"] <= 1.04 * effect["before_latency_s"]
    assert effect["origin"]["before_peak"] == "measured" != effect["origin"]["after_peak"]
    assert result["tradeoffs"][0]["peak_a"] == pytest.approx(effect["before_peak"], rel=0.01)
    assert result["identical_on"] == "emulator"
    assert "is an estimate" not in result["verdict"]
    assert "The split model's current was not measured" in result["verdict"]
    assert result["trace"]["inference"]["peak"] == pytest.approx(4, rel=0.04)
    metadata = {entry.key: entry.value for entry in onnx.load(tmp_path / "out.onnx").metadata_props}
    assert metadata["decrest.fused.origin"] == "measured"
    assert metadata["decrest.split.origin"] == "estimated"


@pytest.mark.parametrize("half", [0, 1])
def test_estimated_times_are_scaled_without_layer_timings(decrest, model, tmp_path, half):
    scan = decrest.run_json("scan", model)
    superlayer = scan["superlayers"][0]
    edges = np.array(
        [0, *np.linspace(superlayer["start_s"], superlayer["end_s"], 3), scan["latency_s"]]
    )
    currents = np.where(np.arange(4) == 1 + half, 5.0, 0.8)
    network = captures.Network(np.diff(edges) / edges[-1] * 0.02, currents)
    captures.Capture(network).save_samples(tmp_path / "capture.csv")
    result = run_split(decrest, model, "-k", 1, "--verify", "none", "--trace", "capture.csv")
    assert {layer * 2 // LAYER_COUNT for layer in get_preceding_layers(result)} == {half}
    assert "is an estimate" in result["verdict"]


def test_papr_strategy_selects_only_points_above_gamma(decrest, model, tmp_path):
    options = write_capture(tmp_path, model, slice(6, 8))
    result = run_split(decrest, model, "-k", 6, "--strategy", "papr", "--verify", "none", *options)
    assert 6 in get_preceding_layers(result) and get_preceding_layers(result) <= {4, 5, 6, 7, 8}


def test_measured_papr_below_gamma_skips_split(decrest, model, tmp_path, output_path):
    options = write_capture(tmp_path, model, slice(6, 10), peak_a=1.4)
    result = run_split(decrest, model, *options)
    assert not result["barriers"] and "(measured), under gamma 2" in result["verdict"]
    assert output_path.read_bytes() == model.read_bytes()
    assert run_split(decrest, model, "--gamma", 1.3, "--verify", "none", *options)["barriers"]


def test_mismatched_layer_timings_are_rejected(decrest, model, tmp_path):
    options = write_capture(tmp_path, model, slice(2, 6))
    layers_path = tmp_path / "layers.csv"
    command = ["split", model, "-o", "out.onnx", "--force", *options]
    layers_path.write_text(layers_path.read_text().replace("conv", "other"))
    assert "matches no node" in decrest.expect_failure(*command)["message"]
    captures.Capture(captures.Network.generate_random(5, latency_s=0.007), 5).save_layers(
        layers_path
    )
    assert "too uncertain" in decrest.expect_failure(*command)["message"]


def test_output_never_overwrites_capture_or_timings(decrest, model, tmp_path):
    options = write_capture(tmp_path, model, slice(2, 6))
    for path in options[1::2]:
        error = decrest.expect_failure("split", model, "-o", path, *options, status=2)
        assert "would replace" in error["message"]
    error = decrest.expect_failure("split", model, "-o", "o", *options[2:], status=2)
    assert "--trace" in error["message"]


@pytest.mark.skipif(not H100_DIRECTORY.exists(), reason=f"{H100_DIRECTORY} is absent")
def test_real_capture_locates_burst_in_demo_model(decrest, demo_model):
    options = [
        "--trace",
        H100_DIRECTORY / "power.csv",
        "--layers",
        H100_DIRECTORY / "layers.csv",
        "--verify",
        "none",
    ]
    assert not run_split(decrest, demo_model, *options)["barriers"]
    barriers = run_split(decrest, demo_model, "--force", *options)["barriers"]
    assert len(barriers) == 4
    for barrier in barriers:
        assert "/blocks.3." in barrier["tensor"]
