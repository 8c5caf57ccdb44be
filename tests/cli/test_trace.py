"""decrest trace, on simulated captures (meter recordings) with known ground truth, and real ones.

The command finds the inferences in a capture, averages them, and aligns a profiler's layer timings
with that waveform. A marker is a digital pin that is high during inferences, and marks are start
and end timestamps. PAPR is the peak-to-average power ratio, and a burst ("hot" in the JSON) is an
interval at or above gamma times the mean. The onset is the voltage below which a device throttles.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import networks
import numpy as np
import pytest
from captures import Capture, Network, simulate_back_to_back, write_csv
from pytest import approx

ROOT = Path(__file__).resolve().parents[2]
SAMPLE_DIRECTORY = ROOT.parent / "shared/samples"
PHONE_DEVICE = ROOT / "devices/xperia-1-vi.device"
NETWORK = Network.generate_random(1)

requires_samples = pytest.mark.skipif(
    not SAMPLE_DIRECTORY.exists(), reason=f"{SAMPLE_DIRECTORY} is missing"
)

SCENARIOS = {
    "gaps": lambda network, seed: Capture(
        network, seed, lag_s=3e-4, glitch_count=2, dropout_count=1
    ),
    "periodic": lambda network, seed: Capture(network, seed, gap_jitter=0, lead_s=0.005),
    "sparse": lambda network, seed: Capture(network, seed, 5, 2e4, gap_s=0.2, glitch_count=3),
    "noisy": lambda network, seed: Capture(network, seed, noise_a=0.2, latency_jitter=0.015),
    "one batch": lambda network, seed: Capture(network, seed, gap_s=0, glitch_count=1),
    "back to back": lambda network, seed: simulate_back_to_back(
        network, seed=seed, lag_s=2e-4, glitch_count=2
    ),
}


@pytest.fixture
def run_trace(decrest, tmp_path):
    def run_command(capture, *options, layers=None, **columns):
        if layers:
            options += ("--layers", layers.save_layers(tmp_path / "layers.csv", -3.3, 2e-4))
        return decrest.run_json(
            "trace", capture.save_samples(tmp_path / "in.csv", **columns), *options
        )

    return run_command


def join_notes(result):
    return "\n".join(result["notes"])


def compute_alignment_error(result, capture):
    """Returns the largest error of a layer's start time, as a fraction of the latency."""
    starts_s = np.array([layer["start_s"] for layer in result["layers"]])
    offset_s = result["alignment"]["offset_s"]
    starts_s += result["inference"]["first_start_s"] if offset_s is None else offset_s - starts_s[0]
    true_offsets_s = capture.network.edges_s[:-1] * capture.latency_factors.mean() + capture.lag_s
    errors_s = np.abs(capture.starts_s[:, None] + true_offsets_s - starts_s).max(axis=1)
    return errors_s.min() / capture.network.latency_s


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_metrics_are_recovered_from_waveform_alone(run_trace, scenario):
    for seed in range(1000, 1006):
        capture = SCENARIOS[scenario](Network.generate_random(seed, 12), seed)
        inference, network = run_trace(capture)["inference"], capture.network
        included_idle_a = capture.idle_a if scenario == "back to back" else 0
        assert inference["found_by"] == "waveform", seed
        assert capture.run_count - 2 <= inference["count"] <= capture.run_count, seed
        assert inference["idle"] == approx(capture.idle_a - included_idle_a, abs=0.02), seed
        expected_latency_s = 0.02 * capture.latency_factors.mean()
        assert inference["latency_s"] == approx(expected_latency_s, rel=0.01), seed
        assert inference["peak"] == approx(network.peak_a + included_idle_a, rel=0.04), seed
        assert inference["mean"] == approx(network.mean_a + included_idle_a, rel=0.02), seed


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_layer_alignment_error_is_below_1_percent(run_trace, scenario):
    for seed in range(2000, 2008):
        capture = SCENARIOS[scenario](Network.generate_random(seed), seed)
        result = run_trace(capture, layers=capture)
        assert not result["alignment"]["is_doubtful"], seed
        assert compute_alignment_error(result, capture) < 0.01, seed


