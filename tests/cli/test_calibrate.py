"""Tests of `decrest calibrate`, on captures (current recordings) of a fake device.

The command fits the device constants, the throughputs and currents from which decrest estimates an
inference on the NPU, and writes them to a device description. The fake device's true constants are
known. `decrest split` inserts barriers, which keep the NPU compiler from fusing layers; a pause is
a barrier's low-power interval, and the constant pause_factor scales its duration.
"""

import os
import re
from pathlib import Path

import captures
import fake_device
import networks
import numpy as np
import pytest
from conftest import PROGRAM, ROOT, Decrest
from fake_device import NOMINAL_CONSTANTS, TRUE_CONSTANTS, read_description

# The arguments of fake_device.build_network: the layers (c is a Conv, s a Softmax and t a Tanh),
# and the height and width of the tensors.
NETWORKS = {
    "burst": ("st" * 8 + "c" * 14 + "st" * 8, 32),
    "mixed": ("ctstscststcstst", 48),
    "dram_bound": ("c" * 16 + "sts" + "c" * 16, 8),
    "vector": ("tstststs", 32),
    "softmax": ("ssssssst", 32),
}
# These models identify every constant. "split" is "burst" with two pauses.
TRAINING_MODELS = ["burst", "split", "mixed", "dram_bound"]
T_QUANTILE_4 = 2.776  # Student's t at 97.5%, with 4 degrees of freedom
# These describe the supply and the throttling voltage. Calibration must copy them unchanged.
SUPPLY_CONSTANTS = {"onset_v": 3.01, "onset_v_per_a": 0.15, "resistance_ohm": 0.12}


class Dataset:
    """A directory with the prior device description, and NAME.onnx and NAME.csv for each model."""

    def __init__(self, decrest):
        self.directory = decrest.directory
        self.environment = decrest.env
        self.prior_path = fake_device.write_description(
            self.directory / "prior.device", NOMINAL_CONSTANTS | SUPPLY_CONSTANTS
        )
        self.options = ["--device", self.prior_path, "-o", "fitted.device"]
        for name, arguments in NETWORKS.items():
            model = fake_device.build_network(*arguments)
            networks.save_model(model, self.directory / f"{name}.onnx")
        split_options = ["-k2", "--pause", 1, "--verify", "none", "--device", self.prior_path]
        decrest.force_split("burst.onnx", *split_options, output="split.onnx")
        for seed, name in enumerate([*NETWORKS, "split"]):
            path = self.directory / f"{name}.csv"
            fake_device.record_capture(self.estimate_waveform(name), path, seed, noise_a=0.1)

    def estimate_waveform(self, name, constants=TRUE_CONSTANTS, from_idle=False):
        model_path = self.directory / f"{name}.onnx"
        return fake_device.estimate_waveform(
            PROGRAM, model_path, constants, self.environment, from_idle
        )

    def get_paths(self, *names):
        """Return the command's operands: the model path and the capture path of each name."""
        return [self.directory / f"{name}.{suffix}" for name in names for suffix in ("onnx", "csv")]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory, cache_home):
    directory = tmp_path_factory.mktemp("dataset")
    return Dataset(Decrest(directory, tmp_path_factory.mktemp("scratch"), cache_home))


def test_ab_test_result_replaces_the_split_models_capture(decrest, dataset, tmp_path):
    model = dataset.directory / "split.onnx"
    options = ["--unit=cpu", "--block=0.01", "--pairs=1", "--sysfs=.", "-o", "result"]
    decrest.run_json("ab-test", model, *options)
    fake_device.write_description(tmp_path / "true.device", TRUE_CONSTANTS)
    latencies_s = [
        decrest.run_json("scan", path, "--device=true.device")["schedules"][0]["latency_s"]
        for path in (dataset.directory / "burst.onnx", model)
    ]
    fake_device.replace_ab_test_blocks(tmp_path / "result", latencies_s)
    paths = dataset.get_paths("burst", "mixed", "dram_bound")
    result = decrest.run_json("calibrate", *paths, model, "result", *dataset.options)
    assert (len(result["captures"]), len(result["ab_tests"])) == (3, 1)
    values = {constant["key"]: constant["value"] for constant in result["constants"]}
    for key in ("pause_factor", "matrix_macs_per_s", "matrix_a"):
        assert values[key] == pytest.approx(TRUE_CONSTANTS[key], rel=0.05)


