"""The command line itself: help, usage errors and the standard streams."""

import os
import re
import shlex

import pytest

COMMANDS = [
    "scan",
    "split",
    "verify",
    "trace",
    "compare",
    "calibrate",
    "run",
    "ab-test",
    "status",
    "simulate",
    "sweep",
    "fit",
    "doctor",
]
SPLIT_ARGUMENTS = ["split", "model.onnx", "-o", "out.onnx"]


def test_version_is_same_in_text_and_json(decrest):
    assert decrest.run_text("--version") == f"decrest {decrest.run_json('--version')['version']}\n"


def test_overview_lists_every_command(decrest):
    assert re.findall(r"^  ([a-z][a-z-]*)  ", decrest.run_text("--help"), re.MULTILINE) == COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_80_columns_and_its_example_parses(decrest, command):
    lines = decrest.run_text(command, "--help").splitlines()
    assert lines[0].startswith(f"Usage: decrest {command}")
    assert max(map(len, lines)) <= 80
    assert lines[-2] == "Example:"
    example = shlex.split(lines[-1])
    assert example[:2] == ["decrest", command]
    assert decrest.run(*example[1:]).status != 2


def test_help_ignores_other_options(decrest):
    text = decrest.run_text("split", "-k", "9", "--verify=cpu", "--bogus", "-h")
    assert text == decrest.run_text("split", "--help")
    assert "at most K barriers (default: no limit, or 4 with" in " ".join(text.split())


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ([], "missing operand COMMAND"),
        (["slice"], 'unknown command "slice"'),
        (["--quiet", "scan"], "must precede the options"),
        (["scan"], "missing operand MODEL"),
        (["scan", "a", "b"], 'unexpected operand "b"'),
        (["doctor", "a"], 'unexpected operand "a"'),
        (["scan", "a", "--bogus"], "unknown option --bogus"),
        (["scan", "a", "-x"], "unknown option -x"),
        (["scan", "a", "--places=yes"], "--places takes no value"),
        (["scan", "a", "--top", "0"], '--top is "0"; expected an integer from 1'),
        (["scan", "a", "--soc", "57,,69"], "without empty items"),
        (["scan", "a", "--time-limit", "0"], "above 0"),
        (["split", "a"], "missing option --output FILE"),
        (["split", "a", "-o", ""], '--output is ""; expected FILE'),
        ([*SPLIT_ARGUMENTS, "-k", "-1"], '--max-barriers is "-1"'),
        ([*SPLIT_ARGUMENTS, "-k", "2.5"], '--max-barriers is "2.5"'),
        (
            [*SPLIT_ARGUMENTS, "--seed", "99999999999999999999"],
            "expected an integer from 0 to 4294967295",
        ),
        ([*SPLIT_ARGUMENTS, "--gamma", "nan"], '--gamma is "nan"'),
        ([*SPLIT_ARGUMENTS, "--gamma=2,5"], '--gamma is "2,5"'),
        ([*SPLIT_ARGUMENTS, "--pause", "1s"], '--pause is "1s"'),
        ([*SPLIT_ARGUMENTS, "--budget", "-4"], '--budget is "-4"'),
        ([*SPLIT_ARGUMENTS, "--verify", "phone"], "emulator, cpu or none"),
    ],
)
def test_usage_error_exits_with_status_2(decrest, arguments, expected_message):
    result = decrest.run(*arguments)
    assert (result.status, result.stdout) == (2, "")
    assert expected_message in result.stderr
    assert "--help" in result.stderr
    error = decrest.expect_failure(*arguments, status=2)
    assert error["status"] == "bad_argument"
    assert expected_message in error["message"]


def test_last_option_without_value_is_rejected(decrest):
    result = decrest.run("split", "model.onnx", "-o")
    assert result.status == 2
    assert "--output requires a value" in result.stderr


def test_double_dash_ends_option_parsing(decrest, chain_model):
    chain_model.rename(chain_model.with_name("--json"))
    assert "Superlayers" in decrest.run_text("scan", "--top=1", "--", "--json")


def test_failed_write_to_stdout_is_reported(decrest):
    with open("/dev/full", "w") as full_device:
        result = decrest.run("--version", stdout=full_device)
    assert result.status == 1
    assert "cannot write to stdout" in result.stderr


def test_closed_pipe_is_reported_without_sigpipe(decrest):
    reader, writer = os.pipe()
    os.close(reader)
    result = decrest.run("--help", stdout=writer)
    os.close(writer)
    assert result.status == 1
    assert "cannot write to stdout" in result.stderr


def test_progress_goes_to_stderr_unless_quiet(decrest, chain_model):
    verbose_result = decrest.run("scan", chain_model, "--no-cache")
    quiet_result = decrest.run("scan", chain_model, "--no-cache", "--quiet")
    assert verbose_result.stderr != ""
    assert quiet_result.stderr == ""
    assert verbose_result.stdout == quiet_result.stdout != ""


def test_doctor_finds_required_dependencies(decrest):
    parts = decrest.run_json("doctor")["parts"]
    assert "onnxruntime" in [part["name"] for part in parts]
    assert [part for part in parts if not part["works"] and not part["optional"]] == []


def test_doctor_reports_missing_dependency(decrest):
    result = decrest.run("doctor", env={"DECREST_ORT_LIB": "nowhere/libonnxruntime.so"})
    assert result.status == 1
    assert re.search(r"MISSING +onnxruntime.*\n.*nowhere/libonnxruntime.so", result.stdout)
