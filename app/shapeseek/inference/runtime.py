"""ONNX Runtime sessions. This is the only module that imports the library."""

import os
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Literal, cast

if TYPE_CHECKING:
    import onnxruntime

# The library reads this as it loads. Without it, it uploads usage events and a device identifier.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

type Precision = Literal["float32", "int8"]
type Session = onnxruntime.InferenceSession

_GPU_PROVIDERS = "CUDAExecutionProvider", "MIGraphXExecutionProvider", "DmlExecutionProvider"
_CPU_PROVIDER = "CPUExecutionProvider"
_LOG_ERRORS_ONLY = 3


@cache
def _import_library() -> ModuleType:
    """Most commands run no model, and so save the import."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return cast(ModuleType, onnxruntime)


def list_providers() -> list[str]:
    """The installed GPU providers, then the CPU's."""
    available = _import_library().get_available_providers()
    return [*(name for name in _GPU_PROVIDERS if name in available), _CPU_PROVIDER]


def select_precision() -> Precision:
    """GPU providers lack the integer operators, and do not need them."""
    return "int8" if list_providers() == [_CPU_PROVIDER] else "float32"


def create_session(path: Path, thread_count: int, graph: bytes | None = None) -> Session:
    """`graph` replaces the graph in `path`, whose weights it uses."""
    library = _import_library()
    options = library.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = _LOG_ERRORS_ONLY
    # Idle threads would otherwise spin on the cores that the worker processes need.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(path.parent)
    )
    return library.InferenceSession(graph or path, options, providers=list_providers())
