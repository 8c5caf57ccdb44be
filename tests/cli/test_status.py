"""The status command, on fake sysfs trees and a fake NVIDIA Management Library (NVML).

It prints sensor readings and the power mode that they select. In its JSON, "source" is the file or
call that a value was read from, and "origin" is whether it is measured or estimated. A device
description (--device) holds one device's power supply constants.
"""

import os
import subprocess

import pytest
from conftest import ROOT

PHONE_DEVICE = ROOT / "devices/xperia-1-vi.device"
AC = "power_supply/AC"
BATTERY = "power_supply/BAT0"

# GPU n draws 100 + n watts. Struct fields are accessed at their offsets in nvml.h.
NVML_SOURCE = """
#include <string.h>
int nvmlInit_v2(void) { return INIT_STATUS; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, size_t *device) {
    *device = index + 1;
    return index < 2 ? 0 : 2;
}
int nvmlDeviceGetHandleByUUID(const char *uuid, size_t *device) {
    *device = 2;
    return strcmp(uuid, "GPU-b");
}
int nvmlDeviceGetPowerUsage(void *device, unsigned *power_mw) { *power_mw = 80000; return 0; }
int nvmlDeviceGetTemperature(void *device, int sensor, unsigned *temperature_c) {
    *temperature_c = 60;
    return sensor;
}
int nvmlDeviceGetTemperatureThreshold(void *device, int kind, unsigned *temperature_c) {
    *temperature_c = 89;
    return kind != 1;
}
int nvmlDeviceGetUtilizationRates(void *device, unsigned *percents) {
    percents[0] = 37;
    percents[1] = 9;
    return IS_OLD ? 3 : 0;
}
int nvmlDeviceGetFieldValues(void *device, int count, unsigned *field) {
    field[6] = 1;                                 /* valueType */
    field[7] = IS_OLD || field[0] != 186 ? 3 : 0; /* nvmlReturn */
    field[8] = 100000 + 1000 * ((unsigned)(size_t)device - 1);
    return count != 1;
}
#if !IS_OLD
int nvmlDeviceGetTotalEnergyConsumption(void *device, long long *energy_mj) {
    *energy_mj = 5000000000500;
    return 0;
}
int nvmlDeviceGetTemperatureV(void *device, int *query) {
    query[2] = 61;
    return query[0] != 0x100000c || query[1]; /* version and sensorType */
}
#endif
"""


@pytest.fixture
def write_sysfs(tmp_path):
    def write_attributes(directory, **files):
        path = tmp_path / "sys/class" / directory
        path.mkdir(parents=True, exist_ok=True)
        for name, value in files.items():
            (path / name).write_text(f"{value}\n")

    return write_attributes


@pytest.fixture
def read_status(decrest):
    return lambda *arguments: decrest.run_json("status", "--sysfs", "sys", *arguments)


@pytest.fixture
def build_nvml(tmp_path):
    """A function that compiles the fake library, and returns the environment that loads it."""

    def build_library(is_old_driver=False, init_status=0, visible_devices="0"):
        compiler = [os.environ.get("CC", "cc"), "-shared", "-fPIC", "-xc", "-"]
        defines = [f"-DIS_OLD={int(is_old_driver)}", f"-DINIT_STATUS={init_status}"]
        output = ["-o", tmp_path / "libnvidia-ml.so.1"]
        subprocess.run(compiler + defines + output, input=NVML_SOURCE, text=True, check=True)
        return {"LD_LIBRARY_PATH": str(tmp_path), "CUDA_VISIBLE_DEVICES": visible_devices}

    return build_library


def test_peripheral_battery_is_ignored(write_sysfs, read_status):
    write_sysfs(AC, type="Mains", online=1)
    write_sysfs(
        "power_supply/mouse", type="Battery", scope="Device", status="Discharging", capacity=5
    )
    result = read_status()
    assert (result["on_mains"], result["battery"], result["mode"]) == (True, None, "performance")
    assert result["source"]["on_mains"] == f"sys/class/{AC}"


