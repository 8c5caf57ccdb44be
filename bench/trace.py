"""Time `decrest trace` and `compare` against scripts that compute only the mean and the peak.

Both commands analyze captures (recordings of a device's current), as CSV or Joulescope's JLS.
Each reader is a new process that reads from the page cache. "Net" time excludes Python's start-up
and imports. A single-threaded read of the same files is the lower bound. Inputs are written to the
temporary directory one case at a time; the largest takes 3 GB. Peak memory is at least this
script's, about 15 MB, and includes a mapped file of layer timings.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import harness
from harness import Command, Json, ProcessTiming

# Sample counts. SHAPE_COUNT is for CSV_SHAPES.
SMALL_COUNT, MEDIUM_COUNT, LARGE_COUNT, SHAPE_COUNT = 200_000, 20_000_000, 200_000_000, 10_000_000
TARGET_SPEEDUP = 2  # in net time
TARGET_MB = 100  # for a capture of any size

SCRIPT_TEMPLATE = """
import json, sys, time
{imports}
result, start = {{}}, time.perf_counter()
for path in sys.argv[1:]:
    {statement}
print(json.dumps(result | dict(net_s=time.perf_counter() - start)))
"""


@dataclass(frozen=True)
class Script:
    """`statement` reads `path`, and may store "mean" and "peak" in `result` for checking."""

    name: str
    imports: str
    statement: str

    def build_command(self, paths: list[Path]) -> Command:
        program = SCRIPT_TEMPLATE.format(imports=self.imports, statement=self.statement)
        return [sys.executable, "-c", program, *paths]


def make_polars_script(options: str = "", conversion: str = "") -> Script:
    return Script(
        "Polars, lazy",
        f"import polars as pl; c = pl.col('current (A)'){conversion}",
        f"result = pl.scan_csv(path, {options}).select(mean=c.mean(), peak=c.max())"
        ".collect().row(0, named=True)",
    )


def make_numpy_script(name: str, module: str, load_expression: str) -> Script:
    metrics = "dict(mean=float(np.mean(c, dtype=np.float64)), peak=float(c.max()))"
    return Script(
        name, f"import numpy as np, {module}", f"c = {load_expression}; result = {metrics}"
    )


READ_SCRIPT = Script(
    "plain read",
    "import mmap; buffer = mmap.mmap(-1, 1 << 18)",  # page-aligned, for the fastest copy
    "file = open(path, 'rb', 0); all(iter(lambda: file.readinto(buffer), 0))",
)
API_SCRIPT = Script(
    "decrest, Python",
    f"sys.path.insert(0, {str(harness.BUILD_DIRECTORY / 'python')!r}); import decrest",
    "c = decrest.trace(path).capture; result = dict(mean=c.mean, peak=c.peak)",
)
POLARS_SCRIPT = make_polars_script()
PANDAS_SCRIPT = make_numpy_script(
    "pandas", "pandas", "pandas.read_csv(path, usecols=[1]).to_numpy()"
)
PYJLS_SCRIPT = make_numpy_script(
    "pyjls, NumPy", "pyjls", "(r := pyjls.Reader(path)).fsr(1, 0, r.signals[1].length)"
)
MEMMAP_SCRIPT = make_numpy_script("NumPy", "numpy", "np.memmap(path, np.float32, 'r', offset=5)")
JSON_SCRIPT = Script(
    "json.load", "import gc; gc.disable()", "sum(event['dur'] for event in json.load(open(path)))"
)
TABLE_SCRIPT = Script(
    "Polars, lazy",
    "import polars as pl; duration = pl.col('end (ms)') - pl.col('start (ms)')",
    "pl.scan_csv(path).group_by('name').agg(duration.median()).collect()",
)


@dataclass(frozen=True)
class Case:
    input_format: str  # as trace_inputs.py names it
    count: int
    scripts: tuple[Script, ...]
    subcommand: str = "trace"

    def __str__(self) -> str:
        return f"{self.subcommand} {self.input_format}, {self.count / 1e6:g} M"


# The CSV shapes besides the default, and what Polars needs to read them.
CSV_SHAPES = {
    "no voltage": POLARS_SCRIPT,
    "17 digits": POLARS_SCRIPT,
    "%g around zero": POLARS_SCRIPT,
    "exponents and CRLF": POLARS_SCRIPT,
    "ISO timestamps": POLARS_SCRIPT,
    "Unix times and tabs": make_polars_script(r"separator='\t'"),
    "semicolons and decimal commas": make_polars_script("separator=';', decimal_comma=True"),
    "quoted": make_polars_script("schema_overrides={'current (A)': float}"),
    "units in cells": make_polars_script(conversion=".str.strip_suffix(' A').cast(float)"),
    "marker pin": POLARS_SCRIPT,
}
CASES = [
    Case("CSV, fixed width", SMALL_COUNT, (POLARS_SCRIPT, API_SCRIPT)),
    Case("CSV, fixed width", MEDIUM_COUNT, (POLARS_SCRIPT, PANDAS_SCRIPT, API_SCRIPT)),
    Case("CSV, fixed width", LARGE_COUNT // 2, (POLARS_SCRIPT,)),
    Case("CSV, fixed width at 100 kHz", MEDIUM_COUNT, (POLARS_SCRIPT,)),
    Case("CSV, variable width", MEDIUM_COUNT, (POLARS_SCRIPT,)),
    *(Case(f"CSV, {shape}", SHAPE_COUNT, (script,)) for shape, script in CSV_SHAPES.items()),
    Case("CSV, 32 columns", SHAPE_COUNT // 5, (POLARS_SCRIPT,)),
    *(
        Case("JLS", count, (PYJLS_SCRIPT, API_SCRIPT))
        for count in (SMALL_COUNT, MEDIUM_COUNT, LARGE_COUNT)
    ),
    Case("JLS", LARGE_COUNT, (PYJLS_SCRIPT,), "trace --report"),
    Case("JLS, voltage and pin", MEDIUM_COUNT, (PYJLS_SCRIPT,)),
    Case("EnergyRunner", MEDIUM_COUNT, (MEMMAP_SCRIPT,)),
    *(
        Case("CSV, fixed width", count, (POLARS_SCRIPT,), "compare")
        for count in (SMALL_COUNT, MEDIUM_COUNT)
    ),
    *(
        Case("ORT profile", count, (JSON_SCRIPT,), "trace --layers")
        for count in (100_000, 1_000_000)
    ),
    *(
        Case("layer table", count, (TABLE_SCRIPT,), "trace --layers")
        for count in (100_000, 1_000_000)
    ),
]


def get_net_s(timing: ProcessTiming) -> float:
    return float(timing.output.get("net_s", timing.wall_s))


def write_input(input_format: str, count: int, path: Path) -> Path:
    writer = Path(__file__).with_name("trace_inputs.py")
    subprocess.run([sys.executable, writer, input_format, str(count), path], check=True)
    return path


def build_commands(case: Case, directory: Path) -> dict[str, Command]:
    path = write_input(case.input_format, case.count, directory / "input")
    paths = [path, path] if case.subcommand == "compare" else [path]
    arguments: list[object] = [*case.subcommand.split(), *paths]
    if case.subcommand == "trace --layers":
        arguments.append(write_input("CSV, fixed width", SMALL_COUNT, directory / "capture.csv"))
    if case.subcommand == "trace --report":
        arguments.insert(2, directory / "report.html")
    commands: dict[str, Command] = {
        "decrest": [harness.require_path(harness.DECREST), *arguments, "--json"]
    }
    return commands | {
        script.name: script.build_command(paths) for script in (*case.scripts, READ_SCRIPT)
    }


def check_result(case: Case, name: str, result: Json, expected: Json) -> None:
    """Exits unless `result` matches decrest's JSON, which has ten significant digits."""
    if case.subcommand == "compare":
        expected = expected["captures"][0]
    if not expected["inference"] or (
        case.subcommand == "trace --layers" and not expected["layers"]
    ):
        sys.exit(f"{case}: decrest found no inference")
    for key in result.keys() & {"mean", "peak"}:
        if not math.isclose(result[key], expected[key], rel_tol=1e-9):
            sys.exit(f"{case}: {name} has {key} {result[key]}, not {expected[key]}")


