"""The --report option: output safety, and each command's page rendered in headless Chromium.

`split` inserts barriers (nodes that pause the NPU) into superlayers (uninterrupted sequences of
matrix operations). A capture is a recording of supply current, and its outline is its min/max
envelope. The onset is the supply voltage below which a device throttles. A page's verdict is its
summary paragraph, and a value's origin is its provenance, such as "measured".
"""

import json
import os
import re
import shlex
import subprocess
import sys

import browser
import captures
import fake_device
import networks
import numpy as np
import pytest
from conftest import PROGRAM, ROOT, Decrest, kill_children
from messy_captures import simulate

MARKUP = "</script><img src=x onerror=alert(1)><!--<script>&amp;{{json}}"
MARKUP_KEY = "<img>&amp;"
SPIKE_W, SPIKE_INDEX, SAMPLE_COUNT, RATE_HZ = 9.0, 2_345_677, 4_000_000, 1e6
PAGE_NAMES = [
    "scan",
    "split",
    "split_search",
    "split_skipped",
    "split_from_capture",
    "measured",
    "trace",
    "trace_long",
    "compare",
    "fit",
    "table",
    "run",
    "workload",
    "ab_test",
    "simulate",
]


def read_embedded_result(path):
    return json.loads(re.search('id="result">(.*?)</script>', path.read_text(), re.DOTALL)[1])


def save_long_capture(path):
    """Write an EnergyRunner file with one spike, at a rate that the analysis must downsample."""
    watts = np.random.default_rng(1).uniform(0.5, 1.5, SAMPLE_COUNT)
    watts[SPIKE_INDEX] = SPIKE_W
    path.write_bytes(b"\xf1" + np.append(RATE_HZ, watts * 1e6 / RATE_HZ).astype("<f4").tobytes())
    return path


def save_sweep(path):
    """Three variants that throttle below 3.0 V + 0.147 V/A, and shut down at 3.22 V."""
    rng = np.random.default_rng(2)
    rows = [
        "variant,peak_a,repeat,set_v,measured_v,idle_a,latency_s,median_s,slowest_s,throttled_share,"
        "temperature_c,battery_percent,npu_hz,gpu_hz,cpu_hz,dram_hz,origin,state"
    ]
    for name, peak_a, latency_s in [
        ("original", 3.1, 0.02),
        ("two", 2.5, 0.0204),
        ("four", 1.9, 0.021),
    ]:
        for repeat in range(1, 6):
            onset_v = 3 + 0.147 * peak_a + rng.normal(0, 0.006)
            for volts in np.arange(355, 321, -1) / 100:
                throttled_fraction = np.clip((onset_v - volts) * 12 + 0.2, 0, 1) * (volts < onset_v)
                state = (
                    "shutdown" if volts < 3.225 else "throttled" if throttled_fraction else "steady"
                )
                mean_s = latency_s * (1 + 0.4 * throttled_fraction)
                rows.append(
                    f"{name},{peak_a},{repeat},{volts},,,{mean_s},,,{throttled_fraction},,,,,,,simulated,{state}"
                )
    path.write_text("\n".join(rows) + "\n")
    return path


@pytest.fixture
def capture(tmp_path):
    return captures.Capture(captures.Network.generate_random(1)).save_samples(
        tmp_path / "capture.csv"
    )


def test_report_option_leaves_stdout_unchanged(decrest, capture, tmp_path):
    assert decrest.run_text("trace", capture, "--report", "a.html") == decrest.run_text(
        "trace", capture
    )
    json_output = decrest.run_json("trace", capture, "--report", "a.html")
    assert json_output == decrest.run_json("trace", capture)
    assert read_embedded_result(tmp_path / "a.html").items() >= json_output.items()


@pytest.mark.parametrize(
    ("arguments", "status", "expected_text"),
    [
        (["scan", "in.html", "--report", "./in.html"], 2, "would replace in.html"),
        (["scan", "in.html", "--report", "link.html"], 2, "would replace in.html"),
        (["compare", "absent", "in.html", "--report", "in.html"], 2, "would replace in.html"),
        (["trace", "absent", "--layers", "in.html", "--report", "in.html"], 2, "would replace"),
        (["run", "absent", "--inputs", "x=in.html", "--report", "in.html"], 2, "would replace"),
        (["split", "absent", "-o", "new.html", "--report", "./new.html"], 2, "would replace new"),
        (["scan", "absent", "--report", "weights.data"], 2, "ends in .html"),
        (["scan", "absent", "--report", "nowhere/a.html"], 1, "nowhere/a.html: cannot write"),
        (["scan", "absent", "--report", "directory.html"], 1, "not a regular file"),
        (["scan", "absent", "--report", "in.html"], 1, "absent"),
    ],
)
def test_report_path_is_validated_first(decrest, tmp_path, arguments, status, expected_text):
    (tmp_path / "in.html").write_text("original")
    (tmp_path / "link.html").symlink_to("in.html")
    (tmp_path / "directory.html").mkdir()
    assert expected_text in decrest.expect_failure(*arguments, status=status)["message"]


