"""decrest fit, on onset tables and synthetic sweep files.

The command fits a line to the onset, the supply voltage below which a device throttles, against the
peak current. A sweep file has a row per step, which runs one model variant at one voltage; a pass
is a variant's steps by descending voltage.
"""

import numpy as np
import pytest
from fake_device import read_description

# (peak_a, onset_v)
POINTS = [(1.49, 3.215), (1.94, 3.28), (2.29, 3.32), (2.51, 3.366), (3.12, 3.45)]
ONSET_TABLE = "peak_a,onset_v\n" + "".join(f"{a},{v}\n" for a, v in POINTS)
SWEEP_HEADER = (
    "# decrest sweep format 1\nvariant,peak_a,repeat,set_v,measured_v,idle_a,latency_s,median_s,"
    "slowest_s,throttled_share,temperature_c,battery_percent,npu_hz,gpu_hz,cpu_hz,dram_hz,origin,"
    "state\n"
)
# "steady" is unthrottled, "void" is current-limited, and "software" is throttled by the OS.
STATES_BY_CODE = {".": "steady", "T": "throttled", "v": "void", "s": "software", "x": "shutdown"}


def format_sweep_pass(name, peak_a, state_codes, repeat=1):
    """Returns one pass from 3.5 V in 10 mV steps, with a row per character of `state_codes`."""
    return "".join(
        f"{name},{peak_a},{repeat},{3.5 - 0.01 * i:.2f},,,{0.02 + 0.01 * (code == 'T')},,,"
        f"{int(code == 'T')},,,,,,,measured,{STATES_BY_CODE[code]}\n"
        for i, code in enumerate(state_codes)
    )


SWEEP_TABLE = (
    SWEEP_HEADER + format_sweep_pass("b", 3, "..TTT") + format_sweep_pass("a", 2, "....TTT")
)


@pytest.fixture
def write_input(tmp_path):
    def write_file(text, name="in.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return name

    return write_file


def test_line_and_confidence_band_match_least_squares(decrest, write_input):
    fit = decrest.run_json("fit", write_input(ONSET_TABLE))
    line, covariance = np.polyfit(*zip(*POINTS, strict=True), 1, cov=True)
    t_quantile = 3.182446  # for three degrees of freedom
    assert [fit["slope_v_per_a"], fit["intercept_v"]] == pytest.approx(line)
    assert list(fit["ci95"].values()) == pytest.approx(t_quantile * np.sqrt(np.diag(covariance)))
    assert (fit["line"][0]["peak_a"], fit["line"][-1]["peak_a"]) == (1.49, 3.12)
    for point in fit["line"]:
        design_row = np.array([point["peak_a"], 1])
        half_width = t_quantile * np.sqrt(design_row @ covariance @ design_row)
        assert [point["low_v"], point["high_v"]] == pytest.approx(
            design_row @ line + [-half_width, half_width]
        )
    assert [(point["peak_a"], point["onset_v"]) for point in fit["points"]] == POINTS
    assert fit["origin"]["slope_v_per_a"] == "estimated"
    assert f"{line[0]:.4f}" in decrest.run_text("fit", "in.csv")


def test_repeated_rows_do_not_narrow_confidence_interval(decrest, write_input):
    repeated_fit = decrest.run_json(
        "fit", write_input(ONSET_TABLE + ONSET_TABLE.partition("\n")[2] * 4)
    )
    assert repeated_fit["ci95"] == pytest.approx(
        decrest.run_json("fit", write_input(ONSET_TABLE))["ci95"]
    )


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (ONSET_TABLE.replace(",", ";").replace(".", ",").replace("\n", "\r\n"), "utf-8-sig"),
        ("Bench 2\n\n" + ONSET_TABLE.upper().replace(",", "\t") + "\t\n", "utf-16"),
        (
            "Onset (mV),Model,Peak current (mA)\n"
            + "".join(f"{v * 1e3:.0f},net,{a * 1e3:.0f}\n" for a, v in POINTS),
            "utf-8",
        ),
        (ONSET_TABLE + "1.2,\n", "utf-8"),
    ],
)
def test_reads_csv_dialects_and_encodings(decrest, write_input, text, encoding):
    slope = decrest.run_json("fit", write_input(text, encoding=encoding))["slope_v_per_a"]
    assert slope == pytest.approx(
        decrest.run_json("fit", write_input(ONSET_TABLE))["slope_v_per_a"]
    )


