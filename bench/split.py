"""Time scan, split and verify, and their internal steps, each against a baseline.

`split` inserts fences: barrier nodes that pause the NPU to lower its peak current. A schedule is
the compiler's list of NPU operations, and a stage is a subgraph that the runtime assigns to a unit.
Each command runs in a separate process, and its minimum time over the rounds is reported.
"""

import argparse
import math
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import harness
from harness import Json

BASELINES_COMMAND = [sys.executable, Path(__file__).with_name("split_baselines.py")]
STEPS_PROGRAM = harness.BUILD_DIRECTORY / "bench_split_steps"
NETWORKS = ["mobilenetv4-small", "efficientnet", "convnext"]
# name: whether to run the commands that compile the model
GENERATED_MODELS = {"5000-nodes": True, "50000-nodes": False, "3-gb": False}
MAX_HEAP_MB = 32


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    baseline_key: str = ""
    max_ratio: float = math.inf  # the demo model's target, relative to the baseline


ROWS = [
    Row("compile", "one plain compile"),
    Row("scan", "scan, empty cache", "compile", 1.5),
    Row("split", "split, empty cache", "compile", 8),
    Row("warm scan", "scan, warm cache", "compile", 0.1),
    Row("warm split", "split, warm cache", "compile", 0.2),
    Row("warm verify", "verify, warm cache", "compile", 0.2),
    Row("verify on cpu", "  with --verify cpu", "compile"),
    Row("api scan", "decrest.scan in Python, warm", "warm scan", 1.5),
    Row("api split", "decrest.split in Python, warm", "warm split", 1.5),
    Row("api verify", "decrest.verify in Python, warm", "warm verify", 1.5),
    Row("schedule", "read the schedule", "compile", 0.02),
    Row("onnx load", "onnx.load, without external data"),
    Row("read", "read and index the model", "onnx load"),
    Row("session", "one plain CPU session"),
    Row("shapes", "infer shapes", "session"),
    Row("insertion points", "find barrier insertion points", "onnx load"),
    Row("insert", "insert four fences", "onnx load"),
    Row("tag", "tag nodes for the compiler", "onnx load"),
    Row("stages", "find and extract all stages", "onnx load"),
    Row("plain read", "a plain read of the files"),
    Row("hash", "hash for the cache", "plain read"),
    Row("copy", "a copy of the files, synced"),
    Row("rewrite", "read, insert and write, synced", "copy", 1.3),
    Row("onnx rewrite", "onnx.load and save, synced", "copy"),
]


def measure_process(*command: object) -> Json:
    """Returns the JSON that `command` prints, plus "peak_mb". "seconds" defaults to wall time."""
    timing = harness.time_process(*command)
    return {"seconds": timing.wall_s, "peak_mb": timing.peak_mb} | timing.output


def measure_baseline(task: str, model: Path, directory: Path | str) -> Json:
    return measure_process(*BASELINES_COMMAND, task, model, directory)


def measure_steps(*command: object, key_prefix: str = "") -> dict[str, Json]:
    """Returns one result per step, for a `command` that prints {step: seconds}."""
    steps = harness.time_process(*command).output
    return {key_prefix + step: {"seconds": seconds} for step, seconds in steps.items()}


def time_commands(model: Path, directory: Path) -> dict[str, Json]:
    """Omits the output check on the HTP emulator, whose time decrest does not control."""
    output, cache = directory / "split.onnx", directory / "cache"

    def measure_decrest(*arguments: object, cache: Path = cache) -> Json:
        return measure_process(harness.DECREST, *arguments, "--cache", cache, "--json")

    split = ["split", model, "-o", output, "--verify=none"]
    results = {
        "compile": measure_baseline("compile", model, directory),
        "scan": measure_decrest("scan", model, cache=directory / "other-cache"),
        "split": measure_decrest(*split),
        "warm scan": measure_decrest("scan", model),
        "warm split": measure_decrest(*split),
        "warm verify": measure_decrest("verify", output, "--verify=none"),
        "verify on cpu": measure_decrest("verify", output, "--verify=cpu"),
    }
    schematic = max(cache.glob("**/*schematic*"), key=lambda path: path.stat().st_size)
    results["schedule"] = measure_process(STEPS_PROGRAM, "schedule", schematic)
    return results | measure_steps(*BASELINES_COMMAND, "api", model, directory, key_prefix="api ")


