"""`run`, `simulate` and `status` handle oversized inputs within small memory and CPU limits."""

import json
import os
import resource
import subprocess

import networks
import pytest
from conftest import PROGRAM, is_sanitized

pytestmark = pytest.mark.skipif(is_sanitized(), reason="sanitizers exceed the memory limit")

MEMORY_LIMIT_MB, ORT_MEMORY_LIMIT_MB, CPU_LIMIT_S = 32, 512, 2
HUGE_FILE_BYTES = 1 << 36
# A simulator input. "stage_times_s" has one latency per subgraph; "rest_w" is the background power.
MINIMAL_SCENARIO = {"format": 1, "npu": {"stage_times_s": [0.01]}}


def run_limited(decrest, *arguments, memory_limit_mb=MEMORY_LIMIT_MB):
    """Run the command under resource limits, and return its JSON output."""

    def set_limits():
        resource.setrlimit(resource.RLIMIT_DATA, (memory_limit_mb << 20, memory_limit_mb << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_LIMIT_S, CPU_LIMIT_S))

    command = [PROGRAM, *map(str, arguments), "--json"]
    process = subprocess.run(
        command, cwd=decrest.directory, env=decrest.env, preexec_fn=set_limits, capture_output=True
    )
    assert process.returncode in (0, 1, 2), process.stderr
    return json.loads(process.stdout)


def make_huge_sparse_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    os.truncate(path, HUGE_FILE_BYTES)
    return path


@pytest.mark.parametrize(
    ("command", "limit_bytes"), [("status --device", 1 << 20), ("simulate", 1 << 17)]
)
def test_oversized_file_is_rejected(decrest, tmp_path, command, limit_bytes):
    path = make_huge_sparse_file(tmp_path / "huge")
    message = run_limited(decrest, *command.split(), path)["error"]["message"]
    assert "limit" in message
    assert str(limit_bytes) in message


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"duration_s": 1e12}, "to 86400"),
        ({"npu": {"stage_times_s": [0.01] * 5}}, "1 to 4 numbers"),
        ({"rest_w": [[time_s, 1] for time_s in range(65)]}, "up to 64 [seconds, value] pairs"),
        # Within the file size limit, this JSON takes the most memory to parse.
        ({"rest_w": [{}] * 32_000}, "up to 64 [seconds, value] pairs"),
    ],
)
def test_oversized_scenario_value_is_rejected(decrest, tmp_path, overrides, expected_message):
    (tmp_path / "big.json").write_text(json.dumps(MINIMAL_SCENARIO | overrides))
    assert expected_message in run_limited(decrest, "simulate", "big.json")["error"]["message"]


def test_oversized_sysfs_attribute_is_reported_as_unknown(decrest, tmp_path):
    battery = make_huge_sparse_file(tmp_path / "sys/class/power_supply/BAT0/voltage_now").parent
    (battery / "type").write_text("Battery")
    (battery / "capacity").write_text("50")
    readings = run_limited(decrest, "status", "--sysfs", "sys")["battery"]
    assert readings["percent"] == 50
    assert readings["voltage_v"] is None


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--dim", "n=1", "--in-flight", 4_000_000_000], "expected 0 to 256"),
        (["--dim", "n=" + ",".join(map(str, range(1, 10_000)))], "over 16 shapes"),
        (["--dim", "n=1", "--units", ",".join(f"u{i}=cpu" for i in range(9999))], "at most 6"),
    ],
    ids=["requests", "shapes", "units"],
)
def test_oversized_runtime_option_is_rejected(decrest, save_model, options, expected_message):
    model = save_model(networks.build_chain(("n", *networks.SHAPE[1:])))
    result = run_limited(decrest, "run", model, *options, memory_limit_mb=ORT_MEMORY_LIMIT_MB)
    assert expected_message in result["error"]["message"]


def test_input_above_max_rank_is_rejected(decrest, save_model):
    model = save_model(networks.build_chain((1,) * 9))
    result = run_limited(decrest, "run", model, memory_limit_mb=ORT_MEMORY_LIMIT_MB)
    assert "rank of 8 or less" in result["error"]["message"]


def test_oversized_profile_cache_file_is_replaced(decrest, chain_model, tmp_path):
    arguments = ["run", chain_model, "--runs", 1, "--cache", "cache", "--units", "cpu,aux=cpu"]
    arguments += ["--rate", 100]  # The warm-up would otherwise use up CPU_LIMIT_S.
    arguments += ["--unit-option", "cpu.threads=1", "--unit-option", "aux.threads=1"]
    run_limited(decrest, *arguments, memory_limit_mb=ORT_MEMORY_LIMIT_MB)
    (profile_path,) = tmp_path.glob("cache/*/times-*")
    make_huge_sparse_file(profile_path)
    assert run_limited(decrest, *arguments, memory_limit_mb=ORT_MEMORY_LIMIT_MB)["served"] == 1
    assert profile_path.stat().st_size < 4 << 20