def test_standard_input_is_not_replaced(decrest, capture):
    with capture.rename(capture.with_name("in.html")).open() as stream:
        error = decrest.expect_failure("trace", "-", "--report", "in.html", status=2, stdin=stream)
    assert "would replace" in error["message"]


def test_write_failure_preserves_existing_report(decrest, capture, tmp_path):
    (tmp_path / "a.html").write_text("old")
    error = decrest.expect_failure("trace", capture, "--report", "a.html", max_file_bytes=30_000)
    assert "a.html: cannot write" in error["message"]


def test_outline_has_minimum_and_maximum_of_each_step(decrest, tmp_path):
    """The capture is in milliamperes, has a reversed sign and a gap, and is read from 10 ms."""
    amperes = np.random.default_rng(3).uniform(0.1, 2, 101_000)
    amperes[50_000:51_000] = np.nan
    columns = {"time (s)": np.arange(len(amperes)) / 1e5, "current (mA)": -1e3 * amperes}
    path = captures.write_csv(tmp_path / "a.csv", columns)
    decrest.run_text("trace", path, "--from", 0.01, "--report", "a.html")
    outline = read_embedded_result(tmp_path / "a.html")["outline"]
    steps = amperes[1000:].reshape(-1, 4)
    assert outline["step_s"] == pytest.approx(4e-5)
    np.testing.assert_allclose(np.array(outline["high"], float), steps.max(axis=1), rtol=1e-4)
    np.testing.assert_allclose(np.array(outline["low"], float), steps.min(axis=1), rtol=1e-4)


