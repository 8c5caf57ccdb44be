"""The library's messages name option fields, and the command maps those to its flags."""

import re

from conftest import ROOT

# The command sets these itself.
FIELDS_WITHOUT_FLAG = {
    "session_options",
    "engine",
    "hot_c",
    "hysteresis_c",
    "hysteresis_percent",
    "performance_percent",
    "records_history",
    "saver_percent",
}


def read_sources(directory, pattern="*.[ch]"):
    """Return the C files under `directory` by relative path, without their comments."""
    return {
        str(path.relative_to(ROOT)): re.sub(
            r"""('(?:\\.|[^'\\])'|"(?:\\.|[^"\\\n])*")|/\*.*?\*/""",
            lambda match: match[1] or "",
            path.read_text(),
            flags=re.DOTALL,
        )
        for path in (ROOT / directory).rglob(pattern)
    }


def find_matches(directory, regex, pattern="*.[ch]"):
    return set(re.findall(regex, "".join(read_sources(directory, pattern).values())))


def find_library_fields():
    return find_matches("src", r"\bDC_OPTION\(([\w.]+)\)") - {"field"}  # the macro's parameter


def find_mapped_fields():
    return find_matches("cli", r'\.field = "([\w.]+)"')


def test_named_fields_exist_in_public_headers():
    declared_names = find_matches("include", r"(\w+)(?=[,;])")
    fields = find_library_fields() | find_mapped_fields()
    assert "rate_hz" in fields
    assert {name for field in fields for name in field.split(".")} - declared_names == set()


def test_fields_in_messages_map_to_flags():
    assert find_library_fields() - find_mapped_fields() == FIELDS_WITHOUT_FLAG


def test_library_strings_contain_no_flags():
    flags = find_matches("cli", r'\.flag = "(--[\w-]+)"')
    assert "--rate" in flags
    matches = [
        (path, flag)
        for path, source in read_sources("src").items()
        for flag in re.findall(r"(?<![\w-])--[a-z][\w-]*", source)
        if flag in flags
    ]
    assert matches == []
