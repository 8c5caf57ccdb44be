"""Paths, child process timing and table output for the benchmarks.

On Linux a child's peak memory starts at its parent's. A script that reports peak memory therefore
imports nothing large, and generates its inputs in a child process.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

ROOT = Path(__file__).resolve().parents[1]
BUILD_DIRECTORY = ROOT / os.environ.get("DECREST_BUILD", "build")
DECREST = BUILD_DIRECTORY / "decrest"
DEMO_MODEL = ROOT / "build/mobilenetv4-768.onnx"
MODEL_DIRECTORY = ROOT / "build/models"

Json = dict[str, Any]
Command = Sequence[object]


@dataclass(frozen=True)
class ProcessTiming:
    wall_s: float
    cpu_s: float  # user plus system
    peak_mb: float  # maximum resident set size, in 10^6 bytes
    output: Json  # parsed from stdout


def require_path(path: Path) -> Path:
    """Returns `path`, or exits if it does not exist."""
    if not path.exists():
        sys.exit(f"{path} is missing; `make test models` writes it")
    return path


def time_process(*command: object, discard_output: bool = False) -> ProcessTiming:
    """Runs `command`, which prints a JSON object unless `discard_output`. Exits if it fails."""
    arguments = list(map(str, command))
    stdout = subprocess.DEVNULL if discard_output else subprocess.PIPE
    with tempfile.TemporaryFile() as stderr:
        start_s = time.perf_counter()
        with subprocess.Popen(arguments, stdout=stdout, stderr=stderr) as process:
            output = process.stdout.read() if process.stdout else b""
            _, wait_status, usage = os.wait4(process.pid, 0)
            wall_s = time.perf_counter() - start_s
            process.returncode = os.waitstatus_to_exitcode(wait_status)
        if process.returncode != 0:
            stderr.seek(0)
            message = (stderr.read() + output).decode(errors="replace")
            sys.exit(f"{shlex.join(arguments)}: exit status {process.returncode}\n{message}")
    return ProcessTiming(
        wall_s=wall_s,
        cpu_s=usage.ru_utime + usage.ru_stime,
        peak_mb=usage.ru_maxrss * 1024 / 1e6,
        output={} if discard_output else json.loads(output),
    )


def run_decrest(*arguments: object) -> Json:
    """Returns the command's JSON. After a failure, ["error"]["message"] has the reason."""
    process = subprocess.run(
        [require_path(DECREST), *map(str, arguments), "--json"], capture_output=True, text=True
    )
    result: Json = json.loads(process.stdout or "{}")
    if process.returncode != 0:
        message = f"exit status {process.returncode}: {process.stderr.strip()}"
        result.setdefault("error", {"message": message})
    return result


def write_transformer(path: Path) -> Path:
    subprocess.run([sys.executable, ROOT / "examples/make_transformer.py", path], check=True)
    return path


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
