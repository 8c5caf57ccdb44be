"""`cmake --install`, and programs that are built against the installed files.

The helper is decrest-htp, the program in which the library runs the NPU compiler. The text that
scan.c prints, and the JSON key "barriers" (the nodes that `split` inserts), show that it ran.
"""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import networks
import numpy as np
import onnxruntime
import pytest
from isolation import ROOT, assert_no_external_libraries, run_program

BUILD = ROOT / os.environ.get("DECREST_BUILD", "build")
CMAKE = Path(sys.executable).with_name("cmake")

pytestmark = pytest.mark.skipif(
    "DECREST_SANITIZE:STRING=\n" not in (BUILD / "CMakeCache.txt").read_text(),
    reason="an uninstrumented program cannot load a sanitized library",
)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """The installation prefix, moved after a DESTDIR install to check that it is relocatable."""
    staging = tmp_path_factory.mktemp("staging")
    destination = tmp_path_factory.mktemp("destination")
    run_program(CMAKE, "--install", BUILD, "--prefix", "/opt/decrest", DESTDIR=staging)
    return (staging / "opt/decrest").rename(destination / "moved")


@pytest.fixture(scope="module")
def library_directory(prefix):
    return next(prefix.rglob("libdecrest.a")).parent


@pytest.fixture
def run_installed(tmp_path):
    """A function that runs a program on a model, with ONNX Runtime from $VIRTUAL_ENV."""
    model = networks.save_model(networks.build_chain(), tmp_path / "model.onnx")

    def run_installed(*arguments):
        return run_program(
            *arguments, model, cwd=tmp_path, VIRTUAL_ENV=sys.prefix, XDG_CACHE_HOME=tmp_path
        )

    return run_installed


def assert_embed_output(output):
    session = onnxruntime.InferenceSession(networks.build_chain().SerializeToString())
    expected = session.run(None, {"x": np.zeros(networks.SHAPE, np.float32)})[0].flat[0]
    values = [float(value) for value in re.findall(r"y\[0\] = (\S+),", output)]
    assert values == pytest.approx([expected] * 3, rel=1e-3)


def test_installed_command_finds_helper(prefix, library_directory, run_installed):
    result = json.loads(
        run_installed(prefix / "bin/decrest", "split", "-o", "o.onnx", "--force", "--json")
    )
    assert result["barriers"]
    assert_no_external_libraries(library_directory / "decrest")


def test_consumer_builds_with_cmake_package(prefix, tmp_path, run_installed):
    build = tmp_path / "build"
    run_program(CMAKE, "-S", Path(__file__).parent, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run_program(CMAKE, "--build", build)
    for suffix in "", "-static":
        assert_embed_output(run_installed(build / f"embed{suffix}"))
        assert run_installed(build / f"scan{suffix}") == "superlayers: 1\n"
        dynamic_section = run_program("readelf", "-d", build / f"embed{suffix}")
        assert ("libdecrest" in dynamic_section) == (suffix != "-static"), dynamic_section


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="pkg-config is not installed")
def test_consumer_builds_with_pkg_config(library_directory, tmp_path, run_installed):
    def build_program(source, *query):
        flags = run_program(
            "pkg-config",
            "--cflags",
            "--libs",
            *query,
            PKG_CONFIG_PATH=library_directory / "pkgconfig",
        )
        if "--static" in query:
            flags = re.sub(r"-l(decrest\S*)", r"-l:lib\1.a", flags)
        run_program(
            "cc",
            ROOT / source,
            "-o",
            tmp_path / "app",
            *shlex.split(flags),
            f"-Wl,-rpath,{library_directory}",
        )
        return tmp_path / "app"

    assert_embed_output(run_installed(build_program("examples/embed.c", "decrest")))
    assert_embed_output(run_installed(build_program("examples/embed.c", "--static", "decrest")))
    assert (
        run_installed(build_program("tests/install/scan.c", "decrest-tools")) == "superlayers: 1\n"
    )
    (tmp_path / "decrest-htp").symlink_to(library_directory / "decrest/decrest-htp")
    assert (
        run_installed(build_program("tests/install/scan.c", "--static", "decrest-tools"))
        == "superlayers: 1\n"
    )


def test_only_public_functions_are_exported(prefix, library_directory):
    def list_exports(name):
        return set(
            run_program(
                "nm", "-D", "--defined-only", "--format=just-symbols", library_directory / name
            ).split()
        )

    headers = "".join(path.read_text() for path in prefix.glob("include/decrest/*.h"))
    declared_functions = set(
        re.findall(r"^DECREST_API [^(;]*\b(decrest_\w+)\(", headers, re.MULTILINE)
    )
    assert list_exports("libdecrest-tools.so") == declared_functions
    assert {"decrest_open"} < list_exports("libdecrest.so") < declared_functions


def test_core_library_depends_only_on_libc(library_directory):
    needed_libraries = re.findall(
        r"NEEDED.*\[(\w+)", run_program("readelf", "-d", library_directory / "libdecrest.so")
    )
    assert {"libc"} <= set(needed_libraries) <= {"libc", "libm", "libdl", "libpthread", "ld"}


def test_data_and_licenses_are_installed(prefix):
    for path in *ROOT.glob("devices/*"), *ROOT.glob("scenarios/*"):
        assert (prefix / "share/decrest" / path.relative_to(ROOT)).read_text() == path.read_text()
    assert "Petri Lehtinen" in (prefix / "share/doc/decrest/licenses/jansson.txt").read_text()


@pytest.mark.skipif(not shutil.which("groff"), reason="groff is not installed")
def test_man_pages_contain_all_help_text(prefix):
    commands = re.findall(
        r"^  ([a-z][a-z-]*)  ", run_program(prefix / "bin/decrest", "--help"), re.MULTILINE
    )
    assert "split" in commands
    for arguments in [[], *([command] for command in commands)]:
        page = prefix / "share/man/man1" / ("-".join(["decrest", *arguments]) + ".1")
        page_text = run_program("groff", "-man", "-Tascii", "-P-cbou", "-rLL=999n", page)
        help_text = run_program(prefix / "bin/decrest", *arguments, "--help")
        for line in help_text.splitlines()[:-2]:
            line = line.removeprefix("Usage:").rstrip(".:")
            assert " ".join(line.split()) in " ".join(page_text.split()), page
