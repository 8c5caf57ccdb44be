"""Shared fixtures. Each run of the command is checked for leaked processes and temporary files."""

import ctypes
import importlib
import json
import os
import resource
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import fake_device
import networks
import pytest
from fake_supply import FakeSupply
from sweep_fixture import MAX_SUPPLY_V, MIN_SUPPLY_V

pytest.register_assert_rewrite("oracle")

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = ROOT / os.environ.get("DECREST_BUILD", "build") / "decrest"
TIMEOUT_S = 300
PR_SET_CHILD_SUBREAPER = 36


def is_sanitized():
    return "DECREST_SANITIZE:STRING=\n" not in PROGRAM.with_name("CMakeCache.txt").read_text()


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout, parse_constant=pytest.fail)


def list_children(parent):
    """Return the names of the child processes of `parent`, by process id."""
    names = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            head, _, tail = stat.read_text().rpartition(")")
        except OSError:
            continue
        if int(tail.split()[1]) == parent:
            names[int(stat.parent.name)] = head.partition("(")[2]
    return names


def kill_children():
    """Kill and reap all children, including reparented orphans. Return their names by pid."""
    killed_children = {}
    while children := list_children(os.getpid()):
        for pid in children:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        killed_children |= children
    return killed_children


class Decrest:
    """Runs the command in `directory`, with its own TMPDIR and cache directory."""

    def __init__(self, directory, temporary_directory, cache_home):
        self.program = PROGRAM
        self.directory = directory
        self.temporary_directory = temporary_directory
        self.env = {
            **os.environ,
            "TMPDIR": str(temporary_directory),
            "XDG_CACHE_HOME": str(cache_home),
        }

    def start(self, *arguments, env=None, max_file_bytes=None, **streams):
        def limit_file_size():
            resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))

        return subprocess.Popen(
            [self.program, *map(str, arguments)],
            cwd=self.directory,
            env=self.env | (env or {}),
            preexec_fn=limit_file_size if max_file_bytes else None,
            process_group=0,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
        )

    def wait_for_exit(self, process):
        try:
            stdout, stderr = process.communicate(timeout=TIMEOUT_S)
        finally:
            process.kill()
            process.wait()
            orphans = kill_children()  # after a timeout too, or they would fail later tests
        result = Result(process.returncode, (stdout or b"").decode(), (stderr or b"").decode())
        assert "Sanitizer" not in result.stderr, result.stderr
        assert "runtime error" not in result.stderr, result.stderr
        assert result.status in (0, 1, 2), result.stderr
        assert not orphans, f"child processes outlived the command: {orphans}"
        assert not list(self.temporary_directory.iterdir())
        for pattern in ("**/.*", "**/unfinished-*", "*schematic*"):
            assert not list(self.directory.glob(pattern))
        return result

    def run(self, *arguments, **options):
        return self.wait_for_exit(self.start(*arguments, **options))

    def run_text(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.status == 0, result.stderr
        return result.stdout

    def run_json(self, *arguments, **options):
        result = self.run(*arguments, "--json", **options)
        assert result.status == 0, result.stderr
        return result.json

    def force_split(self, model, *arguments, output="out.onnx"):
        """Run `split --force`, which inserts barriers (nodes that pause the NPU) at any cost.

        On these small models any barrier exceeds the latency budget.
        """
        return self.run_json("split", model, "-o", output, "--force", *arguments)

    def snapshot_files(self):
        """Return the size and modification time of each file, except those under "cache"."""
        return {
            path: (path.stat().st_size, path.stat().st_mtime_ns)
            for path in self.directory.rglob("*")
            if path.is_file() and "cache" not in path.relative_to(self.directory).parts
        }

    def expect_failure(self, *arguments, status=1, **options):
        """Assert that a run fails and changes no file. Returns its JSON, with "error" merged in."""
        initial_files = self.snapshot_files()
        result = self.run(*arguments, "--json", **options)
        assert result.status == status, result.stderr
        assert "decrest: " in result.stderr
        assert self.snapshot_files() == initial_files
        return result.json | result.json["error"]

    @staticmethod
    def wait_for_compiler(process):
        """Wait for the command to start a compiler process, and return its pid."""
        while process.poll() is None:
            for child, name in list_children(process.pid).items():
                if name == "decrest-htp":
                    return child
            time.sleep(0.002)
        pytest.fail(f"no compiler was started: {process.communicate()}")


@pytest.fixture(scope="session")
def cache_home(tmp_path_factory):
    return tmp_path_factory.mktemp("cache-home")


@pytest.fixture(scope="session", autouse=True)
def adopt_orphans():
    """Become a subreaper, so that a process that outlives decrest is visible as a child here."""
    assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0


@pytest.fixture(scope="session", autouse=True)
def restore_default_sighup_in_children():
    """Under nohup, children inherit SIG_IGN. Install a handler, which exec resets to SIG_DFL."""
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture
def decrest(tmp_path, tmp_path_factory, cache_home):
    """A command runner whose working directory is tmp_path."""
    return Decrest(tmp_path, tmp_path_factory.mktemp("scratch"), cache_home)


@pytest.fixture
def api(monkeypatch, cache_home):
    """The Python package from the build directory."""
    if is_sanitized():
        pytest.skip("Python cannot load a sanitized library")
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_home))
    monkeypatch.syspath_prepend(PROGRAM.with_name("python"))
    return importlib.import_module("decrest")


@pytest.fixture
def save_model(tmp_path):
    return lambda model, name="model.onnx", **options: networks.save_model(
        model, tmp_path / name, **options
    )


@pytest.fixture
def chain_model(save_model):
    """The path of a small model whose layers are in sequence."""
    return save_model(networks.build_chain())


@pytest.fixture
def burst_model(save_model):
    """A model with a current peak (burst) that `decrest split` lowers on `slow_device`."""
    return save_model(fake_device.build_network(fake_device.BURST_LAYERS, side=16), "burst.onnx")


@pytest.fixture
def slow_device(tmp_path):
    """A device description file, with the timing and current constants of a slow NPU."""
    return fake_device.write_description(tmp_path / "slow.device", fake_device.SLOW_CONSTANTS)


@pytest.fixture
def split_burst(decrest, burst_model, slow_device, output_path):
    """A function that splits `burst_model`, without --force, and returns the JSON."""
    defaults = ["--device", slow_device, "--verify=none", "--max-compiles=3"]
    return lambda *options: decrest.run_json(
        "split", burst_model, "-o", output_path, *defaults, *options
    )


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "out.onnx"


@pytest.fixture
def demo_model():
    path = ROOT / "build/mobilenetv4-768.onnx"
    if not path.exists():
        pytest.skip(f"`make test` writes {path}")
    return path


@pytest.fixture
def supply(request, tmp_path_factory):
    """A fake power supply. Fails the test on an unknown command or a voltage out of range."""
    instance = FakeSupply(
        tmp_path_factory.mktemp("supply"),
        PROGRAM.with_name("sweep_device"),
        pty=getattr(request, "param", None) == "pty",
    )
    instance.range_v = MIN_SUPPLY_V, MAX_SUPPLY_V
    yield instance
    instance.close()
    assert not instance.unknown_lines
    min_v, max_v = instance.range_v
    assert [v for v in instance.get_commanded_voltages() if not min_v <= v <= max_v] == []
