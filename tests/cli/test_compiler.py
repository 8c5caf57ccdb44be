"""The child process that compiles for Qualcomm's NPU (HTP), its options and its cache.

`scan` compiles a model and reports its schedule, the NPU's ordered op list. `split` inserts `-k`
barriers (nodes that pause the NPU) and compiles the result, and `verify` rechecks its output.
"""

import os
import signal
from pathlib import Path

import networks
import onnxruntime_qnn
import oracle
import pytest

HTP_LIBRARY = Path(onnxruntime_qnn.get_qnn_htp_path())
CACHE_OPTIONS = ["--cache", "cache"]


def get_cache_counts(result):
    """Return the counts of cache misses and hits."""
    return result["compiles"], result["cache_hits"]


def test_cache_key_covers_content_soc_and_options(decrest, save_model, chain_model):
    first = decrest.run_json("scan", chain_model, *CACHE_OPTIONS)
    copy = decrest.run_json("scan", save_model(networks.build_chain(), "copy.onnx"), *CACHE_OPTIONS)
    assert (get_cache_counts(first), get_cache_counts(copy)) == ((1, 0), (0, 1))
    assert copy["schedules"] == first["schedules"]
    for extra_options in (["--soc", 69], ["--qnn-option", "vtcm_mb=4"]):
        result = decrest.run_json("scan", chain_model, *CACHE_OPTIONS, *extra_options)
        assert get_cache_counts(result) == (1, 0), extra_options
    result = decrest.run_json("scan", save_model(networks.build_chain(seed=1)), *CACHE_OPTIONS)
    assert get_cache_counts(result) == (1, 0)


def test_cache_key_covers_external_data(decrest, save_model, tmp_path):
    model = save_model(networks.build_chain(), external=True)
    decrest.run_json("scan", model, *CACHE_OPTIONS)
    with (tmp_path / "weights.bin").open("r+b") as weights:
        weights.write(bytes(4))
    assert get_cache_counts(decrest.run_json("scan", model, *CACHE_OPTIONS)) == (1, 0)


def test_cache_uses_xdg_cache_home_unless_disabled(decrest, chain_model, tmp_path):
    cache_home = tmp_path / "cache"
    decrest.run_json("scan", chain_model, "--no-cache", env={"XDG_CACHE_HOME": str(cache_home)})
    assert not cache_home.exists()
    decrest.run_json("scan", chain_model, env={"XDG_CACHE_HOME": str(cache_home)})
    assert list((cache_home / "decrest").iterdir())


