"""A replacement for onnxruntime.InferenceSession, over a Runtime."""

import functools
import os
import re
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Unpack

import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession as OrtSession

from . import _c
from ._convert import Text
from ._library import Error
from ._ort_options import (
    CPU_PROVIDER,
    ProviderOptions,
    Providers,
    check_run_options,
    translate_options,
)
from ._runtime import Runtime

# The calls that may run at once. A further one waits.
DEFAULT_IN_FLIGHT = min(max(os.cpu_count() or 1, 4), 32)

ERROR_TYPES = {
    _c.Status.BAD_ARGUMENT: ort_errors.InvalidArgument,
    _c.Status.BAD_INPUT: ort_errors.InvalidProtobuf,
    _c.Status.IO: ort_errors.NoSuchFile,
    _c.Status.NO_MEMORY: MemoryError,
}

# An ONNX model whose one input is its output, with the name "x".
PLACEHOLDER_MODEL = bytes.fromhex(
    "0808 3a19 120167 5a09 0a0178 12040a020801 6209 0a0178 12040a020801 4202100d"
)


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A dynamic dimension is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def list_node_args(values: Iterable[_c.ValueInfo]) -> list[NodeArg]:
    return [
        NodeArg(
            value.name,
            value.type,
            [dim.size if dim.size >= 0 else dim.name or None for dim in value.dimensions],
        )
        for value in values
    ]


def convert_error(error: Error) -> Exception:
    """Return the exception that onnxruntime raises for the same cause."""
    code = re.search(r"ONNX Runtime error \((\w+)\)", error.message)
    error_type: type[Exception] = (
        getattr(ort_errors, code[1]) if code else ERROR_TYPES.get(error.status, ort_errors.Fail)
    )
    return error_type(error.message)


def get_absolute_path(path: Text) -> Text:
    """An empty path stays empty."""
    return path and Path(os.fsdecode(path)).absolute()


def open_runtime(model: Text | bytes, data_directory: Text, options: _c.RuntimeOptions) -> Runtime:
    try:
        return Runtime(model, data_directory=data_directory, **options)
    except Error as error:
        raise convert_error(error) from error


def create_executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(DEFAULT_IN_FLIGHT, "decrest")  # starts no thread yet


