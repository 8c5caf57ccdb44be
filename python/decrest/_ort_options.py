"""Translates the options of onnxruntime.InferenceSession into those of a Runtime."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import onnxruntime

from ._c import Mode
from ._ort_calls import get_method_calls

Providers = Sequence[str | tuple[str, Mapping[Any, Any]]] | None
ProviderOptions = Sequence[Mapping[Any, Any]] | None

CPU_PROVIDER, QNN_PROVIDER = "CPUExecutionProvider", "QNNExecutionProvider"
UNITS_BY_PROVIDER = {CPU_PROVIDER: "cpu", QNN_PROVIDER: "npu", "WebGpuExecutionProvider": "gpu"}

# The attributes of SessionOptions that are keys of `session_options` too.
INTEGER_ATTRIBUTES = (
    "graph_optimization_level",
    "execution_mode",
    "inter_op_num_threads",
    "enable_cpu_mem_arena",
    "enable_mem_pattern",
    "use_deterministic_compute",
)

# The attributes that must keep their default, and why.
FIXED_ATTRIBUTES = {
    "enable_profiling": "decrest has several sessions; use `decrest run --timeline`",
    "optimized_model_filepath": "decrest has several sessions; use onnxruntime to save the model",
    "enable_mem_reuse": "ONNX Runtime's C API cannot set it",
    "execution_order": "ONNX Runtime's C API cannot set it",
    "use_per_session_threads": "decrest selects each session's thread count",
}

# The entry of `session_options` for each call, from its arguments.
ENTRY_FORMATS = {
    "add_session_config_entry": "{}={}",
    "add_free_dimension_override_by_name": "free_dimension_by_name.{}={}",
    "add_free_dimension_override_by_denotation": "free_dimension_by_denotation.{}={}",
}
DATA_DIRECTORY_KEY = "session.model_external_initializers_file_folder_path"
CONTEXT_PATH_KEY = "ep.context_file_path"  # locates the binaries of a serialized context model


@dataclass
class TranslatedOptions:
    providers: dict[str, dict[str, str]] = field(default_factory=dict)  # with their options
    units: list[str] = field(default_factory=list)
    unit_options: list[str] = field(default_factory=list)
    session_options: list[str] = field(default_factory=list)
    data_directory: str = ""
    mode: Mode = Mode.AUTO


def check_log_level(options: Any) -> None:
    """A level below 2, which is WARNING, asks for messages. -1 is the default."""
    if options.log_severity_level in (0, 1):
        raise ValueError(
            f"{type(options).__name__}.log_severity_level is {options.log_severity_level}, but "
            "decrest prints no log; expected 2 or higher"
        )


def check_run_options(run_options: Any) -> None:
    check_log_level(run_options)
    for name, arguments in get_method_calls(run_options):
        raise ValueError(
            f"RunOptions.{name}{arguments!r} is not supported, because a request may run on "
            "several sessions; remove the call"
        )


def translate_attributes(sess_options: Any, result: TranslatedOptions) -> None:
    defaults = onnxruntime.SessionOptions()
    check_log_level(sess_options)
    for name, reason in FIXED_ATTRIBUTES.items():
        if (value := getattr(sess_options, name, None)) != getattr(defaults, name, None):
            raise ValueError(
                f"SessionOptions.{name} is {value!r}, which is not supported: {reason}"
            )
    for name in INTEGER_ATTRIBUTES:
        if (value := getattr(sess_options, name)) != getattr(defaults, name):
            result.session_options.append(f"{name}={int(value)}")
    if sess_options.intra_op_num_threads:
        result.unit_options.append(f"cpu.threads={sess_options.intra_op_num_threads}")


def translate_method_calls(sess_options: Any, result: TranslatedOptions) -> None:
    for name, arguments in get_method_calls(sess_options):
        if name == "add_session_config_entry" and arguments[0] == DATA_DIRECTORY_KEY:
            result.data_directory = arguments[1]
        elif name == "add_session_config_entry" and arguments[0] == CONTEXT_PATH_KEY:
            result.data_directory = result.data_directory or os.path.dirname(arguments[1])
        elif name in ENTRY_FORMATS:
            result.session_options.append(ENTRY_FORMATS[name].format(*arguments))
        elif name == "register_custom_ops_library":
            # Sessions are also created later, possibly in another working directory.
            path = os.path.abspath(arguments[0]) if os.path.dirname(arguments[0]) else arguments[0]
            result.session_options.append(f"custom_ops_library={path}")
        elif name == "add_provider":
            result.providers[arguments[0]] = dict(arguments[1])
        elif name == "add_provider_for_devices":
            result.providers[arguments[0][0].ep_name] = dict(arguments[1])
        else:
            raise ValueError(
                f"SessionOptions.{name} is not supported, because decrest creates its own "
                "sessions; remove the call"
            )


def normalize_providers(
    providers: Providers, provider_options: ProviderOptions
) -> dict[str, dict[str, str]]:
    """Return the options of each provider, by name. The first of several equal names applies."""
    if isinstance(providers, str) or not isinstance(providers, Sequence | None):
        raise ValueError(f"providers is {providers!r}; expected a list")
    entries: list[Any] = list(providers or [])
    if entries and provider_options is not None:
        if not isinstance(provider_options, Sequence) or len(provider_options) != len(entries):
            raise ValueError(
                f"provider_options is {provider_options!r}; expected a list of {len(entries)} dicts"
            )
        entries = list(zip(entries, provider_options, strict=True))
    options_by_name: dict[str, dict[str, str]] = {}
    for entry in entries:
        match (entry, {}) if isinstance(entry, str) else entry:
            case (str(name), Mapping() as options):
                options_by_name.setdefault(name, {str(k): str(v) for k, v in options.items()})
            case _:
                raise ValueError(f"providers has {entry!r}; expected a name or a (name, dict) pair")
    return options_by_name


def translate_qnn_options(options: dict[str, str], result: TranslatedOptions) -> str:
    """Remove the options that decrest sets itself, and return the unit that they select."""
    path = options.get("backend_path", "")
    backend = (os.path.basename(path) or options.get("backend_type", "htp")).lower()
    if "htp" not in backend and "gpu" not in backend:
        raise ValueError(f"{QNN_PROVIDER} has the backend {backend!r}; expected HTP or GPU")
    options.pop("backend_type", None)
    if not os.path.dirname(path):
        options.pop("backend_path", None)
    performance_mode = options.pop("htp_performance_mode", "default")
    if performance_mode == "burst":
        result.mode = Mode.PERFORMANCE
    elif performance_mode != "default":
        raise ValueError(
            f"htp_performance_mode is {performance_mode!r}, but the governor selects it; expected "
            '"burst", or pin a mode with governor={"mode": ...}'
        )
    return "npu" if "htp" in backend else "adreno"


def translate_provider(name: str, options: dict[str, str], result: TranslatedOptions) -> None:
    unit = UNITS_BY_PROVIDER[name]
    if name == QNN_PROVIDER:
        unit = translate_qnn_options(options, result)
    elif name == CPU_PROVIDER:
        options.pop("arena_extend_strategy", None)  # ONNX Runtime's CPU provider ignores it too.
        if options:
            raise ValueError(f"{name} has the options {options}; expected none")
    result.units.append(unit)
    result.unit_options += [f"{unit}.{key}={value}" for key, value in options.items()]


def translate_providers(result: TranslatedOptions) -> None:
    """As in ONNX Runtime, a provider that is not installed is skipped with a warning."""
    for name, options in result.providers.items():
        if name in UNITS_BY_PROVIDER:
            translate_provider(name, dict(options), result)
        elif name == "AzureExecutionProvider":  # Listed by every build, but it has no kernels.
            continue
        elif name in onnxruntime.get_available_providers() or not (
            UNITS_BY_PROVIDER.keys() & result.providers.keys()
        ):
            raise ValueError(
                f"the provider {name!r} is not supported; expected one of {list(UNITS_BY_PROVIDER)}"
            )
        else:
            warnings.warn(f"the provider {name!r} is not available, and is skipped", stacklevel=5)


def translate_options(
    sess_options: Any, providers: Providers, provider_options: ProviderOptions
) -> TranslatedOptions:
    if not isinstance(sess_options, onnxruntime.SessionOptions):
        raise TypeError(f"sess_options is {sess_options!r}; expected onnxruntime.SessionOptions")
    result = TranslatedOptions()
    translate_attributes(sess_options, result)
    translate_method_calls(sess_options, result)
    result.providers = normalize_providers(providers, provider_options) or result.providers
    translate_providers(result)
    return result
