"""Tests `decrest trace` on captures whose rows or columns are not one signal on one clock.

It also tests that each option that an error advises yields the right values.
"""

import re
import shlex
from datetime import datetime, timedelta
from itertools import accumulate, zip_longest

import pytest

POWERS_W = [2.0 if i % 10 < 3 else 0.5 + i % 7 / 100 for i in range(100)]
MEAN_W = sum(POWERS_W) / len(POWERS_W)
TIMES_S = [i / 10 for i in range(100)]
SLOW_TIMES_S = [i / 2 for i in range(21)]
LONG_TIMES_S = [i / 25 for i in range(300)]
TOTALS_UJ = list(accumulate((round(w * 1e5) for w in POWERS_W), initial=0))  # at 10 Hz
COUNTER_TIMES_S = [*TIMES_S, 10.0]


def build_csv(header, *columns, separator=","):
    rows = zip_longest(*columns, fillvalue="")
    return "".join(f"{row}\n" for row in [header, *(separator.join(map(str, r)) for r in rows)])


def build_rows(header, format_rows):
    """Return `header`, then format_rows(seconds, watts) for each sample."""
    return build_csv(header, map(format_rows, TIMES_S, POWERS_W))


def build_counter(header, totals):
    return build_csv(f"time (s),{header}", COUNTER_TIMES_S, totals)


def build_wall_clock(start, format_time):
    """Return samples 1 s apart. format_time takes the time, and whether 50 s have passed."""
    times = (format_time(start + timedelta(seconds=i), i >= 50) for i in range(100))
    return build_csv("timestamp;power (W)", times, POWERS_W, separator=";")


def build_tegrastats(format_rails, format_time=lambda i: ""):
    fields = "RAM 900/7000MB (lfb 2x4MB) SWAP 0/99MB IRAM 0/252kB CPU [3%@700,off] APE 150 CPU@40C"
    return "".join(
        f"{format_time(i)}{fields} {format_rails(round(w * 1e3))}\n" for i, w in enumerate(POWERS_W)
    )


def format_tegrastats_time(second):
    return f"{datetime(2025, 3, 4, 23, 59, 55) + timedelta(seconds=second):%m-%d-%Y %H:%M:%S} "


def format_orin_rails(mw):
    return f"VDD_GPU_SOC {mw - 400}mW/9mW VDD_CPU_CV 400mW/9mW"


@pytest.fixture
def trace(decrest, tmp_path):
    def run_trace(content, options="", expects_failure=False):
        (tmp_path / "capture").write_text(content)
        arguments = ["trace", "capture", *shlex.split(options)]
        if expects_failure:
            return decrest.expect_failure(*arguments)["message"]
        return decrest.run_json(*arguments)

    return run_trace


def assert_waveform(result, rate_hz=10):
    actual = [result[key] for key in ("samples", "mean", "peak", "rate_hz")]
    assert actual == pytest.approx([100, MEAN_W, 2, rate_hz], rel=1e-4)


SLOW_CHANNEL = (SLOW_TIMES_S, [31] * 21)
LONG_CHANNEL = (LONG_TIMES_S, [31] * 300)
SIGNAL = (TIMES_S, POWERS_W)
HOUR = timedelta(hours=1)
FALL_BACK = datetime(2025, 11, 2, 1, 59, 10)

