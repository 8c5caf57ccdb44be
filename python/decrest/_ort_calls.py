"""Records the method calls on onnxruntime's SessionOptions and RunOptions.

Those objects have no getter for a custom operator library, a dimension override or the list of
their configuration entries. Importing this module wraps their setters, whose effect is unchanged.
"""

import functools
import inspect
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import onnxruntime


class MethodCall(NamedTuple):
    name: str
    arguments: tuple[Any, ...]  # positional, followed by the values of the keywords


_calls: weakref.WeakKeyDictionary[Any, list[MethodCall]] = weakref.WeakKeyDictionary()


def wrap_method(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call_and_record(self: Any, *arguments: Any, **keywords: Any) -> Any:
        result = method(self, *arguments, **keywords)
        if name == "__init__":
            _calls[self] = []
        elif self in _calls:
            _calls[self].append(MethodCall(name, (*arguments, *keywords.values())))
        return result

    return call_and_record


def wrap_setters(options_class: type) -> None:
    for name, method in list(vars(options_class).items()):
        is_setter = name == "__init__" or name.startswith(("add_", "register_", "set_"))
        if is_setter and inspect.isroutine(method):
            setattr(options_class, name, wrap_method(name, getattr(options_class, name)))


def get_method_calls(options: Any) -> list[MethodCall]:
    if options not in _calls:
        raise ValueError(
            f"the settings of this {type(options).__name__} cannot be read; construct it after "
            "`import decrest`"
        )
    return _calls[options]


wrap_setters(onnxruntime.SessionOptions)
wrap_setters(onnxruntime.RunOptions)
