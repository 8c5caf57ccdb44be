"""Time start-up and the commands that no other benchmark covers: doctor, fit, calibrate and sweep.

Each time is the minimum over three runs of the complete process. The inputs are simulated. An onset
is the supply voltage below which a device throttles: `sweep` measures it, and `fit` regresses it on
the peak current. `calibrate` fits a device's model parameters to captures (recordings of current).
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import harness
import large_models
import numpy as np
from harness import DECREST, Command
from onnx import helper, numpy_helper

ROUND_COUNT = 3
# Slow enough that small networks take milliseconds. smoothing_s is a low-pass time constant.
SLOW_DEVICE = """format = 1
matrix_macs_per_s = 1e11
vector_bytes_per_s = 2e9
dram_bytes_per_s = 1e9
smoothing_s = 3e-4"""
NUMPY_FIT_SCRIPT = """import sys, numpy
peaks, onsets = numpy.loadtxt(sys.argv[1], delimiter=",", skiprows=1, unpack=True)
print(numpy.polyfit(peaks, onsets, 1, cov=True))"""

Row = tuple[str, str, str, str, str]


def measure_min_wall_s(*commands: Command) -> float:
    """Returns the shortest total time of `commands`, run one after another."""
    return min(
        sum(harness.time_process(*command, discard_output=True).wall_s for command in commands)
        for _ in range(ROUND_COUNT)
    )


def measure_row(title: str, arguments: Command, baseline_title: str, *baseline: Command) -> Row:
    decrest_s = measure_min_wall_s([DECREST, *arguments, "--quiet"])
    baseline_s = measure_min_wall_s(*baseline)
    speedup = f"{baseline_s / decrest_s:.2g}x"
    return title, f"{decrest_s * 1e3:.1f}", baseline_title, f"{baseline_s * 1e3:.1f}", speedup


def measure_fit(directory: Path) -> Iterator[Row]:
    for onset_count in (20, 100_000):
        rng, path = np.random.default_rng(onset_count), directory / "onsets.csv"
        peaks_a = rng.uniform(1, 3, onset_count)
        table = np.column_stack([peaks_a, rng.normal(3 + 0.15 * peaks_a, 0.01)])
        np.savetxt(path, table, "%.3f", ",", header="peak_a,onset_v", comments="")
        script = [sys.executable, "-c", NUMPY_FIT_SCRIPT, path]
        yield measure_row(f"fit, {onset_count:,} onsets", ["fit", path], "NumPy's polyfit", script)
        yield measure_row("  with --json", ["fit", path, "--json"], "a plain read", ["cat", path])


def write_network(path: Path, seed: int) -> None:
    """Writes twelve layers, each a Conv or a Softmax."""
    rng = np.random.default_rng(seed)
    shape = [1, 64, *[int(rng.choice([8, 16, 32, 48]))] * 2]
    kernel = numpy_helper.from_array(rng.normal(0, 0.04, (64, 64, 3, 3)).astype("f"), "w")
    tensors = ["x", *(f"t{i}" for i in range(1, 13))]
    nodes = [
        helper.make_node("Conv", [tensors[i], "w"], [tensors[i + 1]], pads=[1] * 4)
        if i == 0 or rng.random() < 0.6
        else helper.make_node("Softmax", [tensors[i]], [tensors[i + 1]], axis=1)
        for i in range(12)
    ]
    large_models.save_model(path, nodes, [kernel], shape)


def write_capture(model: Path, device: Path, path: Path, seed: int) -> None:
    """Writes twelve repetitions of the model's estimated waveform, with idle time and noise."""
    scan = [DECREST, "scan", model, "--device", device, "--waveform", path, "--quiet"]
    harness.time_process(*scan, discard_output=True)
    times_s, inference_a = np.loadtxt(path, delimiter=",", skiprows=1, unpack=True)
    idle_a = np.zeros_like(inference_a)
    currents_a = np.concatenate([idle_a, *[inference_a, idle_a] * 12])
    currents_a += np.random.default_rng(seed).normal(0.25, 0.02, len(currents_a))
    table = np.column_stack([np.arange(len(currents_a)) * times_s[1], currents_a])
    np.savetxt(path, table, "%.9g", ",", header="time_s,current_a", comments="")


def measure_calibrate(directory: Path) -> Iterator[Row]:
    device = directory / "slow.device"
    device.write_text(SLOW_DEVICE)
    options = ["--device", device, "--keep=smoothing_s,pause_factor", "-o", directory / "fitted"]
    paths: list[Path] = []
    baseline: list[Command] = []
    for capture_count in (4, 40):
        for index in range(len(paths) // 2, capture_count):
            model, capture = directory / f"{index}.onnx", directory / f"{index}.csv"
            write_network(model, index)
            write_capture(model, device, capture, index)
            paths += [model, capture]
            baseline += [DECREST, "scan", model, "--quiet"], [DECREST, "trace", capture, "--quiet"]
        yield measure_row(
            f"calibrate, {capture_count} captures, cached",
            ["calibrate", *paths, *options],
            "scan and trace of each",
            *baseline,
        )


def measure_commands(directory: Path) -> Iterator[Row]:
    yield measure_row("start-up", ["--version"], "an empty program", ["true"])
    import_ort = [sys.executable, "-c", "import onnxruntime, onnxruntime_qnn"]
    yield measure_row("doctor", ["doctor", "--no-cache"], "importing ORT in Python", import_ort)
    # A real sweep is dominated by the 10 s of cooling per step.
    sweep = ["sweep", "a,3,88", "--channel=1", "--from=4.2", "--to=3.3", "--limit=3", "--dry-run"]
    yield measure_row("sweep, a dry run", sweep, "an empty program", ["true"])
    yield from measure_fit(directory)
    yield from measure_calibrate(directory)


def main() -> None:
    with tempfile.TemporaryDirectory(dir=harness.BUILD_DIRECTORY) as directory:
        os.environ["XDG_CACHE_HOME"] = directory
        header = "command", "ms", "baseline", "ms", "speed-up"
        harness.print_table([header, *measure_commands(Path(directory))])


if __name__ == "__main__":
    main()
