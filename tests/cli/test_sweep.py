"""decrest sweep, with a fake supply and a fake device under test (DUT). All values are simulated.

A sweep lowers the supply voltage to find the onset, below which the DUT throttles. A step runs one
model variant ("NAME,PEAK_A,ENERGY_MJ[,COMMAND]") at one voltage, and a pass ("descent") is a
variant's steps by descending voltage. A step's state is "steady" (unthrottled), "throttled",
"software" (throttled by the OS), "void" (current-limited) or "shutdown". The onset rises linearly
with the variant's peak current. A DUT command with DECREST_RUNS=0 runs no inference, and only
reports the DUT's state. The fake DUT is powered off while the file "off" exists.
"""

import os
import time

import pytest
from conftest import ROOT
from sweep_fixture import (
    MAX_SUPPLY_V,
    MIN_SUPPLY_V,
    THIRD_STEP_COMMAND,
    build_sweep_arguments,
    call_on_command,
    expect_abort,
    expect_rejection,
    read_rows,
    read_states,
    run_sweep,
)


def test_sweep_and_fit_recover_simulated_slope(decrest, supply):
    onset_slope_v_per_a, max_v = 0.19, 3.61
    supply.range_v = MIN_SUPPLY_V, max_v
    variants = [
        f"v{peak_a},{peak_a},50,{supply.build_dut_command(peak_a, onset_slope_v_per_a)}"
        for peak_a in (2.0, 2.4, 2.8, 3.1)
    ]
    sweep_result = run_sweep(decrest, supply, *variants, repeats=None, **{"from": max_v})
    fit = decrest.run_json("fit", "sweep.csv", "-o", "phone.device")
    assert abs(fit["slope_v_per_a"] - onset_slope_v_per_a) <= fit["ci95"]["slope_v_per_a"] < 0.025
    assert fit["origin"]["slope_v_per_a"] == "simulated"
    assert [(v["onsets"], v["descents"]) for v in fit["variants"]] == [(5, 5)] * 4
    assert sorted(map(str, sweep_result["points"])) == sorted(map(str, fit["points"]))
    intercept_v = 2.99136  # of the simulated SoC
    for point in fit["points"]:
        assert point["onset_v"] == pytest.approx(
            intercept_v + onset_slope_v_per_a * point["peak_a"], abs=0.025
        )
    assert "simulated sweeps" in (decrest.directory / "phone.device").read_text()
    assert supply.settings == {"VOLT": max_v, "CURR": 3.2, "OVP:VAL": pytest.approx(max_v + 0.6)}


@pytest.mark.parametrize("supply", ["tcp", "pty"], indirect=True)
def test_sweep_lowers_voltage_until_three_steps_throttle(decrest, supply):
    assert "simulated" in decrest.run_text(*build_sweep_arguments(supply))
    rows = read_rows(decrest)
    assert [float(row["set_v"]) for row in rows] == [
        round(MAX_SUPPLY_V - 0.01 * i, 2) for i in range(len(rows))
    ]
    assert read_states(decrest) == ["steady"] * (len(rows) - 3) + ["throttled"] * 3
    first_row, last_row = rows[0], rows[-1]
    assert float(first_row["latency_s"]) == pytest.approx(0.0202, rel=0.005)
    assert (first_row["throttled_share"], first_row["temperature_c"], first_row["npu_hz"]) == (
        "0",
        "25",
        "1e+09",
    )
    # The simulated SoC runs a throttled inference 72% longer.
    throttled_fraction = float(last_row["throttled_share"])
    assert float(last_row["latency_s"]) == pytest.approx(
        0.0202 * (1 + 0.72 * throttled_fraction), rel=0.005
    )
    assert float(last_row["npu_hz"]) < 1e9
    for line, next_line in zip(supply.received_lines, supply.received_lines[1:], strict=False):
        assert "?" in line or next_line.startswith(line.split()[0] + "?"), (
            f"expected a read-back query after {line!r}, got {next_line!r}"
        )
    assert supply.settings["VOLT"] == MAX_SUPPLY_V
    assert supply.switches[":OVP"] == "ON"