# Each value is (file content, flags, sample rate). Each file encodes POWERS_W.
LAYOUTS = {
    "shorter channel first": (
        build_csv("Time [s],Temp [C],Time [s],Power [W]", *SLOW_CHANNEL, *SIGNAL),
        "",
        10,
    ),
    "longer channel, pandas headers": (
        build_csv("t (s),load,t.1 (s),P (W)", *LONG_CHANNEL, *SIGNAL),
        "",
        10,
    ),
    "time after its channel": (
        build_csv("P (W),t (s),load,t (s)", POWERS_W, TIMES_S, *LONG_CHANNEL[::-1]),
        "",
        10,
    ),
    "times paired by name": (
        build_csv(
            "t_load_s,t_power_s,power_w,load", LONG_TIMES_S, TIMES_S, POWERS_W, LONG_CHANNEL[1]
        ),
        "",
        10,
    ),
    "durations are no clock": (
        build_rows(
            "latency (ms),time (s),load,cpu_time (s),cpu_power (W)",
            lambda t, w: f"{9 / w:.1f},{t},5,{t * t / 30:.3f},{w}",
        ),
        "",
        10,
    ),
    "labels and ADC codes are no devices": (
        build_rows(
            "time (s),name,gpu,code,power (W)",
            lambda t, w: f"{t},{'busy' if w > 1 else 'idle'},{99 * (w > 1)},{w * 100:.0f},{w}",
        ),
        "",
        10,
    ),
    "device and rail": (
        build_rows(
            "time (s),device,rail,power (W)",
            lambda t, w: f"{t},0,cpu,7\n{t},0,npu,8\n{t},1,cpu,9\n{t},1,npu,{w}",
        ),
        "--column power@1@NPU",
        10,
    ),
    "unit in the ID": (
        build_rows("ts (s),name,value", lambda t, w: f"{t},state,on\n{t},npu_mw,{w * 1e3:.0f}"),
        "--column @npu_mw",
        10,
    ),
    "unit column": (
        build_rows("t (s),metric,value,unit", lambda t, w: f"{t},a,31,°C\n{t},b,{w * 1e3:.0f},mW"),
        "--column @b",
        10,
    ),
    "@ in a header": (
        build_rows("t (s),P@cpu (W),P@npu (W)", lambda t, w: f"{t},7,{w}"),
        "--column P@npu",
        10,
    ),
    "numeric headers": (
        build_rows("x-axis,1,2\nsecond,Volt,Volt", lambda t, w: f"{t},3.8,{w / 10}"),
        "--column 2 --shunt 0.1",
        10,
    ),
    "numeric headers before the time": (
        build_rows("2,1,time (s)", lambda t, w: f"{w},3.8,{t}"),
        "--column 2 --unit W",
        10,
    ),
    "only numeric headers": (
        build_rows("0,1,2\ns,W,W", lambda t, w: f"{t},7,{w}"),
        "--column 2",
        10,
    ),
    "numeric headers below a title, empty rows": (
        build_rows("Run 7\nx-axis,1,2\n\nsecond,Watt,Watt", lambda t, w: f"{t},7,{w}"),
        "--column 2",
        10,
    ),
    "numeric headers below metadata": (
        build_rows("run,phone,B\nt (s),1,2\n-,-,-", lambda t, w: f"{t},7,{w}"),
        "--column 2 --unit W",
        10,
    ),
    "pandas's default headers": (
        build_rows("0,1,2", lambda t, w: f"{t},7,{w}"),
        "--column 2 --unit W --time-unit s",
        10,
    ),
    "spaces in the timestamp": (
        build_rows("time U_V I_A", lambda t, w: f"2025-03-04 08:15:{t:04.1f} EST 3.8 {w}"),
        "",
        10,
    ),
    "midnight, date column": (
        build_wall_clock(FALL_BACK - 2 * HOUR, lambda t, late: f"{t:%F;%T}").replace(
            "timestamp", "date;time"
        ),
        "",
        1,
    ),
    "DST, abbreviations": (
        build_wall_clock(FALL_BACK, lambda t, late: f"{t - HOUR} EST" if late else f"{t} EDT"),
        "",
        1,
    ),
    "DST, offsets": (
        build_wall_clock(FALL_BACK, lambda t, late: f"{t - HOUR}-05:00" if late else f"{t}-04:00"),
        "",
        1,
    ),
    "DST ends, no zone": (build_wall_clock(FALL_BACK, lambda t, late: t - late * HOUR), "", 1),
    "DST starts, no zone": (build_wall_clock(FALL_BACK, lambda t, late: t + late * HOUR), "", 1),
    "midnight, year last": (
        build_wall_clock(FALL_BACK - 2 * HOUR, lambda t, late: f"{t:%m/%d/%Y %I:%M:%S %p}"),
        "",
        1,
    ),
    "date(1)": (build_wall_clock(FALL_BACK, lambda t, late: f"{t:%a %b %d %T} CET {t:%Y}"), "", 1),
    "milliseconds after a colon": (
        build_rows("time,power (W)", lambda t, w: f"08:15:{int(t):02}:{round(t % 1 * 1e3):03},{w}"),
        "",
        10,
    ),
    "energy": (build_counter("energy (mWh)", [5 + uj / 3.6e6 for uj in TOTALS_UJ]), "", 10),
    "remaining charge": (build_counter("Q (uAh)", [4e6 - uj / 3600 for uj in TOTALS_UJ]), "", 10),
    "32-bit wrap": (build_counter("rail_uws", [(uj - 5e6) % 2**32 for uj in TOTALS_UJ]), "", 10),
    "energy per sample": (build_counter("energy (J)", [0, *(w / 10 for w in POWERS_W)]), "", 10),
    "tegrastats, Nano": (
        build_tegrastats(lambda mw: f"POM_5V_GPU 9/9 POM_5V_IN {mw}/9"),
        "--rate 10",
        10,
    ),
    "tegrastats, Orin NX": (
        build_tegrastats(lambda mw: f"VDD_IN {mw}mW/9mW VDD_SOC 9mW/9mW", format_tegrastats_time),
        "",
        1,
    ),
    "tegrastats, Thor": (
        build_tegrastats(
            lambda mw: f"VIN_SYS_5V0 9mW/9mW/9mW VIN {mw}mW/9mW/9mW",
            lambda i: f"[{1.75e9 + i / 10:.1f}] {format_tegrastats_time(i // 10)}",
        ),
        "",
        10,
    ),
    "tegrastats, AGX Xavier": (
        build_tegrastats(lambda mw: f"GPU 9/9 CPU {mw}/9 SYS5V 9/9"),
        "--column cpu --rate 10",
        10,
    ),
    "tegrastats, AGX Orin": (
        build_tegrastats(format_orin_rails, lambda i: format_tegrastats_time(i // 10)),
        "--column VDD_GPU_SOC+VDD_CPU_CV",
        10,
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout_yields_waveform(trace, name):
    content, options, rate_hz = LAYOUTS[name]
    result = trace(content, options)
    assert_waveform(result, rate_hz)
    assert result["duration_s"] == pytest.approx(100 / rate_hz, rel=1e-4)


@pytest.mark.parametrize(
    ("totals", "missing_count"),
    [
        ([uj + 7e9 if i < 55 else uj - TOTALS_UJ[55] for i, uj in enumerate(TOTALS_UJ)], 1),
        ([(uj - 5e6) % 262143328850 for uj in TOTALS_UJ], 1),
        ([0 if i == 55 else uj + 7e9 for i, uj in enumerate(TOTALS_UJ)], 2),
    ],
    ids=["reset", "unknown modulus", "failed read"],
)
def test_counter_discontinuity_is_a_missing_sample(trace, totals, missing_count):
    result = trace(build_counter("energy_uj", totals))
    assert (result["unit"], result["missing"]) == ("W", missing_count)
    assert (result["mean"], result["peak"]) == pytest.approx((MEAN_W, 2), rel=0.02)


def test_repeated_totals_are_stale_reads_or_zero_power(trace):
    stale = trace(build_counter("energy (J)", [(i + 4) // 5 for i in range(101)]))
    assert (stale["mean"], stale["peak"]) == pytest.approx((2, 2))
    gated_totals = accumulate((0.2 * (i % 20 >= 15) for i in range(100)), initial=0)
    gated = trace(build_counter("energy (J)", gated_totals))
    assert (gated["mean"], gated["peak"], gated["missing"]) == pytest.approx((0.5, 2, 0))


def build_late_rows(header, first_id, format_rows):
    """Return over 256 KB of rows of 1 W with `first_id`, then format_rows(ms) for 100 ms."""
    early_rows = [f"{ms},{first_id},1" for ms in range(30_000)]
    late_rows = map(format_rows, range(30_000, 30_100))
    return build_csv(f"t (ms),{header},P (W)", [*early_rows, *late_rows])


@pytest.mark.parametrize(
    ("header", "first_id", "second_id", "delay_ms"),
    [("device", 0, 1, 0), ("gpu", 0, 1, 0), ("name", "cpu", "npu", 0.5), ("what", "a", "b", 0)],
)
def test_late_device_must_be_selected(trace, header, first_id, second_id, delay_ms):
    content = build_late_rows(
        header, first_id, lambda ms: f"{ms},{first_id},1\n{ms + delay_ms},{second_id},7"
    )
    message = trace(content, expects_failure=True)
    assert f"@{first_id}" in message
    assert f"@{second_id}" in message
    first = trace(content, f"--column @{first_id}")
    assert (first["samples"], first["peak"]) == (30_100, 1)
    second = trace(content, f"--column @{second_id}")
    assert (second["samples"], second["mean"], second["rate_hz"]) == pytest.approx((100, 7, 1000))


def test_late_consecutive_device_must_be_selected(trace):
    content = build_late_rows("rail", "cpu", lambda ms: f"{ms},npu,7")
    assert "@cpu or @npu" in trace(content, expects_failure=True)
    assert trace(content, "--column @NPU")["samples"] == 100
    assert 'has the ID "gpu"' in trace(content, "--column @gpu", expects_failure=True)


def test_late_anonymous_device_is_rejected(trace):
    content = build_late_rows("load (%)", 5, lambda ms: f"{ms},5,1\n{ms},5,7")
    assert "each timestamp has 2 rows" in trace(content, expects_failure=True)


def test_late_label_is_not_a_device(trace):
    result = trace(build_late_rows("name", "idle", lambda ms: f"{ms},busy,7"))
    assert (result["samples"], result["peak"]) == (30_100, 7)


@pytest.mark.parametrize("value", ["0.5", "5"])
@pytest.mark.parametrize("last_row", [",99", ",99\n"])
def test_row_with_empty_first_cell_is_not_a_sample_of_one_column(trace, value, last_row):
    result = trace(build_csv("P (W)", [value] * 20) + last_row, "--rate 10")
    assert (result["samples"], result["mean"]) == (20, float(value))


@pytest.mark.parametrize("row", ["0.5,", "0,5;", "0.5\t"])
def test_one_column_may_end_with_a_separator(trace, row):
    result = trace(build_csv(f"P (W){row[-1]}", [row] * 20), "--rate 10")
    assert (result["samples"], result["mean"]) == (20, 0.5)


def test_decimal_commas_of_one_column_need_no_leading_zero(trace):
    result = trace(build_csv("P (W)", [",5", ",25"] * 10), "--rate 10")
    assert (result["samples"], result["mean"]) == (20, 0.375)


@pytest.mark.parametrize(("header_unit", "unit", "scale"), [("s", "ms", 1e3), ("ms", "us", 1e6)])
def test_unix_time_in_another_unit_is_rejected(trace, header_unit, unit, scale):
    content = build_rows(f"t ({header_unit}),P (W)", lambda t, w: f"{(1.75e9 + t) * scale:.0f},{w}")
    assert "too large for a time" in trace(content, expects_failure=True)
    assert_waveform(trace(content, f"--time-unit {unit}"))


def test_other_lines_in_tegrastats_log_are_reported(trace):
    log = build_tegrastats(lambda mw: f"VDD_IN {mw}/9", format_tegrastats_time)
    result = trace(f"$ sudo tegrastats\n\n{log}^C\n")
    assert_waveform(result, rate_hz=1)
    assert "Lines that are not from tegrastats are skipped: 2." in result["notes"]


def test_json_preserves_unix_time(trace):
    content = build_rows("time (s),power (W)", lambda t, w: f"{1750000000.654321 + t:.6f},{w}")
    assert trace(content)["start_s"] == 1750000000.654321


MANY_LOADS = ",".join(f"Core {i} load (%)" for i in range(40))
WRAPPED_TIMES_S = [t % 5 for t in TIMES_S]

# Each value is (file content, flags, a substring of the error, the advised flags). The error must
# name no other flag than those given and advised, and the advised flags must yield POWERS_W.
ERRORS = {
    "device IDs": (
        build_rows("time (s),power (W),device_id", lambda t, w: f"{t},7,0\n{t},{w},1"),
        "",
        '"device_id", set --column to @0 or @1',
        "--column @1",
    ),
    "rails with distinct times": (
        build_rows("t (s),src,P (W)", lambda t, w: f"{t},CPU big,7\n{t + 0.04:.2f},NPU,{w}"),
        "",
        '"@CPU big" or @NPU',
        "--column @NPU",
    ),
    "numeric IDs, unknown header": (
        build_rows("t (s),k,P (W)", lambda t, w: f"{t},64,7\n{t + 0.04:.2f},65,{w}"),
        "",
        "@64 or @65",
        "--column @65",
    ),
    "a slower device": (
        build_rows(
            "t (s),name,P (W)",
            lambda t, w: f"{t},a,{w}" + (f"\n{t + 0.05},b,7" if t % 1 == 0 else ""),
        ),
        "",
        "@a or @b",
        "--column @a",
    ),
    "concatenated devices": (
        build_csv("t (s),tag,P (W)", TIMES_S * 2, "a" * 100 + "b" * 100, [7] * 100 + POWERS_W),
        "",
        "@a or @b",
        "--column @b",
    ),
    "shuffled fractional IDs": (
        build_rows(
            "t (s),k,P (W)",
            lambda t, w: "\n".join([f"{t},1.8,7", f"{t},3.3,{w}"][:: 1 if w > 1 else -1]),
        ),
        "",
        "@1.8 or @3.3",
        "--column @3.3",
    ),
    "no ID column": (
        build_rows("t (s),P (W)", lambda t, w: f"{t},7\n{t},{w}"),
        "",
        "has 2 rows",
        "",
    ),
    "thousands points": (
        build_rows("t (ms);P (mW)", lambda t, w: f"{t * 10:.0f};{w * 1e3:,.0f}".replace(",", ".")),
        "",
        '"2.000" is ambiguous',
        "",
    ),
    "unknown device": (
        build_rows("time (s),power (W),rail", lambda t, w: f"{t},7,a\n{t},{w},b"),
        "--column power@c",
        "power@a or power@b",
        "--column power@b",
    ),
    "candidates after many columns": (
        build_rows(f"t (s),{MANY_LOADS},Input (W),GPU (W)", lambda t, w: f"{t},{'5,' * 40}{w},0.2"),
        "",
        'set --column to "Input (W)" or "GPU (W)"',
        "--column Input",
    ),
    "duplicate headers": (
        build_rows("t (s),load (%),P (W),P (W)", lambda t, w: f"{t},5,7,{w}"),
        "--column P",
        'set --column to 3 ("P (W)") or 4 ("P (W)")',
        "--column 4",
    ),
    "power without a unit": (
        build_rows("t (s),temp,power", lambda t, w: f"{t},31,{w}"),
        "",
        "such as W or mW",
        "--unit W",
    ),
    "counter without a unit": (
        build_counter("power.rail_npu", TOTALS_UJ),
        "",
        "such as uJ",
        "--unit uJ",
    ),
    "ambiguous counter unit": (
        build_counter("CHARGE (MAH)", [uj / 3.6e6 for uj in TOTALS_UJ]),
        "",
        "lower-case m",
        "--unit mAh",
    ),
    "unnamed times": (build_csv("rel,P (W)", *SIGNAL), "", "column 1 increases", "--time-unit s"),
    "sample index": (build_csv("index,P (W)", range(100), POWERS_W), "", "no time", "--rate 10"),
    "no times": (build_csv("P (W),U (V)", POWERS_W, [4] * 100), "", "no time", "--rate 10"),
    "tegrastats, no times": (
        build_tegrastats(lambda mw: f"VDD_IN {mw}/9"),
        "",
        "tegrastats log has no timestamps",
        "--rate 10",
    ),
    "tegrastats, no input rail": (
        build_tegrastats(format_orin_rails, lambda i: format_tegrastats_time(i // 10)),
        "",
        "one of VDD_GPU_SOC, VDD_CPU_CV,",
        "--column VDD_GPU_SOC+VDD_CPU_CV",
    ),
    "tegrastats, no rails": (build_tegrastats(lambda mw: ""), "", "as root", ""),
    "no signal": (
        build_rows("t (s),Temp (C),GPU (%),clock (MHz),power state", lambda t, w: f"{t},{w},1,2,3"),
        "",
        "no column is a signal",
        "",
    ),
    "unrelated column": (
        build_rows("t (s),load (%),P (W)", lambda t, w: f"{t},5,{w}"),
        "--column load",
        "is not a current",
        "",
    ),
    "scaled unit": (build_csv("t (s),current (0.1 mA)", *SIGNAL), "", "not supported", ""),
    "unknown time notation": (
        build_rows("time,P (W)", lambda t, w: f"4 mars 08h15m{t}s,{w}"),
        "",
        '"4 mars 08h15m0.0s" is not a known notation',
        "",
    ),
    "unnamed times, not first": (build_csv("P (W),rel", POWERS_W, TIMES_S), "", "column 2", ""),
    "restarting times": (build_csv("t (s),P (W)", WRAPPED_TIMES_S, POWERS_W), "", "decreases", ""),
    "power unit for a counter": (build_counter("energy_uj", TOTALS_UJ), "--unit mW", "omit", ""),
    "ambiguous counter": (
        build_counter("charge (mAh)", [abs(i - 50) for i in range(101)]),
        "",
        "both rises and falls",
        "",
    ),
}


@pytest.mark.parametrize("name", ERRORS)
def test_error_advises_only_options_that_yield_waveform(trace, name):
    content, options, expected, advised_options = ERRORS[name]
    message = trace(content, options, expects_failure=True)
    assert expected in message
    advised_flags = set(re.findall(r"set (--[a-z-]+)", message))
    assert advised_flags == set(re.findall(r"--[a-z-]+", advised_options))
    assert set(re.findall(r"--[a-z-]+", message)) <= advised_flags | set(options.split())
    if advised_options:
        assert_waveform(trace(content, advised_options))