def format_target(
    case: Case, name: str, timing: ProcessTiming, decrest_timing: ProcessTiming
) -> str:
    if name == "decrest" and case.subcommand != "trace --layers":
        return "ok" if timing.peak_mb < TARGET_MB else f"MISS {TARGET_MB} MB"
    if name in ("decrest", API_SCRIPT.name, READ_SCRIPT.name):
        return ""
    is_met = get_net_s(timing) >= TARGET_SPEEDUP * decrest_timing.wall_s
    return "ok" if is_met else f"MISS {TARGET_SPEEDUP}x"


def measure_case(case: Case, round_count: int) -> dict[str, ProcessTiming]:
    """Returns each reader's fastest round."""
    with tempfile.TemporaryDirectory() as directory:
        commands = build_commands(case, Path(directory))
        # Interleaved, so that background load affects all readers equally.
        rounds = [
            {name: harness.time_process(*command) for name, command in commands.items()}
            for _ in range(round_count)
        ]
    return {name: min((timings[name] for timings in rounds), key=get_net_s) for name in commands}


def format_details(case: Case, fastest_timings: dict[str, ProcessTiming]) -> list[list[str]]:
    decrest_timing, rows = fastest_timings["decrest"], []
    for name, timing in fastest_timings.items():
        check_result(case, name, timing.output, decrest_timing.output)
        times_s = timing.wall_s, get_net_s(timing)
        rows.append(
            [
                str(case) if timing is decrest_timing else "",
                name,
                *(f"{seconds:.3f}" for seconds in (*times_s, timing.cpu_s)),
                f"{timing.peak_mb:.0f}",
                *(f"{seconds / decrest_timing.wall_s:.2f}x" for seconds in times_s),
                format_target(case, name, timing, decrest_timing),
            ]
        )
    return rows


