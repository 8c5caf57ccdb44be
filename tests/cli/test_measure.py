"""`split --measure`, against a fake device whose parameters differ from its device description.

`split` lowers peak current by inserting barriers, which each idle the NPU's matrix unit for a short
pause, within a latency budget. Each round runs a command that records a capture (current waveform)
of the original or a candidate model. The metadata calls the model without barriers "fused".
"""

import os
import re
import shlex
import signal
import sys
import time

import captures
import fake_device
import numpy as np
import onnx
import pytest
from conftest import PROGRAM, ROOT


@pytest.fixture
def model(save_model):
    """A burst of convolutions, t16 to t29, between low-current layers."""
    return save_model(fake_device.build_network("st" * 8 + "c" * 14 + "st" * 8))


@pytest.fixture
def split_arguments(model, tmp_path):
    """The arguments of a split, ending with --measure, which the test gives a value."""
    description = fake_device.write_description(
        tmp_path / "nominal.device", fake_device.NOMINAL_CONSTANTS
    )
    options = ["--device", description, "--verify=cpu", "--budget=20", "--max-compiles=2"]
    return ["split", model, "-o", "out.onnx", *options, "--measure"]


@pytest.fixture
def fixed_command(tmp_path):
    """A measure command that copies a fixed capture, so that every model measures the same."""
    fake_device.record_burst(tmp_path / "fixed.csv")
    return 'cp fixed.csv "$DECREST_CAPTURE"; cp "$DECREST_INPUTS"/* "$DECREST_OUTPUTS"'


def format_device_command(*options):
    return shlex.join(map(str, [sys.executable, fake_device.__file__, PROGRAM, *options]))


def get_outcomes(result):
    return [entry["outcome"] for entry in result["measure"]["rounds"]]


def get_tensors(entry):
    return [barrier["tensor"] for barrier in entry["barriers"]]


def test_measured_peak_meets_target(decrest, split_arguments, model, output_path):
    def estimate_true_waveform(path):
        return fake_device.estimate_waveform(PROGRAM, path, fake_device.TRUE_CONSTANTS, decrest.env)

    result = decrest.run_json(
        *split_arguments, format_device_command("--run-model", "--from-idle"), "--peak", 2.85
    )
    rounds = result["measure"]["rounds"]
    chosen_round = rounds[result["measure"]["chosen_round"]]
    assert result["measure"]["stopped_by"] == "target" and result["identical_on"] == "cpu"
    assert "bit-identical on the device" in result["verdict"]
    before, after = estimate_true_waveform(model), estimate_true_waveform(output_path)
    assert after.peak_a < 2.85 * 1.01 < before.peak_a
    assert after.latency_s < 1.2 * before.latency_s
    assert result["barriers"] == chosen_round["barriers"]
    assert result["effect"]["after_peak"] == pytest.approx(chosen_round["peak"], rel=0.01)

    metadata = {entry.key: entry.value for entry in onnx.load(output_path).metadata_props}
    for variant, entry in (("fused", rounds[0]), ("split", chosen_round)):
        assert metadata[f"decrest.{variant}.origin"] == "measured"
        assert float(metadata[f"decrest.{variant}.peak_a"]) == pytest.approx(entry["peak"])
        assert float(metadata[f"decrest.{variant}.window_s"]) == pytest.approx(1e-4)


def test_pauses_longer_than_estimated_are_shortened_to_fit_budget(decrest, split_arguments):
    slow_command = format_device_command("--set", "pause_factor", 2)
    result = decrest.run_json(
        *split_arguments, slow_command, "--budget", 16, "--rounds", 3, "--peak", 1
    )
    chosen_round = result["measure"]["rounds"][result["measure"]["chosen_round"]]
    assert get_outcomes(result)[1] == "too_slow" and chosen_round["outcome"] == "better"
    assert 0.04 < chosen_round["added_latency"] <= 0.16
    assert "--peak is not met" in result["verdict"]


def test_pause_option_is_ignored_with_warning(decrest, split_arguments, fixed_command):
    result = decrest.run_json(*split_arguments, fixed_command, "--peak", 4, "--pause", 0.8)
    (warning,) = result["warnings"]
    assert warning.startswith("--pause is ignored")


