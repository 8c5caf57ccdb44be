"""The manual: its commands and examples run, its options, messages and links exist."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap

import captures
import fake_device
import networks
import numpy as np
import pytest
from conftest import PROGRAM, ROOT, Decrest, is_sanitized
from test_usage import COMMANDS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The models of the calibration example, as (layers, tensor height and width). Each letter is a
# layer: c is a Conv and a Relu, s a Softmax and t a Tanh.
CALIBRATION_NETWORKS = {
    "a": ("st" * 8 + "c" * 14 + "st" * 8, 32),
    "b": ("ctstscststcstst", 48),
    "c": ("c" * 16 + "sts" + "c" * 16, 8),
}
# The declarations that the manual's C fragments assume.
C_PRELUDE = """
#include <decrest/runtime.h>
#include <math.h>
#include <string.h>
extern decrest_runtime *runtime;
extern decrest_request *request;
extern decrest_error err;
extern decrest_conditions now;
extern double seconds_taken;
extern const void *frame;
int fail(const char *message);
void show(const void *output);
"""


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def parametrize_pages(language):
    pages = [page for page in PAGES if find_code_blocks(page, language)]
    assert pages
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def parse_commands(page):
    lines = "".join(find_code_blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [arguments for line in lines if (arguments := shlex.split(line, comments=True))]


def write_captures(directory):
    """Write the example captures and layer timings. All are CSV, whatever their extension."""
    names = tuple(f"/conv{index}/Conv" for index in range(networks.BLOCK_COUNT))
    currents = np.array([0.7, 0.9, 3, 3, 3, 0.8, 1, 0.6])
    capture = captures.Capture(captures.Network(np.full(8, 2e-3), currents, names))
    capture.save_layers(directory / "profile.csv")
    for name in ("capture.jls", "capture.csv", "before.jls", "after.jls", "big.jls"):
        capture.save_samples(directory / name)


def write_calibration_files(decrest):
    directory = decrest.directory
    for name in ("my-phone", "phone", "lab"):
        fake_device.write_description(directory / f"{name}.device", fake_device.NOMINAL_CONSTANTS)
    for name, shape in CALIBRATION_NETWORKS.items():
        networks.save_model(fake_device.build_network(*shape), directory / f"{name}.onnx")
    split_options = ["--pause", 0.5, "--verify", "none", "--device", "phone.device"]
    decrest.force_split("a.onnx", *split_options, output="a.split.onnx")
    for name in [*CALIBRATION_NETWORKS, "a.split"]:
        waveform = fake_device.estimate_waveform(
            PROGRAM, directory / f"{name}.onnx", fake_device.TRUE_CONSTANTS, decrest.env
        )
        fake_device.record_capture(waveform, directory / f"{name}.jls")
    (directory / "sweep.csv").write_text("peak_a,onset_v\n3.12,3.45\n1.94,3.28\n")
    (directory / "more.csv").write_text("peak_a,onset_v\n2.5,3.37\n")


def build_fake_whisper_encoder():
    """Has the tutorial model's input dimensions. The first Conv reduces 3000 frames to 30."""
    builder = networks.Builder()
    image = builder.add_node("Unsqueeze", ["x", builder.add_weight("axes", [2])], "image")
    weights = builder.rng.normal(0, 0.1, (networks.CHANNEL_COUNT, 80, 1, 1)).astype(np.float32)
    kernel = builder.add_weight("stem.weight", weights)
    stem = builder.add_node("Conv", [image, kernel], "stem", strides=[1, 100])
    return builder.build_model(
        builder.add_conv(builder.add_blocks(stem), "y"),
        shape=("batch_size", "feature_size", "encoder_sequence_length"),
        output_shape=("batch_size", networks.CHANNEL_COUNT, 1, None),
    )


@pytest.fixture(scope="module")
def example_files(tmp_path_factory, cache_home):
    """Small fakes of the files that the manual names."""
    directory = tmp_path_factory.mktemp("manual")
    networks.save_model(networks.build_chain(), directory / "model.onnx")
    networks.save_model(
        networks.build_chain(("batch_size", 64, "sequence_length", 1)), directory / "minilm.onnx"
    )
    np.save(directory / "x.npy", networks.generate_samples(2))
    (directory / "copy-of-sys").mkdir()
    (directory / "my-phone.json").write_text(
        find_code_blocks(ROOT / "docs/simulator.md", "json")[0]
    )
    write_captures(directory)
    write_calibration_files(Decrest(directory, tmp_path_factory.mktemp("scratch"), cache_home))
    return directory


@pytest.fixture
def decrest_with_files(decrest, example_files):
    shutil.copytree(example_files, decrest.directory, dirs_exist_ok=True)
    return decrest


