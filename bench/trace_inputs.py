"""Writes one input for trace.py: a simulated recording of current, or per-layer timings."""

import argparse
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyjls

RATE_HZ = 1_000_000
CHUNK_SIZE = 1_000_000
PERIOD_US, LATENCY_US, LAYER_COUNT = 25_000, 15_000, 200
EPOCH_US = 1_700_000_000_000_000

Writer = Callable[[Path, int], None]


def generate_chunks(sample_count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields (times in microseconds, amperes) of periodic inferences with a burst, plus noise."""
    rng = np.random.default_rng(1)
    for first_index in range(0, sample_count, CHUNK_SIZE):
        times_us = np.arange(first_index, min(first_index + CHUNK_SIZE, sample_count))
        phase_us = times_us % PERIOD_US
        level_a = 0.3 + 0.8 * (phase_us < LATENCY_US) + 2.0 * (abs(phase_us - 6_000) < 1_500)
        yield times_us, level_a + rng.normal(0, 0.02, len(phase_us))


def make_csv_writer(columns: dict[str, pl.Expr], **style: Any) -> Writer:
    def write_file(path: Path, sample_count: int) -> None:
        with path.open("wb") as file:
            for index, (times_us, amperes) in enumerate(generate_chunks(sample_count)):
                frame = pl.DataFrame({"us": times_us, "a": amperes}).select(**columns)
                frame.write_csv(file, include_header=index == 0, **style)
                file.flush()

    return write_file


def make_jls_writer(*names: str) -> Writer:
    signals: dict[str, tuple[str, int, Callable[[np.ndarray], np.ndarray]]] = {
        "current": ("A", pyjls.DataType.F32, lambda a: a.astype(np.float32)),
        "voltage": ("V", pyjls.DataType.F32, lambda a: (3.8 - a / 10).astype(np.float32)),
        "gpi[0]": ("", pyjls.DataType.U1, lambda a: np.packbits(a > 0.7, bitorder="little")),
    }

    def write_file(path: Path, sample_count: int) -> None:
        with pyjls.Writer(str(path)) as writer:
            writer.source_def(1, name="-", vendor="-", model="-", version="-", serial_number="-")
            for signal_id, name in enumerate(names, 1):
                unit, data_type, _ = signals[name]
                writer.signal_def(
                    signal_id,
                    source_id=1,
                    data_type=data_type,
                    sample_rate=RATE_HZ,
                    name=name,
                    units=unit,
                )
            for times_us, amperes in generate_chunks(sample_count):
                for signal_id, name in enumerate(names, 1):
                    writer.fsr(signal_id, int(times_us[0]), signals[name][2](amperes))

    return write_file


def write_energyrunner(path: Path, sample_count: int) -> None:
    with path.open("wb") as file:
        file.write(b"\xf1" + np.float32(RATE_HZ).tobytes())
        for _, watts in generate_chunks(sample_count):
            file.write(watts.astype(np.float32).tobytes())


def write_ort_profile(path: Path, event_count: int) -> None:
    """Uses the same keys and whitespace as ONNX Runtime's profiler."""
    shapes = [{"float": [1, 64, 56, 56]}, {"float": [64, 64, 3, 3]}, {"float": [64]}]
    args = {"op_name": "Conv", "provider": "CPUExecutionProvider", "node_index": "7"}
    args |= {"output_size": "802816", "activation_size": "802816", "parameter_size": "147712"}
    kernel_args = json.dumps(
        args | {"input_type_shape": shapes, "output_type_shape": shapes[:1]},
        separators=(",", " : "),
    )
    event_format = (
        '{"cat" : "%s","pid" :71,"tid" :71,"dur" :%d,"ts" :%d,"ph" : "X","name" :"%s","args" : %s}'
    )
    layer_us = LATENCY_US // LAYER_COUNT
    with path.open("w") as file:
        file.write("[\n" + event_format % ("Session", 0, 0, "session_initialization", "{}"))
        for start_us in range(0, event_count // LAYER_COUNT * PERIOD_US, PERIOD_US):
            for layer in range(LAYER_COUNT):
                name = f"/blocks/blocks.{layer}/Conv_kernel_time"
                layer_start_us = start_us + layer * layer_us
                event = event_format % ("Node", layer_us, layer_start_us, name, kernel_args)
                file.write(",\n" + event)
            file.write(",\n" + event_format % ("Session", LATENCY_US, start_us, "model_run", "{}"))
        file.write("\n]\n")


def write_layer_table(path: Path, event_count: int) -> None:
    run, layer = pl.col("i") // LAYER_COUNT, pl.col("i") % LAYER_COUNT
    start_us = run * PERIOD_US + layer * (LATENCY_US // LAYER_COUNT)
    columns = {"run": run, "name": pl.format("blocks.{}", layer), "start (ms)": start_us / 1e3}
    columns["end (ms)"] = (start_us + LATENCY_US // LAYER_COUNT) / 1e3
    pl.DataFrame({"i": np.arange(event_count)}).select(**columns).write_csv(path, float_precision=3)


TIME_US, CURRENT_A = pl.col("us"), pl.col("a")
VOLTAGE_V = 3.8 - CURRENT_A / 10
TWO_COLUMNS = {"time (s)": TIME_US / 1e6, "current (A)": CURRENT_A}
THREE_COLUMNS = TWO_COLUMNS | {"voltage (V)": VOLTAGE_V}
ROUNDED_COLUMNS = {name: column.round(6) for name, column in THREE_COLUMNS.items()}
# Idles around zero, so that the sign and the exponent change from row to row.
SLEEP_CURRENT_A = ((CURRENT_A - 0.3) * 1e-4).round_sig_figs(6)
EXTRA_COLUMNS = {f"sensor {i}": (CURRENT_A * i).round(3) for i in range(1, 31)}
MARKER = (CURRENT_A > 0.7).cast(pl.Int8)
WRITERS: dict[str, Writer] = {
    "CSV, fixed width": make_csv_writer(THREE_COLUMNS, float_precision=6),
    "CSV, fixed width at 100 kHz": make_csv_writer(
        THREE_COLUMNS | {"time (s)": TIME_US / 1e5}, float_precision=5
    ),
    "CSV, variable width": make_csv_writer(ROUNDED_COLUMNS),
    "CSV, no voltage": make_csv_writer(TWO_COLUMNS, float_precision=6),
    "CSV, 17 digits": make_csv_writer(THREE_COLUMNS),
    "CSV, %g around zero": make_csv_writer(ROUNDED_COLUMNS | {"current (A)": SLEEP_CURRENT_A}),
    "CSV, exponents and CRLF": make_csv_writer(
        THREE_COLUMNS, float_precision=7, float_scientific=True, line_terminator="\r\n"
    ),
    "CSV, ISO timestamps": make_csv_writer(
        {"time": (TIME_US + EPOCH_US).cast(pl.Datetime("us")), "current (A)": CURRENT_A},
        float_precision=6,
    ),
    "CSV, Unix times and tabs": make_csv_writer(
        THREE_COLUMNS | {"time (s)": (TIME_US + EPOCH_US) / 1e6}, float_precision=6, separator="\t"
    ),
    "CSV, semicolons and decimal commas": make_csv_writer(
        ROUNDED_COLUMNS, separator=";", decimal_comma=True
    ),
    "CSV, quoted": make_csv_writer(THREE_COLUMNS, float_precision=6, quote_style="always"),
    "CSV, units in cells": make_csv_writer(
        ROUNDED_COLUMNS | {"current (A)": pl.format("{} A", CURRENT_A.round(4))}
    ),
    "CSV, marker pin": make_csv_writer(THREE_COLUMNS | {"marker": MARKER}, float_precision=6),
    "CSV, 32 columns": make_csv_writer(
        {"time (s)": TIME_US / 1e6} | EXTRA_COLUMNS | {"current (A)": CURRENT_A.round(6)}
    ),
    "JLS": make_jls_writer("current"),
    "JLS, voltage and pin": make_jls_writer("current", "voltage", "gpi[0]"),
    "EnergyRunner": write_energyrunner,
    "ORT profile": write_ort_profile,
    "layer table": write_layer_table,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("format", choices=WRITERS)
    parser.add_argument("count", type=int, help="the number of samples or layer events")
    parser.add_argument("path", type=Path)
    options = parser.parse_args()
    WRITERS[options.format](options.path, options.count)
