"""Write the module decrest._c from the C headers, so that the two cannot differ.

Usage: bind.py COMPILER INCLUDE_DIRECTORY OUTPUT

Each struct becomes a ctypes.Structure. An options struct also becomes a TypedDict, and a result
struct a dataclass. A declaration that cannot be parsed fails the build.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

HEADERS = ["report.h", "results.h"]  # These include all the others.
OPTIONS = [
    "decrest_ab_test_options",
    "decrest_calibrate_options",
    "decrest_engine_options",
    "decrest_fit_options",
    "decrest_loadgen_options",
    "decrest_split_options",
    "decrest_sweep_options",
    "decrest_workload_options",
]
RESULTS = [
    "decrest_ab_test_result",
    "decrest_calibration",
    "decrest_compare_result",
    "decrest_description",
    "decrest_doctor_result",
    "decrest_fit_result",
    "decrest_loadgen_result",
    "decrest_scan_result",
    "decrest_simulation",
    "decrest_span",
    "decrest_split_result",
    "decrest_sweep_result",
    "decrest_system_status",
    "decrest_tensor",
    "decrest_workload_result",
]
# Types of fields that Python does not see: callbacks, untyped pointers and opaque handles.
HIDDEN_TYPES = {"void", "decrest_observer", "decrest_readings"}

# Each C type's ctypes name and Python annotation.
SCALARS = {
    "_Bool": ("c_bool", "bool"),
    "bool": ("c_bool", "bool"),
    "char": ("c_char", "str"),
    "double": ("c_double", "float"),
    "float": ("c_float", "float"),
    "int": ("c_int", "int"),
    "size_t": ("c_size_t", "int"),
} | {
    f"{sign}int{bits}_t": (f"c_{sign}int{bits}", "int")
    for sign in ("", "u")
    for bits in (8, 16, 32, 64)
}

# By default the length of the array `layers` is the field `layer_count`. These are the exceptions.
COUNT_FIELDS = {
    "decrest_compare_result.ratios": "count",
    "decrest_compare_result.traces": "count",
    "decrest_inference.high": "profile.count",
    "decrest_inference.low": "profile.count",
    "decrest_outline.high": "count",
    "decrest_outline.low": "count",
    "decrest_population.spans": "count",
    "decrest_profile.values": "count",
    "decrest_split_result.after": "schedule_count",
    "decrest_split_result.before": "schedule_count",
    "decrest_system_status.conditions": None,  # one struct, despite the plural
    "decrest_tensor.dims": "rank",
}

PREAMBLE = '''"""Generated from the headers of decrest by python/bind.py."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, TypedDict

import numpy as np
from numpy.typing import NDArray

from ._convert import CEnum, CStruct, Text

if TYPE_CHECKING:
    from ._engine import Engine
