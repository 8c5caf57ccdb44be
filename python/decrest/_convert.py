"""Conversion between Python values and the C API's structs."""

import ctypes
import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from operator import attrgetter
from typing import Any, ClassVar, TypeVar

import numpy as np

Text = str | os.PathLike[str]


class CEnum(ctypes.c_int):
    _python_: ClassVar[type[IntEnum]]


class CStruct(ctypes.Structure):
    _python_: ClassVar[Any]
    _counts_: ClassVar[dict[str, str]]  # the length field of each array field


AnyStruct = TypeVar("AnyStruct", bound=CStruct)


def encode_text(text: Text) -> bytes:
    text_bytes = os.fsencode(text)
    if b"\0" in text_bytes:
        raise ValueError(f"{text!r} contains a null character")
    return text_bytes


def is_string_list(value: object) -> bool:
    return type(value).__name__ == "decrest_strings"


def find_field_owner(struct: CStruct, name: str) -> CStruct:
    """Return the struct with the field `name`: `struct`, or a struct nested at its start."""
    names = [field[0] for field in struct._fields_]
    if name in names:
        return struct
    first_field = getattr(struct, names[0])
    if not isinstance(first_field, CStruct) or is_string_list(first_field):
        raise TypeError(f"unknown option {name!r}")
    return find_field_owner(first_field, name)


def fill_strings(strings: CStruct, name: str, values: Iterable[Text]) -> None:
    if isinstance(values, str | bytes | os.PathLike):
        raise TypeError(f"{name} is {values!r}; expected a list, such as [{values!r}]")
    items = [encode_text(value) for value in values]
    strings.items, strings.count = (ctypes.c_char_p * len(items))(*items), len(items)


def fill_array(array: ctypes.Array[Any], name: str, items: Sequence[Mapping[str, Any]]) -> None:
    """Fill the first structs of a fixed-size array."""
    if len(items) > len(array):
        raise ValueError(f"{name} has {len(items)} items; expected at most {len(array)}")
    for index, item in enumerate(items):
        fill_struct(array[index], item)


def fill_struct(struct: AnyStruct, options: Mapping[str, Any]) -> AnyStruct:
    """Set fields from `options`. ctypes keeps their buffers alive with the outermost struct."""
    for name, value in options.items():
        owner = find_field_owner(struct, name)
        old_value, ctype = getattr(owner, name), {f[0]: f[1] for f in owner._fields_}[name]
        if is_string_list(old_value):
            fill_strings(old_value, name, value)
        elif name in owner._counts_:
            items = [fill_struct(old_value._type_(), item) for item in value]
            setattr(owner, name, (old_value._type_ * len(items))(*items))
            setattr(owner, owner._counts_[name], len(items))
        elif isinstance(old_value, CStruct):
            fill_struct(old_value, value)
        elif isinstance(old_value, ctypes.Array):
            fill_array(old_value, name, value)
        elif isinstance(old_value, CEnum):
            if isinstance(value, bool | np.bool_) and "YES" in old_value._python_.__members__:
                value = old_value._python_["YES" if value else "NO"]
            setattr(owner, name, old_value._python_(value))
        elif ctype is ctypes.c_char_p:
            setattr(owner, name, None if value is None else encode_text(value))
        else:
            setattr(owner, name, value)
            if isinstance(old_value, int) and getattr(owner, name) != value:
                raise ValueError(
                    f"{name} is {value!r}; expected a value that fits {ctype.__name__}"
                )
    return struct


def convert_to_python(value: Any) -> Any:
    """Return a deep copy of `value` that refers to no C memory."""
    if is_string_list(value):
        return tuple(map(convert_to_python, value.items[: value.count]))
    if isinstance(value, CStruct):
        fields = dataclasses.fields(value._python_)
        return value._python_(*(convert_field(value, field.name) for field in fields))
    if isinstance(value, CEnum):
        return value._python_(value.value)
    if isinstance(value, ctypes._Pointer):
        return convert_to_python(value.contents) if value else None
    if isinstance(value, ctypes.Array):
        return tuple(map(convert_to_python, value))
    if isinstance(value, bytes):
        return os.fsdecode(value)
    return "" if value is None else value


def convert_field(struct: CStruct, name: str) -> Any:
    value = getattr(struct, name)
    if name not in struct._counts_:
        return convert_to_python(value)
    count = attrgetter(struct._counts_[name])(struct) if value else 0
    if value._type_ is ctypes.c_float:
        return np.frombuffer(ctypes.string_at(value, 4 * count), np.float32)
    return tuple(map(convert_to_python, value[:count]))