def test_dut_command_receives_environment_variables(decrest, supply):
    log_path = supply.directory / "log"
    print_command = "echo $DECREST_VARIANT $DECREST_RUNS $DECREST_PERIOD_US $DECREST_SUPPLY_MV"
    log_command = f"{print_command} $DECREST_REPEAT >>{log_path}"
    command = f"{log_command}; echo unrelated output; {supply.build_dut_command(2)}"
    arguments = build_sweep_arguments(
        supply, "a,2,80", "b,2,120", command=command, power=2, to=3.49
    )
    decrest.run_json(*arguments, env={"DECREST_RUNS": "7"})
    # Omits the state queries, which have DECREST_RUNS=0.
    assert [line for line in log_path.read_text().splitlines() if " 0 " not in line] == [
        "a 100 40000 3500 1",
        "a 100 40000 3490 1",
        "b 100 60000 3500 1",
        "b 100 60000 3490 1",
    ]


def test_waits_for_dut_to_cool(decrest, supply):
    marker_path = supply.directory / "cool"
    temperature_command = f"[ -e {marker_path} ] || echo temperature_c=45; touch {marker_path}"
    log_command = f"echo $DECREST_RUNS >>{supply.directory}/log"
    variant = f"a,2,80,{log_command}; {temperature_command}; {supply.build_dut_command(2)}"
    call_on_command(supply, ":SOUR2:VOLT 3.490", marker_path.unlink)
    start_s = time.monotonic()
    run_sweep(decrest, supply, variant, to=3.49, cool=0.2, cool_to=30)
    assert time.monotonic() - start_s > 0.6
    run_counts = (supply.directory / "log").read_text().split()
    assert run_counts[-4:] == ["100", "0", "0", "100"]  # two temperature queries between the steps
    assert "still at 25" in expect_abort(
        decrest, supply, cool_to=20, time_limit=0.5, output="hot.csv"
    )


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"supply": None}, "there is no default"),
        ({"channel": None}, "--channel is missing"),
        ({"from": None}, "--from is missing"),
        ({"to": None}, "--to is missing"),
        ({"limit": None}, "--limit is missing"),
        ({"output": None}, "--output is missing"),
        ({"cell_removed": None}, "remove the device's cell"),
        ({"from": 4.41}, "the range of one cell"),
        ({"from": 3800}, "the range of one cell"),
        ({"to": 2.49}, "--to is 2.49"),
        ({"to": 3.6}, "--to is 3.6"),
        ({"limit": 3000}, "--limit is 3000"),
        ({"channel": 4}, "--channel is 4"),
        ({"step": 0.01}, "--step is 0.01"),
        ({"shutdown": 3.47}, "no step fits"),
        ({"supply": "127.0.0.1:port"}, "invalid instrument address"),
    ],
)
def test_unsafe_options_are_rejected_before_connecting(
    decrest, supply, overrides, expected_message
):
    assert expected_message in expect_rejection(decrest, supply, status=2, **overrides)
    assert supply.connection_count == 0


@pytest.mark.parametrize(
    ("variants", "expected_message"),
    [
        (["a,3"], "invalid variant"),
        (["a,3,12,88"], "invalid variant"),
        (["a,3,88"], "set --command"),
        (["a,3120,88,true"], "the peak is 3120 A"),
        (["=a,3,88,true"], "is invalid; expected up to 40 letters"),
        (["a;b,3,88,true"], "is invalid; expected up to 40 letters"),
        (["a,3,88,true", "a,2,88,true"], "two variants"),
    ],
)
def test_rejects_invalid_variants(decrest, supply, variants, expected_message):
    assert expected_message in expect_rejection(decrest, supply, *variants, status=2)


def test_dry_run_has_no_side_effects_and_lists_scpi_commands(decrest, supply):
    variant = f"a,1,80,touch {supply.directory}/ran; {supply.build_dut_command(1)}"
    dry_run = run_sweep(decrest, supply, variant, dry_run=True, to=3.45)
    assert supply.connection_count == 0
    assert decrest.snapshot_files() == {}
    assert not (supply.directory / "ran").exists()
    assert (dry_run["most_steps"], dry_run["most_s"]) == (6, 48)
    run_sweep(decrest, supply, variant, to=3.45)
    assert supply.get_set_commands() == dry_run["commands"]


@pytest.mark.parametrize(
    ("misconfigure", "expected_message"),
    [
        (lambda supply: setattr(supply, "external_power", 1), "external power"),
        (lambda supply: setattr(supply, "identity", "ACME,PS1,0,1"), "expected a Rigol DP800"),
        (lambda supply: supply.settings.update(VOLT=12), "set to 12 V"),
        (lambda supply: supply.switches.update({"": "OFF"}), "channel 2 is off"),
        (
            lambda supply: (supply.directory / "off").touch(),
            "does not respond (error: device offline)",
        ),
    ],
)
def test_misconfigured_setup_is_rejected_and_unchanged(
    decrest, supply, misconfigure, expected_message
):
    misconfigure(supply)
    supply.write_terminal_state()
    assert expected_message in expect_rejection(decrest, supply)


