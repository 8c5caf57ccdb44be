"""Fault injection: with one allocation or write failing, each command must fail cleanly or succeed.

`make test` injects a seeded sample of the faults, and `make test-faults` all of them.
"""

import functools
import itertools
import os
import random
import shutil

import captures
import fake_device
import networks
import numpy as np
import pytest
from conftest import PROGRAM, ROOT
from sweep_fixture import MAX_SUPPLY_V, build_sweep_arguments

IS_EXHAUSTIVE = "DECREST_FAIL_EACH" in os.environ
NO_FAULT_MESSAGE = "The injected fault was not reached."
CAUSES = {"allocation": "out of memory", "write": "No space left on device"}


def generate_call_numbers(seed):
    """Yield the numbers of the calls to fail: all, or a sample with geometrically growing gaps."""
    generator, call_number = random.Random(seed), 0
    while True:
        call_number += (
            1 if IS_EXHAUSTIVE else generator.randint(1 + call_number, 2 + 2 * call_number)
        )
        yield call_number


def read_files(decrest):
    return {path: path.read_bytes() for path in decrest.snapshot_files()}


def restore_files(decrest, files):
    for path in decrest.snapshot_files().keys() - files.keys():
        path.unlink()
    for path, data in files.items():
        path.write_bytes(data)


def inject_faults(decrest, kind, arguments, is_deterministic=True, before_each=lambda: None):
    """Run a command under each fault. If `is_deterministic`, a success must print the same text."""
    inputs = read_files(decrest)
    before_each()
    expected_output, outputs = decrest.run_text(*arguments), read_files(decrest)
    decrest.program, failure_count, mismatches = PROGRAM.with_name("decrest-faulty"), 0, []
    for call_number in generate_call_numbers(f"{kind} {arguments[0]}"):
        restore_files(decrest, inputs)
        before_each()
        fault = f"{kind} {call_number}"
        result = decrest.run(*arguments, env={"FAULT": fault})
        files = read_files(decrest)
        if result.status == 0:
            is_reported = arguments[0] == "doctor" and CAUSES[kind] in result.stdout
            is_correct = files == outputs and (
                result.stdout == expected_output or is_reported or not is_deterministic
            )
        else:
            failure_count += 1
            # A model and its report are separate outputs: each is complete or unchanged.
            is_correct = result.status == 1 and CAUSES[kind] in result.stderr
            is_correct &= are_outputs_atomic(files, inputs, outputs)
        if not is_correct:
            mismatches.append(f"{fault}: status {result.status}: {result.stderr[-300:]}")
        if NO_FAULT_MESSAGE in result.stderr:
            break
    assert not mismatches, "\n".join(mismatches)
    assert failure_count


def are_outputs_atomic(files, inputs, outputs):
    """Whether each group of files with one stem equals either its old or its new contents."""

    def group_by_stem(contents):
        groups = itertools.groupby(sorted(contents), lambda path: path.name.split(".")[0])
        return {stem: {path: contents[path] for path in paths} for stem, paths in groups}

    actual, old, new = map(group_by_stem, (files, inputs, outputs))
    return all(actual.get(stem) in (old.get(stem), new.get(stem)) for stem in actual | old | new)


@pytest.fixture
def capture_files(tmp_path):
    """Write capture.csv, a recording of supply current, and layers.csv, the time of each layer."""
    capture = captures.Capture(
        captures.Network.generate_random(0, layer_count=8), run_count=6, rate_hz=1e4
    )
    capture.save_samples(tmp_path / "capture.csv", voltage=True)
    capture.save_layers(tmp_path / "layers.csv")


@pytest.mark.parametrize("kind", CAUSES)
def test_scan_with_empty_cache_handles_faults(decrest, chain_model, tmp_path, kind):
    arguments = ["scan", chain_model, "--places", "--cache", "cache", "--report", "report.html"]
    inject_faults(
        decrest, kind, arguments, before_each=lambda: shutil.rmtree(tmp_path / "cache", True)
    )


@pytest.mark.parametrize("kind", CAUSES)
def test_split_over_existing_output_handles_faults(decrest, save_model, kind):
    model = save_model(networks.build_chain(), external=True)
    decrest.force_split(save_model(networks.build_chain(seed=1), "other/model.onnx", external=True))
    arguments = ["split", model, "-o", "out.onnx", "--force", "-k2"]
    decrest.run_text(*arguments[:3], "first.onnx", *arguments[4:])  # fills the cache
    inject_faults(decrest, kind, arguments)


def test_verify_handles_allocation_faults(decrest, chain_model):
    decrest.force_split(chain_model, "-k1", "--verify", "cpu")
    inject_faults(decrest, "allocation", ["verify", "out.onnx", "--verify", "cpu", "--json"])


