"""The Python API, against the command, the C compiler and ONNX Runtime.

`api` is the Python package, and `decrest` runs the command. `split` inserts barriers (nodes that
idle the NPU to lower its peak current) at insertion points ("places"). A profile is the current
waveform of one inference, and a capture is a recording of supply current.
"""

import ctypes
import os
import pickle
import signal
import subprocess
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import networks
import numpy as np
import onnxruntime
import pytest
from captures import Capture, Network
from conftest import ROOT, list_children
from pytest import approx

X = networks.generate_samples(1).reshape(networks.SHAPE)


@pytest.fixture
def runtime(api, chain_model):
    with api.Runtime(chain_model, units=["cpu"], in_flight=2) as instance:
        yield instance


def run_reference(model, x):
    return onnxruntime.InferenceSession(model).run(None, {"x": x})[0]


def test_layouts_and_constants_match_c_compiler(api):
    conditions = []
    for name, ctypes_class in vars(api._c).items():
        if name.startswith("decrest_"):
            conditions.append(f"sizeof({name}) == {ctypes.sizeof(ctypes_class)}")
            for field, ctype in getattr(ctypes_class, "_fields_", []):
                conditions.append(
                    f"offsetof({name}, {field}) == {getattr(ctypes_class, field).offset}"
                )
                conditions.append(f"sizeof((({name} *)0)->{field}) == {ctypes.sizeof(ctype)}")
            if issubclass(ctypes_class, ctypes.c_int):
                conditions += [
                    f"DECREST_{item.name} == {item.value}" for item in ctypes_class._python_
                ]
    assert len(conditions) > 500
    source = "#include <decrest/report.h>\n#include <decrest/results.h>\n"
    source += "".join(f'_Static_assert({condition}, "");\n' for condition in conditions)
    command = ["cc", "-fsyntax-only", "-I", ROOT / "include", "-xc", "-"]
    subprocess.run(command, input=source, text=True, check=True)


def test_scan_agrees_with_the_command(api, decrest, chain_model):
    result = api.scan(chain_model, socs=["8 Elite", "sm8650"])
    assert [schedule.soc_name for schedule in result.schedules] == ["sm8750", "sm8650"]
    text = decrest.run_text("scan", chain_model, "--places", "--soc", "8 Elite,sm8650")
    assert result.places
    assert [point.tensor for point in result.places if point.tensor not in text] == []
    profile = result.schedules[0].profile
    assert profile.origin is api.Origin.ESTIMATED
    assert profile.values.max() == approx(profile.peak)


def test_split_output_matches_command(api, decrest, chain_model, output_path, tmp_path):
    messages, api_output = [], tmp_path / "api.onnx"
    options = {"force": True, "max_barriers": 2, "strategy": api.Strategy.EQUAL}
    result = api.split(chain_model, api_output, progress=messages.append, **options)
    decrest.force_split(chain_model, "-k", 2, "--strategy", "equal")
    assert api_output.read_bytes() == output_path.read_bytes()
    assert len(result.barriers) == 2 and result.trace is None and messages
    assert result.identical_on is api.OutputCheck.ON_EMULATOR
    assert [b.place for b in api.verify(api_output).barriers] == [b.place for b in result.barriers]


def test_search_options_and_results_match_command(
    api, split_burst, burst_model, slow_device, output_path
):
    options = {"device_path": slow_device, "output_check": api.OutputCheck.NOWHERE}
    options |= {"max_latency_s": 3.2e-3, "max_compiles": 3, "measure": {"peak_a": 2.6}}
    result = api.split(burst_model, output_path, **options)
    expected = split_burst("--max-latency", 3.2, "--peak", 2.6)
    assert result.verdict == expected["verdict"].replace("--peak", "options.peak_a")
    assert result.effect.has_gain
    assert result.effect.after_peak == approx(expected["effect"]["after_peak"])
    assert result.effect.after_origin is api.Origin.ESTIMATED
    assert [row.peak_a for row in result.tradeoffs] == approx(
        [row["peak_a"] for row in expected["tradeoffs"]]
    )
    assert [b.first_row for b in result.barriers] == [b["first_row"] for b in expected["barriers"]]


