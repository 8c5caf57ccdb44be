"""Invalid input gives a clear error, and leaves no output, child process or temporary file.

`scan` compiles a model for the NPU. `split` also writes a copy with `-k` barriers, nodes that pause
the NPU.
"""

import os
import signal

import networks
import numpy as np
import pytest


def serialize_edited_model(edit):
    model = networks.build_chain()
    edit(model)
    return model.SerializeToString()


def add_cycle(model):
    model.graph.node[0].input[0] = "block3"


def remove_initializer(model):
    del model.graph.initializer[0]


def set_unknown_operator(model):
    model.graph.node[1].op_type = "Imaginary"


def set_old_opset(model):
    model.opset_import[0].version = 10


BAD_FILES = {
    "empty": (b"", "empty"),
    "text": (b"These are my notes.\n" * 20, "ONNX"),
    "zip": (b"PK\x03\x04" + bytes(200), "ZIP"),
    "truncated": (networks.build_chain().SerializeToString()[:50_000], "truncated"),
    "cycle": (serialize_edited_model(add_cycle), "cycle"),
    "missing-initializer": (serialize_edited_model(remove_initializer), "conv0.weight"),
    "unknown-op": (serialize_edited_model(set_unknown_operator), "Imaginary"),
    "old-opset": (serialize_edited_model(set_old_opset), "opset"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_invalid_model_is_rejected(decrest, output_path, tmp_path, kind):
    content, expected_text = BAD_FILES[kind]
    (tmp_path / "bad.onnx").write_bytes(content)
    output_path.write_text("previous contents")
    for command in (["scan"], ["split", "-o", output_path]):
        message = decrest.expect_failure(*command, "bad.onnx")["message"]
        assert "bad.onnx" in message
        assert expected_text in message


@pytest.mark.parametrize("path", ["nonexistent.onnx", ".", "pipe"])
def test_model_path_must_be_regular_file(decrest, tmp_path, path):
    os.mkfifo(tmp_path / "pipe")
    assert decrest.expect_failure("scan", path)["message"].startswith(f"{path}: ")


@pytest.mark.parametrize("corrupt", [os.remove, lambda path: os.truncate(path, 1000)])
def test_missing_or_truncated_external_data_is_rejected(
    decrest, save_model, output_path, tmp_path, corrupt
):
    model = save_model(networks.build_chain(), external=True)
    corrupt(tmp_path / "weights.bin")
    assert "weights.bin" in decrest.expect_failure("split", model, "-o", output_path)["message"]


@pytest.mark.parametrize(
    ("options", "status", "expected_text"),
    [
        (["--soc", "sm9999"], 2, "sm8650"),
        (["--soc", "9999"], 1, "9999"),
        (["--dim", "batch=1"], 2, "batch"),
        (["--dim", "batch"], 2, "NAME=N"),
        (["--qnn-option", "vtcm_mb"], 2, "KEY=VALUE"),
        (["--qnn-lib", "nonexistent"], 1, "nonexistent"),
        (["--device", "nonexistent.device"], 1, "nonexistent.device"),
        (["--inputs", "nonexistent.npy"], 1, "nonexistent.npy"),
        (["--inputs", "flat.npy"], 1, "float32[1,64,16,16]"),
        (["--labels", "flat.npy"], 2, "--inputs"),
        (["-k", "1000"], 2, "1 to 256"),
        (["--emit-context", "nonexistent/context.onnx"], 1, "nonexistent/context.onnx"),
        (["--emit-context", "model.onnx"], 2, "model.onnx"),
        (["--emit-context", "out.onnx"], 2, "out.onnx"),
    ],
)
def test_invalid_option_is_rejected(decrest, chain_model, tmp_path, options, status, expected_text):
    np.save(tmp_path / "flat.npy", np.zeros(7, np.float32))
    error = decrest.expect_failure(
        "split", chain_model, "-o", "out.onnx", "--force", *options, status=status
    )
    assert expected_text in error["message"]


def test_missing_onnx_runtime_is_reported(decrest, chain_model, output_path):
    error = decrest.expect_failure(
        "split", chain_model, "-o", output_path, env={"DECREST_ORT_LIB": "nonexistent.so"}
    )
    assert error["status"] == "missing"
    assert "nonexistent.so" in error["message"]


@pytest.mark.parametrize(
    "output", ["model.onnx", "./model.onnx", "symlink", "hardlink", "weights.bin"]
)
def test_output_cannot_replace_model_files(decrest, save_model, tmp_path, output):
    model = save_model(networks.build_chain(), external=True)
    (tmp_path / "symlink").symlink_to(model)
    (tmp_path / "hardlink").hardlink_to(model)
    error = decrest.expect_failure("split", model, "-o", output, "--force", status=2)
    assert output in error["message"]


def test_output_cannot_replace_samples(decrest, chain_model, tmp_path):
    np.save(tmp_path / "x.npy", networks.generate_samples(1))
    error = decrest.expect_failure(
        "split", chain_model, "-o", "x.npy", "--inputs", "x.npy", "--force", status=2
    )
    assert "x.npy" in error["message"]


@pytest.mark.parametrize("output", ["nonexistent/out.onnx", "directory"])
def test_unwritable_output_is_io_error(decrest, chain_model, tmp_path, output):
    (tmp_path / "directory").mkdir()
    error = decrest.expect_failure("split", chain_model, "-o", output, "--force")
    assert error["status"] == "io"
    assert output in error["message"]


def test_full_disk_preserves_existing_output(decrest, chain_model, output_path):
    decrest.force_split(chain_model)
    output_path.write_text("previous contents")
    error = decrest.expect_failure(
        "split", chain_model, "-o", output_path, "--force", max_file_bytes=100_000
    )
    assert error["status"] == "io"
    assert "out.onnx" in error["message"]


@pytest.mark.parametrize("max_file_bytes", [1000, 30_000, 100_000])
def test_full_disk_during_compile_does_not_corrupt_cache(
    decrest, chain_model, output_path, max_file_bytes
):
    options = ["--force", "-k1", "--cache", "cache"]
    decrest.expect_failure(
        "split", chain_model, "-o", output_path, *options, max_file_bytes=max_file_bytes
    )
    assert decrest.force_split(chain_model, *options)["rejections"] == []


@pytest.mark.parametrize(
    ("send_signal", "signal_number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM), (os.kill, signal.SIGHUP)],
    ids=["ctrl-c", "term", "hangup"],
)
def test_signal_cancels_and_cleans_up(
    decrest, chain_model, output_path, send_signal, signal_number
):
    process = decrest.start(
        "split", chain_model, "-o", output_path, "--force", "--cache=cache", "--json"
    )
    os.kill(decrest.wait_for_compiler(process), signal.SIGSTOP)  # so that it cannot finish first
    send_signal(process.pid, signal_number)
    result = decrest.wait_for_exit(process)
    assert (result.status, result.json["error"]["status"]) == (1, "cancelled")
    assert not output_path.exists()