@pytest.mark.parametrize("kind", CAUSES)
def test_trace_handles_faults(decrest, capture_files, kind):
    outputs = ["--waveform", "waveform.csv", "--report", "report.html"]
    inject_faults(decrest, kind, ["trace", "capture.csv", "--layers", "layers.csv", *outputs])


def test_compare_handles_allocation_faults(decrest, capture_files):
    inject_faults(decrest, "allocation", ["compare", "capture.csv", "capture.csv", "--json"])


@pytest.mark.parametrize("kind", CAUSES)
def test_calibrate_handles_faults(decrest, save_model, tmp_path, kind):
    """`calibrate` fits a device's constants to pairs of a model and its recorded current."""
    pairs = []
    for name, layers in {"a": "stccccst", "b": "ctstsc"}.items():
        model = save_model(fake_device.build_network(layers), f"{name}.onnx")
        waveform = fake_device.estimate_waveform(
            PROGRAM, model, fake_device.TRUE_CONSTANTS, decrest.env
        )
        pairs += [model, fake_device.record_capture(waveform, tmp_path / f"{name}.csv")]
    device = fake_device.write_description(tmp_path / "lab.device", fake_device.TRUE_CONSTANTS)
    fixed_constants = ",".join(fake_device.TRUE_CONSTANTS.keys() - {"matrix_a"})
    inject_faults(
        decrest,
        kind,
        ["calibrate", *pairs, "--device", device, "--keep", fixed_constants, "-o", "fitted"],
    )


@pytest.mark.parametrize("kind", CAUSES)
def test_fit_handles_faults(decrest, tmp_path, kind):
    """`fit` regresses the supply voltage at which throttling begins (onset_v) on peak current."""
    (tmp_path / "onsets.csv").write_text("peak_a,onset_v\n3.12,3.45\n1.94,3.28\n2.5,3.37\n")
    inject_faults(
        decrest, kind, ["fit", "onsets.csv", "-o", "phone.device", "--report", "report.html"]
    )


@pytest.mark.parametrize("kind", CAUSES)
def test_run_handles_faults(decrest, chain_model, tmp_path, kind):
    np.save(tmp_path / "x.npy", networks.generate_samples(2))
    arguments = ["run", chain_model, "--units", "cpu", "--runs", 3, "--inputs", "x.npy"]
    arguments += ["--no-cache", "--save-outputs", "outputs"]
    inject_faults(decrest, kind, arguments, is_deterministic=False)


def test_status_handles_allocation_faults(decrest, tmp_path):
    battery = tmp_path / "sys/class/power_supply/BAT0"
    battery.mkdir(parents=True)
    for name, value in {"type": "Battery", "capacity": 40, "status": "Discharging"}.items():
        (battery / name).write_text(f"{value}\n")
    inject_faults(decrest, "allocation", ["status", "--sysfs", "sys"])


def test_simulate_handles_allocation_faults(decrest):
    inject_faults(decrest, "allocation", ["simulate", "voltage-sweep"])


def test_doctor_handles_allocation_faults(decrest):
    inject_faults(decrest, "allocation", ["doctor"])


@pytest.mark.parametrize("kind", CAUSES)
def test_sweep_restores_voltage_after_fault(decrest, supply, kind):
    """`sweep` lowers a programmable supply's voltage in steps, to find where a device throttles."""
    decrest.program = PROGRAM.with_name("decrest-faulty")
    for call_number in generate_call_numbers(kind):
        (decrest.directory / "sweep.csv").unlink(missing_ok=True)
        result = decrest.run(
            *build_sweep_arguments(supply, to=3.48, runs=2), env={"FAULT": f"{kind} {call_number}"}
        )
        assert result.status == 0 or CAUSES[kind] in result.stderr, result.stderr
        assert not supply.get_commanded_voltages() or supply.settings["VOLT"] == MAX_SUPPLY_V, (
            result.stderr
        )
        if NO_FAULT_MESSAGE in result.stderr:
            break
    assert min(supply.get_commanded_voltages()) < MAX_SUPPLY_V


def test_ab_test_handles_allocation_faults(decrest):
    """The result file is not compared, since each block is saved as soon as it is measured."""
    arguments = ["ab-test", ROOT / "tests/device/split.onnx", "--unit=cpu", "--block=0.01"]
    arguments += ["--pairs=1", "--sysfs=.", "-o", "cache/result"]
    (decrest.directory / "cache").mkdir()
    remove_result = functools.partial((decrest.directory / "cache/result").unlink, missing_ok=True)
    inject_faults(decrest, "allocation", arguments, False, before_each=remove_result)