@pytest.mark.parametrize(
    ("state_codes", "expected"),
    [
        ("..TTT", 3.485),
        (".T..TT.TTT", 3.435),
        (".v.TTT", 3.475),
        ("...Tx", 3.475),
        ("..vTTT", "limited its current"),
        ("..TT", "too few"),
        ("...s", "software"),
        ("...x", "shut down"),
        ("....", "no sustained"),
        ("TTT", "from the first step"),
    ],
)
def test_onset_is_derived_from_step_states(decrest, write_input, state_codes, expected):
    fit = decrest.run_json(
        "fit", write_input(SWEEP_HEADER + format_sweep_pass("a", 2, state_codes))
    )
    [point] = fit["points"]
    if isinstance(expected, str):
        assert point["onset_v"] is None
        assert expected in point["no_onset"]
        assert expected in fit["notes"][0]
    else:
        assert point["onset_v"] == expected
    assert fit["slope_v_per_a"] is None
    assert fit["line"] == []


def test_multiple_files_are_merged_and_curves_averaged(decrest, write_input):
    fit = decrest.run_json(
        "fit",
        write_input(SWEEP_TABLE),
        write_input(SWEEP_HEADER + format_sweep_pass("b", 3, ".TTT"), "more.csv"),
    )
    variant_a, variant_b = fit["variants"]
    assert (variant_a["name"], variant_a["onset_v"]) == ("a", 3.465)
    assert (variant_b["onset_v"], variant_b["onsets"]) == (3.49, 2)
    assert variant_b["curve"][1] == {
        "supply_v": 3.49,
        "latency_s": 0.025,
        "throttled_share": 0.5,
        "steps": 2,
    }
    assert fit["slope_v_per_a"] == pytest.approx(0.025)
    assert "two distinct peak currents" in fit["notes"][0]


def test_truncated_or_reordered_sweep_file_gives_same_fit(decrest, write_input):
    expected = decrest.run_json("fit", write_input(SWEEP_TABLE))
    reversed_table = SWEEP_HEADER + "\n".join(SWEEP_TABLE.splitlines()[:1:-1])
    for text in (
        SWEEP_TABLE + "a,2,2,3.",
        SWEEP_TABLE.rstrip(),
        reversed_table,
        SWEEP_TABLE.partition("\n")[2],
    ):
        assert decrest.run_json("fit", write_input(text)) == expected


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", 'no column is named "peak_a"'),
        ("peak_a,onset_v\n", "no rows"),
        ("peak_a,volts\n1,3\n", 'no column is named "onset_v"'),
        ("peak_a,onset_v\n2,3.3\n2,3.31\n", "two peak currents"),
        (ONSET_TABLE + "3120,3.45\n", 'in.csv:7: column 1: "3120"'),
        (ONSET_TABLE + "3,low\n", 'in.csv:7: column 2: "low"'),
        (ONSET_TABLE + "11.35,16.631\n", "in.csv:7: 16.631 V at 11.35 A is inconsistent"),
        ("peak_a,onset_v\n1,0.31\n2,3.3\n", "with 0.31 V at 1 A in line 2"),
        (ONSET_TABLE.replace("peak_a", "peak (mA)") + "3120,3.45\n", "in another unit"),
        ("model,peak_a,onset_v\na,1,3.1\nb,3,3.5\nMean,2,3.3\n", "in.csv:4: this row is a summary"),
        (SWEEP_TABLE.replace("measured,", "guessed,"), 'in.csv:3: origin is "guessed"'),
        (ONSET_TABLE.replace("peak_a", "peak (W)"), "column 1"),
        (SWEEP_TABLE.replace("format 1", "format 2"), "upgrade"),
        (SWEEP_TABLE.replace("steady", "fine"), 'in.csv:3: state is "fine"'),
        (SWEEP_HEADER + format_sweep_pass("a", 2, ".", repeat=0), "correct or remove the row"),
        (SWEEP_TABLE + format_sweep_pass("a", 2, "."), "twice"),
    ],
)
def test_rejects_invalid_table(decrest, write_input, text, expected_message):
    assert expected_message in decrest.expect_failure("fit", write_input(text))["message"]


