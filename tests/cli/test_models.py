"""`decrest split` on models that vary in opset, element type, topology, naming and storage.

It inserts barriers (node groups that idle the NPU's matrix unit): -k sets their count, and --at
their tensors. Each divides a superlayer, a run of layers that the NPU executes with no idle gap.
"""

import os
import shutil
from functools import partial

import networks
import numpy as np
import onnx
import oracle
import pytest

MODEL_BUILDERS = {
    **{f"opset{n}": partial(networks.build_chain, opset=n) for n in (11, 12, 13, 18, 21, 23)},
    "fp16": partial(networks.build_chain, dtype=np.float16),
    "quantized-uint8": partial(networks.build_quantized, np.uint8),
    "quantized-uint16": partial(networks.build_quantized, np.uint16),
    "quantized-uint8-with-casts": partial(networks.build_quantized, np.uint8, has_casts=True),
    "residual": networks.build_residual,
    "two-inputs": networks.build_with_two_inputs,
    "cpu-node": networks.build_with_cpu_node,
    "functions": networks.build_with_functions,
    "unnamed": partial(networks.build_renamed_chain, lambda name: ""),
    "unsorted": networks.build_unsorted_chain,
}


@pytest.mark.parametrize("variant", MODEL_BUILDERS)
def test_split_adds_superlayers_and_preserves_outputs(decrest, save_model, output_path, variant):
    model = save_model(MODEL_BUILDERS[variant]())
    result = decrest.force_split(model, "-k", 2)
    (before,), (after,) = result["before"], result["after"]
    assert result["identical_on"] == "emulator"
    assert len(after["superlayers"]) == len(before["superlayers"]) + 2
    assert (after["graphs"], after["cpu_nodes"]) == (before["graphs"], before["cpu_nodes"])
    oracle.assert_valid_split(model, output_path, result)


def test_split_accepts_duplicate_node_names(decrest, save_model, chain_model, output_path):
    model = save_model(networks.build_renamed_chain(lambda name: "layer"), "duplicate_names.onnx")
    oracle.assert_valid_split(chain_model, output_path, decrest.force_split(model, "-k", 2))


@pytest.mark.parametrize("network", [networks.build_with_if, networks.build_with_loop])
def test_barrier_on_tensor_captured_by_subgraph(decrest, save_model, output_path, network):
    model = save_model(network())
    oracle.assert_valid_split(model, output_path, decrest.force_split(model, "--at", "block3"))


def test_barrier_on_graph_output(decrest, save_model, output_path):
    network = networks.build_chain()
    network.graph.output.append(networks.Builder().make_value_info("block3", networks.SHAPE))
    model = save_model(network)
    oracle.assert_valid_split(model, output_path, decrest.force_split(model, "--at", "block3"))
    assert onnx.load(output_path).graph.output == network.graph.output


def test_layer_names_come_from_dynamo_exporter_metadata(decrest, save_model):
    network = networks.build_chain(opset=18)
    for number, node in enumerate(network.graph.node):
        node.name = f"node_{node.op_type.lower()}_{number}"
        scopes = ["", f"features.{number}", node.name.removeprefix("node_")]
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=str(scopes))
    (superlayer,) = decrest.run_json("scan", save_model(network))["superlayers"]
    assert (superlayer["last"], superlayer["last_node"]) == ("features.16", "node_conv_16")


def test_dynamic_dimensions_require_sizes_and_stay_dynamic(decrest, save_model, output_path):
    model = save_model(
        networks.build_chain(shape=("batch", networks.CHANNEL_COUNT, "side", "side"))
    )
    message = decrest.expect_failure("split", model, "-o", output_path, status=2)["message"]
    assert "--dim entry" in message
    assert "batch=N, side=N" in message

    result = decrest.force_split(model, "--dim", "batch=2", "--dim=side=16", "-k", 2)
    oracle.assert_valid_split(model, output_path, result, shape=(3, networks.CHANNEL_COUNT, 8, 8))
    assert decrest.run_json("verify", output_path)["barriers"] == result["barriers"]


def test_split_preserves_other_model_content(decrest, save_model, output_path):
    network = networks.build_chain()
    network.doc_string = "A test model"
    network.metadata_props.add(key="licence", value="MIT")
    model = save_model(network)
    unknown_field = b"\xfa\x7f\x06future"
    model.write_bytes(model.read_bytes() + unknown_field)
    original = model.read_bytes()

    decrest.force_split(model)
    split = onnx.load(output_path)
    keys = [entry.key for entry in split.metadata_props]
    assert [key for key in keys if not key.startswith("decrest.")] == ["licence"] != keys
    assert split.doc_string == "A test model"
    assert unknown_field in output_path.read_bytes()
    weights = network.graph.initializer
    assert [weight.name for weight in weights if weight not in split.graph.initializer] == []
    assert model.read_bytes() == original


def test_second_split_replaces_existing_barriers(decrest, chain_model, output_path, tmp_path):
    assert len(decrest.force_split(chain_model)["barriers"]) == 4
    resplit = decrest.force_split(output_path, "-k", 2, output="resplit.onnx")
    expected = decrest.force_split(chain_model, "-k", 2, output="expected.onnx")
    assert resplit["barriers"] == expected["barriers"]
    oracle.assert_valid_split(chain_model, tmp_path / "resplit.onnx", resplit)
    graphs = [onnx.load(tmp_path / name).graph for name in ("resplit.onnx", "expected.onnx")]
    assert graphs[0] == graphs[1]


def test_external_data_is_copied_to_output_directory(decrest, save_model, chain_model, tmp_path):
    model = save_model(networks.build_chain(), "source/model.onnx", external=True)
    (tmp_path / "output").mkdir()
    result = decrest.force_split(model, output="output/out.onnx")
    shutil.rmtree(model.parent)
    oracle.assert_valid_split(chain_model, tmp_path / "output/out.onnx", result)


def test_external_data_offset_above_2_gb(decrest, save_model, chain_model, output_path, tmp_path):
    model = save_model(networks.build_chain(), "source/model.onnx", external=True)
    data, base_offset = model.with_name("weights.bin"), 2**31 + 4096
    weights = data.read_bytes()
    with data.open("wb") as file:
        file.seek(base_offset)
        file.write(weights)
    network = onnx.load(model, load_external_data=False)
    for weight in network.graph.initializer:
        for entry in weight.external_data:
            if entry.key == "offset":
                entry.value = str(int(entry.value) + base_offset)
    model.write_bytes(network.SerializeToString())
    try:
        oracle.assert_valid_split(chain_model, output_path, decrest.force_split(model, "-k", 1))
    finally:
        for path in (data, *tmp_path.glob("*.data")):  # pytest does not delete tmp_path
            os.remove(path)
