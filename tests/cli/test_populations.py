"""decrest trace on disturbed captures: its populations, ambiguities and confidence intervals.

A population is a group of spans of activity with one shape and duration. A marker is a digital pin
that is high during inferences, and marks are start and end timestamps.
"""

import json
import os
from collections import Counter

import numpy as np
import pytest
from captures import Network
from messy_captures import SCENARIOS, SUPPLY_V, Timeline, is_accurate, simulate
from pytest import approx


@pytest.fixture
def run_trace(decrest, tmp_path):
    def run_command(timeline, *options, has_layers=False):
        if has_layers:
            options += ("--layers", timeline.save_layers(tmp_path / "layers.csv"))
        path = timeline.save_samples(tmp_path / "in.csv")
        return decrest.run_json("trace", path, "--supply", SUPPLY_V, *options)

    return run_command


def count_by_kind(result):
    counts = Counter()
    for population in result["populations"]:
        counts[population["kind"]] += population["count"]
    return counts


def join_notes(result):
    return "\n".join(result["notes"])


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_metrics_match_the_truth(run_trace, scenario):
    for seed, has_layers in [(1, False), (2, True)]:
        timeline = simulate(scenario, seed)
        result = run_trace(timeline, has_layers=has_layers)
        assert is_accurate(result["inference"], timeline.get_truth()), (seed, result["notes"])


@pytest.mark.parametrize(
    ("scenario", "expected_counts", "throttled_fraction"),
    [
        ("clean", {"inference": 24}, 0),
        ("jitter", {"inference": 24}, 0),
        ("throttled", {"inference": 12, "throttled": 12}, 0.5),
        ("mostly throttled", {"inference": 6, "throttled": 18}, 0.75),
        ("throttled, back to back", {"inference": 16, "throttled": 10}, 10 / 26),
        ("warm-up", {"inference": 10, "warm-up": 1}, 0),
        ("loading", {"inference": 12, "loading": 1}, 0),
    ],
)
def test_every_population_is_counted(run_trace, scenario, expected_counts, throttled_fraction):
    result = run_trace(simulate(scenario, 3))
    assert count_by_kind(result) == expected_counts
    assert result["inference"]["throttled_fraction"] == approx(throttled_fraction)
    assert result["inference"]["ambiguity"] is None
    assert ("Not averaged" in join_notes(result)) == (len(expected_counts) > 1)


def test_population_option_selects_the_throttled_runs(decrest, run_trace):
    timeline = simulate("throttled", 3)
    result = run_trace(timeline, "--population", 2)
    assert [population["is_selected"] for population in result["populations"]] == [False, True]
    assert result["inference"]["peak"] == approx(0.6 * timeline.network.peak_a, rel=0.02)
    assert "2 throttled (averaged)" in decrest.run_text("trace", "in.csv", "--population", 2)
    error = decrest.expect_failure("trace", "in.csv", "--population", 3, status=2)
    assert "--population is 3, but the capture has 2" in error["message"]


def test_layers_select_the_second_of_two_models_of_equal_latency(run_trace):
    timeline = Timeline(4)
    other_network = Network.generate_random(5, 9, timeline.latency_s)
    for _ in range(12):
        timeline.add_network(other_network, 0.01)
        timeline.add_runs(1, gap=0.01 / timeline.latency_s)
    inference = run_trace(timeline)["inference"]
    assert inference["peak"] == approx(other_network.peak_a, rel=0.02)
    assert "different workloads" in inference["ambiguity"]
    inference = run_trace(timeline, has_layers=True)["inference"]
    assert inference["ambiguity"] is None
    assert is_accurate(inference, timeline.get_truth())


def test_equal_blocks_are_ambiguous_until_the_period_is_given(run_trace):
    timeline = Timeline(6)
    block = Network.generate_random(6, 6, 5e-3)
    timeline.network = Network(np.tile(block.durations_s, 4), np.tile(block.currents_a, 4))
    inference = run_trace(timeline.add_runs(10))["inference"]
    assert "may take 5 ms instead of 20 ms" in inference["ambiguity"]
    for period_ms, count in [(32, 10), (5, 40)]:
        inference = run_trace(timeline, "--period", period_ms)["inference"]
        assert (inference["ambiguity"], inference["count"]) == (None, count)