@pytest.fixture(scope="class")
def pages(tmp_path_factory, cache_home):
    """Write one report for each kind of result. Returns their paths by name."""
    directory = tmp_path_factory.mktemp("pages")
    decrest = Decrest(directory, tmp_path_factory.mktemp("scratch"), cache_home)
    model = networks.save_model(networks.build_chain(), directory / "model.onnx")
    names = tuple(node.name for node in networks.build_chain().graph.node if node.op_type == "Conv")
    currents = np.random.default_rng(4).uniform(0.4, 1, len(names))
    currents[2:4] = 4
    network = captures.Network(np.full(len(names), 2e-3), currents, names)
    original_capture = captures.Capture(network).save_samples(
        directory / "original.csv", voltage=True
    )
    layers = captures.Capture(network).save_layers(directory / "layers.csv")
    low_peak_capture = captures.Capture(network.scale_to_peak(2), seed=1).save_samples(
        directory / "low_peak.csv", voltage=True
    )
    (directory / "table.csv").write_text("peak_a,onset_v\n1.9,3.28\n2.5,3.37\n3.1,3.45\n")

    battery = {"type": "Battery", "status": "Discharging", "capacity": 15}
    for subdirectory, files in [
        ("power_supply/BAT0", battery),
        ("thermal/thermal_zone0", {"type": "cpu-thermal", "temp": 55000}),
    ]:
        (directory / "sys/class" / subdirectory).mkdir(parents=True)
        for name, value in files.items():
            (directory / "sys/class" / subdirectory / name).write_text(f"{value}\n")

    markup_model = directory / os.fsdecode(b"<b>\xff&lt;\n{{json}}.onnx")
    networks.save_model(
        networks.build_renamed_chain(lambda name: f"{MARKUP}BYTE\u202e{name}"), markup_model
    )
    markup_model.write_bytes(markup_model.read_bytes().replace(b"BYTE", b"\xff\xc0\x80\xfe"))

    measured_model = networks.save_model(
        fake_device.build_network("st" * 8 + "c" * 14 + "st" * 8), directory / "measured.onnx"
    )
    device = fake_device.write_description(directory / "lab.device", fake_device.NOMINAL_CONSTANTS)
    measure_options = [
        "--measure",
        shlex.join([sys.executable, fake_device.__file__, str(PROGRAM)]),
        "--rounds=1",
        "--budget=20",
        "-k8",
    ]

    burst_model = networks.save_model(
        fake_device.build_network(fake_device.BURST_LAYERS, 16), directory / "burst.onnx"
    )
    onset = {"onset_v": 3, "onset_v_per_a": 0.15}
    slow_options = [
        "--device",
        fake_device.write_description(
            directory / "slow.device", fake_device.SLOW_CONSTANTS | onset
        ),
    ]
    matrix_bound_device = fake_device.write_description(
        directory / "flat.device", fake_device.MATRIX_BOUND_CONSTANTS
    )
    search_options = [*slow_options, "--budget=20", "--max-compiles=3"]

    split = ["split", model, "-o", "out.onnx", "--verify=none"]
    commands = {
        "scan": ["scan", model],
        "ab_test": ["ab-test", ROOT / "tests/fuzz/corpus/ab_test/three_pairs.abtest"],
        "split": [*split, "--force", "-k", 2],
        "split_search": ["split", burst_model, *split[2:], *search_options],
        "scan_diagnostics": [
            "scan",
            model,
            "--device",
            matrix_bound_device,
            f"--qnn-option={MARKUP_KEY}=1",
        ],
        "split_skipped": split,
        "split_from_capture": [
            *split,
            "--force",
            "-k",
            1,
            "--trace",
            original_capture,
            "--layers",
            layers,
        ],
        "measured": ["split", measured_model, *split[2:], "--device", device, *measure_options],
        "trace": ["trace", original_capture, "--layers", layers],
        "trace_long": ["trace", save_long_capture(directory / "long.bin")],
        "compare": ["compare", original_capture, low_peak_capture],
        "fit": ["fit", save_sweep(directory / "sweep.csv")],
        "table": ["fit", "table.csv"],
        "run": ["run", model, "--units=cpu,aux=cpu", "--place=cpu,aux", "--runs=2500"],
        "workload": [
            "run",
            model,
            markup_model.name,
            "--units=cpu",
            "--rate=40,10",
            "--duration=1",
            "--current-limit=50",
        ],
        "battery": ["run", model, "--units=cpu", "--sysfs=sys", "--rate=20", "--runs=26"],
        "simulate": ["simulate", "voltage-sweep"],
        "markup": ["scan", markup_model.name],
    }
    for name, command in commands.items():
        decrest.run_text(*command, "--report", f"{name}.html")
    return {name: directory / f"{name}.html" for name in commands}


@pytest.fixture(scope="class")
def tab(pages, tmp_path_factory):
    """Depends on `pages`, since a command's orphan check would otherwise find Chromium."""
    if not browser.PROGRAM:
        pytest.skip("there is no chromium on the PATH")
    instance = browser.Browser(tmp_path_factory.mktemp("chromium"))
    yield instance
    instance.close()
    kill_children()


def get_center_x(box):
    return box["x"] + box["width"] / 2


def get_x_ticks(tab):
    return [
        float(text) for text in tab.map_nodes("section:first-of-type .axis.x text:not(.caption)")
    ]


def get_tooltip(tab, x, y):
    tab.send_mouse_event("mouseMoved", x, y)
    return " ".join(tab.map_nodes(".tip:not([hidden])", "node.innerText"))


def compute_brightness(colour):
    return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3


