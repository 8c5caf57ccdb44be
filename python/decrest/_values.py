"""Converts between Python values and a decrest_tensor that holds strings, a sequence or a map.

The Python types are those of the onnxruntime package: an object array, a list and a dict.
"""

import ctypes
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _c

NUMERIC_TYPES = frozenset(
    ["bool", "float16", "float32", "float64", "complex64", "complex128"]
    + [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
)

# The values without a dtype of their own, which are converted to the model's element type.
UNTYPED_CLASSES = (list, tuple, range, int, float, complex, str, bytes)


def read_value(tensor: _c.decrest_tensor) -> Any:
    """Return a deep copy of `tensor`. It is None if the tensor has no data."""
    type_name, shape = tensor.type.decode(), tensor.dims[: tensor.rank]
    if type_name in ("none", "unknown"):
        return None
    if type_name in ("sequence", "map"):
        items = ctypes.cast(tensor.data, ctypes.POINTER(_c.decrest_tensor))
        values = [read_value(items[index]) for index in range(shape[0])]
        if type_name == "sequence":
            return values
        return dict(zip(values[0].tolist(), values[1].tolist(), strict=True))
    if type_name == "string":
        array = np.empty(shape, object)
        strings = ctypes.cast(tensor.data, ctypes.POINTER(ctypes.c_char_p))[: array.size]
        array.reshape(-1)[:] = [text.decode(errors="surrogateescape") for text in strings]
        return array
    array = np.empty(shape, get_dtype(type_name, tensor.element_size))
    ctypes.memmove(array.ctypes.data, tensor.data, array.nbytes)
    return array


def get_dtype(type_name: str, element_size: int) -> np.dtype[Any]:
    """A type that NumPy lacks, such as bfloat16, becomes unsigned integers with the same bits."""
    return np.dtype(type_name if type_name in NUMERIC_TYPES else f"u{element_size}")


def parse_element_type(onnx_type: str) -> str:
    """Return the type of the innermost tensor, such as "float32" for "seq(tensor(float))"."""
    name = match[1] if (match := re.search(r"tensor\((\w+)\)", onnx_type)) else ""
    return {"float": "float32", "double": "float64"}.get(name, name)


def convert_to_array(name: str, value: Any, element_type: str) -> NDArray[Any]:
    """Return an aligned, C-contiguous array. Anything that has a dtype keeps it."""
    dtype = None
    if isinstance(value, UNTYPED_CLASSES) and element_type in NUMERIC_TYPES:
        dtype = element_type
    elif isinstance(value, UNTYPED_CLASSES) and element_type == "string":
        dtype = "object"
    try:
        return np.require(np.asarray(value, dtype), requirements=["C", "A"])
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f'"{name}" cannot be converted to an array of {element_type}: {error}'
        ) from error


def encode_string(name: str, value: Any) -> bytes:
    """As in onnxruntime, any other object, such as pandas' NaN, is converted with `str`."""
    text = value if isinstance(value, str | bytes) else str(value)
    encoded = text.encode(errors="surrogateescape") if isinstance(text, str) else text
    if b"\0" in encoded:
        raise ValueError(f'"{name}" contains {text!r}, which has a null character')
    return encoded


def write_value(
    tensor: _c.decrest_tensor, name: str, value: Any, element_type: str, type_name: str = ""
) -> Any:
    """Point `tensor` at `value`. Returns an object that keeps the memory alive.

    `element_type` is that of the innermost tensors. An empty `type_name` selects the type of
    `value`.
    """
    buffer: Any
    is_map = isinstance(value, Mapping)
    is_container = type_name in ("sequence", "map")
    if is_container and (is_map != (type_name == "map") or not isinstance(value, Collection)):
        raise TypeError(f'"{name}" has the type {type(value).__name__}; expected a {type_name}')
    if is_map and not value:
        raise ValueError(f'"{name}" has an empty dict; ONNX Runtime requires at least one entry')
    if is_map:
        type_name, value = "map", [np.array(list(value)), list(value.values())]
    if type_name in ("sequence", "map"):
        buffer = (_c.decrest_tensor * len(value))()
        retained = [
            write_value(buffer[index], name, item, element_type) for index, item in enumerate(value)
        ]
        shape = (len(value),)
    else:
        array = convert_to_array(name, value, element_type)
        shape, retained = array.shape, [array]
        has_strings = array.dtype.kind in "OSTU"
        if not array.dtype.isnative or (type_name == "string" and array.size and not has_strings):
            raise TypeError(f'"{name}" has dtype {array.dtype}; expected {element_type}')
        if type_name == "string" or has_strings:
            type_name = "string"
            strings = [encode_string(name, text) for text in array.reshape(-1).tolist()]
            buffer = (ctypes.c_char_p * array.size)(*strings)
        else:
            type_name = array.dtype.name
            buffer = (ctypes.c_char * array.nbytes).from_address(array.ctypes.data)
    dims = shape[: len(tensor.dims)]
    tensor.type, tensor.rank, tensor.dims[: len(dims)] = type_name.encode(), len(shape), dims
    tensor.data, tensor.size = ctypes.addressof(buffer), ctypes.sizeof(buffer)
    return buffer, retained
