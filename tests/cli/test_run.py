"""The run command: load generation, output files and errors.

A plan is a list of segments: subgraphs, each assigned to one compute unit. In the JSON, "stand_in"
means emulated in software, "trouble" is a unit's error message, and "held_back" counts the requests
that were submitted late.
"""

import json
import os
import re
import signal
import subprocess

import networks
import numpy as np
import oracle
import pytest
from conftest import PROGRAM

TWO_UNIT_OPTIONS = ["--units=cpu,aux=cpu", "--place=cpu,aux"]


def test_text_shows_plan_units_and_latency(decrest, chain_model):
    text = decrest.run_text("run", chain_model, "--units=cpu,npu", "--runs=5", "--deadline=0.0001")
    assert re.search(r"^  cpu .* /conv0/Conv +/y/Conv$", text, re.MULTILINE)
    assert re.search(r"^  npu .*QNNExecutionProvider +emulated", text, re.MULTILINE)
    assert re.search(r"latency p99 ms +[\d.]+  measured", text)
    assert re.search(r"missed deadline +5 ", text)
    assert "LIBNATIVE" not in text


def test_emulated_units_are_not_used_by_default(decrest, chain_model):
    result = decrest.run_json("run", chain_model)
    assert [unit["name"] for unit in result["units"]] == ["cpu", "gpu", "npu", "adreno"]
    assert [unit for unit in result["units"] if unit["stand_in"]] == []
    assert [unit for unit in result["units"] if not unit["present"] and not unit["trouble"]] == []
    assert result["served"] == 100
    assert result["throughput_per_s"] > 0
    assert 0 < result["latency_ms"]["p50"] <= result["latency_ms"]["p99"]


def test_throughput_does_not_exceed_rate(decrest, chain_model):
    result = decrest.run_json(
        "run", chain_model, "--units=cpu", "--rate=50", "--runs=20", "--in-flight=2"
    )
    assert result["throughput_per_s"] <= 50.001
    assert (result["served"], result["dropped"]) == (20, 0)


@pytest.mark.parametrize("in_flight", [1, 3])
def test_overload_delays_or_drops_requests(decrest, chain_model, in_flight):
    arguments = [
        "run",
        chain_model,
        "--units=cpu",
        "--rate=1e6",
        "--runs=300",
        f"--in-flight={in_flight}",
    ]
    blocking_run, dropping_run = (
        decrest.run_json(*arguments),
        decrest.run_json(*arguments, "--drop-stale"),
    )
    assert (blocking_run["served"], blocking_run["dropped"]) == (300, 0)
    assert blocking_run["held_back"] > 200
    assert dropping_run["served"] + dropping_run["dropped"] == 300
    assert dropping_run["dropped"] > 0
    assert dropping_run["units"][0]["runs"] == dropping_run["served"]