class TestPages:
    def test_barrier_times_lie_between_superlayers(self, pages):
        result = read_embedded_result(pages["split"])
        superlayers = sorted(result["after"][0]["superlayers"], key=lambda item: item["start_s"])
        original_superlayer = result["before"][0]["superlayers"][0]
        assert len(result["barriers"]) == 2
        for index, barrier in enumerate(result["barriers"]):
            idle_end_s = barrier["at_s"] + barrier["pause_s"]
            assert superlayers[index]["end_s"] <= barrier["at_s"] < idle_end_s
            assert idle_end_s <= superlayers[index + 1]["start_s"]
            assert (
                original_superlayer["start_s"]
                < barrier["original_s"]
                < original_superlayer["end_s"]
            )
            assert barrier["captured_s"] is None
        (barrier,) = read_embedded_result(pages["split_from_capture"])["barriers"]
        layer_count = int(barrier["tensor"].removeprefix("block")) + 1
        assert layer_count in (2, 3, 4)  # at the high-current layers
        assert barrier["captured_s"] == pytest.approx(2e-3 * layer_count, abs=1e-4)

    def test_strategy_estimate_matches_compiled_result(self, pages):
        result = read_embedded_result(pages["split_search"])
        fractions = {row["strategy"]: row["peak_fraction"] for row in result["prospects"]}
        compiled_fraction = result["effect"]["after_peak"] / result["effect"]["before_peak"]
        assert list(fractions) == ["spread", "papr", "equal", "random"]
        assert (
            fractions["spread"]
            == min(fractions.values())
            == pytest.approx(compiled_fraction, rel=0.08)
        )

    def test_long_run_is_binned_and_keeps_maximum_latency(self, pages):
        result = read_embedded_result(pages["run"])
        requests, unit_bins = np.array(result["history"]["requests"]), result["history"]["lanes"]
        assert len(requests) <= 2048 and requests[:, 4].sum() == result["served"] == 2500
        assert 1e3 * requests[:, 3].max() == pytest.approx(result["latency_ms"]["max"], rel=1e-4)
        for unit, bins in zip(result["units"], unit_bins, strict=True):
            assert sum(time_bin[4] for time_bin in bins) == unit["runs"]

    def test_pages_are_under_one_megabyte(self, pages):
        assert max(path.stat().st_size for path in pages.values()) < 1e6

    @pytest.mark.parametrize("name", PAGE_NAMES)
    def test_draws_offline_with_no_error(self, tab, pages, name):
        tab.open(pages[name])
        for frame in tab.get_bounds(".panel:first-child .frame"):
            assert get_tooltip(tab, get_center_x(frame), frame["y"] + 20)
        assert tab.get_errors() == []
        assert tab.get_requested_urls() == [pages[name].as_uri()]
        assert tab.get_bounds(".plot .line")
        assert not re.search(
            "NaN|undefined|Infinity|null", tab.map_nodes("main", "node.innerHTML")[0]
        )
        for caption in tab.map_nodes(".caption"):
            assert caption == "PAPR" or re.search(r" \(\S+\)$", caption)

    def test_verdict_is_first_and_needs_no_script(self, tab, pages):
        tab.open(pages["split"], scripts=False)
        lines = tab.map_nodes("body", "node.innerText")[0].split("\n")
        verdict = read_embedded_result(pages["split"])["verdict"]
        assert [line for line in lines if line][2] == verdict
        assert not tab.get_bounds(".plot")

    def test_scan_verdict_starts_with_peak(self, tab, pages):
        tab.open(pages["scan"])
        peak_a = read_embedded_result(pages["scan"])["peak_a"]
        assert tab.map_nodes("#verdict")[0].startswith(
            f"On sm8650 the peak is {peak_a:.2f} A and the "
        )

    def test_first_tiles_are_peak_latency_and_onset(self, tab, pages):
        tab.open(pages["split_search"])
        (after,) = read_embedded_result(pages["split_search"])["after"]
        assert tab.map_nodes("dt")[:3] == ["Peak current", "Latency", "Throttles below"]
        peak, _, onset, *_ = tab.map_nodes("dl div", "node.innerText")
        assert "{:.2f} A to {:.2f} A".format(*after["interval"]["peak_a"]) in peak
        assert f"{after['onset_v']:.3f} V" in onset

    def test_before_and_after_share_an_axis_in_amperes(self, tab, pages):
        tab.open(pages["split_search"])
        effect = read_embedded_result(pages["split_search"])["effect"]
        before_axis, after_axis, _ = tab.map_nodes(".axis.y")
        assert before_axis == after_axis and before_axis.endswith("current (A)")
        before, after = (
            tab.get_bounds(f".panel:has(.{colour} > .under) .frame")[0]["bottom"]
            - tab.get_bounds(f".plot .{colour}:has(.under) > .line")[0]["top"]
            for colour in ("c0", "c1")
        )
        expected = effect["after_peak"] / effect["before_peak"]
        assert after / before == pytest.approx(expected, abs=0.02)

    def test_the_tradeoffs_show_each_mode_and_the_written_model(self, tab, pages):
        tab.open(pages["split_search"])
        result = read_embedded_result(pages["split_search"])
        modes = {row["mode"] for row in result["tradeoffs"]}
        assert set(tab.map_nodes("figure:has(.written) li")) == {*modes, "bound", "written model"}
        assert len(tab.get_bounds(".plot .estimated > .dot")) == len(result["tradeoffs"])
        (dot,) = tab.get_bounds(".plot .written .dot")
        tooltip = get_tooltip(tab, get_center_x(dot), dot["y"])
        assert f"the written model, estimated: {result['effect']['after_peak']:.2f} A" in tooltip

    def test_diagnostics_and_warnings_are_shown_as_text(self, tab, pages):
        tab.open(pages["scan_diagnostics"])
        result = read_embedded_result(pages["scan_diagnostics"])
        (warning,), (diagnostic,) = result["warnings"], result["diagnostics"]
        assert tab.map_nodes(".notice") == [f"Warning: {warning}", f"Diagnostic: {diagnostic}"]
        assert MARKUP_KEY in warning and not tab.get_bounds("img")

    def test_content_security_policy_blocks_fetch_and_scripts(self, tab, pages):
        tab.open(pages["scan"])
        assert tab.evaluate("fetch('data:,').then(() => 'fetched', () => 'refused')") == "refused"
        script = "Object.assign(document.createElement('script'), {text: 'window.ran = true'})"
        assert tab.evaluate(f"document.body.append({script}), window.ran") is None
        assert tab.get_errors()

    def test_markup_in_names_is_escaped(self, tab, pages):
        tab.open(pages["markup"])
        name = MARKUP + r"\xff\xc0\x80\xfe\u{202e}"
        assert tab.map_nodes("h1") == [r"<b>\xff&lt;\x0a{{json}}.onnx"]
        assert tab.map_nodes("td.text")[0].startswith(name)
        span = tab.get_bounds(".span")[0]
        assert name in get_tooltip(tab, get_center_x(span), span["y"])
        assert not tab.get_bounds("img, h1 b") and len(tab.get_bounds("script")) == 2
        assert tab.get_errors() == [] and len(tab.get_requested_urls()) == 1

    def test_zoom_pan_and_reset(self, tab, pages):
        tab.open(pages["scan"])
        frame, initial_ticks = tab.get_bounds(".frame")[0], get_x_ticks(tab)
        x, y = frame["x"] + frame["width"] * 0.7, frame["y"] + 20
        time = float(get_tooltip(tab, x, y).split()[0])
        tab.send_mouse_event("mouseWheel", x, y, deltaX=0, deltaY=-600)
        zoomed_ticks = get_x_ticks(tab)
        assert zoomed_ticks[-1] - zoomed_ticks[0] < initial_ticks[-1] / 6
        assert float(get_tooltip(tab, x, y).split()[0]) == pytest.approx(time, rel=0.01)

        tab.send_mouse_event("mousePressed", x, y, button="left", clickCount=1)
        tab.send_mouse_event("mouseMoved", x - 300, y, button="left")
        tab.send_mouse_event("mouseReleased", x - 300, y, button="left", clickCount=1)
        assert get_x_ticks(tab)[0] > zoomed_ticks[0]
        assert float(get_tooltip(tab, x - 300, y).split()[0]) == pytest.approx(time, rel=0.01)

        tab.call("Input.dispatchKeyEvent", type="keyDown", key="0")
        assert get_x_ticks(tab) == initial_ticks
        tab.map_nodes("button[title='Zoom in']", "node.click()")
        assert 0 < get_x_ticks(tab)[0] < get_x_ticks(tab)[-1] < initial_ticks[-1]

    def test_the_legend_hides_a_series(self, tab, pages):
        tab.open(pages["scan"])
        for count in (0, 1):
            tab.map_nodes("li:has(.limit) button", "node.click()")
            assert len(tab.get_bounds(".plot .limit")) == count

    def test_hover_names_the_layer_and_its_current(self, tab, pages):
        tab.open(pages["trace"])
        result, frame = read_embedded_result(pages["trace"]), tab.get_bounds(".frame")[0]
        x = frame["x"] + frame["width"] * 5e-3 / result["inference"]["latency_s"]
        tooltip = get_tooltip(tab, x, frame["y"] + 20)
        assert result["layers"][2]["name"] in tooltip and "burst" in tooltip
        assert float(re.search(r"([\d.]+) A", tooltip)[1]) == pytest.approx(4, abs=0.05)
        assert not get_tooltip(tab, 1, 1)

    def test_trace_page_without_outline_omits_only_capture_chart(self, tab, pages, tmp_path):
        """A library caller may omit capture.keeps_outline, which the command always sets."""
        tab.open(pages["trace"])
        expected_titles = tab.map_nodes("h2")
        expected_titles.remove("The entire capture, idle included")
        path = tmp_path / "no_outline.html"
        path.write_text(pages["trace"].read_text().replace('"outline":', '"unused":'))
        tab.open(path)
        assert tab.get_errors() == []
        assert tab.map_nodes("h2") == expected_titles

    def test_trace_page_marks_each_population(self, tab, tmp_path):
        capture = simulate("throttled", 3).save_samples(tmp_path / "throttled.csv")
        subprocess.run(
            [PROGRAM, "trace", capture, "--report", tmp_path / "throttled.html"], check=True
        )
        tab.open(tmp_path / "throttled.html")
        assert tab.get_errors() == []
        assert {"1 inference", "2 throttled"} <= set(tab.map_nodes("svg text"))
        assert len(tab.map_nodes("rect.span")) == 24

    def test_a_measured_split_shows_both_captures(self, tab, pages):
        tab.open(pages["measured"])
        titles = [title for title in tab.map_nodes(".title") if title.endswith("measured")]
        peaks = [float(re.search(r"peak ([\d.]+) A", title)[1]) for title in titles]
        rounds = read_embedded_result(pages["measured"])["measure"]["rounds"]
        assert len(peaks) == 2 and peaks[1] < peaks[0]
        assert peaks == pytest.approx([entry["peak"] for entry in rounds[:2]], abs=0.005)

    def test_workload_shows_each_model_and_the_current_limit(self, tab, pages):
        tab.open(pages["workload"])
        frame = tab.get_bounds(".frame")[0]
        tooltip = get_tooltip(tab, get_center_x(frame), frame["y"] + 20)
        assert "current, summed peak: " in tooltip
        assert tab.map_nodes(".panel .name") == ["cpu", "cpu", "mode"]
        titles = tab.map_nodes("h2")
        assert titles[:3] == ["Models", "Over time", "Plan, for the last request: model"]
        assert titles[4].startswith("Plan, for the last request: <b>")

    def test_run_shows_mode_battery_and_temperature(self, tab, pages):
        tab.open(pages["battery"])
        frame = tab.get_bounds(".frame")[0]
        tooltip = get_tooltip(tab, frame["right"] - 2, frame["y"] + 20)  # past the first reading
        for expected_text in ["saver mode", "charge: 15.0%", "temperature: 55.0 °C"]:
            assert expected_text in tooltip

    @pytest.mark.parametrize("width", [420, 1100])
    def test_single_sample_spike_survives_decimation(self, tab, pages, width):
        tab.open(pages["trace_long"], width=width)
        frame, line = tab.get_bounds(".frame")[-1], tab.get_bounds(".plot .measured .line")[-1]
        top_tick_y = tab.get_bounds(".axis.y path")[-1]["y"]
        assert tab.map_nodes(".axis.y text:not(.caption)")[-1] == "8"
        height = 8 * (frame["bottom"] - line["top"]) / (frame["bottom"] - top_tick_y)
        assert height == pytest.approx(SPIKE_W, rel=0.01)
        x = frame["x"] + frame["width"] * SPIKE_INDEX / SAMPLE_COUNT
        assert "to 9.00 W" in get_tooltip(tab, x, frame["y"] + 20)
        assert "9.00 W" not in get_tooltip(tab, x + 10, frame["y"] + 20)

    def test_each_origin_has_distinct_line_style(self, tab, pages):
        dashes = []
        for name, origin in [
            ("split_from_capture", "measured"),
            ("split_from_capture", "estimated"),
            ("simulate", "simulated"),
        ]:
            tab.open(pages[name])
            dashes += set(
                tab.map_nodes(f".plot .{origin} > .line", "getComputedStyle(node).strokeDasharray")
            )
        assert dashes[0] == "none" and len(set(dashes)) == len(dashes) == 3

    @pytest.mark.parametrize(("scheme", "sign"), [("light", 1), ("dark", -1)])
    def test_lines_and_text_contrast_with_background(self, tab, pages, scheme, sign):
        tab.open(pages["split_from_capture"], scheme)
        background = compute_brightness(tab.map_nodes(".frame", "getComputedStyle(node).fill")[0])
        foregrounds = tab.map_nodes(".line", "getComputedStyle(node).stroke")
        foregrounds += tab.map_nodes("text", "getComputedStyle(node).fill")
        assert min(sign * (background - compute_brightness(colour)) for colour in foregrounds) > 100
