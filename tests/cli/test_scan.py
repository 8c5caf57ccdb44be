"""`decrest scan`, which compiles a model for the NPU and estimates its current.

A superlayer is a run of layers that the NPU's matrix unit executes with no idle gap. In the JSON,
"places" are barrier insertion points, where `split` could add such a gap; "papr" is the
peak-to-average ratio; and "origin" says whether a value is compiled, estimated or measured.
"""

import re

import networks
import numpy as np
import pytest

# The multiply-accumulates, in billions (GMAC), of one 1x1 Conv. Its shape needs no padding.
CONV_GMAC = np.prod(networks.SHAPE) * networks.CHANNEL_COUNT / 1e9


def test_fused_layers_form_one_superlayer(decrest, chain_model):
    result = decrest.run_json("scan", chain_model)
    (superlayer,) = result["superlayers"]
    assert re.search("conv0|block0", superlayer["first"]) and superlayer["last"] == "/y/Conv"
    assert superlayer["gmac"] == pytest.approx((networks.BLOCK_COUNT + 1) * CONV_GMAC)
    assert (result["soc"], result["soc_name"]) == (57, "sm8650")
    assert (result["graphs"], result["cpu_nodes"]) == (1, [])


def test_each_metric_reports_origin_and_interval(decrest, chain_model):
    result = decrest.run_json("scan", chain_model)
    assert result["origin"]["gmac"] == result["superlayers"][0]["origin"]["gmac"] == "compiled"
    assert result["origin"]["papr"] == result["superlayers"][0]["origin"]["peak_a"] == "estimated"
    text = decrest.run_text("scan", chain_model)
    assert re.search(rf"peak current A +{result['peak_a']:.2f}  estimated  \[", text)
    for key, factor_key in (("peak_a", "peak_error_factor"), ("latency_s", "latency_error_factor")):
        value, factor = result[key], result[factor_key]
        assert factor > 1 and result["interval"][key] == pytest.approx(
            [value / factor, value * factor]
        )
    assert re.search(rf"longest superlayer GMAC +{result['longest_gmac']:.3f}  compiled\n", text)
    assert "measured" not in text


def test_cpu_node_partitions_graph(decrest, save_model):
    model = save_model(networks.build_with_cpu_node())
    result = decrest.run_json("scan", model)
    assert result["cpu_nodes"] == [{"name": "/hardmax/Hardmax", "op": "Hardmax"}]
    assert result["graphs"] == 2
    gmacs = [superlayer["gmac"] for superlayer in result["superlayers"]]
    assert gmacs == pytest.approx([6 * CONV_GMAC, 2 * CONV_GMAC])

    assert decrest.run_json("scan", model, "--top", 1)["superlayers"] == result["superlayers"][:1]
    text = decrest.run_text("scan", model, "--top", 1)
    assert "(1 of 2)" in text and "/hardmax/Hardmax" in text and "/y/Conv" not in text


def test_model_without_matrix_ops_has_no_superlayers(decrest, save_model):
    model = save_model(networks.build_without_matrix_ops())
    assert decrest.run_json("scan", model)["superlayers"] == []
    assert "no superlayers" in decrest.run_text("scan", model)


def test_no_insertion_point_separates_conv_from_activation(decrest, chain_model):
    tensors = [point["tensor"] for point in decrest.run_json("scan", chain_model)["places"]]
    assert tensors == [f"block{index}" for index in range(networks.BLOCK_COUNT)]
    assert re.search(
        "block3 +after +/block3/Relu", decrest.run_text("scan", chain_model, "--places")
    )


@pytest.mark.parametrize(
    ("name", "soc"),
    [
        ("8 Gen 3", 57),
        ("SM8650", 57),
        ("8 Elite", 69),
        ("X Elite", 60),
        ("x2 elite", 88),
        ("sm8550", 43),
        ("Snapdragon 8 Elite Gen 5", 87),
    ],
)
def test_soc_names_resolve_to_numbers(decrest, chain_model, name, soc):
    assert decrest.run_json("scan", chain_model, "--soc", name)["soc"] == soc


def test_multiple_socs_each_have_schedule(decrest, chain_model):
    result = decrest.run_json("scan", chain_model, "--soc", "88, sm8650", "--soc=69")
    assert [schedule["soc"] for schedule in result["schedules"]] == [88, 57, 69]
    assert [
        schedule["soc"] for schedule in result["schedules"] if not schedule["superlayers"]
    ] == []
    assert result["superlayers"] == result["schedules"][0]["superlayers"]


def test_estimate_uses_device_description(decrest, chain_model, tmp_path):
    (tmp_path / "custom.device").write_text("format = 1\nname = Custom device\nbase_a = 20\n")
    default, custom = (
        decrest.run_json("scan", chain_model),
        decrest.run_json("scan", chain_model, "--device", "custom.device"),
    )
    assert custom["device"] == "Custom device" and custom["mean_a"] >= 20 > default["peak_a"]
    assert custom["gmac"] == default["gmac"]


def test_waveform_file_matches_estimate(decrest, chain_model, tmp_path):
    result = decrest.run_json("scan", chain_model, "--waveform", "wave.csv")
    waveform = np.genfromtxt(tmp_path / "wave.csv", delimiter=",", names=True)
    assert waveform.dtype.names == ("time_s", "estimated_current_a")
    assert waveform["estimated_current_a"].max() == pytest.approx(result["peak_a"], rel=1e-4)
    assert waveform["time_s"][-1] == pytest.approx(
        result["latency_s"], abs=2 * waveform["time_s"][1]
    )


def test_waveform_never_overwrites_input(decrest, save_model, tmp_path):
    model = save_model(networks.build_chain(), external=True)
    (tmp_path / "link.csv").symlink_to(model)
    for path in (model, "link.csv", "weights.bin"):
        error = decrest.expect_failure("scan", model, "--waveform", path, status=2)
        assert str(path) in error["message"]


def test_waveform_is_written_atomically(decrest, chain_model, tmp_path):
    (tmp_path / "wave.csv").write_text("previous content")
    decrest.run_json("scan", chain_model)
    error = decrest.expect_failure("scan", chain_model, "--waveform", "wave.csv", max_file_bytes=30)
    assert error["status"] == "io" and "wave.csv" in error["message"]
    error = decrest.expect_failure("scan", chain_model, "--waveform", "nonexistent/wave.csv")
    assert "nonexistent" in error["message"]


def test_control_characters_in_names_are_escaped(decrest, save_model):
    control_characters = "\x1b]0;title\x07\x9b2J\x7f\u202e\n'é\"\\"
    model = save_model(networks.build_renamed_chain(lambda name: f"{name}{control_characters}##"))
    model.write_bytes(model.read_bytes().replace(b"\\##", b"\\\xff\xc0"))
    for command in (["scan", model, "--places"], ["split", model, "-o", "out.onnx", "--force"]):
        for result in (decrest.run(*command), decrest.run(*command, "--json")):
            assert result.status == 0, result.stderr
            assert (result.stdout + result.stderr).replace("\n", "").isprintable()
    assert "é" in decrest.run_text("scan", model)
    assert (
        decrest.run_json("scan", model)["superlayers"][0]["last"]
        == rf"/y/Conv{control_characters}\xff\xc0"
    )


def test_two_dimensions_in_one_option_are_rejected(decrest, save_model):
    model = save_model(networks.build_chain(("n", 64, "h", 16)))
    error = decrest.expect_failure("scan", model, "--dim", "n=1,h=16", status=2)
    assert "a separate --dim" in error["message"]