CORRUPTIONS = {
    "truncated": lambda data: data[: len(data) // 2],
    "second-half-zeroed": lambda data: data[: -len(data) // 2] + bytes(len(data) - len(data) // 2),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_cache_entry_is_recompiled(decrest, chain_model, output_path, tmp_path, corruption):
    first = decrest.force_split(chain_model, "-k2", *CACHE_OPTIONS)
    model_bytes = output_path.read_bytes()
    assert get_cache_counts(decrest.force_split(chain_model, "-k2", *CACHE_OPTIONS)) == (0, 2)
    for path in filter(Path.is_file, (tmp_path / "cache").rglob("*")):
        path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
    assert decrest.force_split(chain_model, "-k2", *CACHE_OPTIONS) == first
    assert output_path.read_bytes() == model_bytes


def test_verify_hits_cache_after_split_with_external_data(decrest, save_model, output_path):
    decrest.force_split(
        save_model(networks.build_chain(), external=True), "-k1", "--verify=none", *CACHE_OPTIONS
    )
    result = decrest.run_json("verify", output_path, "--verify=none", *CACHE_OPTIONS)
    assert get_cache_counts(result) == (0, 2)


def test_qnn_option_is_passed_to_compiler(decrest, save_model):
    model = save_model(networks.build_chain(shape=(1, networks.CHANNEL_COUNT, 128, 128)))
    small, large = (decrest.run_json("scan", model, f"--qnn-option=vtcm_mb={mb}") for mb in (1, 8))
    assert (small["tiles"], small["dram_bytes"]) != (large["tiles"], large["dram_bytes"])


def test_unknown_qnn_option_causes_warning(decrest, chain_model):
    result = decrest.run("scan", chain_model, "--qnn-option=vtcm_md=2")
    assert "--qnn-option vtcm_md is not a known key" in result.stderr
    assert "warning" not in decrest.run("scan", chain_model, "--qnn-option=vtcm_mb=2").stderr


@pytest.mark.parametrize(
    "option",
    [
        "htp_arch=73,81",
        "qnn_saver_path=libQnnSaver.so",
        "dump_qnn_ir_dlc=1",
        "enable_htp_graph_splitting=1",
        "enable_htp_prepare_only=1",
    ],
)
def test_incompatible_qnn_option_is_rejected(decrest, chain_model, option):
    error = decrest.expect_failure("scan", chain_model, f"--qnn-option={option}", status=2)
    assert error["message"].startswith(f"--qnn-option {option}: ")


def test_incompatible_qnn_option_is_accepted_when_disabled(decrest, chain_model):
    result = decrest.run_json("scan", chain_model, "--qnn-option=enable_htp_graph_splitting=0")
    assert result["schedules"] == decrest.run_json("scan", chain_model)["schedules"]


def test_verify_reuses_qnn_options_of_split(decrest, chain_model, output_path):
    decrest.force_split(chain_model, "-k2", "--qnn-option", "vtcm_mb=2", *CACHE_OPTIONS)
    assert get_cache_counts(decrest.run_json("verify", output_path, *CACHE_OPTIONS)) == (0, 2)


def test_doctor_warns_of_unknown_qnn_option(decrest):
    result = decrest.run(
        "doctor", "--qnn-option=vtcm_md=2", "--qnn-option=extended_udma=0", "--json"
    )
    (warning,) = result.json["warnings"]
    assert warning.endswith("did you mean vtcm_mb?")
    assert f"warning: {warning}" in result.stderr


def test_qnn_lib_accepts_library_or_directory(decrest, chain_model, tmp_path):
    (tmp_path / "sdk").mkdir()
    for library in HTP_LIBRARY.parent.glob("*.so"):
        (tmp_path / "sdk" / library.name).symlink_to(library)
    expected = decrest.run_json("scan", chain_model)["schedules"]
    for path in ("sdk", f"sdk/{HTP_LIBRARY.name}"):
        assert decrest.run_json("scan", chain_model, "--qnn-lib", path)["schedules"] == expected


def test_invalid_qnn_lib_fails_despite_cached_result(decrest, chain_model, tmp_path):
    decrest.run_json("scan", chain_model)
    (tmp_path / HTP_LIBRARY.name).write_text("no library")
    error = decrest.expect_failure("scan", chain_model, "--qnn-lib", HTP_LIBRARY.name)
    assert error["status"] in ("missing", "refused")


def test_write_failure_in_compiler_is_io_error_that_names_cache_option(decrest, chain_model):
    error = decrest.expect_failure("scan", chain_model, *CACHE_OPTIONS, max_file_bytes=30_000)
    assert error["status"] == "io"
    assert error["message"].endswith("or select another with --cache")


def test_compile_timeout_is_an_error_and_is_not_cached(decrest, chain_model, output_path):
    error = decrest.expect_failure(
        "split", chain_model, "-o", output_path, *CACHE_OPTIONS, "--time-limit", 0.01
    )
    assert error["status"] == "refused"
    assert "--time-limit" in error["message"]
    assert get_cache_counts(decrest.run_json("scan", chain_model, *CACHE_OPTIONS)) == (1, 0)


def test_compiler_crash_on_original_model_is_an_error_and_is_not_cached(decrest, chain_model):
    process = decrest.start("scan", chain_model, *CACHE_OPTIONS, "--json")
    os.kill(decrest.wait_for_compiler(process), signal.SIGKILL)
    result = decrest.wait_for_exit(process)
    assert (result.status, result.json["error"]["status"]) == (1, "refused")
    assert "crashed" in result.json["error"]["message"]
    assert get_cache_counts(decrest.run_json("scan", chain_model, *CACHE_OPTIONS)) == (1, 0)


def test_barrier_that_crashes_compiler_is_replaced(decrest, chain_model, output_path):
    decrest.run_json("scan", chain_model, *CACHE_OPTIONS)
    process = decrest.start(
        "split", chain_model, "-o", output_path, "--force", "-k1", *CACHE_OPTIONS, "--json"
    )
    os.kill(decrest.wait_for_compiler(process), signal.SIGKILL)
    result = decrest.wait_for_exit(process)
    assert result.status == 0, result.stderr
    (rejection,), (barrier,) = result.json["rejections"], result.json["barriers"]
    assert "crashed" in rejection["reason"]
    assert rejection["tensor"] != barrier["tensor"]
    oracle.assert_valid_split(chain_model, output_path, result.json)
