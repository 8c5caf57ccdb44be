"""Split and run real networks, and check the acceptance criteria for each.

`decrest split` inserts barriers, nodes that pause the NPU to lower its peak current, within a
latency budget. The bound is the lowest peak that the budget permits. A superlayer is a run of
layers that the NPU executes without a pause, and PAPR is the peak-to-average power ratio.
"""

import argparse
import filecmp
import random
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import harness
import numpy as np
import onnx
from harness import DEMO_MODEL, MODEL_DIRECTORY, Json
from numpy.typing import NDArray

SOCS = [57, 88]  # QNN's soc_model numbers for sm8650 and sc8480xp
DEFAULT_BUDGET = 0.04  # the allowed increase in latency, as a fraction
MIN_BOUND_FRACTION = 0.8  # of the largest peak reduction that the budget permits
# The blocks of MobileNetV4 after which the paper, arXiv 2607.16555, inserts its barriers.
PAPER_BLOCKS = ["blocks.3.1", "blocks.3.3", "blocks.3.5", "blocks.3.7"]
# The models to split with --force, and the sizes of their dynamic dimensions.
FORCED_MODEL_DIMS: dict[str, dict[str, int]] = {
    **{f"mobilenetv4-small{kind}": {} for kind in ("", "-dynamo", "-fp16", "-a8", "-a16")},
    "resnet50": {},
    "minilm": {"batch_size": 1, "sequence_length": 128},
    "hiera-224": {},
    "vit": {},
}


class CheckError(Exception):
    """An acceptance criterion is not met."""


def require_that(condition: bool, message: str) -> None:
    if not condition:
        raise CheckError(message)


def run_decrest(directory: Path, command: str, model: Path, *options: object) -> Json:
    output = ["-o", directory / "out.onnx"] if command == "split" else []
    cache = ["--cache", directory / "cache"]
    return harness.run_decrest(command, harness.require_path(model), *output, *cache, *options)


def require_success(result: Json) -> Json:
    if "error" in result:
        raise CheckError(result["error"]["message"])
    return result


Arrays = dict[str, NDArray[Any]]


def run_reference(model: Path, dims: dict[str, int], seed: int = 7) -> tuple[Arrays, Arrays]:
    """Returns random inputs, independent of decrest's, and ONNX Runtime's outputs on the CPU."""
    import onnxruntime  # After harness has turned its telemetry off.

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])
    rng, feed = np.random.default_rng(seed), {}
    for tensor in session.get_inputs():
        shape = [dims.get(size, size) for size in tensor.shape]
        dtype = {"tensor(float)": "f4", "tensor(float16)": "f2", "tensor(int64)": "i8"}[tensor.type]
        values = rng.integers(0, 2, shape) if dtype == "i8" else rng.normal(size=shape)
        feed[tensor.name] = values.astype(dtype)
    names = [tensor.name for tensor in session.get_outputs()]
    return feed, dict(zip(names, session.run(None, feed), strict=True))


def compute_output_bytes(model: Path, dims: dict[str, int]) -> list[bytes]:
    return [output.tobytes() for output in run_reference(model, dims)[1].values()]


def check_split(model: Path, directory: Path, result: Json, dims: dict[str, int]) -> None:
    output = directory / "out.onnx"
    require_that(bool(result["barriers"]), result["verdict"])
    require_that(
        result["identical_on"] == "emulator", "the outputs were not compared on the emulator"
    )
    try:
        onnx.checker.check_model(output)
    except onnx.checker.ValidationError as error:
        raise CheckError(f"onnx.checker: {str(error).splitlines()[0]}") from error
    require_that(
        compute_output_bytes(model, dims) == compute_output_bytes(output, dims),
        "outputs differ on the CPU",
    )


def format_split(result: Json) -> str:
    pairs = list(zip(result["before"], result["after"], strict=True))
    peaks, latencies = (
        " and ".join(f"{after[key] / before[key] - 1:+.1%}" for before, after in pairs)
        for key in ("peak_a", "latency_s")
    )
    return (
        f"{len(result['barriers'])} barriers, {len(result['rejections'])} rejected, "
        f"peak {peaks}, latency {latencies} (estimated)"
    )


def check_default_criteria(result: Json) -> None:
    effect = result["effect"]
    require_that(effect["has_gain"], f"{format_split(result)}; has_gain is false")
    is_in_budget = effect["after_latency_s"] <= (1 + DEFAULT_BUDGET) * effect["before_latency_s"]
    require_that(is_in_budget, f"{format_split(result)}; over the budget")


def check_demo(directory: Path) -> str:
    scan = require_success(run_decrest(directory, "scan", DEMO_MODEL, "--soc=sm8650"))
    first, last = (scan["superlayers"][0][key] for key in ("first", "last"))
    matches_paper = "/blocks.3.0/" in first and "/blocks.3.9/" in last
    require_that(matches_paper, f"the top superlayer is {first} to {last}")
    result = require_success(run_decrest(directory, "split", DEMO_MODEL, "--soc=sm8650"))
    check_split(DEMO_MODEL, directory, result, {})
    check_default_criteria(result)
    before, after, bound = (result["effect"][key] for key in ("before_peak", "after_peak", "bound"))
    bound_fraction = (before - after) / (before - bound)
    detail = f"{format_split(result)}, {bound_fraction:.0%} of the bound"
    require_that(bound_fraction >= MIN_BOUND_FRACTION, f"{detail}, not {MIN_BOUND_FRACTION:.0%}")
    return detail


