"""Runs installed programs without the environment variables that point into the checkout."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ISOLATED_VARIABLE_PREFIXES = ("DECREST_", "LD_LIBRARY_PATH", "PYTHONPATH", "VIRTUAL_ENV")


def run_program(*arguments, cwd=None, **variables):
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(ISOLATED_VARIABLE_PREFIXES)
    }
    env |= {name: str(value) for name, value in variables.items()}
    process = subprocess.run(
        list(map(str, arguments)), cwd=cwd, env=env, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def assert_no_external_libraries(directory):
    """Assert that the binaries in `directory` load only libraries from it or from the system."""
    for path in directory / "decrest", directory / "decrest-htp", *directory.glob("lib*.so*"):
        dependencies = run_program("ldd", path)
        assert "not found" not in dependencies
        for line in dependencies.splitlines():
            if "=>" in line:
                library = line.split("=> ")[1].rsplit(" (", 1)[0]
                assert library.startswith((str(directory), "/lib", "/usr/lib")), line
