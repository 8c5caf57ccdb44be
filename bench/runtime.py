"""Time the runtime against plain ONNX Runtime: from C, from `decrest run` and from Python.

With --gpu it runs the GPU benchmarks instead of the CPU ones. The runtime partitions a model into
stages (subgraphs), and profiles them to select a compute unit for each; "settle" is the time that
this takes. Pins fix the units instead. Consecutive stages on one unit form a segment.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import harness
from harness import Command, Json

ALTERNATING_PINS = "cpu,gpu"
TWO_UNITS = "cpu,aux=cpu"
TRIAL_S = 0.4
HELD_OUT_MODELS = "mobilenetv4-small", "resnet50", "vit"
SCENARIOS = "voltage-sweep", "discharge", "heat", "cold-battery"

# metric: (factor, offset). The target is factor * baseline + offset.
TARGETS = {"open_s": (1.5, 0.1), "latency_s": (1.15, 3e-6), "peak_mb": (1.2, 20)}

WRITE_MODELS_SCRIPT = """
import sys, pathlib, large_models
directory = pathlib.Path(sys.argv[1])
large_models.write_deep_model(directory / "tiny.onnx", 4)
large_models.write_deep_model(directory / "50,000 nodes.onnx")
large_models.write_external_data_model(directory / "3 GB.onnx")
"""


def measure_process(*command: object) -> Json:
    """Returns the JSON that `command` prints, plus "wall_s" and "peak_mb"."""
    timing = harness.time_process(*command)
    return timing.output | {"wall_s": timing.wall_s, "peak_mb": timing.peak_mb}


def measure_configs(
    model: Path, *configs: str, round_count: int = 5, trial_s: float = 1, rate_per_s: float = 0
) -> Json:
    """Returns the metrics of each of `configs`, whose syntax runtime.c describes."""
    program = harness.require_path(harness.BUILD_DIRECTORY / "bench_runtime")
    arguments = harness.require_path(model), round_count, trial_s, rate_per_s
    return measure_process(program, *arguments, *configs)


def measure_decrest(*arguments: object) -> Json:
    return measure_process(harness.require_path(harness.DECREST), *arguments, "--json", "--quiet")


def measure_c_api(model: Path, config: str) -> Json:
    result = measure_configs(model, config, round_count=1, trial_s=TRIAL_S)
    return result | dict(result[config])


def measure_python_api(model: Path, api: str) -> Json:
    script = harness.ROOT / "bench/runtime_python.py"
    return measure_process(sys.executable, script, model, TRIAL_S, api)


def measure_run_command(model: Path, baseline: Json) -> Json:
    """Here "open_s" is all the wall time outside the timed requests."""
    run_count = min(round(TRIAL_S / baseline["latency_s"]) + 1, 10_000)
    result = measure_decrest("run", model, "--units", "cpu", "--runs", run_count)
    open_s = result["wall_s"] - run_count / result["throughput_per_s"]
    return result | {"open_s": open_s, "latency_s": result["latency_ms"]["p50"] / 1e3}


def format_ms(time_s: float) -> str:
    return f"{time_s * 1e3:.4g}"


def format_row(title: str, metrics: Json, baseline: Json | None = None) -> list[str]:
    missed_targets = [
        key.partition("_")[0]
        for key, (factor, offset) in TARGETS.items()
        if baseline and metrics[key] > factor * baseline[key] + offset
    ]
    return [
        f"  {title}",
        f"{metrics['open_s']:.3f}",
        f"{metrics['settle_s']:.3f}" if metrics.get("settle_s") else "",
        format_ms(metrics["latency_s"]),
        f"{metrics['peak_mb']:.0f}",
        f"MISS: {', '.join(missed_targets)}" if missed_targets else "",
    ]


def benchmark_apis(model: Path, is_slow_to_open: bool = False, is_pinned: bool = False) -> None:
    """A second CPU unit makes the runtime partition the model and use the cache, like an NPU.

    `is_slow_to_open` omits two of the rows. `is_pinned` disables profiling of the second unit.
    """
    baseline = measure_c_api(model, "ort:cpu")
    rows = [[model.stem, "open, s", "settle, s", "latency, ms", "peak MB", ""]]
    rows.append(format_row("C: ONNX Runtime", baseline))
    if not is_slow_to_open:
        rows.append(format_row("C: decrest", measure_c_api(model, "decrest:cpu"), baseline))
    if is_pinned:
        metrics = measure_c_api(model, f"cached:{TWO_UNITS}:1:cpu")
        rows.append(format_row("C: two units, pinned to one", metrics, baseline))
    else:
        # Profiling holds up to three sessions at once.
        profiling_baseline = baseline | {"peak_mb": 3 * baseline["peak_mb"]}
        for state in "cold", "warm":
            metrics = measure_c_api(model, f"cached:{TWO_UNITS}")
            rows.append(format_row(f"C: two units, {state} cache", metrics, profiling_baseline))
    rows.append(format_row("decrest run", measure_run_command(model, baseline), baseline))
    if not is_slow_to_open:
        baseline = measure_python_api(model, "ort")
        rows.append(format_row("Python: ONNX Runtime", baseline))
    rows.append(format_row("Python: run", measure_python_api(model, "decrest"), baseline))
    if model.stem == "tiny":
        rows.append(format_row("Python: submit and collect", measure_python_api(model, "submit")))
    harness.print_table(rows)
    print(flush=True)


class TargetTable:
    def __init__(self) -> None:
        self.rows = [("metric", "decrest", "ONNX Runtime", "target", "")]

    def add_row(self, title: str, value: str, baseline: str, target: str, is_met: bool) -> None:
        self.rows.append((title, value, baseline, target, "" if is_met else "MISS"))


def benchmark_request_rates(model: Path) -> None:
    table = TargetTable()
    unpaced_metrics = measure_configs(model, "ort:cpu", "decrest:cpu:4", trial_s=TRIAL_S)
    throughput, baseline = (
        unpaced_metrics[key]["throughput_per_s"] for key in ("decrest:cpu:4", "ort:cpu")
    )
    is_met = throughput >= 0.95 * baseline
    table.add_row(
        "per second, 4 in flight", f"{throughput:.1f}", f"{baseline:.1f}", "0.95x", is_met
    )

    paced_metrics = measure_configs(model, "ort:cpu", "decrest:cpu", rate_per_s=30)
    for title, key, max_ratio in ("CPU time", "cpu_s", 0.2), ("latency", "latency_s", 1.1):
        decrest_s, baseline_s = paced_metrics["decrest:cpu"][key], paced_metrics["ort:cpu"][key]
        table.add_row(
            f"at 30/s: {title}, ms",
            format_ms(decrest_s),
            format_ms(baseline_s),
            f"{max_ratio}x",
            decrest_s <= max_ratio * baseline_s,
        )
    harness.print_table(table.rows)
    print()


def benchmark_status_and_simulate(directory: Path) -> None:
    """`status` without sensors measures the process start-up, a lower bound for the others."""
    scenario = json.loads((harness.ROOT / "scenarios/cold-battery.json").read_text())
    scenario |= {"duration_s": 86400, "battery": {"capacity_wh": 1000}}
    (directory / "day.json").write_text(json.dumps(scenario))
    for zone_index in range(100):
        zone_directory = directory / f"phone/class/thermal/thermal_zone{zone_index}"
        zone_directory.mkdir(parents=True)
        files = {"type": f"cpu-{zone_index}", "temp": "40000", "trip_point_0_type": "passive"}
        for name, text in (files | {"trip_point_0_temp": "95000"}).items():
            (zone_directory / name).write_text(text)
    cases: list[tuple[str, Command, float]] = [
        ("status, with no sensor", ["status", "--sysfs", directory], 0.05),
        ("status, with 100 thermal zones", ["status", "--sysfs", directory / "phone"], 0.05),
        ("status, on this machine", ["status"], 0.05),
        *((f"simulate {name}", ["simulate", name], 1) for name in SCENARIOS),
        ("simulate a day on three units", ["simulate", directory / "day.json"], 10),
    ]
    rows = [["command", "ms", "peak MB", "target, ms", ""]]
    for title, arguments, target_s in cases:
        result = measure_decrest(*arguments)
        cells = format_ms(result["wall_s"]), f"{result['peak_mb']:.0f}", f"{target_s * 1e3:.0f}"
        rows.append([title, *cells, "" if result["wall_s"] <= target_s else "MISS"])
    harness.print_table(rows)


def benchmark_cpu(directory: Path, small_model: Path) -> None:
    write_models: list[str | Path] = [sys.executable, "-c", WRITE_MODELS_SCRIPT, directory]
    subprocess.run(write_models, cwd=harness.ROOT / "bench", check=True)
    benchmark_apis(directory / "tiny.onnx")
    for name in HELD_OUT_MODELS:
        benchmark_apis(harness.MODEL_DIRECTORY / f"{name}.onnx")
    benchmark_apis(directory / "3 GB.onnx", is_pinned=True)
    benchmark_apis(directory / "50,000 nodes.onnx", is_slow_to_open=True, is_pinned=True)
    benchmark_request_rates(small_model)
    benchmark_status_and_simulate(directory)


def benchmark_gpu(small_model: Path, large_model: Path) -> None:
    table = TargetTable()
    for name, model, min_speedup in ("small", small_model, 0.95), ("large", large_model, 1.5):
        result = measure_configs(model, "ort:cpu", "ort:gpu", "tuned:gpu", "decrest", "decrest::4")
        best_unit = min(("cpu", "gpu"), key=lambda unit: result[f"ort:{unit}"]["latency_s"])
        baseline, serial_metrics = result[f"ort:{best_unit}"], result["decrest"]
        table.add_row(
            f"{name}: latency, ms",
            f"{serial_metrics['latency_s'] * 1e3:.2f} on {','.join(serial_metrics['plan'])}",
            f"{baseline['latency_s'] * 1e3:.2f} on {best_unit}",
            "1.05x",
            serial_metrics["latency_s"] <= 1.05 * baseline["latency_s"],
        )
        pipelined_metrics, tuned_metrics = result["decrest::4"], result["tuned:gpu"]
        table.add_row(
            "  per second, 4 in flight",
            f"{pipelined_metrics['throughput_per_s']:.1f} on {','.join(pipelined_metrics['plan'])}",
            f"{baseline['throughput_per_s']:.1f}; "
            f"tuned GPU {tuned_metrics['throughput_per_s']:.1f}",
            f"{min_speedup}x",
            pipelined_metrics["throughput_per_s"] >= min_speedup * baseline["throughput_per_s"],
        )
    harness.print_table(table.rows)


def benchmark_pipelining(model: Path) -> None:
    configs = {
        "one CPU session": "ort:cpu",
        "one GPU session": "ort:gpu",
        "stages alternate, with copies": f"chain:cpu,gpu:1:{ALTERNATING_PINS}",
        "  with zero-copy": f"decrest:cpu,gpu:1:{ALTERNATING_PINS}",
        "  and pipelining": f"decrest:cpu,gpu:4:{ALTERNATING_PINS}",
        "the planner's choice": "decrest:cpu,gpu:1",
        "  with pipelining": "decrest:cpu,gpu:4",
    }
    result = measure_configs(model, *configs.values(), round_count=3)
    rows = [(model.stem, "latency, ms", "per second", "peak MB", "segments")]
    for title, config in configs.items():
        metrics, plan = result[config], result[config]["plan"]
        rows.append(
            (
                title,
                f"{metrics['latency_s'] * 1e3:.2f}",
                f"{metrics['throughput_per_s']:.1f}",
                f"{measure_c_api(model, config)['peak_mb']:.0f}",
                ",".join(plan) if len(plan) < 5 else str(len(plan)),
            )
        )
    harness.print_table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true")
    default_small_model = harness.MODEL_DIRECTORY / "mobilenetv4-small.onnx"
    parser.add_argument("--small", type=Path, default=default_small_model)
    parser.add_argument("--large", type=Path, default=harness.DEMO_MODEL)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        os.environ["XDG_CACHE_HOME"] = directory
        if options.gpu:
            benchmark_gpu(options.small, options.large)
            benchmark_pipelining(harness.write_transformer(Path(directory, "transformer.onnx")))
        else:
            benchmark_cpu(Path(directory), options.small)


if __name__ == "__main__":
    main()
