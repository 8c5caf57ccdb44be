"""Running a model on NumPy arrays."""

import atexit
import ctypes
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, Self, TypeVar, Unpack, cast

from numpy.typing import NDArray

from . import _c
from ._convert import Text, convert_field, convert_to_python, encode_text, fill_struct
from ._engine import set_engine
from ._library import c, call_function, create_error, encode_strings, get_unchecked_function
from ._request import Arrays, Request
from ._results import call_for_result

# Blocking calls return to Python at this interval, to check for Ctrl-C and `close`.
POLL_INTERVAL_S = 0.05
_poll_interval = ctypes.c_double(POLL_INTERVAL_S)
_zero_timeout = ctypes.c_double(0)
_try_acquire = get_unchecked_function("decrest_acquire", holds_gil=True)
_release = get_unchecked_function("decrest_release", holds_gil=True)
_acquire, _run, _submit, _collect, _collect_any, _settle = (
    get_unchecked_function(f"decrest_{name}")
    for name in ("acquire", "run", "submit", "collect", "collect_any", "settle")
)

Result = TypeVar("Result")


class Served(NamedTuple):
    """The result of a completed request."""

    outputs: dict[str, NDArray[Any]]
    context: Any  # The `context` argument of `submit`.
    latency_s: float


class CallState:
    """One thread's reusable output parameters, and whether it is inside a call."""

    def __init__(self, is_nested: bool = False) -> None:
        self.is_active = False
        self.is_nested = is_nested  # It has interrupted another call, as a signal handler does.
        self.address, self.error = ctypes.c_void_p(), _c.decrest_error()
        self.request, self.err = ctypes.byref(self.address), ctypes.byref(self.error)


def create_source(model: Text | bytes, data_directory: Text | None) -> _c.decrest_source:
    """Bytes are a path unless they have a `data_directory`, an IR version's tag or a null byte."""
    if not isinstance(model, bytes):
        return _c.decrest_source(encode_text(model))
    if data_directory is None and not model.startswith(b"\x08") and b"\0" not in model:
        return _c.decrest_source(model)
    path = None if data_directory is None else os.path.join(data_directory, "model")
    return _c.decrest_source(
        path=path and encode_text(path),
        bytes=ctypes.cast(ctypes.c_char_p(model), ctypes.c_void_p),
        size=len(model),
    )


