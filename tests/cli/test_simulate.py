"""`decrest simulate` on the built-in scenarios and on user-written scenario files.

A scenario describes a device and its workload. "runs" has one result per control policy: "decrest"
is the governor, and the others are simpler policies for comparison. The onset is the supply voltage
below which the device throttles, and barriers are nodes that pause the NPU to lower its peak
current. In a scenario, "stage_times_s" has the latency of each subgraph of the model, and "rest_w"
is the power of everything but the compute units. "shares" has each unit's fraction of busy time.
"""

import json

import pytest

MINIMAL_SCENARIO = {"format": 1, "duration_s": 60, "npu": {"stage_times_s": [0.01]}}


def write_scenario(decrest, content):
    path = decrest.directory / "my.json"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return path.name


def get_timeline_bin(run, time_s):
    """Return the timeline entry whose interval contains `time_s`."""
    return [entry for entry in run["timeline"] if entry["time_s"] <= time_s][-1]


def test_discharge_enters_each_mode_once(decrest):
    result = decrest.run_json("simulate", "discharge")
    changes = result["changes"]
    assert [change["mode"] for change in changes] == ["performance", "balanced", "saver"]
    assert [change["reason"][-3:] for change in changes] == ["80%", "60%", "20%"]
    performance, balanced, saver = (
        get_timeline_bin(result["runs"]["decrest"], time_s) for time_s in (100, 500, 800)
    )
    assert performance["power_w"] > balanced["power_w"] > saver["power_w"]
    assert performance["shares"]["gpu"] > 0
    assert saver["shares"]["npu"] == 1


@pytest.mark.parametrize(
    ("time_s", "period_ms", "power_w"), [(100, 16.2, 9), (500, 21.5, 6), (800, 28.5, 4)]
)
def test_fixed_rules_reproduce_published_period_and_power(decrest, time_s, period_ms, power_w):
    entry = get_timeline_bin(
        decrest.run_json("simulate", "discharge")["runs"]["fixed-rules"], time_s
    )
    assert 1000 / entry["throughput_per_s"] == pytest.approx(period_ms, rel=0.01)
    assert entry["power_w"] == pytest.approx(power_w, rel=0.01)


def test_governor_avoids_thermal_throttling_for_30_minutes(decrest):
    runs = decrest.run_json("simulate", "heat")["runs"]
    governor_run, npu_only_run = runs["decrest"], runs["npu-only"]
    assert governor_run["heat_throttled_s"] == 0
    assert governor_run["jitter"] < 0.03
    assert governor_run["throughput_per_s"] > npu_only_run["throughput_per_s"]

    assert get_timeline_bin(npu_only_run, 300)["hottest_c"] == pytest.approx(68, abs=1)
    first_throttled_s = next(
        entry["time_s"] for entry in npu_only_run["timeline"] if entry["throttled"]
    )
    assert first_throttled_s == pytest.approx(28 * 60, abs=60)
    assert npu_only_run["jitter"] == pytest.approx(0.15)


def test_latency_is_stable_down_to_published_onset(decrest):
    runs = decrest.run_json("simulate", "voltage-sweep")["runs"]
    assert runs["npu-only"]["onset_v"] == pytest.approx(3.45, abs=0.005)
    timeline = runs["decrest"]["timeline"]
    bins_above_onset = [entry for entry in timeline if (entry["voltage_v"] or 0) > 3.2785]
    assert bins_above_onset[-1]["voltage_v"] <= 3.28
    assert max(entry["latency_s"] for entry in bins_above_onset) < 0.02071
    assert not bins_above_onset[0]["barriers"]
    assert bins_above_onset[-1]["barriers"]
    assert runs["decrest"]["off_s"] == 400


def test_only_baselines_miss_frames_on_cold_battery(decrest):
    runs = decrest.run_json("simulate", "cold-battery")["runs"]
    assert runs["decrest"]["missed"] < 0.01
    assert runs["decrest"]["plan_changes"] <= 4
    for baseline in ("npu-only", "always-sustained", "fixed-rules"):
        assert runs[baseline]["missed"] > 0.5, baseline
    assert set(runs["decrest"]["origin"].values()) == {"simulated"}
    assert len(runs["decrest"]["timeline"]) <= 360


def test_power_limit_and_pinned_mode_are_applied(decrest):
    scenario = MINIMAL_SCENARIO | {"app": {"power_limit_w": 3, "mode": "Performance"}, "rest_w": 1}
    result = decrest.run_json("simulate", write_scenario(decrest, scenario))
    assert get_timeline_bin(result["runs"]["decrest"], 50)["power_w"] == pytest.approx(3, rel=0.05)
    assert "pinned" in result["changes"][0]["reason"]