'''


@dataclass
class Field:
    name: str
    base_type: str
    pointer_depth: int = 0
    length: int = 0
    parameters: "list[Field] | None" = None  # of a function


def get_python_name(c_name: str) -> str:
    return c_name.removeprefix("decrest_").title().replace("_", "")


def parse_enumerators(body: str) -> dict[str, int]:
    enumerators, value = {}, -1
    for name, explicit_value in re.findall(r"(DECREST_\w+)(?: = ([^,]+))?", body):
        value = int(explicit_value, 0) if explicit_value else value + 1
        enumerators[name] = value
    return enumerators


class Binder:
    def __init__(self, source: str) -> None:
        self.constants = dict(re.findall(r"enum \{ (DECREST_\w+) = ([^,}]+) \}", source))
        self.enums = {
            name: parse_enumerators(body) for body, name in self.find_typedefs("enum", source)
        }
        for enumerators in self.enums.values():
            self.constants |= {name: str(value) for name, value in enumerators.items()}
        self.structs = {
            name: [field for line in body.split(";")[:-1] for field in self.parse_declaration(line)]
            for body, name in self.find_typedefs("struct", source)
        }
        declarations = re.findall(r'visibility ?\("default"\)\)\) ([^;]*decrest_[^;]*);', source)
        self.functions = [self.parse_declaration(line)[0] for line in declarations]

    @staticmethod
    def find_typedefs(kind: str, source: str) -> list[tuple[str, str]]:
        return re.findall(rf"typedef {kind} \w* ?\{{([^{{}}]*)\}} (decrest_\w+);", source)

    def parse_declaration(self, line: str) -> list[Field]:
        line = re.sub(r"\bconst\b", "", line).strip()
        if function := re.fullmatch(r"(\w+)([ *]+)\(?\*?(\w+)\)? ?\((.*)\)", line):
            base_type, stars, name, parameter_list = function.groups()
            parameters = [
                self.parse_declaration(part)[0]
                for part in parameter_list.split(",")
                if part != "void"
            ]
            return [Field(name, base_type, stars.count("*"), parameters=parameters)]
        base_type, declarators = line.split(" ", 1)
        fields = []
        for declarator in declarators.split(","):
            match = re.fullmatch(r"([ *]*)(\w+)(?:\[(\w+)\])?", declarator)
            if not match:
                sys.exit(f"bind.py cannot parse the declaration `{line}`")
            stars, name, size = match.groups("0")
            value, _, shift = self.constants.get(size, size).partition("<<")
            fields.append(Field(name, base_type, stars.count("*"), int(value) << int(shift or 0)))
        return fields

    def format_ctype(self, field: Field) -> str:
        pointer_depth = field.pointer_depth
        if field.base_type == "char" and pointer_depth:
            text, pointer_depth = "ctypes.c_char_p", pointer_depth - 1
        elif field.base_type in SCALARS:
            text = f"ctypes.{SCALARS[field.base_type][0]}"
        elif field.base_type in self.structs or field.base_type in self.enums:
            text = field.base_type
        elif pointer_depth:
            text, pointer_depth = "ctypes.c_void_p", pointer_depth - 1
        else:
            text = {"void": "None"}[field.base_type]
        text = "ctypes.POINTER(" * pointer_depth + text + ")" * pointer_depth
        if field.parameters is not None:
            return (
                f"ctypes.CFUNCTYPE({', '.join([text, *map(self.format_ctype, field.parameters)])})"
            )
        return f"{text} * {field.length}" if field.length else text

    def find_count_fields(self, struct: str) -> dict[str, str]:
        names = {field.name for field in self.structs[struct]}
        count_fields = {}
        for field in self.structs[struct]:
            default_count = field.name.removesuffix("s") + "_count"
            if count := COUNT_FIELDS.get(
                f"{struct}.{field.name}", default_count if default_count in names else None
            ):
                count_fields[field.name] = count
        return count_fields

    def get_data_fields(self, struct: str) -> list[Field]:
        return [field for field in self.structs[struct] if field.base_type not in HIDDEN_TYPES]

    def find_reachable_structs(self, roots: list[str]) -> list[str]:
        reachable_structs = list(roots)
        for struct in reachable_structs:
            reachable_structs += [
                f.base_type for f in self.get_data_fields(struct) if f.base_type in self.structs
            ]
        return [
            name for name in self.structs if name in reachable_structs and name != "decrest_strings"
        ]

    def format_annotation(self, field: Field) -> str:
        return (
            SCALARS[field.base_type][1]
            if field.base_type in SCALARS
            else get_python_name(field.base_type)
        )

    def generate_options_class(self, struct: str) -> Iterator[str]:
        """Yield a TypedDict. If the first field is a struct, it becomes the base class."""
        fields = self.get_data_fields(struct)
        is_struct = fields[0].base_type in self.structs and not fields[0].pointer_depth
        has_base = is_struct and fields[0].base_type != "decrest_strings"
        base_class = get_python_name(fields.pop(0).base_type) if has_base else "TypedDict"
        yield f"\n\nclass {get_python_name(struct)}({base_class}, total=False):"
        counts = self.find_count_fields(struct)
        special_annotations = {
            "char": "Text",
            "decrest_engine": '"Engine | None"',
            "decrest_strings": "Sequence[Text]",
        }
        for field in fields:
            text = special_annotations.get(field.base_type, self.format_annotation(field))
            if field.name not in counts.values():
                yield f"    {field.name}: {f'Sequence[{text}]' if field.name in counts else text}"

    def generate_result_class(self, struct: str) -> Iterator[str]:
        yield f"\n\n@dataclass(frozen=True)\nclass {get_python_name(struct)}:"
        counts = self.find_count_fields(struct)
        for field in self.get_data_fields(struct):
            text = self.format_annotation(field)
            if field.name in counts.values() and field.name.endswith("count"):
                continue
            is_pointer = field.pointer_depth and field.base_type != "char"
            if field.name in counts and field.base_type == "float":
                text = "NDArray[np.float32]"
            elif field.name in counts or (field.length and field.base_type != "char"):
                text = f"tuple[{text}, ...]"
            elif field.base_type == "decrest_strings":
                text = "tuple[str, ...]"
            elif (
                is_pointer
                and field.name[-1] == "s"
                and f"{struct}.{field.name}" not in COUNT_FIELDS
            ):
                sys.exit(
                    f"bind.py needs the length of {struct}.{field.name}: add it to COUNT_FIELDS"
                )
            elif is_pointer:
                text += " | None"
            yield f"    {field.name}: {text}"

    def generate_module(self) -> Iterator[str]:
        options = self.find_reachable_structs(OPTIONS)
        results = self.find_reachable_structs(RESULTS)
        yield PREAMBLE
        yield f"__all__ = {sorted(map(get_python_name, [*self.enums, *options, *results]))}"
        for name, enumerators in self.enums.items():
            yield f"\n\nclass {get_python_name(name)}(IntEnum):"
            for constant, value in enumerators.items():
                yield f"    {constant.removeprefix('DECREST_')} = {value}"
            yield f"\n\nclass {name}(CEnum):\n    _python_ = {get_python_name(name)}"
        for name, fields in self.structs.items():
            if name in options:
                yield from self.generate_options_class(name)
            if name in results:
                yield from self.generate_result_class(name)
            yield f"\n\nclass {name}(CStruct):"
            if name in results:
                yield f"    _python_ = {get_python_name(name)}"
            yield f"    _counts_ = {self.find_count_fields(name)}"
            yield "    _fields_ = ["
            yield from (
                f"        ({field.name!r}, {self.format_ctype(field)})," for field in fields
            )
            yield "    ]"
        yield "\n\nPROTOTYPES = {"
        yield from (f"    {field.name!r}: {self.format_ctype(field)}," for field in self.functions)
        yield "}\n"


def main(compiler: str, include_directory: str, output_path: str) -> None:
    source = subprocess.check_output(
        [compiler, "-E", "-P", "-I", include_directory, "-x", "c", "-"],
        input="".join(f"#include <decrest/{name}>\n" for name in HEADERS),
        text=True,
    )
    Path(output_path).write_text("\n".join(Binder(" ".join(source.split())).generate_module()))


if __name__ == "__main__":
    main(*sys.argv[1:])
