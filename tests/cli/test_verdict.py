"""The verdict (summary), skip reasons, suggestions, diagnostics and warnings of split and scan.

`split` lowers peak current by inserting barriers, which each idle the NPU's matrix unit for a short
pause, within a latency budget. The onset line gives the supply voltage below which the device
throttles: onset_v + onset_v_per_a x peak current. A mode is an NPU performance mode.
"""

import re

import fake_device
import networks
import numpy as np
import pytest


def parse_suggested_budget(verdict):
    """Returns the --budget option of the only suggestion, and its predicted peak reduction."""
    ((budget, percent),) = re.findall(
        r"\. --budget set to (\d+)%[^.]* would lower the peak by (\d+)%", verdict
    )
    return ["--budget", budget], int(percent) / 100


def test_verdict_starts_with_peak_and_latency(split_burst):
    result = split_burst()
    effect = result["effect"]
    first_sentence = result["verdict"].split(". ")[0]
    assert first_sentence.startswith(
        f"The peak falls from {effect['before_peak']:.2f} to {effect['after_peak']:.2f} A"
    )
    latencies_ms = [1e3 * effect[f"{side}_latency_s"] for side in ("before", "after")]
    assert "from {:.4g} to {:.4g} ms".format(*latencies_ms) in first_sentence
    assert first_sentence.endswith("estimated") and "Current was not measured" in result["verdict"]
    assert effect["after_onset_v"] is None and "Throttling" not in result["verdict"]


def test_onset_line_adds_throttling_voltage(split_burst, slow_device):
    fake_device.write_description(
        slow_device, fake_device.SLOW_CONSTANTS | {"onset_v": 3, "onset_v_per_a": 0.15}
    )
    result = split_burst()
    before_v, after_v = (3 + 0.15 * result[side][0]["peak_a"] for side in ("before", "after"))
    assert f"below {after_v:.3f} V instead of {before_v:.3f} V" in result["verdict"]
    assert result["effect"]["after_onset_v"] == pytest.approx(after_v)


@pytest.mark.parametrize(
    "options", [["--at=t16"], ["--force", "--at=t16"], ["--force", "--strategy=equal", "-k1"]]
)
def test_no_gain_is_reported_if_peak_does_not_fall(
    decrest, save_model, slow_device, output_path, options
):
    """The peak lies in the first of two bursts, and the barrier at the second."""
    model = save_model(fake_device.build_network("c" * 8 + "st" * 4 + "c" * 3 + "st" * 8, side=16))
    constants = {"vector_bytes_per_s": 1e9, "onset_v": 3, "onset_v_per_a": 0.15}
    fake_device.write_description(slow_device, fake_device.SLOW_CONSTANTS | constants)
    options = [*options, "--device", slow_device, "--verify=none"]
    result = decrest.run_json("split", model, "-o", output_path, *options)
    assert result["barriers"] and not result["effect"]["has_gain"]
    assert result["verdict"].startswith("No gain") and "instead of" not in result["verdict"]


@pytest.mark.parametrize(
    ("options", "cause", "omitted_option"),
    [
        (["--budget=0.2"], "within the budget of 0.004", ""),
        (["--pause=1"], "pauses of 1 ms would lower the peak by less than 2%", "--pause"),
        (["--strategy=papr"], "one pause of 0.15 ms exceeds the budget", "--strategy"),
        (["--max-latency=2.3"], "within the budget of 0.00", "--max-latency"),
    ],
)
def test_skipped_split_suggests_budget_that_lowers_peak(
    split_burst, options, cause, omitted_option
):
    verdict = split_burst(*options)["verdict"]
    assert verdict.startswith("Not split: ") and verdict.count(cause) == 1
    assert re.findall(r"without (\S+) would", verdict) == (
        [omitted_option] if omitted_option else []
    )
    budget, predicted_reduction = parse_suggested_budget(verdict)
    effect = split_burst(*budget)["effect"]
    assert 1 - effect["after_peak"] / effect["before_peak"] > predicted_reduction / 2


