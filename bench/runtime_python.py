"""Time one Python API that runs a model, and print JSON. runtime.py calls it.

Usage: runtime_python.py MODEL SECONDS ort|decrest|submit
"""

import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable

import harness
import numpy as np


def open_model(path: str, api: str) -> Callable[[], object]:
    """Returns a function that runs one inference. Includes the import, which loads the library."""
    if api == "ort":
        session = importlib.import_module("onnxruntime").InferenceSession(path)
        inputs = {tensor.name: np.ones(tensor.shape, np.float32) for tensor in session.get_inputs()}
        return lambda: session.run(None, inputs)
    sys.path.insert(0, str(harness.require_path(harness.BUILD_DIRECTORY / "python")))
    runtime = importlib.import_module("decrest").Runtime(path, units=["cpu"])
    inputs = {tensor.name: np.ones(tensor.dims, tensor.type) for tensor in runtime.inputs}
    if api == "submit":
        return lambda: (runtime.submit(inputs), runtime.collect())
    return lambda: runtime.run(inputs)


def main(path: str, duration_s: str, api: str) -> None:
    start_s = time.perf_counter()
    run_inference = open_model(path, api)
    open_s = time.perf_counter() - start_s
    run_inference()
    ends_s = [time.perf_counter()]
    while ends_s[-1] < ends_s[0] + float(duration_s):
        run_inference()
        ends_s.append(time.perf_counter())
    print(json.dumps({"open_s": open_s, "latency_s": statistics.median(np.diff(ends_s))}))


if __name__ == "__main__":
    main(*sys.argv[1:])
