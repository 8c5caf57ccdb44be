"""Exceeding a limit in docs/formats.md fails with a message that names it, within bounded memory
and CPU time."""

import os
import resource
import subprocess

import networks
import numpy as np
import pytest
from conftest import PROGRAM, is_sanitized
from protobuf_encoding import (
    ATTRIBUTE_GRAPH,
    encode_field,
    encode_graph_with_attribute,
    encode_model,
)

pytestmark = pytest.mark.skipif(is_sanitized(), reason="sanitizers exceed the memory limit")

MEMORY_LIMIT_BYTES = 32 << 20
ORT_MEMORY_LIMIT_BYTES = 512 << 20
CPU_LIMIT_S = 2


@pytest.fixture
def run_failing(decrest):
    """Runs a command that must fail under resource limits, and returns its stderr."""

    def run_command(*arguments, memory_limit_bytes=MEMORY_LIMIT_BYTES):
        def set_limits():
            resource.setrlimit(resource.RLIMIT_DATA, (memory_limit_bytes, memory_limit_bytes))
            resource.setrlimit(resource.RLIMIT_CPU, (CPU_LIMIT_S, CPU_LIMIT_S))

        command = [PROGRAM, *map(str, arguments)]
        process = subprocess.run(
            command,
            cwd=decrest.directory,
            env=decrest.env,
            preexec_fn=set_limits,
            capture_output=True,
        )
        assert process.returncode in (1, 2), process.stderr
        return process.stderr.decode()

    return run_command


def test_file_size_limit(run_failing, chain_model):
    os.truncate(chain_model, 1 << 31)
    assert "over 2 GB" in run_failing("scan", chain_model)


def nest_graph(graph):
    return encode_graph_with_attribute(encode_field(ATTRIBUTE_GRAPH, graph))


EMPTY_NODES = b"\x0a\x00" * 4_000_001


@pytest.mark.parametrize(
    "graph", [EMPTY_NODES, nest_graph(EMPTY_NODES)], ids=["main graph", "subgraph"]
)
def test_node_count_limit(run_failing, output_path, graph):
    output_path.write_bytes(encode_model(graph))
    assert "over 4000000 nodes" in run_failing("scan", output_path)


def test_subgraph_depth_limit(run_failing, output_path):
    graph = b""
    for _ in range(2000):
        graph = nest_graph(graph)
    output_path.write_bytes(encode_model(graph))
    assert "over 32 deep" in run_failing("scan", output_path)


def test_input_rank_limit(run_failing, save_model):
    builder = networks.Builder()
    model = save_model(builder.build_model(builder.add_node("Relu", ["x"], "y"), shape=[1] * 9))
    assert "rank of 8 or less" in run_failing("scan", model)


def test_barrier_tensor_rank_limit(run_failing, save_model, output_path):
    builder = networks.Builder()
    rank9 = builder.add_node(
        "Reshape", ["x", builder.add_weight("shape", np.ones(9, np.int64))], "rank9"
    )
    model = save_model(builder.build_model(builder.add_node("Flatten", [rank9], "y"), shape=[1, 1]))
    stderr = run_failing(
        "split", model, "-o", output_path, "--at=rank9", memory_limit_bytes=ORT_MEMORY_LIMIT_BYTES
    )
    assert "rank of at most 8" in stderr


def test_sample_rank_limit(run_failing, chain_model, output_path, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros([1] * 9, np.float32))
    stderr = run_failing(
        "split",
        chain_model,
        "-o",
        output_path,
        "--inputs=x.npy",
        memory_limit_bytes=ORT_MEMORY_LIMIT_BYTES,
    )
    assert "rank 8 or less" in stderr


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["-k", 257], "1 to 256"),
        ([f"--at=block{number}" for number in range(257)], "at most 256"),
        (["--pause=11ms"], "0 to 10 ms"),
        (["--measure=true", "--rounds=101"], "1 to 100"),
    ],
)
def test_split_option_limits(run_failing, chain_model, output_path, options, expected_message):
    assert expected_message in run_failing("split", chain_model, "-o", output_path, *options)
