"""One function for each subcommand of `decrest`.

`progress` receives each progress message. `report` and `waveform` name an .html and a .csv file to
write, as --report and --waveform do. The other keywords are the fields of the C options struct.

To split a model is to insert barriers: nodes that idle the NPU to lower its peak current. A capture
is a recording of supply current or power. The governor is the runtime's power-management policy.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack, overload

from . import _c
from ._convert import Text, encode_text, fill_struct
from ._engine import set_engine
from ._library import c, encode_strings
from ._results import OutputFiles, Progress, call_for_result, raise_on_termination


def scan(
    model: Text,
    *,
    report: Text | None = None,
    waveform: Text | None = None,
    progress: Progress | None = None,
    **options: Unpack[_c.Target],
) -> _c.ScanResult:
    """Compile a model, estimate its peak current and latency, and list ways to lower the peak."""
    struct = fill_struct(_c.decrest_target(), options)
    files = OutputFiles(model, options, report=report, waveform=waveform)
    result: _c.ScanResult = call_for_result(
        c.decrest_scan, encode_text(model), struct, observer=struct.observer, progress=progress
    )
    files.write(result, model)
    return result


def split(
    model: Text,
    output: Text,
    *,
    report: Text | None = None,
    progress: Progress | None = None,
    **options: Unpack[_c.SplitOptions],
) -> _c.SplitResult:
    """Write the model with verified barriers, or an unchanged copy if they would not help."""
    struct = fill_struct(c.decrest_split_defaults(), options)
    files = OutputFiles(model, output, options, report=report)
    paths, observer = (encode_text(model), encode_text(output)), struct.verify.target.observer
    result: _c.SplitResult = call_for_result(
        c.decrest_split, *paths, struct, observer=observer, progress=progress
    )
    files.write(result, model, struct)
    return result


def verify(
    model: Text, *, progress: Progress | None = None, **options: Unpack[_c.VerifyOptions]
) -> _c.SplitResult:
    """Apply every check of `split`. A model without barriers passes if `split` would add none."""
    struct = fill_struct(_c.decrest_verify_options(), options)
    observer = struct.target.observer
    result: _c.SplitResult = call_for_result(
        c.decrest_verify, encode_text(model), struct, observer=observer, progress=progress
    )
    return result


def trace(
    capture: Text,
    *,
    report: Text | None = None,
    waveform: Text | None = None,
    progress: Progress | None = None,
    **options: Unpack[_c.TraceOptions],
) -> _c.TraceResult:
    """Find the inferences in a capture, and average them into one waveform."""
    struct = fill_struct(_c.decrest_trace_options(), options)
    struct.capture.keeps_outline |= report is not None
    files = OutputFiles(capture, options, report=report, waveform=waveform)
    result: _c.TraceResult = call_for_result(
        c.decrest_trace, encode_text(capture), struct, observer=struct.observer, progress=progress
    )
    files.write(result, capture)
    return result


def compare(
    captures: Sequence[Text],
    *,
    report: Text | None = None,
    progress: Progress | None = None,
    **options: Unpack[_c.TraceOptions],
) -> _c.CompareResult:
    """Analyse two or more captures, and compute each one's ratios to the first."""
    struct = fill_struct(_c.decrest_trace_options(), options)
    paths = encode_strings("captures", captures)
    files = OutputFiles(captures, options, report=report)
    result: _c.CompareResult = call_for_result(
        c.decrest_compare, paths, struct, observer=struct.observer, progress=progress
    )
    files.write(result, captures[0])
    return result


def calibrate(
    recordings: Sequence[tuple[Text, Text]],
    output: Text,
    *,
    progress: Progress | None = None,
    **options: Unpack[_c.CalibrateOptions],
) -> _c.Calibration:
    """Fit the estimator's constants to (model, capture) pairs, and write a device description."""
    struct = fill_struct(_c.decrest_calibrate_options(), options)
    pairs = [_c.decrest_recording(*map(encode_text, recording)) for recording in recordings]
    arguments = (_c.decrest_recording * len(pairs))(*pairs), len(pairs), encode_text(output)
    result: _c.Calibration = call_for_result(
        c.decrest_calibrate, *arguments, struct, observer=struct.target.observer, progress=progress
    )
    return result


@overload
def run(
    model: Text,
    *,
    report: Text | None = None,
    progress: Progress | None = None,
    **options: Unpack[_c.LoadgenOptions],
) -> _c.LoadgenResult: ...


@overload
def run(
    model: list[Text | _c.WorkloadModel]
    | list[str]
    | list[Path]
    | tuple[Text | _c.WorkloadModel, ...],
    *,
    report: Text | None = None,
    progress: Progress | None = None,
    **options: Unpack[_c.LoadgenOptions],
) -> _c.WorkloadResult: ...


