"""Each subcommand from Python gives the same JSON and files as the command."""

import copy
import gc
import json
import os
import re
import signal
from pathlib import Path

import captures
import fake_device
import pytest
from conftest import PROGRAM
from sweep_fixture import (
    MAX_SUPPLY_V,
    MIN_SUPPLY_V,
    THIRD_STEP_COMMAND,
    build_sweep_arguments,
    call_on_command,
    read_states,
)


def mask_option_names(text):
    """Messages say "options.force" in Python where the command says "--force"."""
    return re.sub(r"options\.\w+|--[a-z][a-z-]*|-k\b", "OPTION", text)


def read_report(path):
    """Return the page's title, verdict and embedded JSON."""
    fields = re.findall(r'(?:<h1>|id="verdict">|id="result">)(.*?)</', Path(path).read_text(), re.S)
    assert len(fields) == 3
    return [mask_option_names(field) for field in fields]


@pytest.fixture(autouse=True)
def input_files(monkeypatch, tmp_path, chain_model):
    """Writes the inputs into the working directory of both the command and the Python calls."""
    monkeypatch.chdir(tmp_path)
    network = captures.Network.generate_random(0, layer_count=8)
    for seed, name in enumerate(["before.csv", "after.csv"]):
        capture = captures.Capture(network, seed, run_count=6, rate_hz=1e4)
        capture.save_samples(tmp_path / name, voltage=True)
    capture.save_layers(tmp_path / "layers.csv")
    (tmp_path / "onsets.csv").write_text("peak_a,onset_v\n3.12,3.45\n1.94,3.28\n2.5,3.37\n")


# Each is (the command's arguments, the function's arguments, its keywords).
REPORTING_CALLS = {
    "scan": (["model.onnx", "--places", "--top=1000"], ["model.onnx"], {}),
    "split": (
        ["model.onnx", "-o", "out.onnx", "--force", "-k2"],
        ["model.onnx", "out.onnx"],
        {"force": True, "max_barriers": 2},
    ),
    "trace": (["after.csv", "--layers=layers.csv"], ["after.csv"], {"layers_path": "layers.csv"}),
    "compare": (["before.csv", "after.csv"], [["before.csv", "after.csv"]], {}),
    "simulate": (["voltage-sweep"], ["voltage-sweep"], {}),
    "fit": (
        ["onsets.csv", "-o", "fitted.device"],
        [["onsets.csv"]],
        {"output_path": "fitted.device"},
    ),
}


@pytest.mark.parametrize("name", REPORTING_CALLS)
def test_json_and_report_match_command(api, decrest, name):
    command_arguments, arguments, options = REPORTING_CALLS[name]
    decrest.run_text(name, *command_arguments)  # so that both count the same cache hits
    expected = decrest.run_text(name, *command_arguments, "--json", "--report=expected.html")
    result = getattr(api, name)(*arguments, report="actual.html", **options)
    assert mask_option_names(api.to_json(result)) == mask_option_names(expected)
    assert read_report("actual.html") == read_report("expected.html")


@pytest.mark.parametrize(("name", "path"), [("scan", "model.onnx"), ("trace", "after.csv")])
def test_waveform_matches_command(api, decrest, name, path):
    decrest.run_text(name, path, "--waveform=expected.csv")
    getattr(api, name)(path, waveform="actual.csv")
    assert Path("actual.csv").read_text() == Path("expected.csv").read_text()


def test_outputs_cannot_replace_inputs(api):
    Path("input.html").write_text("original")
    original_capture = Path("after.csv").read_bytes()
    for call in [
        lambda: api.scan("input.html", report="./input.html"),
        lambda: api.compare(["before.csv", Path("input.html")], report="input.html"),
        lambda: api.split("model.onnx", "new.html", report="new.html"),
        lambda: api.split(
            "model.onnx", "o", trace={"layers_path": "input.html"}, report="input.html"
        ),
        lambda: api.run("model.onnx", inputs=["x=input.html"], report="input.html"),
        lambda: api.trace("after.csv", waveform="after.csv"),
    ]:
        with pytest.raises(api.Error, match="would replace"):
            call()
    assert Path("input.html").read_text() == "original"
    assert Path("after.csv").read_bytes() == original_capture


def test_run_measures_and_reports(api, decrest):
    result = api.run("model.onnx", units=["cpu"], request_count=7, report="run.html")
    expected = decrest.run_json("run", "model.onnx", "--units=cpu", "--runs=7")
    assert list(json.loads(api.to_json(result))) == list(expected)
    assert result.served_count == 7
    assert sum(group.span_count for group in result.history.requests.groups) == 7
    assert json.loads(read_report("run.html")[2])["served"] == 7