def format_summary(case: Case, timings: dict[str, ProcessTiming]) -> str:
    """Returns a row of the table in docs/figures.md, in which a missed target is bold."""
    name, decrest_s = case.scripts[0].name, timings["decrest"].wall_s
    speedups = timings[name].wall_s / decrest_s, get_net_s(timings[name]) / decrest_s
    cells = [
        str(case).removeprefix("trace ") if case.subcommand == "trace" else str(case),
        *(
            f"{1e3 * seconds:.0f} ms"
            for seconds in (decrest_s, get_net_s(timings[READ_SCRIPT.name]))
        ),
        name,
        *(f"{x:.1f}x" if x >= TARGET_SPEEDUP else f"**{x:.1f}x**" for x in speedups),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the cases whose names contain this text")
    parser.add_argument("--rounds", type=int, default=3, help="the fastest round is reported")
    options = parser.parse_args()
    rows = [["case", "reader", "wall s", "net s", "CPU s", "peak MB", "wall", "net", "target"]]
    summary = [
        "| Input | decrest | Plain read | Baseline | Speed-up | Net speed-up |",
        "|---" * 6 + "|",
    ]
    for case in CASES:
        if options.only in str(case):
            timings = measure_case(case, options.rounds)
            rows += format_details(case, timings)
            summary.append(format_summary(case, timings))
    print(f"Measured on {len(os.sched_getaffinity(0))} cores. Ratios are to decrest's wall time.")
    harness.print_table(rows)
    print("", *summary, sep="\n")


if __name__ == "__main__":
    main()