def test_skipped_split_has_no_effect_and_keeps_warnings(api, chain_model, output_path):
    result = api.split(chain_model, output_path, socs=["sm8550"])
    assert (result.effect, result.diagnostics) == (None, ())
    assert "use the device description of" in result.warnings[0]


def test_error_carries_rejected_barriers(api, chain_model, output_path):
    with pytest.raises(api.Error) as exception_info:
        api.split(chain_model, output_path, at=["conv2"], form=api.BarrierForm.QDQ, force=True)
    assert exception_info.value.status is api.Status.UNVERIFIED
    assert [item.place.tensor for item in exception_info.value.result.rejections] == ["conv2"]
    assert not output_path.exists()


def test_trace_finds_the_inferences(api, tmp_path):
    capture = Capture(Network.generate_random(1), 1)
    result = api.trace(capture.save_samples(tmp_path / "é.csv"), window_s=2e-4, keeps_outline=True)
    inference = result.inference
    assert result.path.endswith("é.csv") and inference.count == capture.run_count
    assert inference.latency_s.value == approx(capture.network.latency_s, rel=0.03)
    assert inference.profile.window_s == approx(2e-4)
    assert len(inference.low) == len(inference.profile.values) > 0
    assert np.nanmax(result.capture.outline.high) == approx(capture.samples_a.max())


def test_error_has_library_message_and_can_be_pickled(api, decrest, tmp_path):
    missing_path = tmp_path / "absent.onnx"
    for call in api.scan, api.verify, api.trace, api.Runtime:
        with pytest.raises(api.Error) as exception_info:
            call(missing_path)
        assert str(exception_info.value) == decrest.expect_failure("scan", missing_path)["message"]
        assert pickle.loads(pickle.dumps(exception_info.value)).status is api.Status.IO


@pytest.mark.parametrize(
    ("options", "error", "expected_text"),
    [
        ({"soc": ["sm8650"]}, TypeError, "unknown option 'soc'"),
        ({"count": 9}, TypeError, "unknown option 'count'"),
        ({"socs": "sm8650"}, TypeError, "socs is 'sm8650'; expected a list"),
        ({"max_barriers": -1}, ValueError, "max_barriers is -1"),
        ({"strategy": 9}, ValueError, "Strategy"),
        ({"trace": {"column": "a\0b"}}, ValueError, "null"),
    ],
)
def test_invalid_options_are_rejected(api, chain_model, output_path, options, error, expected_text):
    with pytest.raises(error, match=expected_text):
        api.split(chain_model, output_path, **options)


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_exception_cancels_call(api, chain_model, output_path, error, request):
    # In a shell's background job, SIGINT is inherited as ignored.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))
    messages = []

    def interrupt(message):
        messages.append(message)
        if error is ZeroDivisionError:
            raise error
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(1)

    with pytest.raises(error):
        api.split(chain_model, output_path, force=True, no_cache=True, progress=interrupt)
    assert len(messages) == 1 and not output_path.exists() and not list_children(os.getpid())


def test_run_agrees_with_onnx_runtime(runtime, chain_model):
    assert [(t.name, t.type, t.dims) for t in runtime.inputs] == [("x", "float32", X.shape)]
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(lambda n: runtime.run({"x": X * n}), range(6)))
    runtime.settle()
    assert runtime.inspect().served == 6
    runtime.close()
    for n, result in enumerate(results):
        assert result["y"] == approx(run_reference(chain_model, X * n), abs=1e-4)
    with pytest.raises(ValueError, match="closed"):
        runtime.run({"x": X})