@pytest.mark.parametrize(
    ("report", "expected_message"),
    [
        ("battery_percent=50", 'no line "external_power'),
        ("external_power=0", 'no line "battery_percent'),
        ("external_power=true", "expected a number"),
        ("external_power=1 external_power=0 battery_percent=50", "external power"),
        ("external_power=0 battery_percent=50 temperature_c=25000", "expected a number"),
        ("external_power=0 battery_percent=50 latency_ms=1", "1 latency_ms lines"),
    ],
)
def test_rejects_invalid_dut_report(decrest, supply, report, expected_message):
    assert expected_message in expect_rejection(
        decrest, supply, f"a,3,88,printf '%s\\r\\n' {report}"
    )


def test_rejects_invalid_supply_and_output_paths(decrest, supply, tmp_path):
    (tmp_path / "notes").write_text("user data")
    assert "neither a USB-TMC" in expect_rejection(decrest, supply, supply=tmp_path / "notes")
    assert "neither resumed nor replaced" in expect_rejection(decrest, supply, output="notes")
    assert "cannot write" in expect_rejection(decrest, supply, output="nowhere/sweep.csv")


def test_stops_above_shutdown_voltage(decrest, supply):
    result = run_sweep(decrest, supply, f"a,1,80,{supply.build_dut_command(1)}", to=3.0)
    assert min(supply.get_commanded_voltages()) == result["lowest_v"] == 3.25
    assert "--allow-shutdown" in result["notes"][0]
    assert "no sustained throttling" in result["points"][0]["no_onset"]
    (decrest.directory / "custom.device").write_text("format = 1\nshutdown_v = 3.3\n")
    assert run_sweep(decrest, supply, dry_run=True, device="custom.device")["lowest_v"] == 3.33


def register_dut_reboot_at_max_voltage(supply):
    call_on_command(
        supply, ":SOUR2:VOLT 3.500", lambda: (supply.directory / "off").unlink(missing_ok=True)
    )


def test_allow_shutdown_finds_shutdown_voltage(decrest, supply):
    supply.range_v = 3.2, MAX_SUPPLY_V
    register_dut_reboot_at_max_voltage(supply)
    run_sweep(decrest, supply, to=3.0, step=50, allow_shutdown=True, curve=True, repeats=2)
    assert read_states(decrest).count("shutdown") == 2
    fit = decrest.run_json("fit", "sweep.csv")
    assert (fit["shutdown_v"], fit["slope_v_per_a"]) == (3.2, None)
    curve = fit["variants"][0]["curve"]
    assert [point["supply_v"] for point in curve] == [3.5, 3.45, 3.4, 3.35, 3.3, 3.25]
    assert curve[-1]["latency_s"] / curve[0]["latency_s"] == pytest.approx(1.72, rel=0.01)


def test_unexpected_shutdown_is_recorded_and_not_repeated(decrest, supply):
    variant = f"a,1,80,{supply.build_dut_command(1)}"
    call_on_command(supply, ":SOUR2:VOLT 3.440", (supply.directory / "off").touch)
    assert "switch it on" in expect_abort(decrest, supply, variant, repeats=2, time_limit=0.5)
    assert read_states(decrest) == ["steady"] * 6 + ["shutdown"]
    register_dut_reboot_at_max_voltage(supply)
    result = run_sweep(decrest, supply, variant, repeats=2)
    assert read_rows(decrest)[-1]["set_v"] == "3.47"
    assert "shut down at 3.440" in result["notes"][0]


@pytest.mark.parametrize(
    ("fault_command", "expected_message"),
    [
        ("echo lost >&2; exit 1", "stopped responding (lost) but draws 0.120 A"),
        ("[ $DECREST_RUNS = 0 ] || exit 9", "its command failed: the process exited with status 9"),
        ("[ $DECREST_RUNS = 0 ] || exec sleep 60", "ran past the time limit"),
        ("echo external_power = 1", "external power"),
        ("echo external_power = 1; exit 1", "external power"),
    ],
)
def test_dut_fault_is_not_recorded_as_shutdown(decrest, supply, fault_command, expected_message):
    fault_at_third_step = f"if [ $DECREST_SUPPLY_MV = 3480 ]; then {fault_command}; fi"
    variant = f"a,3,88,{fault_at_third_step}; {supply.build_dut_command(3)}"
    assert expected_message in expect_abort(decrest, supply, variant, time_limit=1)
    assert read_states(decrest) == ["steady"] * 2