def adapt_to_test_environment(arguments):
    """Make a command run without hardware: a sweep is a dry run, and --measure copies files."""
    if arguments[0] == "split":  # Splitting would exceed these small models' latency budget.
        arguments = [*arguments, "--force"]
    if "--supply" in arguments:
        return [*arguments, "--dry-run"]
    if "--measure" in arguments:
        index = arguments.index("--measure") + 1
        assert os.access(ROOT / arguments[index], os.X_OK)
        arguments[index] = 'cp capture.csv "$DECREST_CAPTURE"; cp x.npy "$DECREST_OUTPUTS"'
        return [*arguments, "--rounds", "1"]
    return arguments


@parametrize_pages("sh")
def test_shell_examples_run(decrest_with_files, page):
    """Runs decrest commands and fakes curl. For other commands, checks that the targets exist."""
    for program, *arguments in parse_commands(page):
        if program in ("decrest", "build/decrest"):
            decrest_with_files.run_text(*adapt_to_test_environment(arguments))
        elif program == "curl":
            output_path = decrest_with_files.directory / arguments[arguments.index("-o") + 1]
            networks.save_model(build_fake_whisper_encoder(), output_path)
        elif program == "make":
            subprocess.run(
                ["make", "--dry-run", *arguments], cwd=ROOT, check=True, stdout=subprocess.DEVNULL
            )
        elif program.startswith("build/"):
            assert PROGRAM.with_name(program.removeprefix("build/")).exists()
        else:
            paths = [
                argument
                for argument in arguments
                if re.match("(bench|examples|tests|tools)/", argument)
            ]
            assert [path for path in paths if not (ROOT / path).exists()] == []


@parametrize_pages("python")
def test_python_examples_run(decrest_with_files, page):
    if is_sanitized():
        pytest.skip("Python cannot load a sanitized library")
    script = "".join(find_code_blocks(page, "python"))
    env = decrest_with_files.env | {"PYTHONPATH": str(PROGRAM.with_name("python"))}
    subprocess.run(
        [sys.executable, "-c", script], cwd=decrest_with_files.directory, env=env, check=True
    )


@parametrize_pages("c")
def test_c_examples_compile(page):
    for block in find_code_blocks(page, "c"):
        includes = "".join(re.findall(r"^#include .*\n", block, re.MULTILINE))
        body = textwrap.indent(block.replace(includes, ""), "    ")
        source = f"{C_PRELUDE}{includes}int main(void)\n{{\n{body}}}\n"
        compiler = ["cc", "-xc", "-std=c11", "-fsyntax-only", "-Werror", "-I", ROOT / "include"]
        subprocess.run([*compiler, "-"], input=source, text=True, check=True)


def test_device_description_example_loads(decrest_with_files):
    (decrest_with_files.directory / "example.device").write_text(
        find_code_blocks(ROOT / "docs/device.md", "ini")[0]
    )
    assert "Lab phone" in decrest_with_files.run_text(
        "scan", "model.onnx", "--device", "example.device"
    )


def test_options_exist(decrest):
    help_text = " ".join(decrest.run_text(command, "--help") for command in COMMANDS)
    flags = set(re.findall(r"--[a-z-]+", help_text))
    for page in PAGES:
        spans = re.findall(r"`([^`\n]+)`", page.read_text())
        command_spans = [span for span in spans if span.startswith(("--", "decrest ", *COMMANDS))]
        mentioned_flags = re.findall(r"--[a-z-]+", " ".join(command_spans))
        assert set(mentioned_flags) - flags == set(), page.name


def read_joined_source():
    """Return the C source of the library and the command, with adjacent string literals joined."""
    paths = [*ROOT.glob("src/**/*.[ch]"), *ROOT.glob("cli/*.[ch]")]
    source = "".join(path.read_text() for path in paths)
    return re.sub(r'"\s*\n\s*"', "", source).replace('\\"', '"')


def test_troubleshooting_messages_occur_in_source():
    """The first cell of each row quotes a message, with "..." for its variable parts."""
    page = (ROOT / "docs/troubleshooting.md").read_text()
    messages = re.findall(r"^\| `([^`]+)` \|", page, re.MULTILINE)
    row_count = len(re.findall(r"^\| (?!Message )", page, re.MULTILINE))
    assert len(messages) == row_count > 0
    fragments = [fragment.strip() for message in messages for fragment in message.split("...")]
    source = read_joined_source()
    assert [fragment for fragment in fragments if fragment not in source] == []


def find_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_resolve():
    linked_pages = set()
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in find_anchors(target), f"{page.name}: {path}#{anchor}"
            if page == PAGES[0]:
                linked_pages.add(target)
    assert set(PAGES[1:]) - linked_pages == set(), "the README must link to every page"