def test_explicit_insertion_points_are_preserved(decrest, split_arguments):
    options = ["--at=t20", "--at=t25", "--budget", 10, "--rounds", 1]
    text = decrest.run_text(*split_arguments, format_device_command(), *options)
    assert re.search(r"/t20/Relu +t20\n.*/t25/Relu +t25\n\n", text)
    assert re.search(r"0 +0 .* the original\n +1 +2 .* chosen\n +2 +0 .* the original\n", text)


@pytest.mark.parametrize(
    ("gains", "reason"),
    [
        ([1, 1.1], "significantly lower"),
        ([1, 0.99], "significantly lower"),
        ([1, 0.9, 0.9], "measurements drift"),
    ],
)
def test_split_is_skipped_without_significant_reduction(
    decrest, split_arguments, model, output_path, gains, reason
):
    result = decrest.run_json(
        *split_arguments, format_device_command("--gains", *gains), "--rounds", 1
    )
    assert reason in result["verdict"] and not result["barriers"]
    assert output_path.read_bytes() == model.read_bytes()


def test_candidate_with_different_outputs_is_not_selected(decrest, split_arguments):
    command = format_device_command("--gains", 1, 0.5, 0.8, 1, "--corrupt-rounds", 1)
    result = decrest.run_json(*split_arguments, command, "--rounds", 2, "-k2")
    assert get_outcomes(result) == ["original", "wrong_outputs", "better", "original"]
    assert not set(get_tensors(result)) & set(get_tensors(result["measure"]["rounds"][1]))


def test_output_mismatch_in_every_round_fails(decrest, split_arguments, fixed_command):
    def get_error(output_command):
        return decrest.expect_failure(
            *split_arguments,
            f'{fixed_command}; {output_command} >"$DECREST_OUTPUTS/y"',
            "--rounds",
            1,
        )

    mismatch_error = get_error('cksum <"$DECREST_MODEL"')
    assert mismatch_error["status"] == "unverified"
    assert "the output on the device" in mismatch_error["message"]
    assert "original model's outputs differ" in get_error("echo $DECREST_ROUND")["message"]


def test_original_within_target_is_measured_once(decrest, split_arguments, fixed_command):
    result = decrest.run_json(*split_arguments, fixed_command, "--peak", 4)
    assert get_outcomes(result) == ["original"] and "within --peak already" in result["verdict"]


def test_command_receives_inputs_and_context_model(
    decrest, split_arguments, fixed_command, tmp_path
):
    """The temporary directory's name has shell metacharacters, which no shell may interpret."""
    temporary_directory = decrest.temporary_directory.with_name("a b;$(touch injected)'\"")
    temporary_directory.mkdir()
    samples = np.random.default_rng(0).normal(size=(6, 64, 32, 32)).astype(np.float32)
    np.save(tmp_path / "x.npy", samples)
    copy_command = (
        'cp "$DECREST_INPUTS/00.npy" inputs.npy; cp "$DECREST_CONTEXT" context$DECREST_ROUND.onnx'
    )
    options = ["--inputs", "x.npy", "--emit-context", "context.onnx", "--rounds", 1]
    decrest.run_json(
        *split_arguments,
        f"{fixed_command}; {copy_command}",
        *options,
        env={"TMPDIR": str(temporary_directory)},
    )
    assert np.array_equal(np.load(tmp_path / "inputs.npy")[:, 0], samples[:4])
    assert onnx.load(tmp_path / "context1.onnx").graph.node[0].op_type == "EPContext"
    assert not (tmp_path / "injected").exists() and not list(temporary_directory.iterdir())


def test_layer_timings_locate_first_candidate(decrest, split_arguments, fixed_command, tmp_path):
    currents = np.random.default_rng(0).uniform(0.5, 1.1, 14)
    currents[9:11] = 4
    names = tuple(f"/c{index}/Conv" for index in range(16, 30))
    durations_s = np.random.default_rng(0).uniform(2e-3, 5e-3, 14)
    durations_s[9:11] = 0.4e-3
    network = captures.Network(durations_s, currents, names)
    capture = captures.Capture(
        network, gap_s=0.03, smoothing_s=fake_device.NOMINAL_CONSTANTS["smoothing_s"]
    )
    capture.save_samples(tmp_path / "fixed.csv")
    capture.save_layers(tmp_path / "layers.csv")
    command = f'{fixed_command}; cp layers.csv "$DECREST_LAYERS"'
    result = decrest.run_json(*split_arguments, command, "-k1", "--rounds", 1)
    assert get_tensors(result["measure"]["rounds"][1]) in (["t24"], ["t25"])  # the burst's inputs