def test_alignment_with_another_model_is_flagged(run_trace):
    flagged_count = 0
    for seed in range(3000, 3030):
        scenario = SCENARIOS["gaps" if seed % 2 else "back to back"]
        other_capture = scenario(Network.generate_random(-seed % 10**6), seed + 1)
        result = run_trace(scenario(Network.generate_random(seed), seed), layers=other_capture)
        flagged_count += result["alignment"]["is_doubtful"]
    assert flagged_count >= 29


def test_alignment_with_different_latency_is_flagged(run_trace):
    slower_network = replace(NETWORK, durations_s=NETWORK.durations_s * 1.5)
    alignment = run_trace(Capture(NETWORK), layers=Capture(slower_network))["alignment"]
    assert alignment["is_doubtful"]
    assert "in the timings takes" in alignment["reason"]


def test_alignment_of_equal_layers_without_idle_time_is_flagged(run_trace):
    capture = simulate_back_to_back(replace(NETWORK, durations_s=np.full(30, 0.02 / 30)))
    assert run_trace(capture, layers=capture)["alignment"]["is_doubtful"]


def test_offset_drift_and_lag_are_reported(decrest, tmp_path):
    capture = Capture(NETWORK, run_count=60, rate_hz=2e4, lag_s=4e-4)
    path = capture.save_samples(tmp_path / "in.csv")
    layers = capture.save_layers(tmp_path / "layers.csv", -1e6, 1e-9)
    offset_alignment = decrest.run_json("trace", path, "--layers", layers)["alignment"]
    assert offset_alignment["offset_s"] == approx(0.1004, abs=1e-4)
    assert offset_alignment["lag_s"] is None
    capture.save_layers(layers, drift=5e-4)
    drift_alignment = decrest.run_json("trace", path, "--layers", layers)["alignment"]
    assert drift_alignment["drift"] == approx(5e-4, abs=5e-5)
    assert drift_alignment["lag_s"] == approx(4e-4, abs=1.5e-4)


def test_timings_from_another_session_align_by_shape(run_trace):
    capture = Capture(NETWORK)
    result = run_trace(capture, layers=Capture(NETWORK, seed=5, gap_s=0.1))
    assert not result["alignment"]["is_doubtful"]
    assert result["alignment"]["offset_s"] is None
    assert compute_alignment_error(result, capture) < 0.01
    means = [layer["mean"] for layer in result["layers"]]
    assert means == approx(NETWORK.currents_a, abs=0.3)


