"""Several models under one current limit, checked against the timeline of their runs.

The battery is a fake sysfs tree, and the peak currents come from a device description. The summed
peak adds those of the running models; a level is that sum at the start of one run.
"""

import time
from pathlib import Path

import fake_device
import networks
import pytest
import timelines
from conftest import ROOT

CPU_PEAK_A = 1.0
DEVICE = {"onset_v": 3.0, "onset_v_per_a": 0.15, "battery_ohm": 0.1, "cpu_peak_a": CPU_PEAK_A}

# (percent, volts). The battery's limit allows three models at first, then two, and then one.
BATTERY_STATES = [(90, 4.1), (40, 3.62), (25, 3.37)]
STATE_DURATION_S = 3

REAL_MODEL_DIRECTORY = ROOT / "build/models/engine"
REAL_MODEL_RATES_HZ = {"mobilenetv2": 15, "efficientnet-b0": 4, "whisper-tiny-encoder": 1}


def write_battery(sysfs, percent, voltage_v):
    directory = sysfs / "class/power_supply/battery"
    directory.mkdir(parents=True, exist_ok=True)
    values = {
        "type": "Battery",
        "status": "Discharging",
        "capacity": percent,
        "voltage_now": round(1e6 * voltage_v),
        "current_now": 300_000,
    }
    for name, value in values.items():
        (sysfs / "new_value").write_text(f"{value}\n")
        (sysfs / "new_value").replace(directory / name)


def run_on_falling_battery(decrest, rates_hz):
    """Run each model path at its rate. Returns the JSON result and the expected request counts."""
    sysfs = decrest.directory / "sys"
    write_battery(sysfs, *BATTERY_STATES[0])
    fake_device.write_description(decrest.directory / "phone.device", DEVICE)
    request_counts = [rate * STATE_DURATION_S * len(BATTERY_STATES) for rate in rates_hz.values()]
    process = decrest.start(
        "run",
        *rates_hz,
        *(f"--rate={rate}" for rate in rates_hz.values()),
        *(f"--runs={count}" for count in request_counts),
        "--priority=1,0,0",
        "--units=cpu",
        "--sysfs=sys",
        "--device=phone.device",
        "--timeline=t.json",
        "--json",
    )
    assert b"Serving the requests\n" in iter(process.stderr.readline, b"")
    for state in BATTERY_STATES[1:]:
        time.sleep(STATE_DURATION_S)
        write_battery(sysfs, *state)
    result = decrest.wait_for_exit(process)
    assert result.status == 0, result.stderr
    return result.json, request_counts


def check_falling_battery(decrest, rates_hz):
    result, request_counts = run_on_falling_battery(decrest, rates_hz)
    spans = timelines.read_spans(decrest.directory / "t.json")
    for model, count in zip(result["models"], request_counts, strict=True):
        assert (model["served"], model["dropped"], model["failed"]) == (count, 0, 0)
        requests = {span.request for span in spans if span.model == model["name"]}
        assert requests == set(range(1, count + 1))

    levels = timelines.compute_levels(spans)
    assert [level for level in levels if level.peak_a > level.span.limit_a] == []

    # The limit was binding: the models overlapped at first, by more than it allows at the end.
    overlap_peaks_a = [level.peak_a for level in levels if level.term_count > 1]
    assert {span.peak_a for span in spans} == {CPU_PEAK_A}
    assert levels[0].span.limit_a > 3 * CPU_PEAK_A
    assert levels[-1].span.limit_a < 2 * CPU_PEAK_A <= max(overlap_peaks_a)

    current = result["current"]
    assert (current["over_limit_count"], current["solo_over_limit_count"]) == (0, 0)
    assert current["overlap_count"] == len(overlap_peaks_a)
    assert current["max_overlap_peak_a"] == pytest.approx(max(overlap_peaks_a))
    assert current["min_limit_a"] == pytest.approx(min(span.limit_a for span in spans))


def test_small_models_stay_within_a_falling_limit(decrest, save_model):
    rates_hz = {
        save_model(networks.build_chain((1, 64, side, side)), f"chain{side}.onnx"): rate
        for side, rate in [(32, 40), (96, 10), (128, 5)]
    }
    check_falling_battery(decrest, rates_hz)


def test_real_models_stay_within_a_falling_limit(decrest):
    rates_hz = {
        Path(REAL_MODEL_DIRECTORY, f"{name}.onnx"): rate
        for name, rate in REAL_MODEL_RATES_HZ.items()
    }
    if missing_paths := [str(path) for path in rates_hz if not path.exists()]:
        pytest.skip(f"`make bench-engine` writes {', '.join(missing_paths)}")
    check_falling_battery(decrest, rates_hz)


@pytest.mark.parametrize("is_engine_shared", [True, False])
def test_only_a_shared_engine_holds_the_limit(api, save_model, tmp_path, is_engine_shared):
    model = save_model(networks.build_chain((1, 64, 64, 64)))
    device = fake_device.write_description(tmp_path / "phone.device", {"cpu_peak_a": 2.5})
    with api.Engine() as first_engine, api.Engine() as second_engine:
        engines = [first_engine, first_engine if is_engine_shared else second_engine]
        result = api.run(
            [{"path": model, "engine": engine} for engine in engines],
            units=["cpu"],
            governor={"current_limit_a": 3, "device_path": device},
            request_count=100,
            skips_warmup=True,
            timeline_path=tmp_path / "t.json",
            report=tmp_path / "run.html",
        )
    levels = timelines.compute_levels(timelines.read_spans(tmp_path / "t.json"))
    over_limit_count = sum(level.peak_a > level.span.limit_a for level in levels)
    assert (result.served_count, result.current.min_limit_a) == (200, 3)
    assert result.current.over_limit_count == over_limit_count
    assert result.current.max_peak_a == result.current.history.peak_a.high.max()
    if is_engine_shared:
        assert (result.current.max_peak_a, over_limit_count) == (2.5, 0)
    else:
        assert result.current.max_overlap_peak_a == 5
        assert over_limit_count > 0
        assert f"exceeded the limit in {over_limit_count} of" in (tmp_path / "run.html").read_text()
