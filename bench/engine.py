"""Benchmark the engine against plain ONNX Runtime, and mark each missed target.

Parts:
  throughput  requests per second of the best default session, the best hand-made pool and decrest.
              The pool "gpu+NxT" is one caller of a GPU session and N CPU callers with T threads.
  cold-start  the unit on which each new process settles, with one request in flight and no cache
  deadline    a 30 Hz model beside a long model of lower priority that runs back to back
  overhead    the time and the heap allocations that decrest adds to a request

It requires an otherwise idle machine. engine_models.py writes any missing model.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import harness
from harness import Json

TUNING_MODELS = ["mobilenetv2", "resnet50", "transformer", "mobilenetv4-768"]
HELD_OUT_MODELS = ["efficientnet-b0", "whisper-tiny-encoder"]  # Nothing is tuned to these.
COLD_START_MODELS = ["mobilenetv2", "transformer"]
PERIODIC_MODELS, LONG_MODEL, PERIOD_S = (
    ["mobilenetv2", "efficientnet-b0"],
    "mobilenetv4-768",
    1 / 30,
)
ENGINE_MODEL_DIRECTORY = harness.MODEL_DIRECTORY / "engine"
CORE_COUNT = os.cpu_count() or 1

MIN_DEFAULT_SPEEDUP, MIN_POOL_SPEEDUP = 2, 0.95
MAX_OUTPUT_ERROR = 1e-3  # The default of decrest_runtime_options.tolerance.
TIE_FRACTION = 0.9  # A unit with this fraction of the faster one's rate counts as the faster too.
MAX_MISS_FRACTION = 0.01
MAX_OVERHEAD_S = 20e-6
MAX_ALLOCATION_COUNT = 0.01  # Per request. Background threads allocate independently of requests.


class BenchmarkRun:
    """The options, and the raw results and verdicts so far."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.records: list[Json] = []
        self.verdicts: list[tuple[str, str]] = []

    def add_verdict(self, is_met: bool, text: str) -> None:
        self.verdicts.append(("ok" if is_met else "MISS", text))

    def run_program(self, name: str, **parameters: object) -> Json | None:
        """Returns the results of bench_NAME. A failure becomes a verdict, and returns None."""
        parameters["settle_timeout_s"] = self.options.settle_timeout_s
        program = harness.require_path(harness.BUILD_DIRECTORY / f"bench_{name}")
        command = [str(program), json.dumps(parameters)]
        start_s = time.monotonic()
        try:
            process = subprocess.run(
                command, capture_output=True, text=True, timeout=self.options.timeout_s
            )
        except subprocess.TimeoutExpired:
            self.add_verdict(False, f"{command}: no result in {self.options.timeout_s:g} s")
            return None
        if process.returncode != 0:
            message = f"exit status {process.returncode}: {process.stderr.strip()[-500:]}"
            self.add_verdict(False, f"{command}: {message}")
            return None
        result: Json = json.loads(process.stdout)
        wall_s = time.monotonic() - start_s
        self.records.append({"program": name, "wall_s": wall_s, **parameters, "result": result})
        if self.options.json:
            self.options.json.write_text(json.dumps(self.records))
        return result

    def measure_throughput(self, model_name: str, **overrides: object) -> Json | None:
        options = self.options
        parameters = {
            "model": prepare_model(model_name),
            "has_defaults": "baselines" not in options.skip,
            "has_pools": "pools" not in options.skip,
            "has_decrest": "decrest" not in options.skip,
            "has_in_order": "in-order" not in options.skip,
            "in_flight": options.in_flight,
            "round_count": options.rounds,
            "search_s": options.search_s,
            "trial_s": options.trial_s,
            "warm_up_s": options.warm_up_s,
        }
        return self.run_program("throughput", **parameters | overrides)


def prepare_model(name: str) -> str:
    """Returns the path of the model `name`, which may also be a path. Writes it if necessary."""
    if name.endswith(".onnx"):
        return name
    path = ENGINE_MODEL_DIRECTORY / f"{name}.onnx"
    script = harness.ROOT / "bench/engine_models.py"
    if not path.exists() and subprocess.call([sys.executable, script, path.parent, name]) != 0:
        sys.exit(f"cannot write {path}")
    return str(path)