def time_steps(model: Path, directory: Path) -> dict[str, Json]:
    specs = directory / "barrier-specs"
    results = {
        task: measure_baseline(task, model, directory) for task in ("plain read", "onnx load")
    }
    results |= measure_steps(STEPS_PROGRAM, "steps", model, specs)
    results["session"] = measure_baseline("session", model, directory)
    for task in "copy", "rewrite", "onnx rewrite":
        os.sync()  # so that no task waits for the previous one's writes
        with tempfile.TemporaryDirectory(dir=directory) as output_directory:
            if task == "rewrite":
                output = Path(output_directory, model.name)
                results[task] = measure_process(STEPS_PROGRAM, task, model, specs, output)
            else:
                results[task] = measure_baseline(task, model, output_directory)
    return results


def measure_model(model: Path, should_compile: bool, round_count: int) -> dict[str, Json]:
    """Returns the fastest result for each key."""
    rounds = []
    for _ in range(round_count):
        # The default temporary directory may be a tmpfs, where fsync costs nothing.
        with tempfile.TemporaryDirectory(dir=harness.BUILD_DIRECTORY) as directory:
            results = time_commands(model, Path(directory)) if should_compile else {}
            rounds.append(results | time_steps(model, Path(directory)))
    return {
        key: min((results[key] for results in rounds), key=lambda result: result["seconds"])
        for key in rounds[0]
    }


def print_results(model: Path, results: dict[str, Json], round_count: int) -> None:
    table = [("step", "ms", "peak MB", "ratio", "target")]

    def format_target(text: str, is_met: bool) -> str:
        return f"{text}: {'ok' if is_met else 'MISS'}" if model == harness.DEMO_MODEL else ""

    for row in (row for row in ROWS if row.key in results):
        result = results[row.key]
        ratio = result["seconds"] / results[row.baseline_key or row.key]["seconds"]
        target = format_target(f"at most {row.max_ratio:g}x", ratio <= row.max_ratio)
        table.append(
            (
                row.title,
                f"{result['seconds'] * 1e3:,.1f}",
                f"{result['peak_mb']:.0f}" if "peak_mb" in result else "",
                f"{ratio:.3g}x {row.baseline_key}" if row.baseline_key else "",
                target if row.max_ratio < math.inf else "",
            )
        )
    heap_mb = results["rewrite"]["peak_heap_bytes"] / 1e6
    target = format_target(f"under {MAX_HEAP_MB} MB", heap_mb < MAX_HEAP_MB)
    table.append(("decrest's heap in that rewrite", "", f"{heap_mb:.1f}", "", target))
    if split := results.get("split"):
        title = f"{split['compiles']} compiles for {len(split['barriers'])} barriers"
        table.append((title, "", "", "", ""))
    size_mb = sum(path.stat().st_size for path in model.parent.glob(f"{model.name}*")) / 1e6
    print(f"\n{model.name}, {size_mb:,.0f} MB: measured, best of {round_count}\n")
    harness.print_table(table)
    sys.stdout.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"paths, or any of {', '.join(GENERATED_MODELS)}")
    parser.add_argument("--rounds", type=int, default=2, choices=range(1, 21), metavar="N")
    args = parser.parse_args()
    networks = [harness.MODEL_DIRECTORY / f"{name}.onnx" for name in NETWORKS]
    print(f"{os.cpu_count()} cores. Peak memory includes child processes and mapped files.")
    for name in map(str, args.models or [*networks, harness.DEMO_MODEL, *GENERATED_MODELS]):
        with tempfile.TemporaryDirectory(dir=harness.BUILD_DIRECTORY) as directory:
            model, round_count = Path(name).resolve(), args.rounds
            if name in GENERATED_MODELS:
                model, round_count = Path(directory, f"{name}.onnx"), 1
                measure_baseline("generate", model, directory)
            should_compile = GENERATED_MODELS.get(name, True)
            results = measure_model(harness.require_path(model), should_compile, round_count)
            print_results(model, results, round_count)


if __name__ == "__main__":
    main()