def test_collect_returns_requests_in_submission_order(api, runtime, chain_model):
    y = np.empty_like(X)
    runtime.submit({"x": X * 2}, context="first")  # Only the runtime keeps this array.
    runtime.submit({"x": X * 3}, {"y": y})
    with pytest.raises(api.Error, match="all 2 requests are in use"):
        runtime.submit({"x": X}, timeout_s=0.06)
    first, second = runtime.collect(), runtime.collect()
    assert first.context == "first" and first.latency_s > 0 and second.outputs["y"] is y
    assert first.outputs["y"] == approx(run_reference(chain_model, X * 2), abs=1e-4)
    assert y == approx(run_reference(chain_model, X * 3), abs=1e-4)
    with pytest.raises(api.Error) as exception_info:
        runtime.collect(0)
    assert exception_info.value.status is api.Status.BUSY
    for _ in range(3):  # A rejected request is released.
        with pytest.raises(api.Error, match="expected 64"):
            runtime.submit({"x": X[:, :8]}, timeout_s=0)
    runtime.submit({"x": X * 4})  # Still in flight when the fixture closes the runtime.


def test_stale_requests_are_dropped(api, chain_model):
    with api.Runtime(chain_model, units=["cpu"], in_flight=3, drops_stale=True) as runtime:
        frames = []
        for frame in range(40):
            while True:
                try:
                    runtime.submit({"x": X}, context=frame, timeout_s=0)
                    break
                except api.Error:
                    frames.append(runtime.collect().context)
        while 39 not in frames:
            frames.append(runtime.collect().context)
        assert frames == sorted(set(frames))
        assert len(frames) == 40 - runtime.inspect().dropped < 40


def test_interrupt_or_close_cancels_blocking_call(runtime, request):
    previous_handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGALRM, previous_handler))
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        runtime.collect()
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(runtime.collect)
        time.sleep(0.05)
        runtime.close()
        assert "closed" in str(future.exception())


def test_run_does_not_copy_arrays(api, save_model):
    x, y = np.ones((2, 1, 64, 128, 128), np.float32)
    with api.Runtime(model := save_model(networks.build_chain(x.shape)), units=["cpu"]) as runtime:
        tracemalloc.start()
        result = runtime.run({"x": x}, out={"y": y})
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert result["y"] is y and peak_bytes < x.nbytes / 10
    np.testing.assert_allclose(y, run_reference(model, x), rtol=1e-5, atol=1e-4)


def test_dynamic_outputs_stay_valid_after_next_run(api, save_model):
    model = save_model(networks.build_chain(("n", *X.shape[1:])))
    batches = [np.concatenate([X * n] * n) for n in (2, 1, 2)]
    with api.Runtime(model, units=["cpu"]) as runtime:
        results = [runtime.run({"x": x})["y"] for x in batches]
    for x, y in zip(batches, results, strict=True):
        assert y == approx(run_reference(model, x), abs=1e-4)


def test_invalid_arrays_are_rejected(api, runtime):
    read_only = np.frombuffer(X.tobytes(), X.dtype).reshape(X.shape)
    for inputs, out, error, expected_text in [
        ({"x": X.astype(float)}, None, TypeError, "has dtype float64; expected float32"),
        ({"x": X.astype(">f4")}, None, TypeError, "has dtype >f4; expected float32"),
        ({"x": X[0]}, None, api.Error, "; expected 4"),
        ({"x": X.reshape((1,) * 9 + (-1,))}, None, api.Error, "; expected 4"),
        ({"x": X[:, :8]}, None, api.Error, "expected 64"),
        ({"z": X}, None, ValueError, "inputs has the keys"),
        ({"x": X}, {"y": read_only}, ValueError, "writable"),
        ({"x": X}, {"y": X[:, :8].copy()}, api.Error, "expected 64"),
    ]:
        with pytest.raises(error, match=expected_text):
            runtime.run(inputs, out)
    assert runtime.run({"x": read_only})["y"].shape == X.shape
