"""Installation with pip, from a wheel and from git. `make test-pip` runs these network tests."""

import json
import sys

import networks
import pytest
from isolation import ROOT, assert_no_external_libraries, run_program

PROGRAM = """
import decrest, numpy
assert decrest.verify("out.onnx").barriers
with decrest.Runtime("out.onnx") as runtime:
    print(runtime.run({"x": numpy.zeros(runtime.inputs[0].dims, "float32")})["y"].shape)
"""


def get_wheel_requirements():
    newest_wheel = max(ROOT.glob("build/wheel/*.whl"), key=lambda path: path.stat().st_mtime)
    return [f"{newest_wheel}[qnn,webgpu]"]


def get_git_requirements():
    """Return two requirements: older pip rejects "NAME[EXTRA] @ URL" if the URL has no host."""
    return [f"git+{ROOT.as_uri()}", "decrest[qnn]"]


@pytest.mark.parametrize("get_requirements", [get_wheel_requirements, get_git_requirements])
def test_pip_install_runs_split_in_new_virtual_environment(get_requirements, tmp_path):
    def run_installed(program, *arguments):
        return run_program(
            tmp_path / "env/bin" / program, *arguments, cwd=tmp_path, XDG_CACHE_HOME=tmp_path
        )

    run_program(sys.executable, "-m", "venv", tmp_path / "env")
    for requirement in get_requirements():
        run_program(tmp_path / "env/bin/pip", "install", requirement)
    networks.save_model(networks.build_chain(), tmp_path / "in.onnx")
    result = json.loads(
        run_installed("decrest", "split", "in.onnx", "-o", "out.onnx", "--force", "--json")
    )
    assert result["barriers"]
    assert run_installed("python", "-c", PROGRAM) == f"{networks.SHAPE}\n"

    (package,) = tmp_path.glob("env/lib/*/site-packages/decrest")
    assert_no_external_libraries(package)
    assert sorted(path.name for path in package.glob("include/decrest/*.h")) == sorted(
        path.name for path in ROOT.glob("include/decrest/*.h")
    )
    licenses = {path.stem for path in package.glob("licenses/*")}
    assert licenses == {"jansson", "libcrc32c", "onnxruntime-cpp", "xxhash"}
