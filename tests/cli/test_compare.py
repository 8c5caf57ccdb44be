"""decrest compare, on simulated captures (current recordings) with known ground truth.

The split network is the original with barriers, inserted ops that lower its peak current. The
voltage margin is the supply voltage minus the voltage below which the device throttles.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from captures import Capture, Network, simulate_back_to_back, write_csv
from pytest import approx

PHONE_DEVICE = Path(__file__).resolve().parents[2] / "devices/xperia-1-vi.device"

# MobileNetV4 at 768 x 768 without and with barriers: the latency, peak and mean current that
# arXiv 2607.16555 reports.
ORIGINAL_NETWORK = Network(np.array([9, 2, 8.95]) * 1e-3, np.array([1.1, 3.12, 0.87]))
SPLIT_NETWORK = Network(np.array([9, 3.5, 8.2]) * 1e-3, np.array([1.1, 1.94, 0.96]))


@pytest.fixture
def save_pair(tmp_path):
    def save_captures(original_capture=None, split_capture=None, **columns):
        captures = (
            original_capture or Capture(ORIGINAL_NETWORK, 1, 40),
            split_capture or Capture(SPLIT_NETWORK, 2, 40),
        )
        paths = tmp_path / "original.csv", tmp_path / "split.csv"
        return [
            capture.save_samples(path, **columns)
            for capture, path in zip(captures, paths, strict=True)
        ]

    return save_captures


def test_published_currents_give_a_margin_gain_of_173_mv(decrest, save_pair):
    arguments = "compare", *save_pair(), "--device", PHONE_DEVICE, "--supply", 3.7
    result = decrest.run_json(*arguments)
    (ratio,) = result["ratios"]
    assert ratio["margin_gained_v"] == approx(0.1735, abs=0.001)
    assert ratio["origin"]["margin_gained_v"] == "estimated"
    assert (ratio["latency"], ratio["peak"]) == approx((20.7 / 19.95, 1.94 / 3.12), rel=0.005)
    assert (ratio["power"], ratio["energy"]) == approx((0.99, 1.025), abs=0.01)
    assert result["captures"][0]["inference"]["papr"] == approx(2.6, abs=0.02)
    save_pair(Capture(ORIGINAL_NETWORK, noise_a=0), Capture(SPLIT_NETWORK, noise_a=0))
    assert ratio["ci95"]["margin_gained_v"] is None
    assert "margin gained: 173 mV, estimated, with no interval" in decrest.run_text(*arguments)


def test_fitted_slope_interval_reaches_the_margin_gain(decrest, save_pair, tmp_path):
    rows = "1.5,3.22\n1.9,3.26\n2.3,3.34\n2.7,3.38\n3.1,3.45\n"
    (tmp_path / "onsets.csv").write_text("peak_a,onset_v\n" + rows)
    fit = decrest.run_json("fit", "onsets.csv", "-o", "phone.device")
    (ratio,) = decrest.run_json("compare", *save_pair(), "--device", "phone.device")["ratios"]
    expected_margin_v = fit["ci95"]["slope_v_per_a"] * (3.12 - 1.94)
    assert ratio["ci95"]["margin_gained_v"] == approx(expected_margin_v, rel=0.1)


def test_margin_requires_device_or_voltage_column(decrest, save_pair):
    assert decrest.run_json("compare", *save_pair())["ratios"][0]["margin_gained_v"] is None
    assert "mV" not in decrest.run_text("compare", *save_pair())
    resistive_paths = save_pair(
        *(Capture(network, inductance_h=0) for network in (ORIGINAL_NETWORK, SPLIT_NETWORK)),
        voltage=True,
    )
    (ratio,) = decrest.run_json("compare", *resistive_paths)["ratios"]
    assert abs(ratio["margin_gained_v"] - 0.118) <= ratio["ci95"]["margin_gained_v"] < 0.01


def test_confidence_interval_covers_true_ratio(decrest, save_pair):
    covered_count = 0
    for seed in range(0, 40, 2):
        captures = (
            Capture(ORIGINAL_NETWORK, seed + i, rate_hz=2e4, latency_jitter=0.01) for i in (0, 1)
        )
        (ratio,) = decrest.run_json("compare", *save_pair(*captures))["ratios"]
        assert 0.003 < ratio["ci95"]["latency"] < 0.02
        covered_count += abs(ratio["latency"] - 1) <= ratio["ci95"]["latency"]
    assert covered_count >= 17


def test_ratios_are_relative_to_first_capture(decrest, save_pair):
    original_path, split_path = save_pair()
    ratios = decrest.run_json("compare", original_path, split_path, original_path)["ratios"]
    assert [ratio["peak"] for ratio in ratios] == approx([0.622, 1], abs=0.005)


@pytest.mark.parametrize(
    ("split_capture", "flag", "value"),
    [
        (Capture(SPLIT_NETWORK, rate_hz=5e3), "--window", 0.2),
        (simulate_back_to_back(SPLIT_NETWORK), "--idle", 0),
    ],
)
def test_incomparable_peaks_are_rejected_and_suggested_option_works(
    decrest, save_pair, split_capture, flag, value
):
    paths = save_pair(Capture(ORIGINAL_NETWORK), split_capture)
    assert f"set {flag} to {value}" in decrest.expect_failure("compare", *paths)["message"]
    assert decrest.run_json("compare", *paths, flag, value)["ratios"][0]["peak"] < 0.7


def test_rejects_idle_capture_mismatched_units_and_invalid_usage(decrest, save_pair, tmp_path):
    idle_capture = Capture(replace(SPLIT_NETWORK, currents_a=np.zeros(3)))
    original_path, idle_path = save_pair(split_capture=idle_capture)
    error = decrest.expect_failure("compare", original_path, idle_path)
    assert "split.csv: No inference" in error["message"]
    capture = Capture(SPLIT_NETWORK)
    columns = {"time (s)": capture.times_s, "power (W)": capture.samples_a}
    power_path = write_csv(tmp_path / "watts.csv", columns)
    assert "--column" in decrest.expect_failure("compare", original_path, power_path)["message"]
    decrest.expect_failure("compare", original_path, status=2)
    arguments = "compare", original_path, original_path, "--marks", idle_path
    assert "one capture" in decrest.expect_failure(*arguments, status=2)["message"]
