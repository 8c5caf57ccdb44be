"""A fake phone and power meter. As a script, it is the command that `split --measure` runs.

It compiles a model, estimates its current with TRUE_CONSTANTS, adds idle current, jitter and noise,
and writes the result as a capture (a recorded current waveform). It uses decrest's own power model,
so it does not validate that model against a real NPU.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import captures
import numpy as np

# The power model's parameters in the device description file that decrest is given: the throughput
# and full-load current of the NPU's matrix unit, vector unit and DRAM. With them, small networks
# take milliseconds.
NOMINAL_CONSTANTS = {
    "matrix_macs_per_s": 1e11,
    "vector_bytes_per_s": 2e9,
    "dram_bytes_per_s": 1e9,
    "base_a": 0.5,  # the constant current during an inference
    "matrix_a": 1.8,
    "vector_a": 0.8,
    "dram_a": 1.7,
    "smoothing_s": 3e-4,  # the time constant of the supply's low-pass filter
    "pause_factor": 1,  # scales the duration of the dummy ops that `split` inserts
}
# The fake device's actual parameters, which decrest does not know.
TRUE_CONSTANTS = {
    "matrix_macs_per_s": 1.7e11,
    "vector_bytes_per_s": 1.3e9,
    "dram_bytes_per_s": 1.5e9,
    "base_a": 0.35,
    "matrix_a": 2.9,
    "vector_a": 1.1,
    "dram_a": 1.0,
    "smoothing_s": 5e-4,
    "pause_factor": 0.4,
}
# A current waveform with one burst (high-current interval): durations in s, and currents in A.
BURST = captures.Network(np.array([7e-3, 3e-3, 2e-3]), np.array([0.6, 3, 0.6]))

# Layers for build_network. With SLOW_CONSTANTS they last 2.3 ms, and the convolutions t6 to t13 are
# the only burst.
BURST_LAYERS = "s" + "t" * 5 + "c" * 8 + "t" * 147
SLOW_CONSTANTS = {"matrix_macs_per_s": 1e11, "vector_bytes_per_s": 4e9, "vector_a": 0.2}
# With these, a chain of convolutions draws a flat current.
MATRIX_BOUND_CONSTANTS = {"matrix_macs_per_s": 1e9}


def write_description(path, constants):
    lines = (f"{key} = {value}\n" for key, value in {"format": 1, **constants}.items())
    path.write_text("".join(lines))
    return path


def read_description(path):
    """Returns the keys and values of a device description, as strings."""
    lines = [line for line in path.read_text().splitlines() if not line.startswith("#")]
    return dict(line.split(" = ", 1) for line in lines if " = " in line)


def build_network(layers, side=32):
    """`layers` has a letter per layer: c is a 3x3 Conv and a Relu, s a Softmax and t a Tanh.

    Layer N outputs the tensor "tN". `side` is the height and width of each tensor.
    """
    import networks  # imported here because loading onnx would slow every run of the script

    builder, x = networks.Builder(), "x"
    for index, kind in enumerate(layers):
        if kind == "c":
            kernel = builder.rng.normal(0, 0.06, (64, 64, 3, 3)).astype(np.float32)
            inputs = [x, builder.add_weight(f"w{index}", kernel)]
            conv = builder.add_node("Conv", inputs, f"c{index}", pads=[1] * 4)
            x = builder.add_node("Relu", [conv], f"t{index}")
        elif kind == "s":
            x = builder.add_node("Softmax", [x], f"t{index}", axis=1)
        else:
            x = builder.add_node("Tanh", [x], f"t{index}")
    return builder.build_model(x, (1, 64, side, side))


def estimate_waveform(program, model, constants, env=None, from_idle=False):
    """Returns the estimated current of `model` as a captures.Network with one layer per sample.

    The estimate's low-pass filter is in its periodic steady state. With `from_idle` it starts from
    zero instead, and decays after the inference.
    """
    smoothing_s = constants["smoothing_s"]
    if from_idle:
        constants = constants | {"smoothing_s": 1e-6}
    with tempfile.TemporaryDirectory() as directory:
        device = write_description(Path(directory, "true.device"), constants)
        csv_path = Path(directory, "waveform.csv")
        command = [program, "scan", model, "--device", device, "--waveform", csv_path, "--quiet"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=env)
        times_s, currents_a = np.loadtxt(csv_path, delimiter=",", skiprows=1, unpack=True)
    step_s = times_s[1]
    if from_idle:
        decimation_factor = round(1e-5 / step_s)
        currents_a = (
            np.add.reduceat(currents_a, range(0, len(currents_a), decimation_factor))
            / decimation_factor
        )
        step_s *= decimation_factor
        decay = np.exp(-np.arange(0, 7, step_s / float(smoothing_s)))
        currents_a = np.convolve(currents_a, decay / decay.sum())
    return captures.Network(np.full(len(currents_a), step_s), currents_a)


def record_capture(network, path, seed=0, **options):
    options = {"run_count": 10, "lead_s": 0.03, "gap_s": 0.6 * network.latency_s, **options}
    return captures.Capture(network, seed, **options).save_samples(path)


def replace_ab_test_blocks(path, latencies_s):
    """Make a CPU's result file an NPU's, with these latencies without and with barriers."""
    header = path.read_text().replace("= cpu", "= npu").partition("\n0,")[0]
    noise = np.random.default_rng(0).normal(1, 0.001, (20, 2))
    rows = [
        f"{pair},{is_split},0,50,,,,,{latency_s * 1e9:.0f}\n"
        for (pair, is_split), latency_s in np.ndenumerate(noise * latencies_s)
    ]
    path.write_text(header + "\n" + "".join(rows))


def record_burst(path, seed=0, gain=1):
    network = BURST.scale_to_peak(gain * BURST.peak_a)
    return record_capture(network, path, seed, smoothing_s=TRUE_CONSTANTS["smoothing_s"])


def save_outputs(model, inputs, directory):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    feed = {
        model_input.name: np.load(path)
        for model_input, path in zip(session.get_inputs(), inputs, strict=True)
    }
    for index, values in enumerate(session.run(None, feed)):
        np.save(directory / f"{index}.npy", values)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("program", help="the decrest executable")
    parser.add_argument(
        "--set", nargs=2, action="append", default=[], help="override a TRUE_CONSTANTS entry"
    )
    parser.add_argument("--from-idle", action="store_true", help="start each inference from idle")
    parser.add_argument("--run-model", action="store_true", help="by default, output the input")
    parser.add_argument(
        "--corrupt-rounds",
        type=int,
        nargs="*",
        default=[],
        help="corrupt the output in these rounds",
    )
    parser.add_argument(
        "--gains", type=float, nargs="*", help="by round: record BURST times this, not the model"
    )
    options = parser.parse_args()
    model, round_index = os.environ["DECREST_MODEL"], int(os.environ["DECREST_ROUND"])
    inputs = sorted(Path(os.environ["DECREST_INPUTS"]).iterdir())
    outputs = Path(os.environ["DECREST_OUTPUTS"])

    capture_path = Path(os.environ["DECREST_CAPTURE"])
    if options.gains:
        record_burst(capture_path, round_index, options.gains[round_index])
    else:
        constants = TRUE_CONSTANTS | dict(options.set)
        network = estimate_waveform(options.program, model, constants, from_idle=options.from_idle)
        record_capture(network, capture_path, round_index)
    if options.run_model:
        save_outputs(model, inputs, outputs)
    else:
        shutil.copy(inputs[0], outputs)
    if round_index in options.corrupt_rounds:
        output_path = min(outputs.iterdir())
        np.save(output_path, np.nextafter(np.load(output_path), np.float32(0)))


if __name__ == "__main__":
    main()
