"""The run command with several models: per-model options, results, output files and errors.

In the JSON, "past_deadline" counts the requests that missed their deadline.
"""

import itertools
import re
import signal

import networks
import numpy as np
import oracle
import pytest
import timelines
from onnx import TensorProto, helper

DYNAMIC_SHAPE = ("n", *networks.SHAPE[1:])
TWO_MODELS = ["run", "chain.onnx", "residual.onnx", "--units=cpu"]


@pytest.fixture(autouse=True)
def save_models(save_model):
    save_model(networks.build_chain(), "chain.onnx")
    save_model(networks.build_residual(), "residual.onnx")
    save_model(networks.build_chain(DYNAMIC_SHAPE), "dynamic.onnx")


def get_column(result, key):
    return [model[key] for model in result["models"]]


def test_values_pair_with_the_models_in_order(decrest):
    result = decrest.run_json(
        *TWO_MODELS,
        "chain.onnx",
        "--cold",
        "--runs=7,9,11",
        "--rate=100, none",
        "--rate=200",
        "--priority=-1,none,2",
        "--deadline=none,0.0001,5000ms",
        "--in-flight=3",
    )
    assert get_column(result, "name") == ["chain-1", "residual", "chain-3"]
    assert get_column(result, "load") == [
        {"rate_hz": 100, "deadline_s": None, "in_flight": 3, "priority": -1},
        {"rate_hz": None, "deadline_s": pytest.approx(1e-7), "in_flight": 3, "priority": 0},
        {"rate_hz": 200, "deadline_s": 5, "in_flight": 3, "priority": 2},
    ]
    assert get_column(result, "served") == [7, 9, 11]
    assert get_column(result, "past_deadline") == [0, 9, 0]
    assert (result["served"], result["failed"], result["past_deadline"]) == (27, 0, 9)


def test_last_value_applies_to_a_single_model(decrest):
    result = decrest.run_json("run", "chain.onnx", "--units=cpu", "--cold", "--runs=3", "--runs=4")
    assert result["served"] == 4
    assert "models" not in result


def test_duration_ends_the_load_of_every_model(decrest):
    result = decrest.run_json(*TWO_MODELS, "--cold", "--rate=0.01,none", "--duration=0.5")
    assert get_column(result, "served")[0] == 1
    assert get_column(result, "served")[1] > 1
    assert 0.5 <= result["elapsed_s"] < 50  # The second request at 0.01 Hz is due after 100 s.


def test_stale_requests_are_dropped_only_with_a_rate(decrest):
    result = decrest.run_json(
        *TWO_MODELS, "--cold", "--rate=1e6,none", "--runs=200", "--drop-stale"
    )
    dropping_model, blocking_model = result["models"]
    assert result["dropped"] == dropping_model["dropped"] == 200 - dropping_model["served"] > 0
    assert blocking_model["served"] == 200


@pytest.mark.parametrize("prefix", ["2", "dynamic", "dynamic.onnx", "./dynamic.onnx"])
def test_prefix_selects_a_model(decrest, tmp_path, prefix):
    result = decrest.run_json(
        "run",
        "chain.onnx",
        "./dynamic.onnx",
        "--cold",
        "--runs=2",
        "--units=cpu",
        f"--units={prefix}:aux=cpu,spare=cpu",
        f"--dim={prefix}:n=2,3",
        "--save-outputs=out",
    )
    unit_names = [[unit["name"] for unit in units] for units in get_column(result, "units")]
    assert unit_names == [["cpu"], ["cpu", "aux", "spare"]]
    batch_sizes = {
        str(path.relative_to(tmp_path)): len(np.load(path)) for path in tmp_path.glob("out/*/*")
    }
    assert batch_sizes == {"out/chain/y.npy": 1, "out/dynamic/y.0.npy": 2, "out/dynamic/y.1.npy": 3}


def test_saved_outputs_are_in_sample_order(decrest, tmp_path):
    """The duration has passed after one request, so it is the outputs that prolong the run."""
    samples = {"chain": networks.generate_samples(40), "residual": -networks.generate_samples(25)}
    for name, array in samples.items():
        np.save(tmp_path / f"{name}.npy", array)
    inputs = ["--inputs=chain:chain.npy", "--inputs=2:x=residual.npy"]
    decrest.run_json(*TWO_MODELS, *inputs, "--in-flight=8", "--duration=1e-9", "--save-outputs=out")
    for name, array in samples.items():
        session = oracle.create_cpu_session(tmp_path / f"{name}.onnx")
        expected = [session.run(None, {"x": x.reshape(networks.SHAPE)})[0] for x in array]
        np.testing.assert_allclose(np.load(tmp_path / f"out/{name}/y.npy"), expected, atol=1e-3)


