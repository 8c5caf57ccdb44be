"""decrest sweep, under supply faults, signals and write errors.

A sweep lowers a bench supply's voltage in steps until the device under test (DUT) throttles, and
must always restore it. A variant is a model, as "NAME,PEAK_A,ENERGY_MJ,COMMAND". A "steady" step is
unthrottled. OVP and OCP are the supply's overvoltage and overcurrent protections.
"""

import random
import signal
import subprocess
import time

import pytest
from conftest import PROGRAM
from fake_supply import CLOSE, HALF_CLOSE, NO_REPLY
from sweep_fixture import (
    MAX_SUPPLY_V,
    MIN_SUPPLY_V,
    THIRD_STEP_COMMAND,
    build_sweep_arguments,
    call_on_command,
    expect_abort,
    expect_rejection,
    read_states,
    run_sweep,
)


@pytest.mark.parametrize("protection", ["OVP", "OCP"])
def test_tripped_protection_is_not_reset(decrest, supply, protection):
    def trip_protection():
        supply.tripped_protection = protection
        supply.switches[""] = "OFF"

    call_on_command(supply, THIRD_STEP_COMMAND, trip_protection)
    assert f"tripped its {protection}" in expect_abort(decrest, supply)
    assert supply.switches[""] == "OFF"
    assert read_states(decrest) == ["steady"] * 2


def test_terminal_voltage_mismatch_aborts(decrest, supply):
    call_on_command(supply, THIRD_STEP_COMMAND, lambda: setattr(supply, "offset_v", 0.3))
    assert "no cell or charger" in expect_abort(decrest, supply, timeout=0.5)


@pytest.mark.parametrize("query", [":SOUR2:VOLT?", ":MEAS:ALL? CH2"])
def test_overvoltage_switches_output_off(decrest, supply, query):
    excessive_reply = "5.0" if "VOLT" in query else "5.0,0.1,0.5"
    supply.inject_fault = lambda line: (
        excessive_reply if line == query and supply.settings["VOLT"] == 3.48 else None
    )
    assert "too high for one cell; the output is now off" in expect_abort(decrest, supply)
    assert supply.switches[""] == "OFF"


@pytest.mark.parametrize(
    "ignored_command", [THIRD_STEP_COMMAND, ":SOUR2:CURR", ":OUTP:OVP:VAL ", ":OUTP:OVP "]
)
def test_setting_that_fails_read_back_aborts(decrest, supply, ignored_command):
    supply.inject_fault = lambda line: (
        NO_REPLY if line.startswith(ignored_command) and "?" not in line else None
    )
    assert ignored_command in expect_abort(decrest, supply)


FAULTS = {
    "no reply": (NO_REPLY, "timed out waiting for the reply"),
    "half-close": (HALF_CLOSE, "closed the connection"),
    "close": (CLOSE, "closed the connection"),
    "garbage": (b"\xff\x00\x1b[2J\n", "got the invalid reply"),
    "nan": (b"nan\n", "got the invalid reply"),
    "two replies": (b"3.480\n3.480\n", "got the invalid reply"),
    "oversized reply": (b"3" * 999, "has no newline"),
    "partial reply": (b"3.4", "timed out waiting for the reply"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_transport_fault_at_any_query_restores_voltage(decrest, supply, name):
    reply, expected_message = FAULTS[name]
    waits_for_timeout = name in ("no reply", "partial reply")
    for fault_index in random.Random(name).sample(range(1, 30), 1 if waits_for_timeout else 4):
        query_counter = iter(range(1, 9999))
        supply.received_lines.clear()
        supply.inject_fault = lambda line, fault_index=fault_index, query_counter=query_counter: (
            reply
            if "?" in line and supply.get_set_commands() and next(query_counter) == fault_index
            else None
        )
        assert expected_message in expect_abort(decrest, supply, timeout=0.5)
        assert [
            v for v in supply.get_commanded_voltages() if not MIN_SUPPLY_V <= v <= MAX_SUPPLY_V
        ] == []


@pytest.mark.parametrize("supply", ["tcp", "pty"], indirect=True)
def test_unresponsive_supply_warns_that_voltage_is_not_restored(decrest, supply):
    supply.inject_fault = lambda line: (
        NO_REPLY if THIRD_STEP_COMMAND in supply.received_lines else None
    )
    result = decrest.run(*build_sweep_arguments(supply, timeout=0.3))
    assert result.status == 1
    assert "MAY NOT BE RESTORED: set channel 2 to 3.500 V by hand" in result.stderr
    assert supply.get_commanded_voltages()[-4:] == [3.48, MAX_SUPPLY_V, MAX_SUPPLY_V, MAX_SUPPLY_V]
    assert "voltage is still low" in expect_rejection(decrest, supply, timeout=0.1)


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "QUIT", "TSTP", "USR1", "ALRM"])
def test_signal_restores_voltage(decrest, supply, name):
    started_path = supply.directory / "ran"
    hang_command = f"[ $DECREST_SUPPLY_MV = 3480 ] && : >{started_path} && exec sleep 60"
    process = decrest.start(
        *build_sweep_arguments(supply, f"a,3,88,{hang_command}; {supply.build_dut_command(3)}")
    )
    while not started_path.exists() and process.poll() is None:
        time.sleep(0.002)
    signal_number = getattr(signal, f"SIG{name}")
    # A second signal arrives while the voltage is being restored.
    call_on_command(supply, ":SOUR2:VOLT 3.500", lambda: process.send_signal(signal_number))
    process.send_signal(signal_number)
    result = decrest.wait_for_exit(process)
    assert "interrupted. The supply is set to 3.500 V again. Steps saved: 2" in result.stderr
    assert result.status == 1
    assert supply.settings["VOLT"] == MAX_SUPPLY_V


