"""`decrest ab-test`, its result file in `calibrate`, and the script that runs it over adb.

A split model has barriers, which pause the NPU. A block runs it with or without them, and a pair is
one block of each. tests/unit/test_ab_test.c tests the statistics.
"""

import json
import os
import shlex
import shutil
import signal
import time
import zipfile

import fake_device
import networks
import numpy as np
import onnx
import pytest
from conftest import PROGRAM, ROOT

SMALL_MODEL = ROOT / "tests/device/split.onnx"
QUICK_OPTIONS = ["--unit", "cpu", "--block", 0.01, "--rate", 300]


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(f"{text}\n")


@pytest.fixture
def run_test(decrest):
    """Runs ab-test on a phone's sysfs: 15% charge, 3.45 V, and a limited NPU clock."""
    write_files(
        decrest.directory / "sys/class/thermal",
        {
            "thermal_zone0/type": "socd",
            "thermal_zone0/temp": 85,
            "thermal_zone1/type": "vbat",
            "thermal_zone1/temp": 3450,
            "cooling_device0/type": "cdsp",
            "cooling_device0/cur_state": 2,
        },
    )
    return lambda *options, model=SMALL_MODEL, run=decrest.run_json: run(
        "ab-test", model, *QUICK_OPTIONS, "--sysfs", "sys", *options
    )


def test_records_sensors_resumes_and_analyses_its_file(decrest, run_test):
    first = run_test("--pairs", 2)
    assert (first["path"], first["output_error"]) == ("split.onnx.abtest", 0)
    assert "not a hardware NPU" in first["notes"][0]
    block = first["blocks"][0]
    assert (block["charge_percent"], block["min_voltage_v"], block["throttled_fraction"]) == (
        15,
        3.45,
        1,
    )
    resumed = run_test("--pairs", 3)
    assert [block["pair_index"] for block in resumed["blocks"]] == [0, 0, 1, 1, 2, 2]
    assert resumed["blocks"][0]["p50_latency_s"] == block["p50_latency_s"]
    assert decrest.run_json("ab-test", "split.onnx.abtest") == resumed | {"stop_reason": None}
    assert "No verdict from 3 pairs at 15% charge" in decrest.run_text(
        "ab-test", "split.onnx.abtest"
    )
    with (decrest.directory / "split.onnx.abtest").open("a") as stream:
        stream.write("3,0,")
    assert "interrupted write" in decrest.run_json("ab-test", "split.onnx.abtest")["notes"][1]
    assert "rate_hz is 300" in run_test("--rate", 20, run=decrest.expect_failure)["message"]
    assert "minimum charge" in run_test("--min-charge", 15)["stop_reason"]


def test_both_variants_run_on_the_npu_emulator(decrest):
    options = ["--unit=npu", "--block=0.01", "--pairs=1", "--sysfs=.", "--npu-mode=power_saver"]
    result = decrest.run_json("ab-test", SMALL_MODEL, *options)
    assert (result["npu_mode"], result["output_error"], len(result["blocks"])) == (
        "power_saver",
        0,
        2,
    )
    assert "--unit to cpu" in decrest.expect_failure("ab-test", SMALL_MODEL)["message"]


def test_rejects_another_model_and_different_outputs(decrest, run_test, chain_model, tmp_path):
    run_test("--pairs", 1, "-o", "result")
    assert "no barriers" in run_test(model=chain_model, run=decrest.expect_failure)["message"]
    model = onnx.load(SMALL_MODEL)
    model.graph.initializer[0].raw_data = model.graph.initializer[0].raw_data[4:] + bytes(4)
    onnx.save(model, tmp_path / "other.onnx")
    failure = run_test("-o", "result", model="other.onnx", run=decrest.expect_failure)
    assert "its model_digest is" in failure["message"]

    # A barrier that changes its tensor: Q-DQ rounds it to 8 bits.
    np.save(tmp_path / "x.npy", networks.generate_samples(2))
    decrest.force_split(
        chain_model,
        "--barrier=qdq",
        "--inputs=x.npy",
        "--verify=none",
        "--at=block2",
        output="qdq.onnx",
    )
    failure = run_test("--tolerance", 1e-9, model="qdq.onnx", run=decrest.expect_failure)
    assert failure["status"] == "unverified"


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--min-charge", 3], "--min-charge is 3"),
        (["--npu-mode", "fast"], "expected one of burst"),
        (["--block", 1000], "--block is 1000"),
        (["--unit-option", "npu.vtcm_mb=4"], "expected cpu.KEY=VALUE"),
    ],
)
def test_rejects_invalid_options(decrest, options, expected_message):
    failure = decrest.expect_failure("ab-test", SMALL_MODEL, "--unit=cpu", *options, status=2)
    assert expected_message in failure["message"]


def test_interruption_keeps_the_blocks(decrest, run_test, tmp_path):
    process = run_test("--json", "-q", "-o", "result", run=decrest.start)
    path = tmp_path / "result"
    while process.poll() is None and not (path.exists() and "\n1," in path.read_text()):
        time.sleep(0.005)
    process.send_signal(signal.SIGINT)
    result = decrest.wait_for_exit(process).json
    assert result["error"]["status"] == "cancelled"
    assert len(result["blocks"]) >= 3
    assert decrest.run_json("ab-test", path)["blocks"] == result["blocks"]


def test_python_returns_the_commands_result(api, decrest, tmp_path):
    path = tmp_path / "result"
    options = {"unit": "cpu", "block_s": 0.01, "max_pair_count": 2, "sysfs": tmp_path}
    result = api.ab_test(SMALL_MODEL, output_path=path, report=tmp_path / "ab.html", **options)
    assert (result.overall.pair_count, len(result.blocks), result.barrier_count) == (2, 4, 1)
    assert json.loads(api.to_json(api.ab_test(path))) == decrest.run_json("ab-test", path)
    assert result.verdict in (tmp_path / "ab.html").read_text()