@pytest.mark.parametrize("skips_warmup", [False, True])
def test_warm_up_applies_the_load(api, skips_warmup):
    """`runtime.served` includes the warm-up, and the units' `runs` exclude it."""
    options = {"units": ["cpu"], "in_flight": 4, "request_count": 5, "no_cache": True}
    result = api.run("model.onnx", skips_warmup=skips_warmup, **options)
    warm_up_count = result.runtime.served - result.served_count
    assert result.served_count == result.runtime.units[0].runs == 5
    assert warm_up_count == 0 if skips_warmup else warm_up_count > 4


def test_run_takes_several_models(api, decrest):
    models = ["model.onnx", {"path": "model.onnx", "request_count": 9, "priority": 2}]
    result = api.run(models, units=["cpu"], request_count=7, skips_warmup=True, report="run.html")
    expected = decrest.run_json(
        "run", "model.onnx", "model.onnx", "--units=cpu", "--runs=7", "--cold"
    )
    assert list(json.loads(api.to_json(result))) == list(expected)
    assert [(model.name, model.served_count, model.priority) for model in result.models] == [
        ("model-1", 7, 0),
        ("model-2", 9, 2),
    ]
    assert json.loads(read_report("run.html")[2])["served"] == result.served_count == 16
    with pytest.raises(TypeError, match="unknown option 'timeline_path'"):
        api.run([{"path": "model.onnx", "timeline_path": "t.json"}])
    with pytest.raises(api.Error, match="no models"):
        api.run([])


def test_status_matches_command(api, decrest, tmp_path):
    battery = tmp_path / "sys/class/power_supply/BAT0"
    battery.mkdir(parents=True)
    for name, value in {"type": "Battery", "capacity": 15, "status": "Discharging"}.items():
        (battery / name).write_text(f"{value}\n")
    result = api.status(sysfs="sys")
    assert (result.conditions.battery.percent, result.advice.mode) == (15, api.Mode.SAVER)
    assert len(result.conditions.units) == len(api.UnitKind)
    assert api.to_json(result) == decrest.run_text("status", "--sysfs=sys", "--json")


def test_doctor_matches_command(api, decrest):
    expected = decrest.run_text("doctor", "--json")
    assert mask_option_names(api.to_json(api.doctor())) == mask_option_names(expected)


def test_calibrate_matches_command(api, decrest, save_model, tmp_path):
    constants, recordings = fake_device.TRUE_CONSTANTS, []
    for name, layers in {"a": "stccccst", "b": "ctstsc"}.items():
        model = save_model(fake_device.build_network(layers), f"{name}.onnx")
        waveform = fake_device.estimate_waveform(PROGRAM, model, constants, decrest.env)
        recordings.append((model, fake_device.record_capture(waveform, tmp_path / f"{name}.csv")))
    device = fake_device.write_description(tmp_path / "lab.device", constants)
    fixed_keys = sorted(constants.keys() - {"matrix_a"})
    options = ["--device", device, "--keep", ",".join(fixed_keys), "-o", "fitted.device"]
    expected = decrest.run_json("calibrate", *recordings[0], *recordings[1], *options)
    expected_description = Path("fitted.device").rename("expected.device").read_text()
    result = api.calibrate(recordings, "fitted.device", device_path=device, kept=fixed_keys)
    assert json.loads(api.to_json(result))["constants"] == expected["constants"]
    assert Path("fitted.device").read_text() == expected_description


def build_sweep_options(supply):
    """Return the keywords that correspond to the defaults of build_sweep_arguments."""
    variant = {"name": "fused", "peak_a": 3.12, "energy_j": 0.0886}
    return {
        "variants": [variant | {"command": supply.build_dut_command(3.12)}],
        "address": supply.address, "channel": 2, "from_v": MAX_SUPPLY_V, "to_v": MIN_SUPPLY_V,
        "limit_a": 3.2, "is_cell_removed": True, "output_path": "sweep.csv", "repeats": 1,
        "cool_s": 0, "pace_s": 0,
    }  # fmt: skip


def test_sweep_matches_command(api, decrest, supply):
    options = build_sweep_options(supply)
    expected = decrest.run_json(*build_sweep_arguments(supply, dry_run=True))
    assert json.loads(api.to_json(api.sweep(is_dry_run=True, **options))) == expected

    result = api.sweep(**options | {"to_v": 3.48, "runs": 2})
    assert result.steps == len(read_states(decrest)) == 3
    assert supply.settings["VOLT"] == MAX_SUPPLY_V


def test_sweep_restores_voltage_on_sigterm(api, supply):
    call_on_command(supply, THIRD_STEP_COMMAND, lambda: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(SystemExit) as exception_info:
        api.sweep(**build_sweep_options(supply))
    assert exception_info.value.code == 128 + signal.SIGTERM
    assert min(supply.get_commanded_voltages()) < supply.settings["VOLT"] == MAX_SUPPLY_V
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_to_json_rejects_a_copy_and_releases_the_c_result(api):
    result = api.fit(["onsets.csv"])
    with pytest.raises(ValueError, match="not a copy"):
        api.to_json(copy.copy(result))
    key = id(result)
    assert key in api._results._native_results
    del result
    gc.collect()
    assert key not in api._results._native_results