def test_layers_distinguish_a_low_last_layer_from_a_raised_idle_level(run_trace):
    timeline = Timeline(6)
    timeline.network = Network(np.array([5, 2, 6, 7]) * 1e-3, np.array([1, 3, 1.5, 0.25]))
    result = run_trace(timeline.add_runs(gap=0))
    assert result["inference"]["latency_s"] == approx(0.013, rel=0.02)
    assert "part of an inference, set --layers" in join_notes(result)
    assert is_accurate(run_trace(timeline, has_layers=True)["inference"], timeline.get_truth())


def test_sparse_inferences_are_not_taken_for_periods(run_trace):
    timeline = Timeline(6)
    timeline.rate_hz, timeline.noise_a = 4e3, 0.01
    timeline.add_runs(5, gap=8 / timeline.latency_s)
    assert is_accurate(run_trace(timeline)["inference"], timeline.get_truth())


def test_random_loads_are_ambiguous(run_trace):
    timeline = Timeline(6)
    timeline.time_s, uniform = 4, timeline.rng.uniform
    timeline.add_pulses(uniform(0, 4, 300), uniform(1e-3, 5e-3, 300), uniform(0.3, 2, 300))
    assert run_trace(timeline)["inference"]["ambiguity"]


def test_contradicting_period_is_named(run_trace):
    result = run_trace(simulate("clean", 3), "--period", 2)
    assert result["inference"] is None
    assert "Correct --period" in result["notes"][-1]


def test_clipping_is_found_if_idle_reads_as_one_value(run_trace):
    timeline = simulate("clean", 8).set_distortion(
        lambda _, a: np.where(a < 0.4, 0.2, np.minimum(a, 2.2))
    )
    assert "saturate at 2.2 A" in run_trace(timeline)["notes"][-1]


def test_commands_reject_an_ambiguous_capture(decrest, tmp_path, chain_model):
    path = simulate("second model", 1).save_samples(tmp_path / "in.csv")
    for arguments in [
        ("compare", path, path),
        ("split", chain_model, "-o", "out.onnx", "--trace", path),
        ("calibrate", chain_model, path, chain_model, path, "-o", "out.device"),
    ]:
        assert "different workloads" in decrest.expect_failure(*arguments)["message"]
    assert decrest.run_json("compare", path, path, "--population", 1)["ratios"][0]["peak"] == 1


@pytest.mark.parametrize("scenario", ["throttled", "loading", "raised idle", "spikes"])
def test_model_gains_nothing_over_itself(decrest, tmp_path, scenario):
    paths = [
        simulate(name, 7).save_samples(tmp_path / f"{name}.csv") for name in ("clean", scenario)
    ]
    (ratios,) = decrest.run_json("compare", *paths)["ratios"]
    assert ratios["peak"] == approx(1, abs=ratios["ci95"]["peak"])
    assert ratios["ci95"]["peak"] < 0.03


@pytest.mark.parametrize("clipped_fraction", [0.8, 0.97])
def test_clipped_capture_gives_no_peak(run_trace, clipped_fraction):
    timeline = simulate("clean", 8)
    limit_a = round(clipped_fraction * (timeline.network.peak_a + 0.2), 2)
    result = run_trace(timeline.set_distortion(lambda _, samples_a: np.minimum(samples_a, limit_a)))
    assert result["inference"] is None
    assert f"saturate at {limit_a} A" in result["notes"][-1]
    assert result["populations"][0]["duration_s"] == approx(timeline.latency_s, rel=0.02)


@pytest.mark.parametrize("step_a", [0.02, 0.08, 0.2])
def test_coarse_quantization_is_not_clipping(run_trace, step_a):
    timeline = simulate("clean", 8).set_distortion(lambda _, a: step_a * np.round(a / step_a))
    assert run_trace(timeline)["inference"]["count"] == 24