def test_timeline_has_a_thread_for_each_unit(decrest, save_model, tmp_path):
    model = save_model(networks.build_renamed_chain(lambda name: name + '"\n\\é'))
    result = decrest.run_json(
        "run", model, *TWO_UNIT_OPTIONS, "--runs=6", "--in-flight=3", "--timeline=t.json"
    )
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    threads = {event["tid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    plan = [
        (segment["unit"], segment["first_node"], segment["last_node"]) for segment in result["plan"]
    ]
    assert len(plan) > 2
    assert plan[0][1] == '/conv0/Conv"\n\\é'
    for request in range(1, 7):
        spans = [
            event for event in events if event["ph"] == "X" and event["args"]["request"] == request
        ]
        executed_segments = [
            (threads[event["tid"]], event["args"]["first_node"], event["args"]["last_node"])
            for event in spans
        ]
        assert executed_segments == plan
        times = [
            time for event in spans for time in (event["ts"], event["ts"] + event["dur"] - 0.002)
        ]
        assert times == sorted(times)
        assert times[0] >= 0


@pytest.mark.parametrize("rename", [str, lambda name: ""], ids=["named", "unnamed"])
def test_trace_reads_the_timeline(decrest, save_model, tmp_path, rename):
    model = save_model(networks.build_renamed_chain(rename))
    result = decrest.run_json(
        "run", model, *TWO_UNIT_OPTIONS, "--runs=12", "--rate=20", "--timeline=t.json"
    )
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    times = np.arange(0, max(event.get("ts", 0) for event in events) + 5e4, 10.0)
    current = np.full(len(times), 0.1)
    for event in (event for event in events if event["ph"] == "X"):
        current[(times >= event["ts"]) & (times < event["ts"] + event["dur"])] = event["tid"]
    rows = np.column_stack([times / 1e6, current])
    np.savetxt(tmp_path / "c.csv", rows, "%.6f", ",", header="time_s,current_a", comments="")
    layers = decrest.run_json("trace", "c.csv", "--layers=t.json")["layers"]
    assert len(layers) == len(result["plan"])
    assert [segment for segment in result["plan"] if not segment["first_node"]] == []


def test_memory_does_not_grow_with_request_count(decrest, save_model):
    builder = networks.Builder()
    model = save_model(builder.build_model(builder.add_node("Relu", ["x"], "y"), (1, 256)))

    def measure_peak_rss_mb(request_count):
        options = [
            f"--runs={request_count}",
            "--timeline=t.json",
            "--save-outputs=out",
            "--units=cpu",
        ]
        no_quarantine = {"ASAN_OPTIONS": "quarantine_size_mb=0"}
        with decrest.start("run", model, *options, env=no_quarantine) as process:
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return usage.ru_maxrss / 1e3

    assert measure_peak_rss_mb(60000) - measure_peak_rss_mb(1000) < 4


def test_output_file_names_are_sanitized(decrest, save_model, tmp_path):
    builder = networks.Builder()
    model = builder.build_model(
        builder.add_node("Relu", [builder.add_node("Neg", ["x"], "../a")], "_._a"), (2, 3)
    )
    model.graph.output.append(builder.make_value_info("../a", (2, 3)))
    x = np.linspace(-1, 1, 6).reshape(2, 3)
    np.save(tmp_path / "x.npy", x)
    decrest.run_json(
        "run", save_model(model), "--units=cpu", "--inputs=x=x.npy", "--save-outputs=new/out"
    )
    saved_arrays = {path.name: np.load(path) for path in (tmp_path / "new/out").iterdir()}
    assert sorted(saved_arrays) == ["___a.npy", "___a_.npy"]
    np.testing.assert_array_equal(saved_arrays["___a_.npy"], -x.astype(np.float32), strict=True)


def test_outputs_never_replace_an_input(decrest, chain_model, tmp_path):
    for name in ("y.npy", "samples.json"):
        with open(tmp_path / name, "wb") as file:
            np.save(file, networks.generate_samples(2))
    for options in (
        ["--inputs=y.npy", "--save-outputs=."],
        ["--inputs=x=samples.json", "--timeline=./samples.json"],
    ):
        assert (
            "would replace"
            in decrest.expect_failure("run", chain_model, *options, status=2)["message"]
        )


@pytest.mark.parametrize("option", ["--save-outputs=.", "--timeline=t.json"])
def test_full_disk_leaves_no_partial_file(decrest, chain_model, option):
    error = decrest.expect_failure("run", chain_model, "--units=cpu", option, max_file_bytes=4096)
    assert error["status"] == "io"


@pytest.mark.parametrize("load_options", [["--runs=99999999"], ["--rate=0.01", "--in-flight=2"]])
def test_sigint_cancels_without_leaving_files(decrest, chain_model, load_options):
    files_before = decrest.snapshot_files()
    process = decrest.start(
        "run", chain_model, "--units=npu", "--no-cache", "--timeline=t.json", *load_options
    )
    assert b"Serving the requests\n" in iter(process.stderr.readline, b"")
    process.send_signal(signal.SIGINT)
    result = decrest.wait_for_exit(process)
    assert result.status == 1
    assert decrest.snapshot_files() == files_before


@pytest.mark.parametrize(
    ("options", "status", "expected_message"),
    [
        (["--units=cpu,tpu"], 2, "unknown unit"),
        (["--units=adreno"], 1, "no adreno hardware was found"),
        (["--units=custom=nowhere.so"], 1, "nowhere.so"),
        (["--units=custom=model.onnx"], 1, "install a plugin"),
        (["--place=npu"], 2, "add it to --units"),
        (["--dim=n=4"], 2, "no dynamic dimension"),
        (["--inputs=small.npy"], 1, "takes float32[1,64,16,16]"),
        (["--inputs=model.onnx"], 1, "not a .npy file"),
        (["--drop-stale"], 2, "--drop-stale requires --rate"),
        (["--drop-stale", "--rate=1", "--save-outputs=out"], 2, "gaps"),
        (["--save-outputs=small.npy"], 2, "name a directory"),
        (["--timeline=t.txt"], 2, "ends in .json"),
        (["--max-memory=0.01"], 2, "size of the weights"),
        (["--in-flight=1000"], 2, "expected 0 to 256"),
        (["--runs=4000000000"], 2, "--runs is 4000000000; expected at most"),
    ],
)
def test_invalid_options_are_reported(
    decrest, chain_model, tmp_path, options, status, expected_message
):
    np.save(tmp_path / "small.npy", np.zeros((1, 64, 8, 8), np.float32))
    assert (
        expected_message
        in decrest.expect_failure("run", chain_model, *options, status=status)["message"]
    )


def test_model_load_errors_are_reported(decrest, save_model, chain_model):
    assert "absent.onnx" in decrest.expect_failure("run", "absent.onnx")["message"]
    chain_model.write_bytes(chain_model.read_bytes()[:5000])
    assert decrest.expect_failure("run", chain_model)["status"] == "bad_input"
    builder = networks.Builder()
    unsupported_model = save_model(builder.build_model(builder.add_node("Frobnicate", ["x"], "y")))
    assert "Frobnicate" in decrest.expect_failure("run", unsupported_model)["message"]


def test_missing_plugin_is_reported(decrest, chain_model):
    env = {"DECREST_WEBGPU_PLUGIN": "nowhere.so"}
    assert (
        "WebGPU plugin"
        in decrest.expect_failure("run", chain_model, "--units=gpu", env=env)["message"]
    )
    assert "WebGPU plugin" in decrest.run_json("run", chain_model, env=env)["units"][1]["trouble"]


def test_doctor_lists_the_units(decrest):
    parts = {part["name"]: part for part in decrest.run_json("doctor")["parts"]}
    assert parts["onnxruntime-ep-webgpu"]["works"]
    assert parts["onnxruntime-ep-webgpu"]["optional"]
    assert re.match(r"cpu: CPUExecutionProvider; gpu: .*; npu: ", parts["units"]["detail"])


def test_the_example_program_runs(decrest, chain_model):
    def run_example(path):
        command = [PROGRAM.with_name("embed"), path]
        return subprocess.run(command, env=decrest.env, capture_output=True, text=True)

    process = run_example(chain_model)
    (expected,) = oracle.create_cpu_session(chain_model).run(
        None, {"x": np.zeros(networks.SHAPE, np.float32)}
    )
    values = [float(value) for value in re.findall(r"y\[0\] = (\S+), on the ", process.stdout)]
    assert process.returncode == 0
    assert values == pytest.approx([expected.flat[0]] * 3, abs=1e-4)
    assert run_example("absent.onnx").returncode == 1
