"""The lifetime of a Runtime: signal handlers, copies, garbage collection, fork and exit."""

import copy
import gc
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from conftest import TIMEOUT_S

X = np.float32([1, 2])


def serialize_model(graph):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> graph {graph}')
    return model.SerializeToString()


MODEL = serialize_model("(float[n] x) => (float[n] y) { y = Neg(x) }")


class InterruptingInput:
    """Calls `handler` while the runtime binds it, on the same thread, like a signal."""

    def __init__(self, handler):
        self.handler = handler

    def __array__(self, dtype=None, copy=None):
        self.handler()
        return X


@pytest.mark.parametrize("in_flight", [1, 2])
def test_nested_calls_leave_the_interrupted_request_intact(api, in_flight):
    def make_nested_calls():
        assert runtime.inspect().served == 0
        if in_flight == 1:
            with pytest.raises(api.Error, match="requests are in use"):
                runtime.run({"x": X})
        else:
            assert runtime.run({"x": [5]})["y"].tolist() == [-5]

    with api.Runtime(MODEL, units=["cpu"], in_flight=in_flight) as runtime:
        assert runtime.run({"x": InterruptingInput(make_nested_calls)})["y"].tolist() == [-1, -2]


def test_nested_close_lets_the_interrupted_run_finish(api):
    with api.Runtime(MODEL, units=["cpu"]) as runtime:
        assert runtime.run({"x": InterruptingInput(runtime.close)})["y"].tolist() == [-1, -2]
        with pytest.raises(ValueError, match="closed"):
            runtime.run({"x": X})


def test_handles_cannot_be_duplicated(api):
    with api.Engine() as engine, api.Runtime(MODEL, units=["cpu"]) as runtime:
        for function in copy.copy, copy.deepcopy, pickle.dumps:
            with pytest.raises(TypeError, match="open the model again"):
                function(runtime)
        for function in copy.deepcopy, pickle.dumps:
            with pytest.raises(TypeError, match="create another"):
                function(engine)


def test_finalizer_in_a_cycle_finds_the_runtime_open_or_closed(api):
    results = []

    class Owner:
        def __del__(self):
            try:
                results.append(self.runtime.run({"x": X})["y"].tolist())
            except ValueError as error:
                results.append(str(error))

    owner = Owner()
    owner.runtime, owner.cycle = api.Runtime(MODEL, units=["cpu"]), owner
    del owner
    gc.collect()
    assert results in ([[-1, -2]], ["the runtime is closed"])


@pytest.mark.parametrize("size", ["2", "n"])
def test_output_buffer_may_be_an_input_that_is_passed_through(api, size):
    graph = f"(float[2] a, float[{size}] b) => (float[2] y, float[{size}] b) {{ y = Neg(a) }}"
    with api.Runtime(serialize_model(graph), units=["cpu"]) as runtime:
        for value in range(3):
            b = X + value
            outputs = runtime.run({"a": X, "b": b}, out={"y": b})
            assert (b.tolist(), outputs["b"].tolist()) == ([-1, -2], [1 + value, 2 + value])


FORK_AND_EXIT_SCRIPT = """
import os, queue, sys, threading
import decrest

os.chdir(sys.argv[1])
session = decrest.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
os.chdir("/")

def print_outputs():
    results = queue.SimpleQueue()
    session.run_async(None, {"x": [1]}, lambda outputs, *_: results.put(outputs), None)
    print(*results.get(timeout=10), *session.run(None, {"x": [2]}), flush=True)

print_outputs()
if os.fork() == 0:
    print_outputs()
    sys.exit()
assert os.wait()[1] == 0

def run_until_closed(runtime):
    try:
        while True:
            runtime.run({"x": [0] * 1000})
    except ValueError:
        pass

for _ in range(2):
    threading.Thread(target=run_until_closed, args=[session.runtime], daemon=True).start()
"""


def test_session_runs_after_fork_and_exits_with_busy_daemon_threads(api, tmp_path):
    (tmp_path / "model.onnx").write_bytes(MODEL)
    result = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", FORK_AND_EXIT_SCRIPT, tmp_path],
        cwd=Path(api.__file__).parents[1],
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "[-1.] [-2.]\n" * 2, "")