@pytest.mark.parametrize(
    ("percent", "mode"), [(90, "performance"), (40, "balanced"), (10, "saver")]
)
def test_mode_depends_on_state_of_charge_unless_overridden(write_sysfs, read_status, percent, mode):
    write_sysfs(BATTERY, type="Battery", status="Discharging", power_now=-6500000)
    write_sysfs(BATTERY, energy_now=percent * 500000, energy_full=50000000)
    result = read_status()
    assert (result["on_mains"], result["mode"]) == (False, mode)
    assert result["reason"]
    battery = result["battery"]
    assert (battery["percent"], battery["draw_w"]) == pytest.approx((percent, 6.5))
    assert battery["voltage_v"] is None
    assert battery["source"]["voltage_v"] is None
    assert read_status("--mode", "saver")["mode"] == "saver"


def test_current_limit_requires_device_description(decrest, write_sysfs, read_status):
    write_sysfs(BATTERY, type="Battery", status="Discharging", capacity=12)
    write_sysfs(BATTERY, voltage_now=3450000, current_now=-300000, internal_resistance=100000)
    assert read_status()["current_limit_a"] is None
    result = read_status("--device", PHONE_DEVICE)
    assert 0 < result["current_limit_a"] < 4
    assert result["origin"]["current_limit_a"] == "estimated"
    text = decrest.run_text("status", "--sysfs", "sys", "--device", PHONE_DEVICE)
    assert f"{result['current_limit_a']:.2f} A, estimated" in text


def test_values_are_null_without_sensors(write_sysfs, read_status):
    write_sysfs("")
    result = read_status()
    assert result["on_mains"] is None
    assert result["battery"] is None
    assert result["units"]["npu"]["temperature_c"] is None
    assert result["mode"] in ("performance", "balanced")


def test_text_output_shows_sources_and_escapes_control_characters(
    decrest, write_sysfs, read_status
):
    write_sysfs(BATTERY, type="Battery", status="Discharging", capacity=44)
    write_sysfs("thermal/thermal_zone7", type="nsp\x1b[2J", temp=61500)
    text = decrest.run_text("status", "--sysfs", "sys")
    rows = [" ".join(line.split()) for line in text.splitlines()]
    assert f"battery charge 44 % measured sys/class/{BATTERY}" in rows
    assert r"npu temperature 61.5 C measured sys/class/thermal/thermal_zone7 (nsp\x1b[2J)" in rows
    assert "gpu unknown" in rows
    assert f"Mode: balanced ({read_status()['reason']})" in rows


def test_errors_name_invalid_path_or_list_valid_modes(decrest, write_sysfs):
    error = decrest.expect_failure("status", "--sysfs", "missing")
    assert "missing: no such directory" in error["message"]
    write_sysfs("")
    error = decrest.expect_failure("status", "--sysfs=sys", "--device=no.device")
    assert "no.device" in error["message"]
    assert "saver" in decrest.expect_failure("status", "--mode", "turbo", status=2)["message"]


def read_nvml_values(decrest, env, *arguments):
    gpu = decrest.run_json("status", *arguments, env=env)["units"]["gpu"]
    return {key: gpu[key] for key, source in gpu["source"].items() if "NVML" in (source or "")}


def test_nvml_is_read_unless_sysfs_is_overridden(decrest, build_nvml, write_sysfs):
    env = build_nvml()
    assert read_nvml_values(decrest, env) == pytest.approx(
        {"temperature_c": 61, "trip_c": 89, "load": 0.37, "power_w": 100, "energy_j": 5000000000.5}
    )
    write_sysfs("")
    assert not read_nvml_values(decrest, env, "--sysfs", "sys")


def test_nvml_handles_old_driver_and_failed_initialization(decrest, build_nvml):
    assert read_nvml_values(decrest, build_nvml(is_old_driver=True)) == {
        "temperature_c": 60,
        "trip_c": 89,
        "power_w": 80,
    }
    assert not read_nvml_values(decrest, build_nvml(init_status=9))


@pytest.mark.parametrize(
    ("visible_devices", "power_w"),
    [("1,0", 101), ("GPU-b", 101), ("", None), ("-1", None), ("2", None)],
)
def test_nvml_reads_the_first_visible_gpu(decrest, build_nvml, visible_devices, power_w):
    env = build_nvml(visible_devices=visible_devices)
    assert read_nvml_values(decrest, env).get("power_w") == power_w