def compute_rates(result: Json, kind: str) -> dict[str, float]:
    """Returns the mean rate of each configuration of `kind` that was measured after the search."""
    return {
        config["name"]: statistics.mean(config["rates_per_s"])
        for config in result["configs"]
        if config["kind"] == kind and config["rates_per_s"]
    }


def format_rate(rate_per_s: float) -> str:
    return f"{rate_per_s:.0f}" if rate_per_s >= 100 else f"{rate_per_s:.1f}"


def format_best_rate(rates: dict[str, float]) -> str:
    name = max(rates, key=rates.__getitem__, default=None)
    return f"{format_rate(rates[name])} {name}" if name else ""


def format_settle_time(result: Json) -> str:
    return "timeout" if result["settle_s"] is None else f"{result['settle_s']:.1f} s"


def format_plan(plan: Json) -> str:
    text = ",".join(plan["segment_units"])
    if plan["cpu_worker_count"]:
        text += f" with {plan['cpu_worker_count']}x{plan['cpu_thread_count']}"
    return text


def print_throughput_details(model_name: str, result: Json) -> None:
    print(f"{model_name} (search rate, and then the rate in each round)")
    cells = []
    for config in result["configs"]:
        rounds = "/".join(map(format_rate, config["rates_per_s"]))
        search = format_rate(config["search_rate_per_s"]) if config["kind"] != "decrest" else ""
        cells.append(" ".join(filter(None, [config["name"], search, rounds and f"[{rounds}]"])))
    print(f"  {', '.join(cells)}")
    if plan := result.get("final_plan"):
        units = plan["units"].items()
        run_counts = ", ".join(f"{name} {unit['run_count']}" for name, unit in units)
        print(
            f"  settled on {format_plan(result['settled_plan'])}; ended on {format_plan(plan)}; "
            f"{plan['change_count']} plan changes; runs: {run_counts}"
        )
        for name, unit in units:
            if unit["error"] and unit["run_count"]:
                print(f"  {name}: {unit['error']}")
    sys.stdout.flush()


def add_output_verdict(run: BenchmarkRun, model_name: str, check: Json) -> None:
    error, mismatch_error = (
        math.inf if check[key] is None else check[key] for key in ("max_error", "mismatch_error")
    )
    run.add_verdict(
        error <= MAX_OUTPUT_ERROR < mismatch_error,
        f"{model_name}: {check['request_count']} outputs are within {error:.1e} of the CPU's "
        f"(target {MAX_OUTPUT_ERROR:g}); other inputs differ by {mismatch_error:.1e}",
    )


def benchmark_throughput(run: BenchmarkRun) -> None:
    header = "best default", "best pool", "decrest", "/default", "/pool", "in order", "settle"
    rows = [[f"requests/s, {run.options.in_flight} in flight", *header, "plan"]]
    speedups, has_gpu = [], False
    model_names = run.options.models or TUNING_MODELS + HELD_OUT_MODELS
    for name in model_names:
        if not (result := run.measure_throughput(name)):
            continue
        print_throughput_details(name, result)
        has_gpu |= any(config["name"] == "gpu" for config in result["configs"])
        default_rates, decrest_rates = (compute_rates(result, k) for k in ("default", "decrest"))
        pool_rates = compute_rates(result, "pool")
        if pool_rates:
            pool_rates |= default_rates  # One caller is a pool too.
        row = [name, format_best_rate(default_rates), format_best_rate(pool_rates)]
        if rate := decrest_rates.get("any"):
            ratios = [rate / max(r.values()) if r else None for r in (default_rates, pool_rates)]
            row += [format_rate(rate), *(f"{ratio:.2f}x" if ratio else "" for ratio in ratios)]
            row.append(format_rate(decrest_rates["in order"]) if len(decrest_rates) > 1 else "")
            row += [format_settle_time(result), format_plan(result["final_plan"])]
            if ratios[0]:
                speedups.append(ratios[0])
                add_output_verdict(run, name, result["output_check"])
            if ratios[1]:
                text = f"{name}: {ratios[1]:.3f}x the best pool (target {MIN_POOL_SPEEDUP}x)"
                run.add_verdict(ratios[1] >= MIN_POOL_SPEEDUP, text)
        rows.append(row + [""] * (len(rows[0]) - len(row)))
    print()
    harness.print_table(rows)
    if speedups:
        mean = statistics.geometric_mean(speedups)
        text = f"geometric mean of {len(speedups)} models: {mean:.2f}x the best default session"
        if has_gpu:
            is_met = mean >= MIN_DEFAULT_SPEEDUP and len(speedups) == len(model_names)
            run.add_verdict(is_met, f"{text} (target {MIN_DEFAULT_SPEEDUP}x)")
        else:
            print(f"{text}; the target applies only with a GPU")


