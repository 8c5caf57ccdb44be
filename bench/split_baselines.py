"""The Python tasks that split.py times. Prints {name: seconds} as JSON.

Usage: split_baselines.py TASK MODEL DIRECTORY

Each prepare_ function returns the callable to time, so that start-up and imports are excluded.
"""

import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import harness

Task = Callable[[], object]


def list_model_files(model: Path) -> list[Path]:
    return [path for path in (model, Path(f"{model}.data")) if path.exists()]


def prepare_compile(model: Path, directory: Path) -> Task:
    """Compiles as an app's build does, without requesting a schematic."""
    import onnxruntime
    import onnxruntime_qnn as qnn

    onnxruntime.register_execution_provider_library(qnn.get_ep_name(), qnn.get_library_path())
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("ep.context_enable", "1")
    options.add_session_config_entry("ep.context_file_path", str(directory / "context.onnx"))
    options.add_provider_for_devices(
        [device for device in onnxruntime.get_ep_devices() if device.ep_name == qnn.get_ep_name()],
        {
            "backend_path": qnn.get_qnn_htp_path(),
            "soc_model": "57",
            "enable_htp_fp16_precision": "1",
        },
    )
    return lambda: onnxruntime.InferenceSession(str(model), options)


def prepare_session(model: Path, _: Path) -> Task:
    import onnxruntime

    return lambda: onnxruntime.InferenceSession(str(model), providers=["CPUExecutionProvider"])


def prepare_read(model: Path, _: Path) -> Task:
    def read_files() -> None:
        buffer = bytearray(1 << 18)
        for path in list_model_files(model):
            with path.open("rb", buffering=0) as file:
                while file.readinto(buffer):
                    pass

    read_files()  # warms the page cache, for the later tasks too
    return read_files


def prepare_copy(model: Path, directory: Path) -> Task:
    """Copies in the kernel and calls fsync, as decrest does for its output."""

    def copy_files() -> None:
        for path in list_model_files(model):
            with path.open("rb") as source, (directory / path.name).open("wb") as destination:
                while os.copy_file_range(source.fileno(), destination.fileno(), 1 << 30):
                    pass
                os.fsync(destination.fileno())

    return copy_files


def prepare_onnx_load(model: Path, _: Path) -> Task:
    import onnx

    return lambda: onnx.load(model, load_external_data=False)


def prepare_onnx_rewrite(model: Path, directory: Path) -> Task:
    """Loads and saves the model: a lower bound for any edit with the onnx package."""
    import onnx

    def rewrite_model() -> None:
        path, is_external = directory / model.name, len(list_model_files(model)) > 1
        onnx.save(
            onnx.load(model), path, save_as_external_data=is_external, location=f"{path.name}.data"
        )
        for written_path in list_model_files(path):
            with written_path.open("rb") as file:
                os.fsync(file.fileno())

    return rewrite_model


def prepare_generate(model: Path, _: Path) -> Task:
    import large_models

    size, unit = model.stem.split("-")
    if unit == "nodes":
        return lambda: large_models.write_deep_model(model, int(size))
    return lambda: large_models.write_external_data_model(model, float(size) * 1e9)


def prepare_api_calls(model: Path, directory: Path) -> dict[str, Task]:
    sys.path.insert(0, str(harness.BUILD_DIRECTORY / "python"))
    decrest = importlib.import_module("decrest")
    output, cache = directory / "split.onnx", directory / "cache"
    no_check = decrest.OutputCheck.NOWHERE
    return {
        "scan": lambda: decrest.scan(model, cache_folder=cache),
        "split": lambda: decrest.split(model, output, output_check=no_check, cache_folder=cache),
        "verify": lambda: decrest.verify(output, output_check=no_check, cache_folder=cache),
    }


TASKS = {
    "compile": prepare_compile,
    "session": prepare_session,
    "plain read": prepare_read,
    "copy": prepare_copy,
    "onnx load": prepare_onnx_load,
    "onnx rewrite": prepare_onnx_rewrite,
    "generate": prepare_generate,
}


def measure_seconds(task: Task) -> float:
    start_s = time.perf_counter()
    result = task()
    elapsed_s = time.perf_counter() - start_s
    del result  # after the measurement, so that its destructor is not timed
    return elapsed_s


def main() -> None:
    task_name, model, directory = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as json_output:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # The compiler prints to stdout.
        tasks = (
            prepare_api_calls(model, directory)
            if task_name == "api"
            else {"seconds": TASKS[task_name](model, directory)}
        )
        json.dump({name: measure_seconds(task) for name, task in tasks.items()}, json_output)


if __name__ == "__main__":
    main()
