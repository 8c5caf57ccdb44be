"""The source tree's structure: one-way dependencies, and unique names in headers."""

import re
import subprocess
from collections import defaultdict

from conftest import PROGRAM, ROOT


def find_c_files():
    directories = ("bench", "cli", "include", "src", "tests")
    return [path for name in directories for path in (ROOT / name).rglob("*.[ch]")]


def find_included_directories(directory):
    texts = (path.read_text() for path in directory.rglob("*.[ch]"))
    return set(re.findall(r'#include "(\w+)/', "".join(texts)))


def test_includes_follow_documented_layer_order():
    page = (ROOT / "docs/architecture.md").read_text()
    order = re.findall(r"^\|[^|]*\| `(\w+)` \|", page, re.MULTILINE)
    assert sorted(order) == sorted(directory.name for directory in (ROOT / "src").iterdir())
    for index, name in enumerate(order):
        assert find_included_directories(ROOT / "src" / name) <= set(order[: index + 1]), name
    assert not find_included_directories(ROOT / "cli")


def test_all_internal_headers_compile_in_one_translation_unit():
    """Fails on a duplicate type, enumerator or macro. Windows headers need their own target."""
    headers = sorted(
        path for path in ROOT.glob("src/**/*.h") if "windows" not in path.relative_to(ROOT).parts
    )
    cache = PROGRAM.with_name("CMakeCache.txt").read_text()
    dependency_includes = re.findall(r"^\w+_INCLUDE:PATH=(.+)", cache, re.MULTILINE)
    command = ["cc", "-xc", "-std=c11", "-D_GNU_SOURCE", "-fsyntax-only", "-Wpedantic", "-Werror"]
    command += [f"-I{ROOT / 'include'}", f"-I{ROOT / 'src'}"]
    command += [f"-isystem{directory}" for directory in dependency_includes]
    source = "".join(f'#include "{path}"\n' for path in headers)
    compiler = subprocess.run([*command, "-"], input=source, text=True, capture_output=True)
    assert len(headers) > 100
    assert (compiler.returncode, compiler.stderr) == (0, "")


def find_duplicate_definitions(pattern, paths):
    """Return the names that `pattern` captures in more than one file, with those files."""
    files_by_name = defaultdict(list)
    for path in paths:
        for name in re.findall(pattern, path.read_text(), re.MULTILINE):
            files_by_name[name].append(str(path.relative_to(ROOT)))
    assert files_by_name
    return {name: files for name, files in files_by_name.items() if len(files) > 1}


def test_include_guards_are_unique():
    """A duplicate guard would silently skip a header in the test above."""
    assert find_duplicate_definitions(r"^#ifndef (\w+_H)$", find_c_files()) == {}


def test_type_names_are_unique():
    assert find_duplicate_definitions(r"^\} (\w+);$", find_c_files()) == {}
