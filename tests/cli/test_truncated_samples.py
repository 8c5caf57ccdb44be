"""Truncates and corrupts real instrument and profiler files, with the drivers of tests/fuzz."""

import subprocess

import pytest
from conftest import PROGRAM, ROOT

SAMPLE_DIRECTORY = ROOT.parent / "shared/samples"


@pytest.mark.parametrize(
    ("target", "patterns"),
    [
        ("jls", ["traces/*/*.jls"]),
        ("text", ["traces/*/*.csv", "traces/*/*.bin", "traces/*/*.sr", "h100/*/power.csv"]),
        ("timings", ["profiles/*.json", "profiles/*.csv", "profiles/tflite*", "h100/*/layers.csv"]),
    ],
)
def test_corrupt_sample_gives_result_or_error(target, patterns):
    if not SAMPLE_DIRECTORY.is_dir():
        pytest.skip(f"the real samples are not at {SAMPLE_DIRECTORY}")
    paths = [path for pattern in patterns for path in sorted(SAMPLE_DIRECTORY.glob(pattern))]
    process = subprocess.run(
        [PROGRAM.with_name(f"fuzz_{target}"), *paths], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr
    assert len(process.stdout.splitlines()) == len(paths)
    assert ": ok," in process.stdout
