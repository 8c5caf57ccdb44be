"""Every command requires every external tensor to be inside the model's directory."""

import networks
import numpy as np
import onnx
import pytest
from onnx import TensorProto
from protobuf_encoding import (
    ATTRIBUTE_TENSOR,
    encode_field,
    encode_graph_with_attribute,
    encode_model,
    make_empty_model,
)

OUTSIDE_MESSAGE = "outside the model's directory"
UNKNOWN_SOC = "unknown-soc"
VALUES = np.arange(4, dtype=np.float32)


def list_tensor_field_paths(message=onnx.ModelProto.DESCRIPTOR, field_path=()):
    """Yields each path to a TensorProto in ONNX's schema, independently of decrest's own table."""
    if message == TensorProto.DESCRIPTOR:
        yield field_path
    for field in message.fields:
        if field.message_type and field not in field_path:
            yield from list_tensor_field_paths(field.message_type, (*field_path, field))


def set_external_data(tensor, *locations, sets_data_location=True):
    tensor.MergeFrom(TensorProto(data_type=TensorProto.FLOAT, dims=VALUES.shape))
    if sets_data_location:
        tensor.data_location = TensorProto.EXTERNAL
    for location in locations:
        tensor.external_data.add(key="location", value=str(location))
    return tensor


@pytest.fixture
def model_directory(tmp_path):
    """`models`, which has a sibling `models2` with the same prefix. Both have a data file `w`."""
    for name in "models", "models2":
        (tmp_path / name).mkdir()
        VALUES.tofile(tmp_path / name / "w")
    return tmp_path / "models"


def get_load_error(decrest, model_directory, content):
    """If the reader accepts `content`, the error is about UNKNOWN_SOC, and nothing is compiled."""
    (model_directory / "m.onnx").write_bytes(content)
    result = decrest.run("verify", model_directory / "m.onnx", f"--soc={UNKNOWN_SOC}", "--json")
    assert result.status != 0
    return result.json["error"]["message"]


def test_every_tensor_field_in_schema_is_checked(decrest, model_directory):
    field_paths = list(list_tensor_field_paths())
    assert len(field_paths) > 50
    for field_path in field_paths:
        message = model = make_empty_model()
        for field in field_path:
            message = getattr(message, field.name)
            message = message.add() if field.is_repeated else message
        set_external_data(message, "../models2/w")
        error = get_load_error(decrest, model_directory, model.SerializeToString())
        assert OUTSIDE_MESSAGE in error, [field.name for field in field_path]


@pytest.mark.parametrize(
    ("locations", "expected_message"),
    [
        (["w"], UNKNOWN_SOC),
        (["../models/w"], UNKNOWN_SOC),
        (["inside_link"], UNKNOWN_SOC),
        (["../models2/w"], OUTSIDE_MESSAGE),
        (["{directory}2/w"], OUTSIDE_MESSAGE),
        (["{directory}/w"], "absolute path"),
        (["outside_link"], OUTSIDE_MESSAGE),
        (["directory_link/w"], OUTSIDE_MESSAGE),
        (["directory_link/../models2/w"], OUTSIDE_MESSAGE),
        (["../models2/w\0/../../models/w"], OUTSIDE_MESSAGE),
        (["w", "../models2/w"], OUTSIDE_MESSAGE),
        (["cyclic_link"], "missing"),
    ],
)
def test_location_must_resolve_inside_model_directory(
    decrest, model_directory, locations, expected_message
):
    for link, target in {
        "inside_link": "w",
        "outside_link": "../models2/w",
        "directory_link": "../models2",
        "cyclic_link": "cyclic_link",
    }.items():
        (model_directory / link).symlink_to(target)
    model = make_empty_model()
    locations = [location.format(directory=model_directory) for location in locations]
    set_external_data(model.graph.initializer.add(), *locations)
    assert expected_message in get_load_error(decrest, model_directory, model.SerializeToString())


def encode_ambiguous_attributes(location):
    """Yields attributes whose tensor is external at `location` only under protobuf's merge and
    enum rules."""
    inside = set_external_data(TensorProto(), "w").SerializeToString()
    outside = set_external_data(
        TensorProto(), location, sets_data_location=False
    ).SerializeToString()
    yield encode_field(ATTRIBUTE_TENSOR, inside) + encode_field(ATTRIBUTE_TENSOR, outside)
    for data_location_fields in (
        b"\x70\x81\x80\x80\x80\x10",  # 2^32 + 1, which is truncated to EXTERNAL
        b"\x70\x01\x70\x07",  # EXTERNAL, then a value out of range
        b"\x70\x01\x72\x00",  # EXTERNAL, then the wrong wire type
    ):
        yield encode_field(ATTRIBUTE_TENSOR, outside + data_location_fields)


def test_ambiguous_tensor_encoding_is_rejected(decrest, model_directory):
    location = f"{model_directory}2/w".lstrip("/")  # ONNX Runtime resolves it against the root
    for attribute in encode_ambiguous_attributes(location):
        content = encode_model(encode_graph_with_attribute(attribute))
        tensor = onnx.load_from_string(content).graph.node[0].attribute[0].t
        assert tensor.data_location == TensorProto.EXTERNAL
        assert tensor.external_data[-1].value == location
        assert "corrupt" in get_load_error(decrest, model_directory, content)


COMMANDS = [["scan"], ["split", "-o", "out.onnx"], ["verify"], ["run", "--units=cpu", "--runs=1"]]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_every_command_rejects_data_outside_directory(
    decrest, save_model, model_directory, command
):
    model = save_model(networks.build_chain(), "models/model.onnx", external=True)
    (model_directory / "weights.bin").rename(f"{model_directory}2/weights.bin")
    (model_directory / "weights.bin").symlink_to("../models2/weights.bin")
    assert OUTSIDE_MESSAGE in decrest.expect_failure(*command, model)["message"]


def move_to_blob_cache(directory, blob_directory):
    """Replaces each file by a link into `blob_directory`, as the Hugging Face Hub client does."""
    blob_directory.mkdir(exist_ok=True)
    for path in list(directory.iterdir()):
        blob = path.rename(blob_directory / str(len(list(blob_directory.iterdir()))))
        path.symlink_to(f"../../../blobs/{blob.name}")


def test_every_command_reads_from_blob_cache(decrest, save_model, tmp_path):
    model = save_model(networks.build_chain(), "hub/snapshots/1/onnx/model.onnx", external=True)
    move_to_blob_cache(model.parent, tmp_path / "hub/blobs")
    assert decrest.run_json("scan", model)["superlayers"]
    assert decrest.run_json("run", model, "--units=cpu", "--runs=1")["plan"]

    split = tmp_path / "hub/snapshots/2/onnx/model.onnx"
    split.parent.mkdir(parents=True)
    decrest.force_split(model, "-k1", "--verify=cpu", output=split)
    move_to_blob_cache(split.parent, tmp_path / "hub/blobs")
    assert len(decrest.run_json("verify", split, "--verify=cpu")["barriers"]) == 1


def test_linked_model_rejects_data_in_third_directory(
    decrest, save_model, model_directory, tmp_path
):
    model = save_model(networks.build_chain(), "hub/snapshots/1/onnx/model.onnx", external=True)
    move_to_blob_cache(model.parent, tmp_path / "hub/blobs")
    weights = model.with_name("weights.bin")
    moved_weights = weights.resolve().rename(model_directory / "weights.bin")
    weights.unlink()
    weights.symlink_to(moved_weights)
    assert OUTSIDE_MESSAGE in decrest.expect_failure("scan", model)["message"]