def test_unmet_target_suggests_budget_that_meets_target(split_burst):
    result = split_burst("--peak=2.7")
    assert result["effect"]["after_peak"] > 2.7 and "--peak is not met" in result["verdict"]
    budget, _ = parse_suggested_budget(result["verdict"])
    assert split_burst("--peak=2.7", *budget)["effect"]["after_peak"] <= 2.7
    assert "No NPU mode or budget" in split_burst("--peak=0.1")["verdict"]


def test_max_latency_below_original_latency_skips_split(split_burst):
    assert (
        "over the limit of 2 ms. Raise --max-latency." in split_burst("--max-latency=2")["verdict"]
    )


@pytest.mark.parametrize(
    ("constants", "cause"),
    [
        ({"vector_a": 9}, "no insertion point lies close enough before the peak"),
        ({"vector_a": 4.5}, "only under some of the device parameter sets"),
    ],
)
def test_vector_unit_peak_suggests_slower_mode(split_burst, slow_device, constants, cause):
    fake_device.write_description(slow_device, fake_device.SLOW_CONSTANTS | constants)
    verdict = split_burst("--budget=20")["verdict"]
    assert cause in verdict and "The NPU mode high_performance would lower" in verdict


def test_skip_reason_is_printed_once(decrest, chain_model, output_path):
    result = decrest.run("split", chain_model, "-o", output_path)
    text = " ".join((result.stdout + result.stderr).split())
    assert text.count("by less than 2%") == text.count("The NPU mode") == 1


def test_high_flat_current_is_diagnosed(
    decrest, burst_model, chain_model, slow_device, output_path
):
    device = fake_device.write_description(
        output_path.with_name("flat.device"), fake_device.MATRIX_BOUND_CONSTANTS
    )
    (diagnostic,) = decrest.run_json("scan", chain_model, "--device", device)["diagnostics"]
    assert "high and flat" in diagnostic and "high_performance" in diagnostic
    assert diagnostic in " ".join(decrest.run_text("scan", chain_model, "--device", device).split())
    options = ["--device", device, "--budget=0"]
    assert decrest.run_json("split", chain_model, "-o", output_path, *options)["diagnostics"] == [
        diagnostic
    ]
    assert decrest.run_json("scan", burst_model, "--device", slow_device)["diagnostics"] == []
    assert decrest.run_json("scan", chain_model)["diagnostics"] == []  # flat, but low


def test_abnormal_dram_traffic_is_diagnosed_with_layer_name(decrest, save_model):
    def find_dram_diagnostics(dilation):
        builder = networks.Builder()
        kernel = builder.add_weight(
            "kernel", builder.rng.normal(0, 0.02, (64, 512, 3, 3)).astype(np.float32)
        )
        builder.add_node("Conv", ["x", kernel], "y", dilations=[dilation] * 2, pads=[dilation] * 4)
        model = save_model(builder.build_model("y", (1, 512, 33, 33), (1, 64, 33, 33)))
        diagnostics = decrest.run_json("scan", model, "--qnn-option=vtcm_mb=2")["diagnostics"]
        return [
            diagnostic for diagnostic in diagnostics if "DRAM traffic is abnormal" in diagnostic
        ]

    (diagnostic,) = find_dram_diagnostics(36)
    assert "/y/Conv" in diagnostic and not find_dram_diagnostics(1)


def test_soc_without_description_warns_of_fallback_constants(decrest, chain_model):
    result = decrest.run_json("scan", chain_model, "--soc=sm8750,sm8550")
    (warning,) = result["warnings"]
    first_device, fallback_device = (schedule["device"] for schedule in result["schedules"])
    assert "SoC sm8550 use the device description of" in warning
    assert fallback_device in warning and first_device != fallback_device


@pytest.mark.parametrize(
    "command", [["scan"], ["split", "-o", "out.onnx"], ["verify"]], ids=lambda command: command[0]
)
def test_warnings_are_reported_with_quiet_and_json(decrest, chain_model, command):
    arguments = [*command, chain_model, "--qnn-option=vtcm_md=2", "-q"]
    (warning,) = decrest.run_json(*arguments)["warnings"]
    assert "vtcm_md" in warning and decrest.run(*arguments).stderr == f"warning: {warning}\n"
