"""The Python API of the engine: shared limits, priorities, collection in any order, and fork.

A span is one execution of a subgraph on a compute unit.
"""

import math
import subprocess
import sys
import textwrap

import networks
import numpy as np
import oracle
import pytest
from conftest import PROGRAM, TIMEOUT_S

X = networks.generate_samples(1).reshape(networks.SHAPE)


def run_for_limit_a(runtime):
    spans = []
    runtime.run({"x": X}, spans=spans)
    return spans[0].current_limit_a


def test_limit_is_shared_only_within_an_engine(api, chain_model, tmp_path):
    def open_runtime(engine, limit_a):
        governor = {"current_limit_a": limit_a, "sysfs": tmp_path}
        return api.Runtime(chain_model, units=["cpu"], engine=engine, governor=governor)

    with (
        api.Engine() as engine,
        api.Engine() as other_engine,
        open_runtime(engine, 7) as strict_runtime,
        open_runtime(engine, 9) as lenient_runtime,
        open_runtime(other_engine, 0) as separate_runtime,
    ):
        assert run_for_limit_a(strict_runtime) == run_for_limit_a(lenient_runtime) == 7
        assert run_for_limit_a(separate_runtime) == math.inf


def test_runtime_outlives_its_engine_handle(api, chain_model):
    with api.Engine() as engine:
        runtime = api.Runtime(chain_model, units=["cpu"], engine=engine)
    engine.close()
    with runtime:
        (expected,) = oracle.create_cpu_session(chain_model).run(None, {"x": X})
        np.testing.assert_allclose(runtime.run({"x": X})["y"], expected, atol=1e-4)
    for call in api.Runtime, api.run:
        with pytest.raises(ValueError, match="the engine is closed"):
            call(chain_model, engine=engine)
        with pytest.raises(TypeError, match=r"engine is 1; expected a decrest\.Engine"):
            call(chain_model, engine=1)
    with pytest.raises(api.Error, match="max_weight_bytes is -1"):
        api.Engine(max_weight_bytes=-1)


def test_spans_describe_each_request(api, chain_model):
    with api.Runtime(chain_model, units=["cpu"], in_flight=2) as runtime:
        spans = []
        runtime.run({"x": X}, spans=spans)
        for collect in runtime.collect, runtime.collect_any:
            runtime.submit({"x": X})
            latency_s = collect(spans=spans).latency_s
            assert 0 < spans[-1].end_s - spans[-1].start_s <= latency_s
    assert [(span.unit, span.last_node) for span in spans] == [("cpu", "/y/Conv")] * 3
    assert min(span.peak_a for span in spans) > 0


def test_higher_priority_goes_first(api, save_model):
    """The limit admits one run at a time, and both models have a backlog."""
    x = np.ones((1, 64, 64, 64), np.float32)
    model = save_model(networks.build_chain(x.shape))
    options = {"units": ["cpu"], "in_flight": 12, "governor": {"current_limit_a": 0.01}}
    with (
        api.Engine() as engine,
        api.Runtime(model, engine=engine, priority=-1, **options) as background,
        api.Runtime(model, engine=engine, priority=1, **options) as foreground,
    ):
        spans = {background: [], foreground: []}
        for runtime in spans:
            for _ in range(12):
                runtime.submit({"x": x})
        for runtime, runtime_spans in spans.items():
            for _ in range(12):
                runtime.collect(spans=runtime_spans)
    assert spans[foreground][-1].end_s < spans[background][-1].end_s


def test_collect_any_returns_each_request_once(api, chain_model):
    session = oracle.create_cpu_session(chain_model)
    with api.Runtime(chain_model, units=["cpu"], in_flight=8) as runtime:
        for factor in range(8):
            runtime.submit({"x": X * factor}, context=factor)
        results = [runtime.collect_any() for _ in range(8)]
        with pytest.raises(api.Error) as exception_info:
            runtime.collect_any(0)
    assert exception_info.value.status is api.Status.BUSY
    assert sorted(result.context for result in results) == list(range(8))
    for outputs, factor, _ in results:
        (expected,) = session.run(None, {"x": X * factor})
        np.testing.assert_allclose(outputs["y"], expected, atol=1e-3)


# The parent forks while one of its threads waits in `collect` and another runs requests.
FORK_SCRIPT = """
import os, signal, sys, threading, time
import decrest, numpy as np

inputs = {{"x": np.ones({shape}, np.float32)}}
engine = decrest.Engine()
runtime = decrest.Runtime(sys.argv[1], units=["cpu"], in_flight=2)
expected = runtime.run(inputs)["y"]
is_done = False

def run_requests():
    while not is_done:
        runtime.run(inputs)

def expect_error(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except decrest.Error as error:
        assert "fork" in str(error), error
    else:
        sys.exit(f"{{function}} succeeded in the child")

threads = [threading.Thread(target=target) for target in (runtime.collect, run_requests)]
for thread in threads:
    thread.start()
time.sleep(0.2)
if (pid := os.fork()) == 0:
    signal.alarm(60)
{child_code}
    sys.exit(0)
exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
is_done = True
runtime.submit(inputs)
for thread in threads:
    thread.join()
np.testing.assert_allclose(runtime.run(inputs)["y"], expected, atol=1e-4)
print("child exit code", exit_code)
"""

CHILD_CODE = {
    "exit": "pass",
    "close": "runtime.close()\nengine.close()",
    "use": """
        expect_error(runtime.run, inputs)
        expect_error(runtime.submit, inputs)
        for method in runtime.collect, runtime.collect_any, runtime.settle, runtime.inspect:
            expect_error(method)
        expect_error(decrest.Runtime, sys.argv[1], engine=engine)
    """,
    "open": """
        with decrest.Runtime(sys.argv[1], units=["cpu"]) as own_runtime:
            own_runtime.submit(inputs)
            np.testing.assert_allclose(own_runtime.collect().outputs["y"], expected, atol=1e-4)
            own_runtime.settle()
    """,
}


@pytest.mark.parametrize("action", CHILD_CODE)
def test_forked_child_does_not_hang(api, decrest, chain_model, action):
    child_code = textwrap.indent(textwrap.dedent(CHILD_CODE[action]), "    ")
    process = subprocess.run(
        [
            sys.executable,
            "-c",
            FORK_SCRIPT.format(shape=X.shape, child_code=child_code),
            chain_model,
        ],
        env=decrest.env | {"PYTHONPATH": str(PROGRAM.with_name("python"))},
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
    )
    assert (process.returncode, process.stdout) == (0, "child exit code 0\n"), process.stderr