def check_forced_split(name: str, directory: Path) -> str:
    model, dims = MODEL_DIRECTORY / f"{name}.onnx", FORCED_MODEL_DIMS[name]
    options = [f"--soc={soc}" for soc in SOCS] + [f"--dim={key}={dims[key]}" for key in dims]
    result = require_success(run_decrest(directory, "split", model, "--force", *options))
    check_split(model, directory, result, dims)
    require_that(len(result["barriers"]) <= 4, f"{len(result['barriers'])} barriers")
    socs = [after["soc"] for after in result["after"]]
    require_that(socs == SOCS, f"the result covers the SoCs {socs}; expected {SOCS}")
    return format_split(result)


def check_default_split(name: str, directory: Path) -> str:
    """The output has a lower peak within the budget, or is an unchanged copy. Both must verify."""
    model, output = MODEL_DIRECTORY / f"{name}.onnx", directory / "out.onnx"
    result = require_success(run_decrest(directory, "split", model))
    require_success(run_decrest(directory, "verify", output, "--verify=none"))
    if result["barriers"]:
        check_split(model, directory, result, {})
        check_default_criteria(result)
        return format_split(result)
    require_that(filecmp.cmp(model, output, shallow=False), "the copy differs")
    return f"unchanged copy; PAPR {result['before'][0]['papr']:.2f} (estimated)"


def check_qdq_folding(directory: Path) -> str:
    """The compiler removes Q-DQ barriers at the paper's positions, and split must report that."""
    nodes = onnx.load(harness.require_path(DEMO_MODEL)).graph.node
    block_outputs = [
        [n.output[0] for n in nodes if f"/{block}/" in n.name][-1] for block in PAPER_BLOCKS
    ]
    positions = [f"--at={tensor}" for tensor in block_outputs]
    result = run_decrest(directory, "split", DEMO_MODEL, "--barrier=qdq", *positions)
    folded_tensors = [
        entry["tensor"] for entry in result.get("rejections", []) if "folded" in entry["reason"]
    ]
    require_that(
        folded_tensors == block_outputs,
        f"{len(folded_tensors)} of 4 reported as folded: {result.get('error')}",
    )
    require_that(
        "error" in result and not (directory / "out.onnx").exists(),
        "expected an error and no output file",
    )
    return "the compiler folded all 4 Q-DQ pairs (compiled)"


def check_random_placement(name: str, directory: Path) -> str:
    """Assigns the stages to the three units at random, with four different requests in flight."""
    model, dims = MODEL_DIRECTORY / f"{name}.onnx", FORCED_MODEL_DIMS.get(name, {})
    if name == "transformer":
        model = harness.write_transformer(directory / "transformer.onnx")
    samples = [run_reference(harness.require_path(model), dims, seed) for seed in range(4)]
    options = [
        "--units=cpu,gpu,npu",
        "--in-flight=4",
        "--runs=4",
        f"--save-outputs={directory}/out",
    ]
    options += [f"--dim={key}={dims[key]}" for key in dims]
    for tensor in samples[0][0]:
        np.save(directory / f"{tensor}.npy", np.stack([feed[tensor] for feed, _ in samples]))
        options.append(f"--inputs={tensor}={directory}/{tensor}.npy")
    rng, units = random.Random(name), ["cpu", "gpu", "npu"]
    pins = ",".join(rng.sample(units, 3) + rng.choices(units, k=37))
    result = require_success(run_decrest(directory, "run", model, f"--place={pins}", *options))

    segment_errors = [segment["refusal"] for segment in result["tried"] if segment["refusal"]]
    require_that(
        all(unit["runs"] for unit in result["units"]), f"a unit was not used: {segment_errors}"
    )
    error = max(
        np.linalg.norm(np.load(directory / f"out/{tensor}.npy")[i] - expected)
        / np.linalg.norm(expected)
        for i, (_, outputs) in enumerate(samples)
        for tensor, expected in outputs.items()
    )
    detail = f"{len(result['plan'])} sessions, {len(segment_errors)} rejected, "
    detail += f"{error:.2%} error (measured)"
    require_that(bool(error <= 0.03), detail)
    return detail


CASES: dict[str, Callable[[Path], str]] = {
    "demo": check_demo,
    **{name: partial(check_forced_split, name) for name in FORCED_MODEL_DIMS},
    **{
        f"default-{name}": partial(check_default_split, name)
        for name in ("hiera-224", "mobilenetv4-224")
    },
    "qdq": check_qdq_folding,
    **{
        f"runs-{n}": partial(check_random_placement, n)
        for n in ("mobilenetv4-224", "minilm", "transformer")
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Cases: {', '.join(CASES)}")
    parser.add_argument("cases", metavar="CASE", nargs="*", default=[], help="default: all")
    names = parser.parse_args().cases or list(CASES)
    if unknown_names := [name for name in names if name not in CASES]:
        parser.error(f"no case named {unknown_names[0]}; choose from {', '.join(CASES)}")

    rows = [("case", "result", "seconds", "detail")]
    for name in names:
        start_s = time.perf_counter()
        with tempfile.TemporaryDirectory(prefix="decrest-acceptance-") as directory:
            try:
                status, detail = "ok", CASES[name](Path(directory))
            except CheckError as error:
                status, detail = "MISS", str(error)
        print(f"{name}: {status}", file=sys.stderr)
        rows.append((name, status, f"{time.perf_counter() - start_s:7.1f}", detail))
    harness.print_table(rows)
    sys.exit(any(row[1] == "MISS" for row in rows))


if __name__ == "__main__":
    main()