class Runtime:
    """A model on the NPU, GPU and CPU, with `in_flight` requests. Any thread may call it."""

    _handle: Any = None  # None unless the C runtime is open

    def __init__(
        self,
        model: Text | bytes,
        *,
        data_directory: Text | None = None,
        **options: Unpack[_c.RuntimeOptions],
    ) -> None:
        """`data_directory` holds the external data of a serialized `model`."""
        struct = fill_struct(_c.decrest_runtime_options(), {**options, "engine": None})
        engine_handle = set_engine(struct, options.get("engine"))
        self._model = model  # The library reads a serialized model until it is closed.
        self._requests: dict[int | None, Request] = {}
        self._call_states: dict[int, CallState] = {}
        self._is_closed, self._close_lock = False, threading.RLock()
        self._handle = ctypes.c_void_p()
        call_function(c.decrest_open, create_source(model, data_directory), struct, self._handle)
        del engine_handle
        _runtimes.add(self)

        self.description: _c.Description = convert_to_python(
            c.decrest_get_description(self._handle)
        )
        for _ in range(struct.in_flight or 1):
            pointer = ctypes.POINTER(_c.decrest_request)()
            call_function(c.decrest_acquire, self._handle, 0, pointer)
            request = Request(pointer.contents, self.description)
            self._requests[request.address] = request
        self.inputs: tuple[_c.Tensor, ...] = tuple(
            binding.declaration for binding in request.inputs
        )
        self.outputs: tuple[_c.Tensor, ...] = tuple(
            binding.declaration for binding in request.outputs
        )
        for request in self._requests.values():
            _release(self._handle, request.pointer)

    def _call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Return `function(state, *arguments)`, and release the request that it leaves in `state`.

        It is lock-free: either this call sees `_is_closed`, or `close` sees `is_active`. The
        cleanup is inline, because Ctrl-C could interrupt a helper function at its entry.
        """
        thread_id = threading.get_ident()
        state = self._call_states.get(thread_id) or self._call_states.setdefault(
            thread_id, CallState()
        )
        if state.is_active:
            state = CallState(is_nested=True)
        try:
            state.is_active = True
            if self._is_closed:
                raise ValueError("the runtime is closed")
            return function(state, *arguments)
        finally:
            try:
                if address := state.address.value:
                    state.address.value = None
                    _release(self._handle, self._requests[address].pointer)
            finally:
                state.is_active = False

    def _wait(self, state: CallState, function: Any, timeout_s: float, *results: Any) -> None:
        while function(
            self._handle,
            _poll_interval if timeout_s > POLL_INTERVAL_S else ctypes.c_double(timeout_s),
            *results,
        ):
            timeout_s -= POLL_INTERVAL_S
            if state.error.status.value != _c.Status.BUSY or not timeout_s > 0:
                raise create_error(state.error)
            if self._is_closed:
                raise ValueError("the runtime is closed")

    def _wait_for_free_request(self, state: CallState, timeout_s: float) -> None:
        """A nested call must not wait, since the interrupted one may hold the only request."""
        self._wait(state, _acquire, 0 if state.is_nested else timeout_s, state.request, state.err)

    def run(
        self, inputs: Arrays, out: Arrays | None = None, *, spans: list[_c.Span] | None = None
    ) -> dict[str, NDArray[Any]]:
        """Run one request on the inputs in place; write each output into `out` or a new array.

        `out` cannot hold an output of dynamic shape. The request's executions on the compute
        units are appended to `spans`.
        """
        return self._call(self._run_request, inputs, out, spans)

    def _run_request(
        self, state: CallState, inputs: Arrays, out: Arrays | None, spans: list[_c.Span] | None
    ) -> dict[str, NDArray[Any]]:
        if _try_acquire(self._handle, _zero_timeout, state.request, state.err):
            self._wait_for_free_request(state, math.inf)
        request = self._requests[state.address.value]
        inputs = dict(inputs)  # keeps the arrays alive, whatever the mapping does
        arrays = request.bind(inputs, out)
        if _run(self._handle, request.pointer, state.err):
            raise create_error(state.error)
        if spans is not None:
            spans += convert_field(request.struct, "spans")
        return request.get_outputs(arrays)

    def submit(
        self,
        inputs: Arrays,
        out: Arrays | None = None,
        *,
        context: Any = None,
        timeout_s: float = math.inf,
    ) -> None:
        """Wait for a free request, and start it. Do not modify the arrays until `collect`."""
        self._call(self._submit_request, dict(inputs), out, context, timeout_s)

    def _submit_request(
        self,
        state: CallState,
        inputs: dict[str, Any],
        out: Arrays | None,
        context: Any,
        timeout_s: float,
    ) -> None:
        self._wait_for_free_request(state, timeout_s)
        request = self._requests[state.address.value]
        request.retained_objects = inputs, request.bind(inputs, out), context
        if _submit(self._handle, request.pointer, state.err):
            raise create_error(state.error)
        state.address.value = None

    def collect(self, timeout_s: float = math.inf, *, spans: list[_c.Span] | None = None) -> Served:
        """Wait for the oldest request that was submitted. Raises Error if it failed."""
        return self._call(self._collect_request, _collect, timeout_s, spans)

    def collect_any(
        self, timeout_s: float = math.inf, *, spans: list[_c.Span] | None = None
    ) -> Served:
        """Like `collect`, but return the oldest of the requests that have completed."""
        return self._call(self._collect_request, _collect_any, timeout_s, spans)

    def _collect_request(
        self, state: CallState, function: Any, timeout_s: float, spans: list[_c.Span] | None
    ) -> Served:
        self._wait(state, function, timeout_s, state.request, state.err)
        request = self._requests[state.address.value]
        if spans is not None:
            spans += convert_field(request.struct, "spans")
        (_, arrays, context), request.retained_objects = request.retained_objects, None
        return Served(request.get_outputs(arrays), context, request.struct.latency_s)

    def settle(self, timeout_s: float = math.inf) -> None:
        """Profile the compute units now, and wait until the best placement is active."""
        self._call(lambda state: self._wait(state, _settle, timeout_s, state.err))

    def inspect(self) -> _c.RuntimeReport:
        """Return a snapshot of the compute units, the active placement and the request counters."""
        report = self._call(lambda _: call_for_result(c.decrest_inspect, self._handle))
        return cast(_c.RuntimeReport, report)

    def pin(self, units: Sequence[str]) -> None:
        """Assign the stages to `units` round-robin. An empty list restores automatic placement."""
        names = encode_strings("units", units)
        self._call(lambda _: call_function(c.decrest_pin, self._handle, names))

    def govern(
        self,
        mode: _c.Mode = _c.Mode.AUTO,
        *,
        current_limit_a: float = 0,
        power_limit_w: float = 0,
    ) -> None:
        """Replace this runtime's pinned mode and both its limits; 0 means no limit.

        They take effect asynchronously, and `settle` waits for that.
        """
        arguments = _c.Mode(mode), current_limit_a, power_limit_w
        self._call(lambda _: call_function(c.decrest_govern, self._handle, *arguments))

    def supply_conditions(
        self, **conditions: bool | float | Mapping[str, float] | Sequence[Mapping[str, float]]
    ) -> None:
        """Override sensor readings until the next call, for all runtimes of the engine.

        The keywords are the fields of `Conditions`, such as `battery={"percent": 15}`.
        """
        struct = fill_struct(c.decrest_conditions_unknown(), conditions)
        self._call(lambda _: c.decrest_supply_conditions(self._handle, struct))

    def get_advice(self) -> _c.Advice:
        """Return the governor's latest decision."""
        advice = self._call(
            lambda _: convert_to_python(c.decrest_runtime_advice(self._handle, None))
        )
        return cast(_c.Advice, advice)

    def get_conditions(self) -> _c.Conditions:
        """Return the sensor readings and supplied values on which that decision was based."""
        conditions = _c.decrest_conditions()
        self._call(lambda _: c.decrest_runtime_advice(self._handle, conditions))
        return cast(_c.Conditions, convert_to_python(conditions))

    def close(self) -> None:
        """Cancel other threads' waits, wait for their runs to finish, and free the runtime.

        If it has interrupted a call on this thread, as in a signal handler, it only rejects further
        calls. The next `close`, or the garbage collector, then frees the runtime.
        """
        self._is_closed = True
        if (state := self._call_states.get(threading.get_ident())) and state.is_active:
            return
        with self._close_lock:
            while any(state.is_active for state in self._call_states.copy().values()):
                time.sleep(POLL_INTERVAL_S / 10)
            handle, self._handle = self._handle, None
            if handle:
                c.decrest_close(handle)
                self._requests.clear()  # In-flight arrays must outlive decrest_close.
                self._model = b""

    def __del__(self) -> None:
        if self._handle:
            self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Runtime cannot be copied or pickled; open the model again")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def reset_runtimes_after_fork() -> None:
    """The parent's other threads do not exist in a child, so `close` must not wait for them."""
    for runtime in _runtimes:
        runtime._call_states.clear()
        runtime._close_lock = threading.RLock()


def close_runtimes() -> None:
    """Their threads must not use ONNX Runtime while the process's exit destroys it."""
    for runtime in list(_runtimes):
        runtime.close()


_runtimes: weakref.WeakSet[Runtime] = weakref.WeakSet()
atexit.register(close_runtimes)
os.register_at_fork(after_in_child=reset_runtimes_after_fork)
