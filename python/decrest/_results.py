"""Calls that produce a result: cancellation, conversion, JSON and output files."""

import ctypes
import os
import signal
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from . import _c
from ._convert import Text, convert_to_python, encode_text
from ._library import Error, c, call_function, encode_strings

Progress = Callable[[str], object]


class NativeResult:
    """Owns a C result. Its JSON serializer takes `arguments` after the result."""

    def __init__(self, pointer: Any, *arguments: Any) -> None:
        self.pointer, self.arguments = pointer, arguments
        self.type_name = pointer._type_.__name__
        weakref.finalize(self, c.decrest_free, pointer)

    def format_json(self) -> str:
        text = ctypes.c_char_p()
        call_function(getattr(c, f"{self.type_name}_to_json"), self.pointer, *self.arguments, text)
        try:
            return (text.value or b"").decode()
        finally:
            c.decrest_free(text)


# The C result behind each live Python result, by id(): results hold arrays and are not hashable.
_native_results: dict[int, NativeResult] = {}


def to_json(result: object) -> str:
    """Return what the command prints with --json, for a result that this package returned."""
    if id(result) not in _native_results:
        raise ValueError(
            f"this {type(result).__name__} has no JSON form; expected the object that a function "
            "such as decrest.scan returned, not a copy or a part of it"
        )
    return _native_results[id(result)].format_json()


@contextmanager
def raise_on_termination() -> Iterator[None]:
    """Turn an unhandled SIGTERM or SIGHUP into SystemExit, so that a call can clean up first.

    Python allows signal handlers on the main thread only; elsewhere this does nothing.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    signal_numbers = [signal.SIGTERM, signal.SIGHUP] if is_main_thread else []
    signal_numbers = [
        number for number in signal_numbers if signal.getsignal(number) == signal.SIG_DFL
    ]

    def set_handlers(handler: Any) -> None:
        for number in signal_numbers:
            signal.signal(number, handler)

    def raise_exit(number: int, _: object) -> None:
        set_handlers(signal.SIG_IGN)  # A second signal must not interrupt the cleanup.
        raise SystemExit(128 + number)

    set_handlers(raise_exit)
    try:
        yield
    finally:
        set_handlers(signal.SIG_DFL)


def run_cancellable(
    task: Callable[[], None], observer: _c.decrest_observer, progress: Progress | None
) -> None:
    """Run `task` on a worker thread, so that Ctrl-C or an exception in `progress` cancels it."""
    exceptions: list[BaseException] = []

    def on_progress(_: object, message: bytes) -> None:
        try:
            if progress and not exceptions:
                progress(convert_to_python(message))
        except BaseException as error:
            exceptions.append(error)

    observer.progress = type(observer.progress)(on_progress)
    observer.cancelled = type(observer.cancelled)(lambda _: bool(exceptions))
    with ThreadPoolExecutor(1) as executor:
        try:
            future = executor.submit(task)
            future.exception()
        except BaseException as error:
            exceptions.append(error)
    if exceptions:
        raise exceptions[0]
    future.result()


def call_for_result(
    function: Any,
    *arguments: Any,
    observer: _c.decrest_observer | None = None,
    progress: Progress | None = None,
    json_options: Any = None,
) -> Any:
    """Call a function whose last parameter before `err` receives a result, and convert that."""
    pointer = function.argtypes[-2]._type_()
    native_result = NativeResult(pointer, *([] if json_options is None else [json_options]))

    def convert_result() -> Any:
        result = convert_to_python(pointer)
        if result and hasattr(c, f"{native_result.type_name}_to_json"):
            _native_results[id(result)] = native_result
            weakref.finalize(result, _native_results.pop, id(result))
        return result

    def call() -> None:
        call_function(function, *arguments, pointer)

    try:
        if observer is None:
            call()
        else:
            run_cancellable(call, observer, progress)
    except Error as error:
        error.result = convert_result()
        raise
    return convert_result()


def find_paths(value: object) -> Iterator[Text]:
    """Yield each string in `value` that may name a file, also in the form NAME=FILE."""
    if isinstance(value, str | bytes | os.PathLike):
        path = os.fsdecode(value)
        yield "/dev/stdin" if path == "-" else path
        yield path.partition("=")[2] or path
    elif isinstance(value, Iterable):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from find_paths(item)


class OutputFiles:
    """The optional report and waveform of a call. Checks their paths before the call starts."""

    def __init__(self, *inputs: object, report: Text | None, waveform: Text | None = None) -> None:
        self.report, self.waveform = report, waveform
        if report is not None:
            protected_paths = encode_strings("inputs", find_paths([inputs, waveform]))
            call_function(c.decrest_report_check, encode_text(report), protected_paths)
        if waveform is not None:
            protected_paths = encode_strings("inputs", find_paths(inputs))
            call_function(
                c.decrest_check_output_path, encode_text(waveform), b".csv", protected_paths
            )

    def write(self, result: object, subject: Text, *report_options: Any) -> None:
        native_result = _native_results[id(result)]
        if self.waveform is not None:
            write_waveform = getattr(c, f"{native_result.type_name}_write_waveform")
            call_function(write_waveform, native_result.pointer, encode_text(self.waveform))
        if self.report is not None:
            write_report = getattr(c, f"{native_result.type_name}_write_report")
            paths = encode_text(subject), encode_text(self.report)
            call_function(write_report, native_result.pointer, *report_options, *paths)
