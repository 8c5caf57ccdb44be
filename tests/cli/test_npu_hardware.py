"""`decrest run` on the code path for a real Qualcomm NPU; see tests/hardware/interposer.h.

Each NPU session holds a vote for a performance mode, and the NPU runs at the highest live vote. A
split model has barriers (nodes that pause the NPU), and a session with and one without them.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import onnx
import onnxruntime
import pytest
from conftest import PROGRAM, ROOT, TIMEOUT_S

needs_gpu = pytest.mark.skipif(
    "VK_DRIVER_FILES" not in os.environ, reason="`make test` provides a software Vulkan driver"
)

LOWEST_VOTE = "low_power_saver"
ORT_VARIABLES = ("ORT_DISABLE_TELEMETRY", "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER")


@pytest.fixture
def interposer_log(decrest, tmp_path):
    """Makes the command load the interposer. Returns the path of its log."""
    log_path = tmp_path / "interposer.log"
    real_library = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*"))
    decrest.env |= {
        "DECREST_ORT_LIB": str(PROGRAM.with_name("interposer") / "libinterposer.so"),
        "INTERPOSER_ORT_LIB": str(real_library),
        "INTERPOSER_LOG": str(log_path),
    }
    return log_path


@pytest.fixture
def without_ort_variables(decrest):
    for name in ORT_VARIABLES:
        decrest.env.pop(name, None)
    # ONNX Runtime sends no telemetry with this variable either, so a failing test sends none.
    decrest.env["ORT_RUNNING_UNIT_TESTS"] = "1"


@pytest.fixture
def set_battery(tmp_path):
    """Returns a function that writes a discharging battery into the directory "sys"."""
    directory = tmp_path / "sys/class/power_supply/battery"
    directory.mkdir(parents=True)

    def write_attributes(percent, voltage_v=4.2):
        values = {"type": "Battery", "status": "Discharging", "capacity": percent}
        for name, value in (values | {"voltage_now": round(voltage_v * 1e6)}).items():
            (tmp_path / "attribute").write_text(f"{value}\n")
            (tmp_path / "attribute").replace(directory / name)

    return write_attributes


def read_events(log_path):
    """Return the words of each complete line."""
    text = log_path.read_text() if log_path.exists() else ""
    return [line.split() for line in text.split("\n")[:-1]]


def get_live_votes(events):
    """Return the last vote of each session that has not been released."""
    votes = {}
    for event, session, *details in events:
        if event == "vote":
            votes[session] = details[0]
        elif event == "release":
            votes.pop(session, None)
    return votes


def list_run_sessions(events):
    return [session for event, session, *_ in events if event == "run"]


def list_run_votes(events):
    """Return the set of live votes at each run."""
    return [
        set(get_live_votes(events[:index]).values())
        for index, event in enumerate(events)
        if event[0] == "run"
    ]


@contextmanager
def run_in_background(decrest, log_path, *arguments):
    """Yields a function that waits until a predicate holds for the logged events."""
    process = decrest.start("run", *arguments, "--units=npu", "--sysfs=sys", "--runs=100000")

    def wait_until(predicate):
        deadline_s = time.monotonic() + TIMEOUT_S / 5
        while not predicate(events := read_events(log_path)):
            assert process.poll() is None, process.communicate()
            assert time.monotonic() < deadline_s, (get_live_votes(events), events[-10:])
            time.sleep(0.05)

    try:
        yield wait_until
    finally:
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=TIMEOUT_S)


def find_unit(result, name):
    return next(unit for unit in result["units"] if unit["name"] == name)


@needs_gpu
@pytest.mark.usefixtures("without_ort_variables")
def test_command_disables_telemetry_and_allows_software_gpu(decrest, chain_model, interposer_log):
    result = decrest.run_json("run", chain_model, "--units=gpu", "--runs=2", "--no-cache")
    assert find_unit(result, "gpu")["runs"] == 2
    assert set(interposer_log.read_text().splitlines()) == {"environment 0 ORT_DISABLE_TELEMETRY=1"}


@needs_gpu
@pytest.mark.usefixtures("api", "without_ort_variables")
def test_package_disables_telemetry_and_allows_software_gpu(decrest, chain_model, interposer_log):
    script = "import sys, decrest; decrest.Runtime(sys.argv[1], units=['gpu']).close()"
    environment = decrest.env | {"PYTHONPATH": str(PROGRAM.with_name("python"))}
    subprocess.run([sys.executable, "-c", script, chain_model], env=environment, check=True)
    assert set(interposer_log.read_text().splitlines()) == {"environment 0 ORT_DISABLE_TELEMETRY=1"}


@pytest.mark.usefixtures("without_ort_variables")
def test_embedding_program_disables_telemetry(decrest, chain_model, interposer_log):
    subprocess.run([PROGRAM.with_name("embed"), chain_model], env=decrest.env, check=True)
    assert set(interposer_log.read_text().splitlines()) == {"environment 0 ORT_DISABLE_TELEMETRY=1"}


def test_misspelt_unit_option_is_usage_error(decrest, chain_model):
    result = decrest.run("run", chain_model, "--unit-option=npu.vtcm_md=4")
    assert result.status == 2
    assert '--unit-option is "npu.vtcm_md=4"' in result.stderr
    assert 'the nearest valid key is "vtcm_mb"' in result.stderr


@pytest.mark.usefixtures("interposer_log")
def test_npu_serves_without_cdsprpc_and_reports_cause(decrest, chain_model):
    result = decrest.run_json("run", chain_model, "--place=npu", "--runs=5", "--no-cache")
    npu = find_unit(result, "npu")
    assert (npu["runs"], npu["failures"]) == (5, 0)
    assert "Unable to load RPCMEM" in npu["trouble"]


@pytest.mark.parametrize("cache_option", ["--cache=cache", "--no-cache"])
def test_npu_serves_when_shared_buffers_cannot_be_registered(
    decrest, chain_model, interposer_log, cache_option
):
    decrest.env["LD_LIBRARY_PATH"] = str(PROGRAM.with_name("fake-cdsprpc"))
    for _ in ("first start", "second start"):
        result = decrest.run_json("run", chain_model, "--units=npu", "--runs=5", cache_option)
        npu = find_unit(result, "npu")
        assert (npu["runs"], npu["failures"]) == (5, 0)
        assert result["copied_bytes"] > 0
    assert "enable_htp_shared_memory_allocator=1" in interposer_log.read_text()


def test_split_model_runs_with_its_recorded_options(decrest, chain_model, request):
    options = ["--qnn-option=vtcm_mb=4", "--qnn-option=htp_graph_finalization_optimization_mode=3"]
    decrest.force_split(chain_model, "--at=block1", "--pause=0.02", "--verify=none", *options)
    log_path = request.getfixturevalue("interposer_log")
    decrest.run_json("run", "out.onnx", "--units=npu", "--runs=2", "--unit-option=npu.vtcm_mb=2")
    creations = [event for event in read_events(log_path) if event[0] == "create"]
    assert creations
    for event in creations:
        assert {"vtcm_mb=2", "htp_graph_finalization_optimization_mode=3"} <= set(event)
        assert "vtcm_mb=4" not in event


@pytest.mark.parametrize(
    ("mode", "expected_vote"),
    [("performance", "burst"), ("balanced", "high_performance"), ("saver", "power_saver")],
)
def test_each_mode_votes_for_its_own_clock(
    decrest, chain_model, interposer_log, set_battery, mode, expected_vote
):
    set_battery(90)
    arguments = ["--units=npu", "--sysfs=sys", "--runs=10", "--no-cache", f"--mode={mode}"]
    decrest.run_json("run", chain_model, *arguments)
    run_votes = list_run_votes(read_events(interposer_log))
    assert len(run_votes) >= 10
    for votes in run_votes:
        assert votes - {LOWEST_VOTE} == {expected_vote}


def test_no_session_keeps_higher_vote_after_change_to_saver(
    decrest, chain_model, output_path, set_battery, request
):
    decrest.force_split(chain_model, "--at=block1", "--pause=0.02", "--verify=none")
    # With measured peaks, the runtime keeps the variant that it is not using loaded.
    model = onnx.load(output_path)
    values = {"decrest.fused.peak_a": "3.12", "decrest.fused.origin": "measured"}
    values |= {"decrest.split.peak_a": "1.94", "decrest.split.origin": "measured"}
    for entry in model.metadata_props:
        entry.value = values.get(entry.key, entry.value)
    onnx.save(model, output_path)

    set_battery(90)
    log_path = request.getfixturevalue("interposer_log")
    arguments = [output_path, "--rate=10", "--device", ROOT / "devices/xperia-1-vi.device"]
    with run_in_background(decrest, log_path, *arguments) as wait_until:
        wait_until(lambda events: len(set(list_run_sessions(events))) >= 2)
        # Profiling has paused, so the standby session will not vote for a run of its own.
        wait_until(lambda events: len(set(list_run_sessions(events)[-10:])) == 1)
        wait_until(lambda events: "burst" in get_live_votes(events).values())
        set_battery(15, voltage_v=3.7)
        wait_until(lambda events: list_run_votes(events)[-1] - {LOWEST_VOTE} == {"power_saver"})
        assert len(get_live_votes(read_events(log_path))) >= 2


def test_context_pair_switches_variants_by_battery(decrest, chain_model, set_battery, request):
    options = ["--at=block1", "--pause=0.02", "--verify=none", "--emit-context=context.onnx"]
    decrest.force_split(chain_model, *options)
    set_battery(90)
    log_path = request.getfixturevalue("interposer_log")
    decrest.env["LD_LIBRARY_PATH"] = str(PROGRAM.with_name("fake-cdsprpc"))
    split_session, fused_session = "0", "1"
    with run_in_background(decrest, log_path, "context.onnx", "--no-cache") as wait_until:
        wait_until(lambda events: list_run_sessions(events)[-15:] == [fused_session] * 15)
        set_battery(10, voltage_v=3.3)
        wait_until(lambda events: list_run_sessions(events)[-15:] == [split_session] * 15)
    assert "failed" not in log_path.read_text()


def test_idle_runtime_votes_for_lowest_mode(decrest, chain_model, interposer_log, set_battery):
    set_battery(90)
    with run_in_background(decrest, interposer_log, chain_model, "--rate=0.01") as wait_until:
        wait_until(lambda events: any("burst" in votes for votes in list_run_votes(events)))
        wait_until(lambda events: set(get_live_votes(events).values()) == {LOWEST_VOTE})