def test_output_creates_or_extends_device_description(decrest, write_input, tmp_path):
    fit = decrest.run_json("fit", write_input(ONSET_TABLE), "-o", "new.device")
    new_keys = read_description(tmp_path / "new.device")
    assert float(new_keys["onset_v_per_a"]) == pytest.approx(fit["slope_v_per_a"])
    assert float(new_keys["onset_v"]) == pytest.approx(fit["intercept_v"])
    assert float(new_keys["onset_v_per_a_ci95"]) == pytest.approx(fit["ci95"]["slope_v_per_a"])
    assert fit["is_significant"]
    assert new_keys["name"] == "new.device"
    assert "shutdown_v" not in new_keys

    base_device = write_input(
        "format = 1\nname = Lab\npause_s = 0.001\nshutdown_v = 3.1\nonset_v = 1\n", "base.device"
    )
    decrest.run_json("fit", "in.csv", "--device", base_device, "-o", "merged.device")
    assert read_description(tmp_path / "merged.device") == new_keys | {
        "name": "Lab",
        "pause_s": "0.001",
        "shutdown_v": "3.1",
    }
    decrest.run_json(
        "fit",
        write_input(SWEEP_HEADER + format_sweep_pass("c", 1, "..x"), "shutdown.csv"),
        "in.csv",
        "--device",
        base_device,
        "-o",
        "merged.device",
    )
    assert read_description(tmp_path / "merged.device")["shutdown_v"] == "3.48"


def test_failure_modifies_no_file(decrest, write_input, tmp_path):
    def get_error_message(*arguments, **options):
        return decrest.expect_failure("fit", *arguments, **options)["message"]

    base_device = write_input("format = 1\n", "base.device")
    (tmp_path / "link").symlink_to(write_input(ONSET_TABLE))
    assert "replace the input" in get_error_message("in.csv", "-o", "link", status=2)
    assert "count twice" in get_error_message("in.csv", "link", status=2)
    in_place_options = ["--device", base_device, "-o", base_device]
    assert "replace the input" in get_error_message("in.csv", *in_place_options, status=2)
    update_options = ["--device", base_device, "-o", write_input("format = 1\n", "existing.device")]
    assert "cannot write" in get_error_message("in.csv", *update_options, max_file_bytes=99)
    negative_slope = write_input("peak_a,onset_v\n1,3.4\n2,3.3\n3,3.21\n")
    assert "not written" in get_error_message(negative_slope, *update_options)
    assert "does not show" in decrest.run_json("fit", negative_slope)["notes"][0]
    single_variant = write_input(SWEEP_HEADER + format_sweep_pass("a", 2, "..TTT"))
    assert "two peak currents" in get_error_message(single_variant, *update_options)


TWO_PEAK_ROWS = "3.12,3.43\n3.12,3.44\n3.12,3.43\n1.94,3.30\n1.94,3.29\n1.94,3.30\n"


@pytest.mark.parametrize(
    ("rows", "has_interval", "expected_remedy"),
    [
        (TWO_PEAK_ROWS, False, "four or more variants"),
        (TWO_PEAK_ROWS + "3.1,3.43\n1.95,3.30\n", False, "four or more variants"),
        ("2.8,3.38\n2.9,3.45\n3.0,3.40\n", True, "wider range of peaks"),
        ("2.8,3.40\n2.9,3.41\n3.0,3.42\n", True, "wider range of peaks"),
        ("1,3.5\n2,3.4\n3,3.3\n4,3.2\n", True, "check each variant's peak"),
    ],
)
def test_slope_that_is_not_significant_is_not_written(
    decrest, write_input, rows, has_interval, expected_remedy
):
    path = write_input("peak_a,onset_v\n" + rows)
    fit = decrest.run_json("fit", path)
    margins = [*fit["ci95"].values(), fit["line"][0]["low_v"]]
    assert [margin is not None for margin in margins] == [has_interval] * 3
    assert not fit["is_significant"]
    assert expected_remedy in fit["notes"][-1]
    assert expected_remedy in decrest.expect_failure("fit", path, "-o", "new.device")["message"]


def test_control_characters_in_names_are_not_printed(decrest, write_input):
    assert "\x1b" not in decrest.run_text(
        "fit", write_input("name,peak_a,onset_v\n\x1b[2J,1,3.1\nb,2,3.3\n")
    )