def test_fit_recovers_the_true_constants(decrest, dataset, tmp_path):
    paths = dataset.get_paths(*TRAINING_MODELS)
    result = decrest.run_json("calibrate", *paths, *dataset.options, "--name", "Lab phone")
    device = read_description(tmp_path / "fitted.device")
    assert [constant["key"] for constant in result["constants"]] == list(TRUE_CONSTANTS)
    for constant in result["constants"]:
        key = constant["key"]
        assert constant["low"] <= TRUE_CONSTANTS[key] <= constant["high"], key
        assert not constant["low"] <= NOMINAL_CONSTANTS[key] <= constant["high"], key
        assert float(device[key]) == pytest.approx(TRUE_CONSTANTS[key], rel=0.08), key
    assert device["name"] == "Lab phone"
    assert {key: float(device[key]) for key in SUPPLY_CONSTANTS} == SUPPLY_CONSTANTS
    assert max(result["held_out_error"].values()) < 0.05 < min(result["built_in_error"].values())

    for metric, key in (("latency_s", "latency_error_factor"), ("peak_a", "peak_error_factor")):
        ratios = [
            row["held_out"][metric] / row["trace"]["inference"][metric.removesuffix("_a")]
            for row in result["captures"]
        ]
        deviation = max(np.sqrt(np.mean(np.log(ratios) ** 2)), 0.01)
        assert float(device[key]) == pytest.approx(np.exp(T_QUANTILE_4 * deviation), rel=2e-3)

    # Only the split model identifies pause_factor, so its held-out estimate must be inaccurate.
    original_latency_s, split_latency_s = (
        row["trace"]["inference"]["latency_s"] for row in result["captures"][:2]
    )
    assert result["networks"] == 3
    assert result["captures"][1]["held_out"]["latency_s"] > 1.05 * split_latency_s
    assert result["captures"][1]["barrier_s"] == pytest.approx(
        (split_latency_s - original_latency_s) / 2
    )


def test_unknown_qnn_option_is_reported_as_a_warning(decrest, dataset):
    paths = dataset.get_paths(*TRAINING_MODELS)
    command = ["calibrate", *paths, *dataset.options, "--qnn-option=vtcm_md=2"]
    (warning,) = decrest.run_json(*command)["warnings"]
    assert "vtcm_md" in warning
    assert warning.endswith("did you mean vtcm_mb?")
    assert decrest.run(*command, "-q").stderr.count(f"warning: {warning}\n") == 1


def test_built_in_currents_match_the_reference_phone():
    phone = read_description(ROOT / "devices/xperia-1-vi.device")
    sm8650 = read_description(ROOT / "devices/sm8650.device")
    for key in ("base_a", "matrix_a", "vector_a", "peak_error_factor"):
        assert sm8650[key] == phone[key], key
    phone_charge_per_byte, sm8650_charge_per_byte = (
        float(device["dram_a"]) / float(device["dram_bytes_per_s"]) for device in (phone, sm8650)
    )
    assert phone_charge_per_byte / sm8650_charge_per_byte == pytest.approx(1, rel=0.01)
    assert float(phone["dram_bytes_per_s"]) <= 76.8e9  # the SoC's peak DRAM bandwidth
    # arXiv 2607.16555 measured an onset of 3.45 V at a peak of 3.12 A.
    onset_v = float(phone["onset_v"]) + 3.12 * float(phone["onset_v_per_a"])
    assert onset_v == pytest.approx(3.45, abs=1e-4)


