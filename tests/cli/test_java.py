"""Runs the JUnit tests in java/src/test on the JNI library and ONNX Runtime, under -Xcheck:jni."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import onnx
import pytest
from conftest import PROGRAM, ROOT, TIMEOUT_S, is_sanitized
from onnx import TensorProto, helper
from test_docs import find_code_blocks

LIBRARIES = [PROGRAM.parent / "java" / name for name in ("libdecrest_jni.so", "libonnxruntime.so")]
JUNIT_JARS = [Path("/usr/share/java", name) for name in ("junit4.jar", "hamcrest.jar")]
TEST_CLASSES = sorted(path.stem for path in ROOT.glob("java/src/test/java/dev/decrest/*Test.java"))
ISOLATED_CLASS = "PackagedLibraryTest"
SPLIT_METADATA = {
    "decrest.barriers": "1",
    "decrest.fused.peak_a": "3",
    "decrest.split.peak_a": "1.25",
}

KOTLIN_MAIN = """
import android.content.Context
import dev.decrest.*
import kotlin.time.*
import kotlin.time.Duration.Companion.seconds

fun main() {
    val context = FakeContext(java.io.File("."))
    context.setBatteryPercent(12)
    println(classify(context, listOf(floatArrayOf(1f, 2f, 3f, 4f)))[0].toList())
    serve(context, 50) { isSplit, npuMode ->
        println("split $isSplit, $npuMode")
        Thread.sleep(10)
    }
}
"""


def save_model(path, op_type, element_type, shape, suffixes=("",), metadata=None):
    """Write a model that computes the output "y" + suffix from "x" + suffix, for each suffix."""
    graph = helper.make_graph(
        [helper.make_node(op_type, [f"x{suffix}"], [f"y{suffix}"]) for suffix in suffixes],
        "network",
        *(
            [helper.make_tensor_value_info(f"{name}{s}", element_type, shape) for s in suffixes]
            for name in "xy"
        ),
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)


def run_tool(*arguments, **options):
    result = subprocess.run(
        arguments,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=TIMEOUT_S,
        check=False,
        **options,
    )
    assert result.returncode == 0, result.stdout
    return result.stdout


@pytest.fixture(scope="module")
def class_path(tmp_path_factory):
    """Compile the library, the stubs and the tests."""
    if is_sanitized():
        pytest.skip("the Java VM cannot load a sanitized library")
    if not shutil.which("javac") or not all(jar.exists() for jar in JUNIT_JARS):
        pytest.skip("install default-jdk-headless and junit4")
    if not LIBRARIES[0].exists():
        pytest.skip("the build was configured without a JDK: run `touch CMakeLists.txt; make`")
    directory = tmp_path_factory.mktemp("classes")
    path = os.pathsep.join(map(str, [directory, *JUNIT_JARS]))
    sources = [*ROOT.glob("java/src/**/*.java"), *ROOT.glob("java/stubs/**/*.java")]
    run_tool("javac", "-J-XX:TieredStopAtLevel=1", "-cp", path, "-d", directory, *sources)
    return path


@pytest.fixture
def run_java(tmp_path, class_path):
    """A function that runs a VM in a directory with the models, and copies of the libraries."""
    save_model(tmp_path / "negate.onnx", "Neg", TensorProto.FLOAT, [4])
    save_model(tmp_path / "dynamic.onnx", "Neg", TensorProto.INT64, ["rows", 2])
    save_model(tmp_path / "wide.onnx", "Neg", TensorProto.INT32, ["size"], range(100))
    save_model(tmp_path / "strings.onnx", "Identity", TensorProto.STRING, [1])
    save_model(tmp_path / "split.onnx", "Neg", TensorProto.FLOAT, [4], metadata=SPLIT_METADATA)
    passthrough = '<ir_version: 10, opset_import: ["": 17]> g (int32[n] x) => (int32[n] x) {}'
    pair = passthrough.replace("int32[n] x", "int32[n] a, int32[n] b")
    onnx.save(onnx.parser.parse_model(pair), tmp_path / "passthrough_pair.onnx")
    onnx.save(onnx.parser.parse_model(passthrough), tmp_path / "passthrough.onnx")
    (tmp_path / "corrupt.onnx").write_text("not a model")
    library_directory = tmp_path / "lib"
    library_directory.mkdir()
    for library in LIBRARIES:
        shutil.copy(library, library_directory)
    real_library = next(PROGRAM.parent.glob("packages/onnxruntime/capi/libonnxruntime.so*"))
    env = {
        "PATH": os.environ["PATH"],
        "LD_LIBRARY_PATH": str(library_directory),
        "REAL_ORT_LIB": str(real_library),
        "ORT_DISABLE_TELEMETRY": "1",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    flags = [
        "-Xcheck:jni",
        "--add-opens=java.base/java.io=ALL-UNNAMED",
        f"-Djava.library.path={library_directory}",
        f"-Djava.io.tmpdir={tmp_path}",
    ]

    def run(*arguments, extra_class_path=()):
        path = os.pathsep.join([class_path, *map(str, extra_class_path)])
        output = run_tool("java", *flags, "-cp", path, *arguments, cwd=tmp_path, env=env)
        # A violation of JNI's rules, or an exception on another thread, is only printed.
        assert not re.search(r"(?i)warning|exception in thread", output), output
        return output

    return run


@pytest.mark.parametrize(
    "class_names",
    [[name for name in TEST_CLASSES if name != ISOLATED_CLASS], [ISOLATED_CLASS]],
    ids=["api", "packaged_library"],
)
def test_junit(run_java, class_names):
    output = run_java("org.junit.runner.JUnitCore", *(f"dev.decrest.{n}" for n in class_names))
    assert re.search(r"^OK \([1-9]\d* tests?\)", output, re.MULTILINE), output


@pytest.mark.usefixtures("class_path")
def test_library_has_16_kb_pages_and_one_export():
    segments = re.findall(r"LOAD .* (0x\w+)\n", run_tool("readelf", "-lW", LIBRARIES[0]))
    assert set(segments) == {"0x4000"}
    assert run_tool("nm", "-D", "--defined-only", "-j", LIBRARIES[0]).split() == ["JNI_OnLoad"]


def test_kotlin_examples_run(run_java, class_path, tmp_path):
    compiler = os.environ.get("KOTLINC")
    if not compiler:
        pytest.skip("set KOTLINC to the path of kotlinc 1.9 or later; it takes about a minute")
    examples = find_code_blocks(ROOT / "docs/android.md", "kotlin")
    source, jar = tmp_path / "Examples.kt", tmp_path / "examples.jar"
    source.write_text("\n".join([KOTLIN_MAIN, *examples]))
    run_tool(compiler, "-Werror", "-include-runtime", "-cp", class_path, "-d", jar, source)
    shutil.copy(tmp_path / "split.onnx", tmp_path / "model.split.onnx")
    output = run_java("ExamplesKt", extra_class_path=[jar])
    assert "[-1.0, -2.0, -3.0, -4.0]" in output
    assert "split true, power_saver" in output
