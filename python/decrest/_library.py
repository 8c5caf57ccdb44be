"""Loads the C library, and turns its statuses into exceptions."""

import ctypes
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from . import _c
from ._convert import Text, convert_to_python, fill_strings

# ONNX Runtime reads these settings only from the environment, which the C library never modifies.
if os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")

_library_path = str(Path(__file__).with_name("libdecrest-tools.so").resolve())
_shared_library = ctypes.CDLL(_library_path)
_shared_library_with_gil = ctypes.PyDLL(_library_path)


class Functions:
    """The C functions as attributes. Each is bound on first use."""

    def __getattr__(self, name: str) -> Any:
        if name not in _c.PROTOTYPES:
            raise AttributeError(name)
        setattr(self, name, function := _c.PROTOTYPES[name]((name, _shared_library)))
        return function


c = Functions()


class Error(Exception):
    """A call failed. `result` is the partial result of `split`, or of `run` with several models."""

    def __init__(self, message: str, status: _c.Status, result: Any = None) -> None:
        super().__init__(message, status)
        self.message, self.status, self.result = message, status, result

    def __str__(self) -> str:
        return self.message


def get_include_directory() -> str:
    """Return the directory to pass to a C compiler with -I, for `#include <decrest/runtime.h>`."""
    return str(Path(__file__).with_name("include"))


def get_unchecked_function(name: str, *, holds_gil: bool = False) -> Any:
    """Return a function that skips argument conversion: faster, but for ctypes objects only.

    With `holds_gil` it is faster still, but must not block.
    """
    return (_shared_library_with_gil if holds_gil else _shared_library)[name]


def encode_strings(name: str, values: Iterable[Text]) -> _c.decrest_strings:
    fill_strings(strings := _c.decrest_strings(), name, values)
    return strings


def create_error(err: _c.decrest_error) -> Error:
    return Error(convert_to_python(err.message), convert_to_python(err.status))


def call_function(function: Any, *arguments: Any) -> None:
    err = _c.decrest_error()
    if function(*arguments, err):
        raise create_error(err)