def benchmark_cold_start(run: BenchmarkRun) -> None:
    start_count = run.options.starts
    for name in run.options.models or COLD_START_MODELS:
        common = {"has_pools": False, "has_in_order": False, "in_flight": 1}
        baseline = run.measure_throughput(name, **common, has_defaults=True, has_decrest=False)
        if not baseline:
            continue
        rates = {config["name"]: config["search_rate_per_s"] for config in baseline["configs"]}
        rates |= compute_rates(baseline, "default")
        min_rate_per_s = TIE_FRACTION * max(rates.values())
        faster_units = [unit for unit, rate in rates.items() if rate >= min_rate_per_s]
        cells = (f"{unit} {format_rate(rate)}" for unit, rate in rates.items())
        print(f"{name}: requests/s of the default sessions: {', '.join(cells)}")
        short_trial = {"round_count": 1, "trial_s": 0.2, "warm_up_s": 0.1}
        placements: Counter[str] = Counter()
        for _ in range(start_count):
            result = run.measure_throughput(
                name, **common, **short_trial, has_defaults=False, has_decrest=True
            )
            if result:
                placement = ",".join(result["settled_plan"]["segment_units"])
                placements[placement] += result["settle_s"] is not None
                rate = format_rate(compute_rates(result, "decrest")["any"])
                print(f"  {placement}: {rate}/s; settle {format_settle_time(result)}", flush=True)
        match_count = sum(placements[unit] for unit in faster_units)
        run.add_verdict(
            match_count == start_count,
            f"{name}: {match_count} of {start_count} starts settle on {' or '.join(faster_units)}",
        )


def count_misses(result: Json) -> int:
    return int(result["frame_count"]) - sum(time_s <= PERIOD_S for time_s in result["latencies_s"])


def format_deadline_row(title: str, result: Json) -> list[str]:
    latencies_s = sorted(result["latencies_s"])
    indices = (math.ceil(fraction * len(latencies_s)) - 1 for fraction in (0.5, 0.95, 0.99, 1))
    return [
        f"  {title}",
        f"{count_misses(result)} of {result['frame_count']}",
        str(result["frame_count"] - len(latencies_s)),
        *(f"{latencies_s[index] * 1e3:.1f}" for index in indices),
        f"{result['long_rate_per_s']:.2f}" if "long_rate_per_s" in result else "",
        format_settle_time(result) if title == "decrest" else "",
    ]


def benchmark_deadline(run: BenchmarkRun) -> None:
    options = run.options
    long_model = {"long_model": prepare_model(options.long_model)}
    cases: dict[str, Json] = {
        "one session, alone": {"uses_decrest": False},
        "two independent sessions": {"uses_decrest": False, **long_model},
        "decrest": {"uses_decrest": True, **long_model},
    }
    header = "misses", "dropped", "p50, ms", "p95", "p99", "max", "long model, /s", "settle"
    for name in options.models or PERIODIC_MODELS:
        title = f"{name} at 30 Hz beside {options.long_model}"
        rows = [[title, *header]]
        common = {"unit": options.deadline_unit, "period_s": PERIOD_S}
        common |= {"periodic_model": prepare_model(name), "duration_s": options.deadline_s}
        for case_title, parameters in cases.items():
            if not (result := run.run_program("deadline", **common, **parameters)):
                continue
            rows.append(format_deadline_row(case_title, result))
            if parameters["uses_decrest"]:
                miss_count, long_rate_per_s = count_misses(result), result["long_rate_per_s"]
                run.add_verdict(
                    miss_count <= MAX_MISS_FRACTION * result["frame_count"] and long_rate_per_s > 0,
                    f"{title}: {miss_count} of {result['frame_count']} frames miss "
                    f"(target {MAX_MISS_FRACTION:.0%}); long model {long_rate_per_s:.2f}/s",
                )
        harness.print_table(rows)
        sys.stdout.flush()