def test_write_error_restores_voltage(decrest, supply):
    result = decrest.run(*build_sweep_arguments(supply, runs=5), max_file_bytes=900)
    assert result.status == 1
    assert "sweep.csv: cannot write" in result.stderr
    assert min(supply.get_commanded_voltages()) < supply.settings["VOLT"] == MAX_SUPPLY_V
    assert run_sweep(decrest, supply, runs=5)["resumed_steps"] > 0


def test_sigkill_at_random_steps_loses_no_data(decrest, supply, tmp_path):
    variants = [f"v{a},{a},50,{supply.build_dut_command(a)}" for a in (2.6, 3.1)]
    run_sweep(decrest, supply, *variants, repeats=2, output="complete.csv")
    complete_bytes, path = (tmp_path / "complete.csv").read_bytes(), tmp_path / "sweep.csv"
    rng, kill_count, previous_bytes = random.Random(1), 0, b""
    while True:
        line_count, set_command_count = len(supply.received_lines), len(supply.get_set_commands())
        kill_index = line_count + rng.randrange(1, 90)
        process = decrest.start(
            *build_sweep_arguments(supply, *variants, repeats=2),
            env={"TMPDIR": str(supply.directory)},
        )
        supply.inject_fault = lambda line, kill_index=kill_index, process=process: (
            process.kill() if len(supply.received_lines) == kill_index else None
        )
        progress = process.communicate()[1].decode()
        assert supply.get_set_commands()[set_command_count:][:1] in ([], [":SOUR2:VOLT 3.500"])
        current_bytes = path.read_bytes() if path.exists() else b""
        assert current_bytes.startswith(previous_bytes)
        assert complete_bytes.startswith(current_bytes)
        assert current_bytes[len(previous_bytes) :].count(b"simulated") >= progress.count(" ms, ")
        previous_bytes = current_bytes
        if process.returncode == 0:
            break
        assert process.returncode == -signal.SIGKILL, progress
        kill_count += 1
    assert previous_bytes == complete_bytes
    assert kill_count > 5


def test_resumes_from_file_truncated_at_any_byte(decrest, supply, tmp_path):
    """Samples the lengths; tests/unit/test_sweep.c covers all of them."""
    run_sweep(decrest, supply, to=3.48)
    path = tmp_path / "sweep.csv"
    complete_bytes = path.read_bytes()
    random_sizes = random.Random(2).sample(range(len(complete_bytes)), 8)
    for size in [0, len(complete_bytes) - 1, len(complete_bytes), *random_sizes]:
        path.write_bytes(complete_bytes[:size])
        resumed_count = run_sweep(decrest, supply, to=3.48)["resumed_steps"]
        assert path.read_bytes() == complete_bytes
        assert resumed_count == complete_bytes[:size].count(b",steady\n")


def test_resume_restores_voltage_before_querying_dut(decrest, supply):
    call_on_command(supply, THIRD_STEP_COMMAND, lambda: setattr(supply, "external_power", 1))
    expect_abort(decrest, supply)
    supply.settings["VOLT"] = 3.3
    supply.received_lines.clear()
    assert "external power" in expect_abort(decrest, supply)
    assert supply.received_lines[:3] == ["*IDN?", ":SOUR2:VOLT?", ":SOUR2:VOLT 3.500"]


def test_resume_rejects_different_settings(decrest, supply, tmp_path):
    run_sweep(decrest, supply, to=3.48)
    for override in ({"channel": 1}, {"from": 3.6}, {"to": 3.4}, {"runs": 9}, {"limit": 3.15}):
        assert "same settings" in expect_rejection(decrest, supply, **{"to": 3.48} | override)
    assert "command_hash" in expect_rejection(decrest, supply, "original,3.12,88.6,true", to=3.48)
    path = tmp_path / "sweep.csv"
    path.write_text(path.read_text().replace(",3.49,", ",9.49,"))
    assert "step 2 does not match" in expect_abort(decrest, supply, to=3.48)


def test_output_file_is_locked_against_second_sweep(decrest, supply):
    results = []
    second_command = [PROGRAM, *build_sweep_arguments(supply)]
    call_on_command(
        supply,
        THIRD_STEP_COMMAND,
        lambda: results.append(
            subprocess.run(second_command, cwd=decrest.directory, capture_output=True)
        ),
    )
    run_sweep(decrest, supply)
    assert b"another sweep is writing it" in results[0].stderr