def test_timeline_has_a_process_for_each_model(decrest, tmp_path):
    decrest.run_json(*TWO_MODELS, "--runs=30,50", "--in-flight=4", "--timeline=t.json")
    events = timelines.read_events(tmp_path / "t.json")
    processes = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    assert list(processes.values()) == ["chain", "residual", "all models"]
    span_events = [event for event in events if event["ph"] == "X"]
    assert [e for e in span_events if processes[e["pid"]] != e["args"]["model"]] == []

    spans = timelines.read_spans(tmp_path / "t.json")
    for name, request_count in ("chain", 30), ("residual", 50):
        requests = {span.request for span in spans if span.model == name}
        assert requests == set(range(1, request_count + 1))
    spans.sort(key=lambda span: (span.thread_id, span.start_ns))
    for previous, span in itertools.pairwise(spans):
        assert previous.thread_id != span.thread_id or previous.end_ns <= span.start_ns

    (tmp_path / "c.csv").write_text(
        "time_s,current_a\n" + "".join(f"{i / 1e4},{1 + i // 50 % 2}\n" for i in range(2000))
    )
    error = decrest.expect_failure("trace", "c.csv", "--layers=t.json")
    assert "the timeline has the events of several models" in error["message"]


def test_text_has_a_column_for_each_model(decrest):
    text = decrest.run_text(*TWO_MODELS, "--cold", "--runs=3,5", "--deadline=0.0001,none")
    assert text.count("Plan, for the last request") == 2
    assert re.search(r"^ +chain +residual$", text, re.MULTILINE)
    assert re.search(r"served +3 +5  measured", text)
    assert re.search(r"missed deadline +3 +-  measured", text)
    assert re.search(r"max peak A +[\d.]+  estimated", text)


@pytest.mark.parametrize("in_flight", [1, 3])
def test_failed_requests_are_counted_and_the_others_served(
    decrest, save_model, tmp_path, in_flight
):
    builder = networks.Builder()
    table = builder.add_weight("table", np.arange(4, dtype=np.float32))
    model = builder.build_model(builder.add_node("Gather", [table, "x"], "y"), (1,))
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", TensorProto.INT64, (1,)))
    save_model(model, "gather.onnx")
    np.save(tmp_path / "indices.npy", np.array([[0], [1], [99], [2]]))
    options = ["--units=cpu", "--runs=20", f"--in-flight={in_flight}"]

    result = decrest.expect_failure(
        "run", "chain.onnx", "gather.onnx", "--inputs=2:indices.npy", *options
    )
    assert result["message"].startswith("gather.onnx: 5 of 20 requests failed; the first: ")
    assert (get_column(result, "served"), get_column(result, "failed")) == ([20, 15], [0, 5])

    result = decrest.expect_failure("run", "gather.onnx", "--inputs=indices.npy", *options)
    assert (result["status"], "served" in result) == ("refused", False)


def test_sigint_cancels_every_model(decrest):
    files_before = decrest.snapshot_files()
    process = decrest.start(*TWO_MODELS, "--rate=none,0.01", "--duration=999", "--timeline=t.json")
    assert b"Serving the requests\n" in iter(process.stderr.readline, b"")
    process.send_signal(signal.SIGINT)
    assert decrest.wait_for_exit(process).status == 1
    assert decrest.snapshot_files() == files_before


@pytest.mark.parametrize(
    ("options", "status", "expected_message"),
    [
        (["--rate=1,2,3"], 2, "--rate has 3 values for 2 models; expected one value, or one for"),
        (["--runs=1,2", "--runs=3"], 2, "--runs has 3 values for 2 models"),
        (["chain.onnx", "--deadline=1,2"], 2, "--deadline has 2 values for 3 models"),
        (["--rate=1,"], 2, '--rate is ""'),
        (["--rate=1,fast"], 2, '--rate is "fast"'),
        (["--priority=0,2147483648"], 2, "expected an integer from -2147483648"),
        (["--dim=3:n=1"], 2, "expected a model's position from 1 to 2"),
        (["--dim=residual:n=1"], 2, "residual.onnx: "),
        (["--in-flight=1,1000"], 2, "residual.onnx: --in-flight is 1000"),
        (["--drop-stale"], 2, "--drop-stale requires --rate"),
        (["--inputs=2:r.html", "--report=r.html"], 2, "would replace"),
        (["absent.onnx"], 1, "absent.onnx: cannot read"),
    ],
)
def test_invalid_options_are_reported(decrest, options, status, expected_message):
    error = decrest.expect_failure(*TWO_MODELS, *options, status=status)
    assert expected_message in error["message"]


def test_several_values_for_a_single_model_are_rejected(decrest):
    error = decrest.expect_failure("run", "chain.onnx", "--rate=30,5", status=2)
    assert "--rate has 2 values for 1 model;" in error["message"]