def benchmark_overhead(run: BenchmarkRun) -> None:
    if not (result := run.run_program("overhead", model=prepare_model("trivial"), duration_s=2)):
        return
    rows = [["per request", "us", "added us", "allocations", "added", "by decrest itself"]]
    baseline = result["plain Run"]
    for title, metrics in result.items():
        added_s = metrics["time_s"] - baseline["time_s"]
        total_count, direct_count = (metrics[f"{k}_allocation_count"] for k in ("total", "direct"))
        added_count = total_count - baseline["total_allocation_count"]
        values = metrics["time_s"] * 1e6, added_s * 1e6, total_count, added_count, direct_count
        rows.append([f"  {title}", *(f"{value:z.2f}" for value in values)])
        if metrics is not baseline:
            allocation_count = max(added_count, direct_count)
            run.add_verdict(
                added_s < MAX_OVERHEAD_S and allocation_count < MAX_ALLOCATION_COUNT,
                f"{title}: adds {added_s * 1e6:.1f} us (target {MAX_OVERHEAD_S * 1e6:g}) and "
                f"{allocation_count:.3f} allocations (target 0)",
            )
    harness.print_table(rows)


PARTS: dict[str, Callable[[BenchmarkRun], None]] = {
    "throughput": benchmark_throughput,
    "cold-start": benchmark_cold_start,
    "deadline": benchmark_deadline,
    "overhead": benchmark_overhead,
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", metavar="PART", nargs="*", default=[], help="default: all")
    parser.add_argument("--models", nargs="+", metavar="NAME", help="or paths of .onnx files")
    parser.add_argument(
        "--skip",
        nargs="+",
        default=[],
        choices=["baselines", "pools", "decrest", "in-order"],
        help="columns of the throughput table to omit",
    )
    parser.add_argument("--long-model", metavar="NAME", default=LONG_MODEL)
    parser.add_argument("--deadline-unit", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--json", type=Path, metavar="FILE", help="receives the raw results")
    numeric_options: list[tuple[str, Callable[[str], float], float, str]] = [
        ("--in-flight", int, min(16, 2 * CORE_COUNT), "decrest's concurrent requests"),
        ("--rounds", int, 2, "trials of each finalist, interleaved"),
        ("--trial-s", float, 0.8, "the duration of each of those trials"),
        ("--search-s", float, 0.3, "the duration of each baseline's trial in the search"),
        ("--warm-up-s", float, 0.3, "the minimum warm-up before a trial"),
        ("--starts", int, 10, "cold starts per model"),
        ("--deadline-s", float, 10, "the duration of each deadline trial"),
        ("--settle-timeout-s", float, 60, "the maximum warm-up of decrest"),
        ("--timeout-s", float, 300, "the maximum duration of each process"),
    ]
    for flag, parse_value, default, description in numeric_options:
        help_text = f"{description} (default: {default})"
        parser.add_argument(flag, type=parse_value, default=default, metavar="N", help=help_text)
    options = parser.parse_args()
    for flag, *_ in numeric_options:
        if not 0 < (value := getattr(options, flag[2:].replace("-", "_"))) < math.inf:
            parser.error(f"{flag} is {value}; expected a finite value > 0")
    if unknown_parts := [part for part in options.parts if part not in PARTS]:
        parser.error(f"no part named {unknown_parts[0]}; choose from {', '.join(PARTS)}")
    return options


def main() -> None:
    run = BenchmarkRun(parse_options())
    for part in run.options.parts or PARTS:
        start_s = time.monotonic()
        PARTS[part](run)
        print(f"({part}: {time.monotonic() - start_s:.0f} s on {CORE_COUNT} cores)\n", flush=True)
    harness.print_table(run.verdicts)


if __name__ == "__main__":
    main()