def test_calibrate_recovers_the_latency_and_the_pause(decrest, save_model, tmp_path):
    """The fake device is 1.3 times slower than the prior, and has a pause_factor of 2."""
    prior = fake_device.NOMINAL_CONSTANTS | {"graph_overhead_s": 0}
    rates = {key: value / 1.3 for key, value in prior.items() if key.endswith("_per_s")}
    fake_device.write_description(tmp_path / "prior.device", prior)
    fake_device.write_description(tmp_path / "true.device", prior | rates | {"pause_factor": 2})
    save_model(fake_device.build_network("st" * 2 + "c" * 6 + "st" * 2, 16))
    decrest.force_split(
        "model.onnx", "-k1", "--pause=0.2", "--verify=none", "--device=prior.device"
    )
    latencies_s = [
        decrest.run_json("scan", name, "--device=true.device")["schedules"][0]["latency_s"]
        for name in ("model.onnx", "out.onnx")
    ]
    decrest.run_json(
        "ab-test", "out.onnx", *QUICK_OPTIONS, "--pairs=1", "--sysfs=.", "-o", "result"
    )
    options = ["result", "--device=prior.device", "-o", "fitted.device"]
    assert "hardware is cpu" in decrest.expect_failure("calibrate", "out.onnx", *options)["message"]

    fake_device.replace_ab_test_blocks(tmp_path / "result", latencies_s)
    assert "another model" in decrest.expect_failure("calibrate", "model.onnx", *options)["message"]
    result = decrest.run_json("calibrate", "out.onnx", *options)
    constants = {constant["key"]: constant for constant in result["constants"]}
    assert {key: constants[key]["value"] for key in rates} == pytest.approx(rates, rel=0.005)
    assert constants["pause_factor"]["value"] == pytest.approx(2, rel=0.02)
    assert (constants["matrix_a"]["value"], constants["matrix_a"]["low"]) == (
        prior["matrix_a"],
        None,
    )
    scan = decrest.run_json("scan", "out.onnx", "--device=fitted.device")
    assert scan["schedules"][0]["latency_s"] == pytest.approx(latencies_s[1], rel=0.005)


@pytest.fixture
def run_over_adb(decrest, tmp_path_factory):
    """Runs the script. The device's program is a wrapper of the host's command."""
    directory = tmp_path_factory.mktemp("adb")
    write_files(
        directory,
        {
            "program": '#!/bin/sh\ntest -f "$LD_LIBRARY_PATH/libQnnHtp.so" && '
            f'test -f "$ADSP_LIBRARY_PATH/libplain.so" && exec {shlex.quote(str(PROGRAM))} "$@"',
            "libplain.so": "",
        },
    )
    (directory / "adb").symlink_to(ROOT / "tests/cli/fake_adb.sh")
    if shutil.which("unzip"):
        with zipfile.ZipFile(directory / "qnn.aar", "w") as archive:
            archive.writestr("jni/arm64-v8a/libQnnHtp.so", "")
    else:
        (directory / "libQnnHtp.so").touch()
    decrest.program = ROOT / "examples/adb_decrest.sh"
    decrest.env |= {
        "PATH": f"{directory}:{os.environ['PATH']}",
        "PROGRAM": str(directory / "program"),
        "LIBRARIES": str(directory),
        "DEVICE_DIRECTORY": str(directory / "the device"),
    }
    return decrest


def test_adb_script_pushes_inputs_and_pulls_outputs(run_over_adb, tmp_path):
    model = shutil.copy(SMALL_MODEL, tmp_path / "it's a model.onnx")
    np.save(tmp_path / "x.npy", networks.generate_samples(2, (1, 8, 8, 8)))
    options = ["--units=cpu", "--runs=2", "--inputs", "x=x.npy", "--save-outputs", "saved"]
    assert run_over_adb.run_json("run", model, *options)["served"] == 2
    assert len(np.load(tmp_path / "saved/y.npy")) == 2
    del run_over_adb.env["LIBRARIES"]
    suffixes = ["", ".bin", ".fused.onnx", ".fused.onnx.bin", "_data"]
    names = {"c_qnn.bin", *(f"c.onnx{suffix}" for suffix in suffixes)}
    write_files(tmp_path, dict.fromkeys([*names, "c2.onnx.bin"], ""))
    run_over_adb.run("run", "c.onnx")
    assert set(os.listdir(f"{run_over_adb.env['DEVICE_DIRECTORY']}/inputs/1")) == names
    assert run_over_adb.run("status", "--bogus").status == 2

    def run_pairs(count, **env):
        options = [*QUICK_OPTIONS, "--sysfs=.", f"--pairs={count}", "--report=ab.html", "--json"]
        options += ["-o=it's a model.onnx.abtest"] if count == 3 else []
        return run_over_adb.run("ab-test", model, *options, env=env)

    first_block = run_pairs(1).json["blocks"][0]
    assert (tmp_path / "ab.html").exists()
    unpulled = run_pairs(2, FAKE_ADB_FAILS_PULL="1")
    assert unpulled.status == 1
    blocks = run_pairs(3).json["blocks"]
    assert blocks[0]["p50_latency_s"] == first_block["p50_latency_s"]
    assert blocks[3]["p50_latency_s"] == unpulled.json["blocks"][3]["p50_latency_s"]
    assert "\n2,1," in (tmp_path / "it's a model.onnx.abtest").read_text()