def test_prior_defaults_to_the_built_in_description_of_the_soc(decrest, dataset, tmp_path):
    built_in_device = read_description(ROOT / "devices/sm8750.device")
    empty_path = tmp_path / "empty.device"
    empty_path.write_text("format = 2\n")
    options = ["--soc", "sm8750", "--keep", ",".join(TRUE_CONSTANTS), "-o", "fitted.device"]
    for device_options in ([], ["--device", empty_path]):
        decrest.run_json(
            "calibrate", *dataset.get_paths("burst", "mixed"), *options, *device_options
        )
        device = read_description(tmp_path / "fitted.device")
        for key in ("soc", "dram_bytes_per_s", "vector_threads", "graph_overhead_s"):
            assert float(device[key]) == float(built_in_device[key]), key


def test_fit_recovers_constants_from_low_pass_filtered_edges(decrest, dataset, tmp_path):
    paths = dataset.get_paths(*TRAINING_MODELS)
    for i, name in enumerate(TRAINING_MODELS):
        waveform = dataset.estimate_waveform(name, from_idle=True)
        paths[2 * i + 1] = fake_device.record_capture(waveform, tmp_path / f"{name}.csv", i)
    constants = decrest.run_json("calibrate", *paths, *dataset.options)["constants"]
    values = {constant["key"]: constant["value"] for constant in constants}
    assert values == pytest.approx(TRUE_CONSTANTS, rel=0.08)


def test_calibrated_pause_has_the_requested_duration(decrest, dataset):
    def measure_pause_s(device_path):
        options = ["--at", "t22", "--pause", 3, "--verify", "none", "--device", device_path]
        output_path = dataset.directory / "paused.onnx"
        decrest.force_split(dataset.directory / "burst.onnx", *options, output=output_path)
        paused_waveform = dataset.estimate_waveform("paused")
        return paused_waveform.latency_s - dataset.estimate_waveform("burst").latency_s

    text = decrest.run_text("calibrate", *dataset.get_paths(*TRAINING_MODELS), *dataset.options)
    assert re.search(r"Each barrier adds [\d.]+ ms, measured", text), text
    assert measure_pause_s("fitted.device") == pytest.approx(3e-3, rel=0.07)
    assert measure_pause_s(dataset.prior_path) < 2.3e-3


def test_pause_factor_requires_a_split_model_or_the_keep_option(decrest, dataset, tmp_path):
    command = ["calibrate", *dataset.get_paths("burst", "mixed", "dram_bound"), *dataset.options]
    message = decrest.expect_failure(*command)["message"]
    assert "a model split with pauses" in message
    assert message.endswith("--keep pause_factor")
    constant = decrest.run_json(*command, "--keep", "pause_factor")["constants"][-1]
    assert (constant["value"], constant["low"]) == (NOMINAL_CONSTANTS["pause_factor"], None)
    assert "# pause_factor was not fitted" in (tmp_path / "fitted.device").read_text()


def test_exact_prior_does_not_make_a_constant_identifiable(decrest, dataset, tmp_path):
    prior_path = fake_device.write_description(tmp_path / "true.device", TRUE_CONSTANTS)
    paths = dataset.get_paths("vector", "softmax")  # neither uses the matrix unit
    error = decrest.expect_failure(
        "calibrate", *paths, "--device", prior_path, "-o", "fitted.device"
    )
    undetermined_keys = error["message"].rpartition(" ")[2].split(",")
    assert {"matrix_macs_per_s", "matrix_a", "pause_factor"} <= set(undetermined_keys)


def test_single_network_is_cross_validated_per_capture(decrest, dataset):
    result = decrest.run_json("calibrate", *dataset.get_paths("burst", "split"), *dataset.options)
    assert result["networks"] == 1
    assert "others may have larger errors" in result["verdict"]


def test_swapped_captures_are_rejected(decrest, dataset):
    paths = dataset.get_paths(*TRAINING_MODELS)
    paths[1], paths[7] = paths[7], paths[1]
    error = decrest.expect_failure("calibrate", *paths, *dataset.options)
    assert "check that it was recorded with" in error["message"]