COPY_CAPTURE = 'cp fixed.csv "$DECREST_CAPTURE"'


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("echo no phone >&2; exit 3", "round 0: the command failed: no phone"),
        ("exit 3", "exited with status 3"),
        ("true", "wrote no capture"),
        ('{fixed_command}; : >"$DECREST_CAPTURE"', "the file is empty"),
        (COPY_CAPTURE, "no file in $DECREST_OUTPUTS"),
        (f'{COPY_CAPTURE}; head -c 9 /dev/zero >"$DECREST_OUTPUTS/y"', "would prove nothing"),
        (
            '{fixed_command}; head -n 3400 fixed.csv >"$DECREST_CAPTURE"',
            "too few complete inferences",
        ),
        ("{fixed_command}; test $DECREST_ROUND = 0", "a candidate in round 1: the command failed"),
    ],
)
def test_failed_or_incomplete_command_is_reported(
    decrest, split_arguments, fixed_command, command, expected_message
):
    error = decrest.expect_failure(*split_arguments, command.format(fixed_command=fixed_command))
    assert expected_message in error["message"]


@pytest.mark.parametrize(
    ("last_command", "options", "expected_message"),
    [
        ("wait", ["--measure-limit", 0.3], "past the time limit of 0.3 s"),
        ("exit 1", [], "the command failed"),
        ("wait", [], "interrupted"),
    ],
)
def test_background_processes_of_command_are_killed(
    decrest, split_arguments, tmp_path, output_path, last_command, options, expected_message
):
    pid_path = tmp_path / "pid"
    pid_path.touch()
    # A shell builtin writes the pid. A separate program could be killed too, and become an orphan.
    process = decrest.start(*split_arguments, f"sleep 200 & echo $! >pid; {last_command}", *options)
    while not pid_path.read_text():
        assert process.poll() is None or pid_path.read_text()
        time.sleep(0.01)
    if expected_message == "interrupted":
        os.killpg(process.pid, signal.SIGINT)
    process.wait()
    _, wait_status = os.waitpid(int(pid_path.read_text()), 0)  # pytest is the subreaper
    assert os.WTERMSIG(wait_status) == signal.SIGKILL
    result = decrest.wait_for_exit(process)
    assert result.status == 1 and expected_message in result.stderr and not output_path.exists()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--rounds", 2], "need --measure"),
        (["--measure", "false", "--rounds", 101], "1 to 100"),
        (["--measure", "false", "--trace", "a.csv"], "omit --trace"),
        (["--measure", "false", "--barrier", "qdq"], "set --barrier to fence"),
    ],
)
def test_invalid_options_are_rejected(decrest, options, expected_message):
    error = decrest.expect_failure("split", "m", "-o", "o", *options, status=2)
    assert expected_message in error["message"]


FAKE_ADB = """
verb=$1; shift
case $verb in
shell) exec sh -c "$1" ;;
push | pull) exec cp -R "$@" ;;
esac
"""
FAKE_RECORDER = 'for path; do :; done; cp fixed.csv "$path"'  # the last argument is the capture
FAKE_PHONE_DECREST = f"""
arguments=$(echo "$*" | sed 's/ npu/ cpu/g; s/--rate [0-9]*//')
exec {shlex.quote(str(PROGRAM))} $arguments
"""


def test_example_script_runs_with_fake_tools(decrest, split_arguments, fixed_command, tmp_path):
    tool_directory = tmp_path / "tools"
    tool_directory.mkdir()
    for name, text in {
        "adb": FAKE_ADB,
        "pyjoulescope_driver": FAKE_RECORDER,
        "decrest": FAKE_PHONE_DECREST,
    }.items():
        (tool_directory / name).write_text("#!/bin/sh\n" + text)
        (tool_directory / name).chmod(0o755)
    env = {"PATH": f"{tool_directory}:{os.environ['PATH']}", "PHONE_FOLDER": str(tool_directory)}
    env |= {"SETTLE_S": "0", "RECORD_S": "0", "RATE": "1"}
    example = shlex.quote(str(ROOT / "examples/measure_adb_joulescope.sh"))
    result = decrest.run_json(*split_arguments, example, "--peak", 4, env=env)
    assert result["measure"]["outputs_compared"] and get_outcomes(result) == ["original"]
