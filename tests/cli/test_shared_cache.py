"""Concurrent commands that share an empty or corrupt cache.

`split` rewrites a model and caches its compilations. `run` executes a model and caches its latency
measurements, in "times-*" files.
"""

import json

import pytest


def run_concurrently(decrest, commands):
    processes = [decrest.start(*command, "--cache", "cache", "--json") for command in commands]
    streams = [process.communicate() for process in processes]
    for process, (_, stderr) in zip(processes, streams, strict=True):
        assert process.returncode == 0, stderr.decode()
    return [json.loads(stdout) for stdout, _ in streams]


@pytest.mark.parametrize("is_corrupt", [False, True])
def test_concurrent_splits_write_identical_models(decrest, chain_model, tmp_path, is_corrupt):
    options = ["--force", "-k2", "--cache", "cache"]
    cache_options = [] if is_corrupt else ["--no-cache"]  # fill the cache only to corrupt it
    decrest.run_json("split", chain_model, "-o", "reference.onnx", *options, *cache_options)
    for path in tmp_path.glob("cache/*/*/checksum"):
        path.write_text("0")
    run_concurrently(
        decrest, [["split", chain_model, "-o", f"{n}.onnx", *options] for n in range(3)]
    )
    assert len({(tmp_path / f"{n}.onnx").read_bytes() for n in (0, 1, 2, "reference")}) == 1
    assert decrest.run_json("split", chain_model, "-o", "after.onnx", *options)["compiles"] == 0


def test_concurrent_runs_write_identical_outputs(decrest, chain_model, tmp_path):
    command = ["run", chain_model, "--units", "cpu,other=cpu", "--runs", 5, "--save-outputs"]
    for cache_state in ("cold", "warm"):
        run_concurrently(decrest, [[*command, f"{cache_state}{n}"] for n in range(3)])
    decrest.run_json(*command, "reference", "--no-cache")
    outputs = [path.read_bytes() for path in tmp_path.glob("*/*.npy")]
    assert len(outputs) == 7
    assert len(set(outputs)) == 1
    assert list(tmp_path.glob("cache/*/times-*"))
