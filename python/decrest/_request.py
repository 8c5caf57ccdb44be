"""Binds NumPy arrays to the tensors of a request.

The ctypes objects are created once and reused: creating one costs as much as running a tiny model.
"""

import ctypes
import importlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _c
from ._convert import convert_to_python
from ._values import convert_to_array, get_dtype, parse_element_type, read_value, write_value

Arrays = Mapping[str, Any]  # A value is an array or, as in _values.py, a list or a dict.

_view_buffer: Callable[[Any], ctypes.Array[ctypes.c_char]] = (ctypes.c_char * 0).from_buffer


class TensorBinding:
    """An input or output tensor of a request, with its declared type and shape."""

    def __init__(self, tensor: _c.decrest_tensor, onnx_type: str, is_optional: bool) -> None:
        self.tensor, self.is_optional = tensor, is_optional
        self.element_type = parse_element_type(onnx_type)
        self.declaration: _c.Tensor = convert_to_python(tensor)
        self.name, self.shape = self.declaration.name, self.declaration.dims
        is_numeric = self.declaration.type not in ("string", "sequence", "map", "unknown")
        self.dtype = get_dtype(self.declaration.type, tensor.element_size) if is_numeric else None
        # The library preallocates exactly the numeric tensors of static shape.
        self.is_static = is_numeric and bool(tensor.data)
        self.retained_value: Any = None  # Keeps a converted input alive until the next one.
        self.address: int | None = None  # of the array that is bound as an output

    def bind_input(self, value: Any) -> None:
        """Point the tensor at `value`, which is copied only if it is not a contiguous array."""
        if value is None and not self.is_optional:
            raise TypeError(f'"{self.name}" is None, but it is not optional; pass a value')
        if value is None:
            self.tensor.data = None
        elif self.dtype is None:
            self.retained_value = write_value(
                self.tensor, self.name, value, self.element_type, self.declaration.type
            )
        elif isinstance(value, np.ndarray) and value.flags.c_contiguous and value.flags.aligned:
            self.bind_array(value)
        else:
            self.retained_value = convert_to_array(self.name, value, self.element_type)
            self.bind_array(self.retained_value)

    def bind_array(self, array: NDArray[Any]) -> None:
        """Point the tensor at `array`. The library checks the shape, but not dtype or strides."""
        tensor = self.tensor
        if array.dtype != self.dtype:
            expected = self.declaration.type
            if expected != str(self.dtype):
                expected = f"{self.dtype}, with the bits of {expected} values"
            raise TypeError(f'"{self.name}" has dtype {array.dtype}; expected {expected}')
        try:
            tensor.data = self.address = ctypes.addressof(_view_buffer(array))
        except (TypeError, ValueError):  # from_buffer needs a writable, contiguous array.
            if not array.flags.c_contiguous:
                message = f'"{self.name}" is not contiguous; use numpy.ascontiguousarray'
                raise ValueError(message) from None
            tensor.data = self.address = array.ctypes.data
        tensor.size = array.nbytes
        if array.shape != self.shape:
            dims = array.shape[: len(tensor.dims)]
            tensor.rank, tensor.dims[: len(dims)] = array.ndim, dims

    def allocate_array(self) -> NDArray[Any]:
        array = np.empty(self.shape, self.dtype)
        self.tensor.data = self.address = ctypes.addressof(_view_buffer(array))
        return array

    def read_output(self, arrays: dict[str, NDArray[Any]]) -> Any:
        """The library replaces the buffer of a static output whose declared shape is stale."""
        is_in_place = self.is_static and self.tensor.data == self.address
        return arrays[self.name] if is_in_place else read_value(self.tensor)


def create_bindings(
    tensors: Any, values: Sequence[_c.ValueInfo], *, are_optional: bool = False
) -> list[TensorBinding]:
    """`tensors` points at one decrest_tensor for each of `values`."""
    return [
        TensorBinding(tensors[index], value.type, are_optional or value.type.startswith("optional"))
        for index, value in enumerate(values)
    ]


class Slot(NamedTuple):
    """A tensor, as accelerator.c reads it."""

    name: str
    tensor_index: int  # among the outputs, or among the inputs followed by the initializers
    dtype: np.dtype[Any] | None  # None selects `fallback` for every value
    fallback: Callable[[Any], Any]


def bind_inputs_in_python(_address: int, slots: dict[str, Slot], inputs: dict[str, Any]) -> None:
    for name, value in inputs.items():
        slots[name].fallback(value)


def read_outputs_in_python(_address: int, slots: list[Slot], arrays: Arrays) -> dict[str, Any]:
    return {slot.name: slot.fallback(arrays) for slot in slots}


bind_inputs, read_outputs = bind_inputs_in_python, read_outputs_in_python
with suppress(ModuleNotFoundError):  # The build omits it if Python's headers are not installed.
    _accelerator = importlib.import_module("._accelerator", __package__)
    bind_inputs, read_outputs = _accelerator.bind_inputs, _accelerator.read_outputs


class Request:
    def __init__(self, struct: _c.decrest_request, description: _c.Description) -> None:
        self.struct, self.pointer = struct, ctypes.byref(struct)
        self.address = ctypes.addressof(struct)
        self.inputs = create_bindings(struct.inputs, description.inputs)
        self.outputs = create_bindings(struct.outputs, description.outputs)
        self.required_names = {binding.name for binding in self.inputs if not binding.is_optional}
        initializers = create_bindings(
            struct.initializers, description.initializers, are_optional=True
        )
        self.input_slots = {
            binding.name: Slot(binding.name, index, binding.dtype, binding.bind_input)
            for index, binding in enumerate(self.inputs + initializers)
        }
        self.output_slots: list[Slot] = []
        self.static_outputs: dict[str, TensorBinding] = {}
        names = [binding.name for binding in self.outputs]
        for index, binding in enumerate(self.outputs):
            if names.index(binding.name) == index:  # A model may list an output twice.
                dtype = None if binding.is_static else binding.dtype
                self.output_slots.append(Slot(binding.name, index, dtype, binding.read_output))
                if binding.is_static:
                    self.static_outputs[binding.name] = binding
        self.retained_objects: Any = None  # Keeps the arrays and context alive while in flight.

    def bind(self, inputs: dict[str, Any], out: Arrays | None) -> dict[str, NDArray[Any]]:
        """Bind the inputs and the statically shaped outputs. Returns those outputs' arrays."""
        keys, required_names = inputs.keys(), self.required_names
        if keys != required_names and not required_names <= keys <= self.input_slots.keys():
            names = [binding.name for binding in self.inputs]
            raise ValueError(f"inputs has the keys {list(inputs)}; expected {names}")
        bind_inputs(self.address, self.input_slots, inputs)
        for name, array in out.items() if out else ():
            if name not in self.static_outputs or not array.flags.writeable:
                raise ValueError(
                    f"out[{name!r}] is invalid; expected a writable array for one of the "
                    f"statically shaped outputs {list(self.static_outputs)}"
                )
            self.static_outputs[name].bind_array(array)
        arrays = {}
        for name, binding in self.static_outputs.items():
            arrays[name] = out[name] if out and name in out else binding.allocate_array()
        return arrays

    def get_outputs(self, arrays: dict[str, NDArray[Any]]) -> dict[str, Any]:
        """Return every output. `arrays` is the result of `bind`."""
        return read_outputs(self.address, self.output_slots, arrays)
