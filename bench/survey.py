"""Split each model at one latency budget, and compare its wall time with one compile.

`decrest split` inserts barriers, nodes that pause the NPU to lower its peak current. The estimated
reduction is compared with its bound (the largest that the budget permits), with the algorithm of
arXiv 2607.16555 ("papr", after the peak-to-average power ratio) and with QNN's performance modes:
NPU clock settings, of which "burst" is the fastest.
"""

import argparse
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import harness
from harness import Json

import split

# The median of reduction / bound includes only the models whose bound is at least this.
MIN_REDUCTION_BOUND = 0.15
# The targets: that median, and the time of a split divided by that of one compile.
MIN_MEDIAN_REDUCTION_TO_BOUND_RATIO = 0.5
MAX_SPLIT_TO_COMPILE_RATIO = 8
PERFORMANCE_MODES = ["high_performance", "power_saver"]
HEADER = [
    "model",
    "latency ms",
    "peak A",
    "bound",
    "barriers",
    "peak change",
    "max peak change",  # over the uncertainty range of the device's power-model parameters
    "latency change",
    "reduction / bound",
    "papr",
    *PERFORMANCE_MODES,
    "compile s",
    "split / compile",
]


@dataclass(frozen=True)
class SurveyResult:
    name: str
    default_split: Json  # the result of the default strategy
    papr_split: Json  # the result of --strategy=papr, the algorithm of arXiv 2607.16555
    budget_fraction: float
    compile_s: float

    def find_tradeoff(self, mode: str, budget_fraction: float) -> Json:
        rows: list[Json] = self.default_split["tradeoffs"]
        return next(r for r in rows if (r["mode"], r["latency_budget"]) == (mode, budget_fraction))

    @property
    def reduction_bound(self) -> float:
        """The largest fractional peak reduction that pauses within the budget can give."""
        row = self.find_tradeoff("burst", self.budget_fraction)
        return float(1 - row["bound_a"] / self.default_split["before"][0]["peak_a"])

    @property
    def reduction_to_bound_ratio(self) -> float:
        return -get_peak_change(self.default_split) / self.reduction_bound

    @property
    def max_peak_change(self) -> float:
        effect = self.default_split["effect"]
        return float(effect["max_peak_fraction"] - 1) if effect else 0

    @property
    def split_to_compile_ratio(self) -> float:
        return float(self.default_split["seconds"] / self.compile_s)


def get_peak_change(result: Json) -> float:
    effect = result["effect"]
    return float(effect["after_peak"] / effect["before_peak"] - 1) if effect else 0


def get_latency_change(result: Json) -> float:
    effect = result["effect"]
    return float(effect["after_latency_s"] / effect["before_latency_s"] - 1) if effect else 0


def survey_model(model_path: Path, budget_fraction: float) -> SurveyResult:
    with tempfile.TemporaryDirectory(dir=harness.BUILD_DIRECTORY) as directory:
        command = ["split", model_path, "-o", Path(directory, "split.onnx")]
        command += [
            "--budget",
            str(100 * budget_fraction),
            "--verify=none",
            f"--cache={directory}/cache",
        ]
        compile_s = split.measure_baseline("compile", model_path, directory)["seconds"]
        default_split = split.measure_process(harness.DECREST, *command, "--json")
        papr_split = harness.run_decrest(*command, "--strategy=papr", "--max-compiles=8")
    return SurveyResult(model_path.stem, default_split, papr_split, budget_fraction, compile_s)


def format_outcome(result: Json) -> str:
    if "error" in result:
        return "failed"
    if not result["barriers"]:
        return "no barriers"
    return f"peak {get_peak_change(result):+.1%}, latency {get_latency_change(result):+.1%}"


def format_row(result: SurveyResult) -> list[str]:
    before = result.default_split["before"][0]
    row = [result.name, f"{before['latency_s'] * 1e3:.1f}", f"{before['peak_a']:.2f}"]
    row += [f"{-result.reduction_bound:+.1%}", str(len(result.default_split["barriers"]))]
    changes = (
        get_peak_change(result.default_split),
        result.max_peak_change,
        get_latency_change(result.default_split),
    )
    row += [f"{change:+.1%}" for change in changes] + [f"{result.reduction_to_bound_ratio:.0%}"]
    row.append(format_outcome(result.papr_split))
    for mode in PERFORMANCE_MODES:
        tradeoff = result.find_tradeoff(mode, result.budget_fraction)
        peak_fraction = (
            tradeoff["peak_a"] / result.find_tradeoff("burst", result.budget_fraction)["peak_a"]
        )
        row.append(f"{peak_fraction * (1 + get_peak_change(result.default_split)) - 1:+.0%}")
    return [*row, f"{result.compile_s:.1f}", f"{result.split_to_compile_ratio:.1f}x"]


def print_summary(results: list[SurveyResult]) -> None:
    def print_target(text: str, is_met: bool) -> None:
        print(f"{'ok  ' if is_met else 'MISS'} {text}")

    print("\nEach mode's column is the peak change of the split model from the original in burst.")
    print("Without barriers:")
    for mode in PERFORMANCE_MODES:
        tradeoff, burst_tradeoff = (results[0].find_tradeoff(name, 0) for name in (mode, "burst"))
        peak, latency = (tradeoff[key] / burst_tradeoff[key] - 1 for key in ("peak_a", "latency_s"))
        print(f"  {mode}: peak {peak:+.0%}, latency {latency:+.0%}")
    ratios = [
        result.reduction_to_bound_ratio
        for result in results
        if result.reduction_bound >= MIN_REDUCTION_BOUND
    ]
    if ratios:
        median = statistics.median(ratios)
        print_target(
            f"{len(ratios)} models have a bound of at least {MIN_REDUCTION_BOUND:.0%}; "
            f"their median reduction is {median:.0%} of the bound",
            median >= MIN_MEDIAN_REDUCTION_TO_BOUND_RATIO,
        )
    max_peak_change = max(result.max_peak_change for result in results)
    print_target(
        f"the max peak change of any model is {max_peak_change:+.1%}", max_peak_change <= 0
    )
    max_time_ratio = max(result.split_to_compile_ratio for result in results)
    print_target(
        f"the slowest split takes {max_time_ratio:.1f}x the time of one compile",
        max_time_ratio <= MAX_SPLIT_TO_COMPILE_RATIO,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument(
        "--budget",
        type=int,
        default=10,
        choices=[2, 4, 10, 25],
        help="the latency budget, in percent of the original's latency",
    )
    args = parser.parse_args()
    results = []
    for model_path in args.models:
        results.append(survey_model(harness.require_path(model_path).resolve(), args.budget / 100))
        print("  ".join(format_row(results[-1])), file=sys.stderr)
    print(f"\nAt --budget {args.budget} on sm8650. The last two columns are measured.\n")
    harness.print_table([HEADER, *map(format_row, results)])
    print_summary(results)


if __name__ == "__main__":
    main()
