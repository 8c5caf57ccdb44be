"""The engine: the governor, limits and worker threads that several runtimes share."""

import ctypes
import weakref
from typing import NoReturn, Self, Unpack

from . import _c
from ._convert import fill_struct
from ._library import c, call_function


class EngineHandle:
    """Owns a C engine handle, which is closed when the last reference to this object is dropped."""

    def __init__(self, options: _c.decrest_engine_options) -> None:
        pointer = ctypes.c_void_p()
        call_function(c.decrest_engine_open, options, pointer)
        self.address = pointer.value
        weakref.finalize(self, c.decrest_engine_close, pointer).atexit = False

    def __reduce__(self) -> NoReturn:
        raise TypeError("an Engine cannot be deep-copied or pickled; create another one")


class Engine:
    """An engine that is independent of the process's default one. Pass it as `engine=`."""

    def __init__(self, **options: Unpack[_c.EngineOptions]) -> None:
        struct = fill_struct(_c.decrest_engine_options(), options)
        self._handle: EngineHandle | None = EngineHandle(struct)

    def close(self) -> None:
        """Release the engine. Its runtimes keep working, and it stops when the last is closed."""
        self._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def set_engine(options: _c.decrest_runtime_options, engine: object) -> EngineHandle | None:
    """Set options.engine. It stays valid while the caller holds the result, even after `close`."""
    if engine is None:
        return None
    if not isinstance(engine, Engine):
        raise TypeError(f"engine is {engine!r}; expected a decrest.Engine or None")
    handle = engine._handle
    if handle is None:
        raise ValueError("the engine is closed")
    options.engine = handle.address
    return handle