def test_layer_timestamps_locate_inferences_within_other_load(decrest, tmp_path):
    capture = Capture(NETWORK, run_count=6, gap_s=0.15, rate_hz=2e4, lead_s=0.2)
    is_busy = np.ones(len(capture.times_s), bool)
    for start_s, end_s in zip(capture.starts_s, capture.ends_s, strict=True):
        is_busy &= (capture.times_s < start_s) | (capture.times_s >= end_s)
    levels_a = np.random.default_rng(0).uniform(0.3, 2.5, len(is_busy) // 100 + 1)
    capture.samples_a += is_busy * levels_a.repeat(100)[: len(is_busy)]
    layers = capture.save_layers(tmp_path / "layers.csv")
    result = decrest.run_json(
        "trace", capture.save_samples(tmp_path / "in.csv"), "--layers", layers
    )
    assert result["inference"]["found_by"] == "layers"
    assert result["inference"]["count"] == 6
    assert not result["alignment"]["is_doubtful"]
    assert compute_alignment_error(result, capture) < 0.01


def test_model_maps_layers_to_nodes_and_reports_unmatched_time(run_trace, chain_model):
    names = [node.name for node in networks.build_chain().graph.node if node.name][:3]
    network = Network(np.array([4, 7, 4, 5]) * 1e-3, np.array([1, 3, 1, 2]), (*names, "absent"))
    result = run_trace(Capture(network), "--model", chain_model, layers=Capture(network))
    assert [layer["node"] is None for layer in result["layers"]] == [False, False, False, True]
    assert result["alignment"]["unmatched_share"] == approx(0.25, abs=0.001)


def test_marker_and_marks_delimit_inferences_or_batches(run_trace, tmp_path):
    with_gaps, without_gaps = Capture(NETWORK), Capture(NETWORK, gap_s=0)
    marks = tmp_path / "marks.json"
    marks.write_text(str([0.001, float(without_gaps.starts_s[2]), float(without_gaps.ends_s[9])]))
    for result, found_by, count in [
        (run_trace(with_gaps, "--marker", "pin", marker=True), "marker", 12),
        (run_trace(without_gaps, "--marker", "pin", marker=True), "marker", 12),
        (run_trace(without_gaps, "--marks", marks), "marks", 8),
    ]:
        assert (result["inference"]["found_by"], result["inference"]["count"]) == (found_by, count)
        assert result["inference"]["latency_s"] == approx(0.02, rel=0.01)


@pytest.mark.parametrize("scenario", ["gaps", "back to back"])
def test_repeated_blocks_are_not_counted_as_inferences(run_trace, scenario):
    durations_ms, currents_a = [2, *[0.8, 0.6] * 12, 1.2], [1.4, *[2.5, 0.9] * 12, 0.7]
    network = Network(np.array(durations_ms) * 1e-3, np.array(currents_a))
    inference = run_trace(SCENARIOS[scenario](network, 1))["inference"]
    assert inference["latency_s"] == approx(0.02, rel=0.01)


def test_layers_shorter_than_sample_interval_do_not_bias_latency(run_trace):
    capture = Capture(Network.generate_random(3, 150), run_count=40, rate_hz=5e3)
    inference = run_trace(capture)["inference"]
    assert (inference["latency_s"], inference["idle"]) == approx((0.02, 0.25), rel=0.02)


@pytest.mark.parametrize("scenario", ["one batch", "back to back"])
def test_glitch_in_first_period_does_not_hide_sequence(run_trace, scenario):
    capture = SCENARIOS[scenario](NETWORK, 1)
    first_index = np.searchsorted(capture.times_s, max(capture.starts_s[0], 0) + 0.005)
    capture.samples_a[first_index:][:25] += 15
    assert run_trace(capture)["inference"]["latency_s"] == approx(0.02, rel=0.01)


def test_short_drop_to_idle_does_not_end_inference(run_trace):
    network = Network(np.array([8, 1, 5, 6]) * 1e-3, np.array([1, 0, 3, 1.5]))
    assert run_trace(Capture(network))["inference"]["latency_s"] == approx(0.02, rel=0.01)


def test_period_option_resolves_ambiguous_period(run_trace):
    half_network = Network.generate_random(4, 8, 0.01)
    doubled_network = Network(
        np.tile(half_network.durations_s, 2), np.tile(half_network.currents_a, 2)
    )
    inference = run_trace(simulate_back_to_back(doubled_network))["inference"]
    assert inference["period_s"] == approx(0.01, rel=0.01)
    inference = run_trace(simulate_back_to_back(doubled_network), "--period", 21)["inference"]
    assert inference["period_s"] == approx(0.02, rel=0.01)


def test_glitch_affects_raw_maximum_but_not_peak(run_trace):
    capture = Capture(NETWORK, run_count=3)
    capture.samples_a[np.searchsorted(capture.times_s, capture.starts_s[1] + 0.01) :][:10] = 9
    result = run_trace(capture)
    assert result["peak"] == 9
    assert result["inference"]["highest"] == approx(8.75, rel=0.01)
    assert result["inference"]["peak"] == approx(NETWORK.peak_a, rel=0.02)


def test_idle_is_subtracted_only_if_observed_or_specified(run_trace):
    network = Network(np.array([0.015, 0.005]), np.array([1, 3]))
    result = run_trace(simulate_back_to_back(network))
    assert result["inference"]["idle_source"] == "kept"
    assert "--idle" in join_notes(result)
    assert result["inference"]["mean"] == approx(1.75, rel=0.01)
    inference = run_trace(simulate_back_to_back(network), "--idle", 0.25)["inference"]
    assert inference["idle_source"] == "given"
    assert inference["papr"] == approx(2, rel=0.02)
    assert run_trace(Capture(network), "--idle", 0)["inference"]["peak"] == approx(3.25, rel=0.01)


def test_peak_is_averaged_over_window(run_trace):
    capture = Capture(Network(np.array([0.01, 5e-4, 0.0095]), np.array([1, 3, 1])))
    narrow_window, wide_window = (
        run_trace(capture)["inference"],
        run_trace(capture, "--window", 2)["inference"],
    )
    assert (narrow_window["window_s"], wide_window["window_s"]) == approx((1e-4, 2e-3))
    assert (narrow_window["peak"], wide_window["peak"]) == approx((3, 1.5), rel=0.02)
    low_rate_result = run_trace(replace(capture, rate_hz=1e3))
    assert low_rate_result["inference"]["window_s"] == approx(1e-3)
    assert "sample rate is below 2 kHz" in join_notes(low_rate_result)


def test_gamma_threshold_selects_bursts_and_waveform_is_written(run_trace, tmp_path):
    network = Network(np.array([5, 2, 6, 1, 6]) * 1e-3, np.array([1, 3.5, 1, 2.2, 1]))
    (burst,) = run_trace(Capture(network))["inference"]["hot"]
    assert (burst["start_s"], burst["end_s"]) == approx((0.005, 0.007), abs=1e-4)
    inference = run_trace(Capture(network), "--gamma", 1.5, "--waveform", "wave.csv")["inference"]
    assert len(inference["hot"]) == 2
    waveform = np.genfromtxt(tmp_path / "wave.csv", delimiter=",", names=True)
    assert waveform["papr"].max() == approx(inference["papr"], rel=1e-3)
    assert np.min(waveform["measured_current_a"] - waveform["p10"]) >= 0
    assert np.min(waveform["p90"] - waveform["measured_current_a"]) >= 0


def test_voltage_column_gives_supply_impedance_and_power(run_trace):
    capture = Capture(NETWORK, inductance_h=5e-6)
    result = run_trace(capture, "--device", PHONE_DEVICE, voltage=True)
    supply, inference = result["supply"], result["inference"]
    assert supply["resistance_ohm"] == approx(0.1, rel=0.02)
    assert supply["inductance_h"] == approx(5e-6, rel=0.1)
    assert supply["droop_v"] > 0.1 * NETWORK.peak_a * 0.98
    onset_v = 2.99136 + 0.147 * NETWORK.peak_a  # the onset line in PHONE_DEVICE
    assert supply["margin_v"] == approx(3.8 - onset_v, abs=0.01)
    load_a = NETWORK.currents_a
    power_w = ((load_a + 0.25) * (3.8 - 0.1 * load_a) - 0.25 * 3.8) @ NETWORK.durations_s / 0.02
    assert (inference["power_w"], inference["energy_j"]) == approx(
        (power_w, power_w * 0.02), rel=0.01
    )


def test_scattered_missing_voltages_are_bridged(run_trace):
    capture = Capture(NETWORK)
    expected_energy_j = run_trace(capture, voltage=True)["inference"]["energy_j"]
    capture.samples_v[np.random.default_rng(0).random(len(capture.samples_v)) < 0.3] = np.nan
    assert run_trace(capture, voltage=True)["inference"]["energy_j"] == approx(
        expected_energy_j, rel=0.005
    )


def test_droop_and_margin_require_impedance_fit_or_device(decrest, run_trace):
    ideal_source = Capture(NETWORK, resistance_ohm=0, inductance_h=0)
    for columns in ({}, {"voltage": True}):
        assert run_trace(ideal_source, **columns)["supply"]["droop_v"] is None
        assert "mV" not in decrest.run_text("trace", "in.csv")
    assert run_trace(ideal_source)["inference"]["power_w"] is None
    result = run_trace(ideal_source, "--supply", 3.7, "--device", PHONE_DEVICE)
    assert result["inference"]["power_w"] == approx(3.7 * NETWORK.mean_a, rel=0.01)
    assert result["supply"]["margin_v"] == approx(3.7 - result["supply"]["onset_v"])


@pytest.mark.parametrize(
    ("column_header", "generate_signal", "expected_note"),
    [
        ("current (A)", np.ones_like, "--period"),
        ("current (A)", np.zeros_like, "--period"),
        ("current (A)", lambda t: 1 + t, "--period"),
        ("current (A)", lambda t: np.random.default_rng(0).normal(1, 0.1, len(t)), "--period"),
        ("current (A)", lambda t: 2 + np.sin(2 * np.pi * t / 4.3e-4), "Increase the sample rate"),
        ("CH1 (V)", lambda t: t % 0.02 < 0.01, "--shunt"),
    ],
)
def test_raw_metrics_are_reported_without_inference(
    decrest, tmp_path, column_header, generate_signal, expected_note
):
    times_s = np.arange(5000) / 1e4
    path = write_csv(
        tmp_path / "in.csv", {"time (s)": times_s, column_header: generate_signal(times_s)}
    )
    result = decrest.run_json("trace", path)
    assert result["samples"] == 5000
    assert result["mean"] == approx(generate_signal(times_s).mean())
    assert result["inference"] is None
    assert result["layers"] == []
    assert expected_note in join_notes(result)
    assert "No inference" in decrest.run_text("trace", path)
    error = decrest.expect_failure("trace", path, "--waveform", "out.csv")
    assert "no inference" in error["message"]


def test_invalid_options_are_rejected_with_remedy(decrest, tmp_path):
    path = Capture(NETWORK).save_samples(tmp_path / "in.csv")
    for options, expected_message in [
        (["--idle", 250], "--idle is 250 A; expected a value in A"),
        (["--window", 1e-9], "--window"),
        (["--model", "model.onnx"], "--layers"),
        (["--waveform", path], "would replace"),
    ]:
        error = decrest.expect_failure("trace", path, *options, status=2)
        assert expected_message in error["message"]


def test_text_output_states_window_and_idle_level(decrest, tmp_path):
    capture = Capture(replace(NETWORK, names=[f"block\x1b{i}" for i in range(30)]))
    layers = capture.save_layers(tmp_path / "layers.csv")
    text = decrest.run_text(
        "trace", capture.save_samples(tmp_path / "in.csv"), "--layers", layers, "--top", 3
    )
    assert "means over 0.1 ms. Idle is subtracted: 2" in text
    assert "(3 of 30)" in text
    assert "\x1b" not in text


def trace_energyrunner(decrest, name, has_marks):
    directory = SAMPLE_DIRECTORY / "traces/energyrunner"
    path = shutil.copy(directory / f"{name}-energy.bin", decrest.directory / "energy.bin")
    marks = ["--marks", directory / f"{name}-timestamps.json"] if has_marks else []
    return decrest.run_json("trace", path, *marks)


@requires_samples
@pytest.mark.parametrize("has_marks", [False, True])
@pytest.mark.parametrize(
    ("name", "period_ms", "count", "mean_mw"),
    [
        ("stm32l4r5-ic", 164.95, 500, 41.9511),
        ("stm32l4r5-tvm-ic", 389.03, 150, 54.8566),
        ("stm32l4r5-kws", 43.17, 1500, 42.2001),
        ("ndp120-0v9-ic", 16.06, 5000, 6.3451),
    ],
)
def test_real_capture_period_count_and_mean_match_reference(
    decrest, name, period_ms, count, mean_mw, has_marks
):
    inference = trace_energyrunner(decrest, name, has_marks)["inference"]
    assert inference["found_by"] == ("marks" if has_marks else "waveform")
    assert inference["period_s"] * 1e3 == approx(period_ms, rel=1e-3)
    assert inference["count"] == count
    assert (inference["mean"] + inference["idle"]) * 1e3 == approx(mean_mw, rel=0.005)


@requires_samples
@pytest.mark.parametrize("has_marks", [False, True])
@pytest.mark.parametrize("name", ["gap9-ic", "ndp120-0v9-kws", "ndp120-1v1-ic"])
def test_real_inferences_of_a_few_samples_are_not_resolved(decrest, name, has_marks):
    result = trace_energyrunner(decrest, name, has_marks)
    assert result["inference"] is None
    assert "Increase the sample rate" in join_notes(result)


@requires_samples
@pytest.mark.parametrize("has_marks", [False, True])
def test_real_period_is_found_under_a_larger_periodic_load(decrest, has_marks):
    inference = trace_energyrunner(decrest, "pynqz2-js110-ic", has_marks)["inference"]
    assert inference["period_s"] * 1e3 == approx((24789 - 11123) / 500, rel=1e-3)
    assert 2400 < inference["count"] <= 2500


@requires_samples
def test_real_marker_pin_delimits_batches(decrest):
    path = SAMPLE_DIRECTORY / "traces/joulescope/converted-stm32l4r5-ic.jls"
    inference = decrest.run_json("trace", path)["inference"]
    assert (inference["found_by"], inference["count"]) == ("marker", 200)
    assert inference["power_w"] == approx(0.04195, rel=0.005)


@requires_samples
@pytest.mark.parametrize(
    ("name", "idle_w", "expected_top_w"),
    [
        ("efficientnet_b0_512", 119.5, {"blocks.4.1": 587, "blocks.4.2": 587}),
        ("hiera_tiny_224", 119.5, {"blocks.10": 638, "blocks.4": 635}),
        ("mobilenetv2_100_768", 119.2, {"blocks.6.0": 587, "blocks.4.1": 576}),
        ("mobilenetv4_conv_large_768", 118.3, {"blocks.3.11": 700, "blocks.3.7": 697}),
        ("mobilenetv4_hybrid_large_768", 114.7, {"blocks.3.8": 670, "blocks.3.9": 669}),
        ("mobilevit_s_512", 122.3, {"stages.2.0": 641, "stages.1.1": 624}),
        ("regnety_016_512", 119.5, {"s4.b1": 546, "s4.b2": 533}),
        ("resnet18_640", 119.3, {"layer2.1": 704, "layer4.1": 703}),
        ("resnet50_448", 119.1, {"layer4.0": 699, "layer4.1": 667}),
        ("vit_small_patch16_224", 122.2, {"blocks.11": 686, "blocks.7": 683}),
    ],
)
def test_real_layer_power_matches_reference(decrest, name, idle_w, expected_top_w):
    directory = SAMPLE_DIRECTORY / "h100" / name
    result = decrest.run_json(
        "trace", directory / "power.csv", "--layers", directory / "layers.csv"
    )
    inference, alignment = result["inference"], result["alignment"]
    assert inference["count"] == 3
    assert inference["idle"] == approx(idle_w, abs=0.6)
    assert 0.01 < alignment["lag_s"] < 0.04
    assert not alignment["is_doubtful"]
    long_layers = [layer for layer in result["layers"] if layer["end_s"] - layer["start_s"] > 0.1]
    top_layers = sorted(long_layers, key=lambda layer: -layer["mean"])[:3]
    means = {layer["name"]: layer["mean"] + inference["idle"] for layer in top_layers}
    assert {block: means.get(block) for block in expected_top_w} == approx(expected_top_w, rel=0.04)