def test_empty_battery_shuts_down_at_start_without_error(decrest):
    scenario = MINIMAL_SCENARIO | {"battery": {"percent": 0}}
    runs = decrest.run_json("simulate", write_scenario(decrest, scenario))["runs"]
    actual = {policy: (run["off_s"], run["latency_s"]) for policy, run in runs.items()}
    assert actual == dict.fromkeys(runs, (0, None))


def test_text_output_says_simulated_and_escapes_control_characters(decrest):
    content = json.dumps(MINIMAL_SCENARIO | {"name": "Custom\x1b[2J"}, indent=1)
    content = content.replace("\n", "\r\n")
    for encoding in ("utf-8-sig", "utf-16"):
        text = decrest.run_text("simulate", write_scenario(decrest, content.encode(encoding)))
        assert "Custom" in text
        assert "\x1b" not in text
        assert "simulated" in text


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"", "my.json:1"),
        (b'{"format": 1,\n "seed": 1, "seed": 2}', "my.json:2"),
        ([], '"format" is missing; expected a JSON object with "format": 1'),
        ({"format": 2, "new": 1}, "upgrade"),
        ({"format": 1}, '"npu.stage_times_s" is missing'),
    ],
)
def test_invalid_document_is_rejected(decrest, content, expected_message):
    error = decrest.expect_failure("simulate", write_scenario(decrest, content))
    assert expected_message in error["message"]


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"batery": {}}, 'unknown key "batery"'),
        ({"battery": {"ohms": 1}}, 'unknown key "battery.ohms"'),
        ({"battery": 50}, '"battery" is 50; expected an object'),
        ({"battery": {"percent": "50"}}, 'is "50"; expected a number from 0 to 100'),
        ({"duration_s": 1e9}, "expected an integer from 1 to 86400"),
        ({"rest_w": [[5, 1], [4, 1]]}, "sorted by time"),
        ({"gpu": {"stage_times_s": [1, 1]}}, '"gpu.stage_times_s" has length 2; expected 1'),
        ({"gpu": {"stage_times_s": [1] * 5}}, "is [1, 1, 1, 1, 1]; expected an array of 1 to 4"),
        ({"gpu": {"stage_times_s": [1] * 500}}, "...; expected an array of 1 to 4"),
        ({"app": {"mode": "turbo"}}, 'is "turbo"; expected "auto", "performance", "balanced"'),
    ],
)
def test_invalid_key_or_value_is_rejected(decrest, overrides, expected_message):
    error = decrest.expect_failure(
        "simulate", write_scenario(decrest, MINIMAL_SCENARIO | overrides)
    )
    assert expected_message in error["message"]


def test_unknown_scenario_error_lists_built_in_names(decrest):
    assert "cold-battery" in decrest.expect_failure("simulate", "cold")["message"]


def test_several_models_are_reported_against_the_shared_limit(decrest):
    result = decrest.run_json("simulate", "three-models")
    shared, independent = result["shared_engine"], result["independent_sessions"]
    assert [model["name"] for model in shared["models"]] == ["detector", "classifier", "speech"]
    assert [model["missed_fraction"] for model in shared["models"]] == [0, 0, 0]
    assert shared["max_peak_a"] <= shared["limit_at_max_peak_a"]
    assert all(entry["peak_a"] <= entry["limit_a"] for entry in shared["timeline"])
    assert independent["over_limit_s"] > shared["over_limit_s"] == 0
    assert result["runs"]["decrest"]["throughput_per_s"] == pytest.approx(30)
    assert "speech" in decrest.run_text("simulate", "three-models")
    assert "shared_engine" not in decrest.run_json("simulate", "voltage-sweep")


MODEL = {"npu": {"stage_times_s": [0.01]}}


@pytest.mark.parametrize(
    ("members", "expected_message"),
    [
        ({"models": []}, '"models" is []; expected an array of 1 to 8 objects'),
        ({"models": [MODEL] * 9}, "expected an array of 1 to 8 objects"),
        ({"models": [MODEL, 3]}, '"models[1]" is 3; expected an object'),
        ({"models": [MODEL | {"name": 1}]}, '"models[0].name" is 1; expected a string'),
        ({"models": [MODEL | {"rate": 1}]}, 'unknown key "models[0].rate"'),
        ({"models": [MODEL | {"in_flight": 9}]}, "expected an integer from 1 to 8"),
        ({"models": [MODEL, {}]}, "at least one unit"),
        ({"models": [{"gpu": MODEL["npu"]}]}, '"models[0].npu.stage_times_s" is missing'),
        ({"models": [MODEL | {"cpu": {"stage_times_s": [1, 1]}}]}, "has length 2; expected 1"),
        ({"models": [MODEL], "app": {"rate_hz": 1}}, '"app.rate_hz" describes a single model'),
    ],
)
def test_invalid_models_are_rejected(decrest, members, expected_message):
    error = decrest.expect_failure("simulate", write_scenario(decrest, {"format": 1} | members))
    assert expected_message in error["message"]