def test_short_gaps_are_bridged_and_long_ones_reported(run_trace):
    for gap_fraction, expected_counts in [(0.03, {"inference": 4}), (0.3, {"incomplete": 4})]:
        timeline = Timeline(9).add_runs(4)
        starts_s = np.array(timeline.list_marks_s()[::2]) + 0.4 * timeline.latency_s

        def distort(times_s, samples_a, starts_s=starts_s, gap_s=gap_fraction * timeline.latency_s):
            offsets_s = times_s[:, None] - starts_s
            return np.where(((offsets_s > 0) & (offsets_s < gap_s)).any(axis=1), np.nan, samples_a)

        result = run_trace(timeline.set_distortion(distort))
        assert count_by_kind(result) == expected_counts
    assert "too many missing samples" in result["notes"][-1]


@pytest.mark.parametrize(
    ("scenario", "found_by", "expected_note"),
    [
        ("marker glitches", "marker", "such glitches were ignored"),
        ("inverted marker", "waveform", "did not enclose"),
        ("unrelated pin", "waveform", "did not enclose"),
    ],
)
def test_marker_is_checked_against_the_waveform(run_trace, scenario, found_by, expected_note):
    result = run_trace(simulate(scenario, 3))
    assert (result["inference"]["found_by"], result["inference"]["count"]) == (found_by, 24)
    assert expected_note in join_notes(result)


@pytest.mark.parametrize(
    ("distort", "expected_note"),
    [
        (lambda marks_s: marks_s[:-1], "no partner"),
        (lambda marks_s: marks_s[:13] + marks_s[14:], "no partner"),
        (lambda marks_s: [mark_s + 0.004 for mark_s in marks_s], "later than the inferences"),
        (lambda marks_s: [mark_s - 0.004 for mark_s in marks_s], "earlier than the inferences"),
    ],
)
def test_marks_are_checked_against_the_waveform(run_trace, tmp_path, distort, expected_note):
    timeline = simulate("clean", 3)
    (tmp_path / "marks.json").write_text(json.dumps(distort(timeline.list_marks_s())))
    result = run_trace(timeline, "--marks", "marks.json")
    assert is_accurate(result["inference"], timeline.get_truth())
    assert result["inference"]["count"] == 24
    assert expected_note in join_notes(result)


def test_layer_peaks_exclude_their_neighbors(run_trace):
    timeline = simulate("layer jitter", 2)
    layers = run_trace(timeline, has_layers=True)["layers"]
    is_long = timeline.network.durations_s > 8e-4
    peaks_a = np.array([layer["peak"] for layer in layers])
    assert is_long.sum() > 5
    assert peaks_a[is_long] == approx(timeline.network.currents_a[is_long], abs=0.15)


@pytest.mark.skipif("DECREST_SURVEY" not in os.environ, reason="set DECREST_SURVEY=1 and pass -s")
def test_accuracy_over_many_seeds(run_trace):
    """Prints the manual's figures."""
    outcomes, coverage = Counter(), []
    for scenario in SCENARIOS:
        for seed in range(70000, 70050):
            timeline = simulate(scenario, seed)
            result, truth = run_trace(timeline), timeline.get_truth()
            inference = result["inference"]
            if is_accurate(inference, truth):
                outcomes["right"] += 1
            else:
                is_rejected = not inference or inference["ambiguity"]
                outcome = "rejected" if is_rejected else "warned" if result["notes"] else "silent"
                outcomes[outcome] += 1
                print(f"{scenario}, seed {seed}: {outcome}")
            if inference and not inference["ambiguity"]:
                coverage.append(
                    [abs(inference[k] - truth[k]) <= (inference["ci95"][k] or 0) for k in truth]
                )
    fractions = np.mean(coverage, axis=0)
    print(dict(outcomes), dict(zip(truth, fractions.round(3).tolist(), strict=True)))
    assert outcomes["right"] >= 0.9 * outcomes.total()
    assert fractions.min() >= 0.9