def test_low_battery_software_throttling_is_not_an_onset(decrest, supply):
    call_on_command(supply, THIRD_STEP_COMMAND, lambda: setattr(supply, "battery_percent", 5))
    assert "gauge reads 5% or less" in expect_abort(decrest, supply, repeats=2)
    assert read_states(decrest) == ["steady", "steady", "software"]
    assert read_rows(decrest)[-1]["throttled_share"] == "1"
    assert "software protection" in decrest.run_json("fit", "sweep.csv")["points"][0]["no_onset"]


def test_current_limited_step_is_marked_void(decrest, supply):
    assert "limited its current; raise --limit" in expect_abort(decrest, supply, limit=3)
    assert read_rows(decrest) == []
    supply.inject_fault = lambda line: (
        "CC" if ":MODE?" in line and supply.settings["VOLT"] < 3.485 else None
    )
    result = run_sweep(decrest, supply)
    assert read_states(decrest) == ["steady"] * 2 + ["void"] * 3
    assert "limited" in result["points"][0]["no_onset"]
    assert len(decrest.run_json("fit", "sweep.csv")["variants"][0]["curve"]) == 2


@pytest.mark.parametrize(
    ("model", "last_channel"),
    [("DP811", 1), ("DP811A", 1), ("DP813", 1), ("DP813A", 1), ("DP821A", 2)],
)
def test_model_with_fewer_channels_reports_current_limit_and_onset(
    decrest, supply, model, last_channel
):
    supply.select_model(model, last_channel)
    message = expect_rejection(decrest, supply, channel=last_channel + 1)
    assert f"--channel is {last_channel + 1}, but the last channel" in message
    assert "limited its current" in expect_abort(decrest, supply, limit=3)
    assert run_sweep(decrest, supply)["points"][0]["onset_v"] == pytest.approx(3.45, abs=0.025)


def test_unreachable_mean_power_aborts(decrest, supply):
    assert "lower --power" in expect_abort(decrest, supply, power=5)


FAKE_ADB = """#!/bin/sh
[ "$1" = shell ] && shift && exec sh -c "$*"
"""
FAKE_DUMPSYS = """#!/bin/sh
cat <<END
Current Battery Service state:{status_suffix}
  AC powered: false
  USB powered: {usb_powered}
  Wireless powered: false
  Max charging voltage: 0
  status: 3
  level: 88
  scale: 200
  voltage: 3500
  temperature: 263
END
"""


@pytest.mark.parametrize(
    ("usb_powered", "status_suffix", "expected_message"),
    [
        ("false", "", None),
        ("true", "", "external power"),
        ("false", "\n  (UPDATES STOPPED -- use 'reset' to restart)", "dumpsys battery reset"),
    ],
)
def test_adb_probe_example_reports_dut_state(
    decrest, supply, usb_powered, status_suffix, expected_message
):
    for name, text in {
        "adb": FAKE_ADB,
        "dumpsys": FAKE_DUMPSYS.format(usb_powered=usb_powered, status_suffix=status_suffix),
        "runner": '#!/bin/sh\nyes "latency_ms = 7" | head -n "$DECREST_RUNS"\n',
    }.items():
        (supply.directory / name).write_text(text)
        (supply.directory / name).chmod(0o755)
    decrest.env |= {
        "PATH": f"{supply.directory}:{os.environ['PATH']}",
        "PROBE_SYSFS": str(supply.directory),
    }
    zone_directory = supply.directory / "class/thermal/thermal_zone0"
    zone_directory.mkdir(parents=True)
    (zone_directory / "type").write_text("nsphmx-0\n")
    (zone_directory / "temp").write_text("31500\n")
    overrides = {"command": f"{ROOT}/examples/adb_probe.sh runner", "to": 3.49}
    if expected_message:
        assert expected_message in expect_rejection(decrest, supply, "a,3,88", **overrides)
        return
    run_sweep(decrest, supply, "a,3,88", **overrides)
    row = read_rows(decrest)[1]
    assert (row["median_s"], row["battery_percent"], row["temperature_c"]) == (
        "0.007",
        "44",
        "31.5",
    )
