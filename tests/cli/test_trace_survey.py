"""Prints the manual's table of alignment accuracy. It takes a minute, so it is opt-in.

decrest trace aligns a profiler's layer timings with a capture (a current meter's recording). It
should accept the same network's timings, and flag another network's as "is_doubtful".
"""

import os

import numpy as np
import pytest
from captures import Network
from test_trace import SCENARIOS, compute_alignment_error

SEEDS = range(61000, 61200)


@pytest.mark.skipif("DECREST_SURVEY" not in os.environ, reason="set DECREST_SURVEY=1 and pass -s")
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_alignment_accuracy_over_200_seeds(decrest, tmp_path, scenario):
    def run_trace(path, timing_source):
        layers = timing_source.save_layers(tmp_path / "layers.csv", -3.3, 2e-4)
        return decrest.run_json("trace", path, "--layers", layers)

    rows = []
    for seed in SEEDS:
        capture, other_capture = (
            SCENARIOS[scenario](Network.generate_random(s), s) for s in (seed, seed + 9999)
        )
        path = capture.save_samples(tmp_path / "in.csv")
        matching_result, mismatched_result = (
            run_trace(path, capture),
            run_trace(path, other_capture),
        )
        peak_a = (
            matching_result["inference"]["peak"]
            + matching_result["inference"]["idle"]
            - capture.idle_a
        )
        rows.append(
            [
                compute_alignment_error(matching_result, capture),
                abs(peak_a / capture.network.peak_a - 1),
                matching_result["alignment"]["is_doubtful"],
                not mismatched_result["alignment"]["is_doubtful"],
            ]
        )
    errors, peak_errors, false_rejections, false_acceptances = np.array(rows).T
    print(
        f"\n| {scenario} | {sum(errors < 0.01)} | {np.median(errors):.2%} "
        f"| {false_rejections.sum():.0f} | {false_acceptances.sum():.0f} "
        f"| {np.quantile(peak_errors, 0.95):.1%} |"
    )
    assert np.mean(errors < 0.01) >= 0.97
    assert false_acceptances.mean() <= 0.02