def run(
    model: Text | Sequence[Text | _c.WorkloadModel],
    *,
    report: Text | None = None,
    progress: Progress | None = None,
    **options: Unpack[_c.LoadgenOptions],
) -> _c.LoadgenResult | _c.WorkloadResult:
    """Measure a model's latency and throughput under load. To serve requests, use Runtime.

    With a list, its models run at once. An item is a path, or a dict with "path" and the keywords
    that differ for that model.
    """
    if not isinstance(model, str | bytes | os.PathLike):
        return run_workload(model, options, report, progress)
    struct = fill_struct(_c.decrest_loadgen_options(), {**options, "engine": None})
    struct.engine_handle = set_engine(struct.runtime, options.get("engine"))
    struct.records_history |= report is not None
    files = OutputFiles(model, options, report=report)
    result: _c.LoadgenResult = call_for_result(
        c.decrest_loadgen_run,
        encode_text(model),
        struct,
        observer=struct.observer,
        progress=progress,
    )
    files.write(result, model)
    return result


def run_workload(
    models: Sequence[Text | _c.WorkloadModel],
    options: Mapping[str, Any],
    report: Text | None,
    progress: Progress | None,
) -> _c.WorkloadResult:
    if isinstance(models, Mapping):
        raise TypeError(f"model is {models!r}; expected a path or a list, such as [{models!r}]")
    shared_names = _c.WorkloadOptions.__annotations__.keys() - {"models"}
    shared_options = {name: options[name] for name in options.keys() & shared_names}
    model_defaults = {name: options[name] for name in options.keys() - shared_names}
    model_options: list[dict[str, Any]] = [
        {**model_defaults, **(model if isinstance(model, Mapping) else {"path": model})}
        for model in models
    ]
    struct = fill_struct(
        _c.decrest_workload_options(),
        shared_options | {"models": [item | {"engine": None} for item in model_options]},
    )
    struct.engine_handles = [
        set_engine(struct.models[i].runtime, item.get("engine"))
        for i, item in enumerate(model_options)
    ]
    struct.records_history |= report is not None
    files = OutputFiles(model_options, shared_options, report=report)
    result: _c.WorkloadResult = call_for_result(
        c.decrest_workload_run, struct, observer=struct.observer, progress=progress
    )
    files.write(result, ", ".join(model.name for model in result.models))
    return result


def ab_test(
    path: Text,
    *,
    report: Text | None = None,
    progress: Progress | None = None,
    **options: Unpack[_c.AbTestOptions],
) -> _c.AbTestResult:
    """Test whether a split model is throttled less than its original, or analyse a result file."""
    struct = fill_struct(_c.decrest_ab_test_options(), options)
    files = OutputFiles(path, options, report=report)
    result: _c.AbTestResult = call_for_result(
        c.decrest_ab_test, encode_text(path), struct, observer=struct.observer, progress=progress
    )
    files.write(result, path)
    return result


def status(**options: Unpack[_c.GovernorOptions]) -> _c.SystemStatus:
    """Read the battery and thermal sensors, and compute the governor's advice."""
    struct = fill_struct(_c.decrest_governor_options(), options)
    result: _c.SystemStatus = call_for_result(c.decrest_system_status_read, struct)
    return result


def simulate(
    scenario: Text, *, report: Text | None = None, progress: Progress | None = None
) -> _c.Simulation:
    """Run a scenario, given by built-in name or JSON file, under each policy."""
    observer = _c.decrest_observer()
    files = OutputFiles(scenario, report=report)
    result: _c.Simulation = call_for_result(
        c.decrest_simulate, encode_text(scenario), observer, observer=observer, progress=progress
    )
    files.write(result, scenario)
    return result


def sweep(
    *, progress: Progress | None = None, **options: Unpack[_c.SweepOptions]
) -> _c.SweepResult:
    """Step a bench supply's voltage down, and record where each model variant throttles.

    Ctrl-C, SIGTERM and SIGHUP restore the voltage first, if this is called on the main thread.
    """
    struct = fill_struct(c.decrest_sweep_defaults(), options)
    with raise_on_termination():
        result: _c.SweepResult = call_for_result(
            c.decrest_sweep,
            struct,
            observer=struct.observer,
            progress=progress,
            json_options=struct,
        )
    return result


def fit(
    paths: Sequence[Text], *, report: Text | None = None, **options: Unpack[_c.FitOptions]
) -> _c.FitResult:
    """Fit the throttling onset voltage against peak current, from sweep files or tables."""
    struct = fill_struct(_c.decrest_fit_options(), options)
    strings = encode_strings("paths", paths)
    files = OutputFiles(paths, options, report=report)
    result: _c.FitResult = call_for_result(c.decrest_fit, strings, struct, json_options=struct)
    files.write(result, paths[0])
    return result


def doctor(*, progress: Progress | None = None, **options: Unpack[_c.Target]) -> _c.DoctorResult:
    """Test each component of the installation. A missing one is reported in `parts`, not raised."""
    struct = fill_struct(_c.decrest_target(), options)
    result: _c.DoctorResult = call_for_result(
        c.decrest_doctor, struct, observer=struct.observer, progress=progress
    )
    return result