class InferenceSession:
    """Has the interface of onnxruntime.InferenceSession. Other keywords are RuntimeOptions.

    After a fork, the child opens the model again on first use.
    """

    def __init__(
        self,
        path_or_bytes: Text | bytes,
        sess_options: Any = None,
        providers: Providers = None,
        provider_options: ProviderOptions = None,
        *,
        disabled_optimizers: Iterable[str] | None = None,
        enable_fallback: bool = True,
        read_config_from_model: bool = False,
        **options: Unpack[_c.RuntimeOptions],
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"path_or_bytes is {path_or_bytes!r}; expected a path or bytes")
        if read_config_from_model:
            raise ValueError("read_config_from_model is not supported; use sess_options")
        # Other packages read these attributes of onnxruntime's class.
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._sess_options = onnxruntime.SessionOptions() if sess_options is None else sess_options

        self._model: Text | bytes = path_or_bytes
        self._options = options
        if names := ",".join(disabled_optimizers or []):
            entry = f"optimization.disable_specified_optimizers={names}"
            options["session_options"] = [*options.get("session_options", []), entry]
        self.set_providers(providers, provider_options)
        self._executor = create_executor()
        _sessions.add(self)
        if not enable_fallback:
            self.disable_fallback()

    def set_providers(
        self, providers: Providers = None, provider_options: ProviderOptions = None
    ) -> None:
        """Open the model again, on other providers. By default all detected hardware is used."""
        translated = translate_options(self._sess_options, providers, provider_options)
        options: _c.RuntimeOptions = {
            "units": translated.units,
            "goal": _c.Goal.LATENCY,
            "in_flight": DEFAULT_IN_FLIGHT,
            **self._options,
        }
        options["unit_options"] = [*translated.unit_options, *options.get("unit_options", [])]
        options["session_options"] = [
            *translated.session_options,
            *options.get("session_options", []),
        ]
        options["governor"] = {"mode": translated.mode, **options.get("governor", {})}
        runtime = open_runtime(self._model, translated.data_directory, options)
        # The CPU is the first unit, and the last provider.
        names = [unit.provider for unit in runtime.inspect().units if unit.provider]
        self._provider_options = {
            name: translated.providers.get(name, {})
            for name in [*(name for name in names if name != CPU_PROVIDER), CPU_PROVIDER]
        }
        self._output_types = {value.name: value.type for value in runtime.description.outputs}
        self._output_names = [value.name for value in runtime.description.outputs]
        self._description, self.runtime = runtime.description, runtime
        self._reopen_runtime = functools.partial(
            open_runtime,
            self._model if isinstance(self._model, bytes) else get_absolute_path(self._model),
            get_absolute_path(translated.data_directory),
            options,
        )

    @functools.cached_property
    def runtime(self) -> Runtime:
        """The Runtime that serves this session, with the governor's controls."""
        return self._reopen_runtime()

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """Return the outputs in `output_names`, or all of them if it is empty or None."""
        if run_options is not None:
            check_run_options(run_options)
            if run_options.terminate:
                raise ort_errors.Fail("the run is cancelled, because run_options.terminate is set")
        try:
            outputs = self.runtime.run(input_feed)
        except Error as error:
            raise convert_error(error) from error
        except (TypeError, ValueError) as error:
            self._check_required_inputs(input_feed)
            raise ort_errors.InvalidArgument(str(error)) from error
        values = []
        for name in output_names or self._output_names:
            if (value := outputs.get(name)) is None:
                self._check_absent_output(name)
            values.append(value)
        return values

    def _check_required_inputs(self, input_feed: Mapping[str, Any]) -> None:
        missing_names = [
            value.name
            for value in self._description.inputs
            if value.name not in input_feed and not value.type.startswith("optional")
        ]
        if missing_names:
            raise ValueError(
                f"input_feed has the keys {list(input_feed)}; the required inputs "
                f"{missing_names} are missing"
            ) from None

    def _check_absent_output(self, name: str) -> None:
        if name not in self._output_types:
            raise ort_errors.InvalidArgument(
                f"output_names has {name!r}; expected one of {self._output_names}"
            )
        if not self._output_types[name].startswith("optional"):
            raise ort_errors.NotImplemented(
                f"output {name!r} of type {self._output_types[name]} is not supported; expected a "
                "dense tensor of rank 8 or less, with elements of at least 8 bits"
            )

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Return at once, and call `callback(outputs, user_data, error)` on another thread.

        `error` is "" on success. Do not modify the input arrays before the callback.
        """
        self._check_required_inputs(input_feed)
        if run_options is not None:
            check_run_options(run_options)
        arguments = list(output_names or []), dict(input_feed), run_options

        def run_and_notify() -> None:
            try:
                outputs, message = self.run(*arguments), ""
            except Exception as error:
                outputs, message = [], str(error) or type(error).__name__
            try:
                callback(outputs, user_data, message)
            except Exception as error:  # The executor would discard it.
                sys.excepthook(type(error), error, error.__traceback__)

        self._executor.submit(run_and_notify)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """Like `run`, for numeric tensors in onnxruntime.OrtValue objects on the CPU."""
        input_feed = {name: value.numpy() for name, value in input_dict_ort_values.items()}
        outputs = self.run(output_names, input_feed, run_options)
        return [onnxruntime.OrtValue.ortvalue_from_numpy(output) for output in outputs]

    def get_inputs(self) -> list[NodeArg]:
        return list_node_args(self._description.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list_node_args(self._description.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list_node_args(self._description.initializers)

    def get_modelmeta(self) -> ModelMetadata:
        description = self._description
        return ModelMetadata(
            producer_name=description.producer_name,
            graph_name=description.graph_name,
            graph_description=description.graph_doc_string,
            domain=description.domain,
            description=description.doc_string,
            version=description.model_version,
            custom_metadata_map={prop.key: prop.value for prop in description.metadata_props},
        )

    def get_providers(self) -> list[str]:
        """Return the providers of the runtime's units. `runtime.inspect()` has the placement."""
        return list(self._provider_options)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def get_session_options(self) -> Any:
        return self._sess_options

    def enable_fallback(self) -> None:
        """A request that fails on another unit is always retried on the CPU."""

    def disable_fallback(self) -> None:
        """Has no effect with the CPU alone, where there is nothing to fall back from."""
        if self.get_providers() != [CPU_PROVIDER]:
            raise ValueError("the fallback to the CPU cannot be disabled; remove this setting")

    def io_binding(self, *_: object) -> NoReturn:
        raise NotImplementedError(
            "I/O binding is not supported, because decrest selects the device; use run, or "
            "runtime.run(inputs, out=...) for preallocated outputs"
        )

    run_with_iobinding = io_binding

    @functools.cached_property
    def _sess(self) -> Any:
        """For onnxruntime.IOBinding(session), which Optimum constructs even if it never uses it."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return OrtSession(PLACEHOLDER_MODEL, options, [CPU_PROVIDER])._sess


def reset_sessions_after_fork() -> None:
    """The threads of an inherited runtime or executor do not exist in the child."""
    for session in _sessions:
        vars(session).pop("runtime", None)
        session._executor = create_executor()


_sessions: weakref.WeakSet[InferenceSession] = weakref.WeakSet()
os.register_at_fork(after_in_child=reset_sessions_after_fork)