def test_unusable_captures_are_rejected(decrest, dataset, tmp_path):
    paths = dataset.get_paths(*TRAINING_MODELS)
    valid_text = paths[-1].read_text()
    paths[-1] = Path("invalid.csv")
    invalid_path = tmp_path / "invalid.csv"

    def get_error_message():
        return decrest.expect_failure("calibrate", *paths, *dataset.options)["message"]

    captures.simulate_back_to_back(captures.Network.generate_random(0)).save_samples(invalid_path)
    assert "invalid.csv: the capture shows no idle level" in get_error_message()
    invalid_path.write_text(valid_text.replace("current (A)", "power (W)"))
    assert "invalid.csv: the signal is in W" in get_error_message()
    constant_current = {"time (s)": np.arange(9999) / 5e4, "current (A)": np.ones(9999)}
    captures.write_csv(invalid_path, constant_current)
    assert get_error_message().startswith("invalid.csv: No inference")


def test_invalid_arguments_are_rejected(decrest, dataset):
    def get_error_message(paths, *options):
        error = decrest.expect_failure("calibrate", *paths, *dataset.options, *options, status=2)
        return error["message"]

    paths = dataset.get_paths(*TRAINING_MODELS)
    assert "has no capture" in get_error_message(paths[:3])
    assert "is 1; cross-validation requires 2 to 64" in get_error_message(paths[:2])
    assert "the same model" in get_error_message(paths + paths[:2])
    assert "base_a" in get_error_message(paths, "--keep", "base")
    assert "--soc" in get_error_message(paths, "--soc", "57,69")
    assert "name" in get_error_message(paths, "--name", "phone #2")
    for input_path in (paths[0], paths[3], dataset.prior_path):
        assert "would replace" in get_error_message(paths, "-o", input_path)


@pytest.mark.skipif("DECREST_SURVEY" not in os.environ, reason="set DECREST_SURVEY; takes minutes")
@pytest.mark.parametrize(("thread_count", "from_idle"), [(4, False), (4, True), (3, True)])
def test_survey_of_fit_accuracy(decrest, dataset, tmp_path, thread_count, from_idle):
    """Calibrate 30 random devices, and print a row of the table in docs/bench.md."""
    seeds = range(100, 130)
    is_covered, constant_errors, held_out_errors = [], [], []
    for seed in seeds:
        factors = 2 ** np.random.default_rng(seed).uniform(-1, 1, len(NOMINAL_CONSTANTS))
        true_constants = {
            key: value * factor
            for (key, value), factor in zip(NOMINAL_CONSTANTS.items(), factors, strict=True)
        } | {"vector_threads": thread_count}
        paths = dataset.get_paths(*TRAINING_MODELS)
        for i, name in enumerate(TRAINING_MODELS):
            waveform = dataset.estimate_waveform(name, true_constants, from_idle)
            path = tmp_path / f"{name}.csv"
            paths[2 * i + 1] = fake_device.record_capture(waveform, path, seed, noise_a=0.1)
        result = decrest.run("calibrate", *paths, *dataset.options, "--json")
        if result.status != 0:
            assert result.json["error"]["status"] == "bad_input", result.stderr
            continue
        held_out_errors.append(result.json["held_out_error"])
        for constant in result.json["constants"]:
            true_value = true_constants[constant["key"]]
            is_covered.append(constant["low"] <= true_value <= constant["high"])
            constant_errors.append(abs(constant["value"] / true_value - 1))

    rejected_count = len(seeds) - len(held_out_errors)
    coverage, constant_error = np.mean(is_covered), np.median(constant_errors)
    latency_error = np.mean([error["latency"] for error in held_out_errors])
    peak_error = np.mean([error["peak"] for error in held_out_errors])
    print(
        f"\n| {thread_count} threads, {from_idle=} | {rejected_count} | {constant_error:.1%} "
        f"| {coverage:.0%} | {latency_error:.1%} | {peak_error:.1%} |"
    )
    if thread_count == 4:
        assert coverage > 0.95
    else:
        # The prior has 4 threads, so the model is misspecified and the intervals are too narrow.
        # Most fits must still succeed, and their predictions must stay accurate.
        assert rejected_count <= len(seeds) / 3
        assert coverage > 0.7
        assert constant_error < 0.07
        assert latency_error < 0.06
        assert peak_error < 0.06
