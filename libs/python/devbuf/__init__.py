"""Device buffers, queues and pools for inference runtimes, and fast loading of safetensors and GGUF files."""

from . import _native, _sharing
from ._buffer import Buffer
from ._condition import Condition, Request
from ._device import Device, DeviceInfo, DeviceLike, devices
from ._env import backends, load_plugin, missing_backends
from ._errors import (
    CancelledError,
    DeniedError,
    DeviceLostError,
    DriverError,
    Error,
    ExistsError,
    FormatError,
    InputOutputError,
    InvalidError,
    MissingFileError,
    NotFoundError,
    OutOfMemoryError,
    RangeError,
    TimedOutError,
    TruncatedError,
    UnavailableError,
    UnsupportedError,
    VersionError,
)
from ._importing import from_dlpack
from ._model import Model, load_file, open
from ._paths import get_include
from ._pool import Pool
from ._queue import Queue
from ._saving import save_file
from ._slices import TensorSlice
from ._tensor import Tensor

__all__ = [
    "Buffer",
    "CancelledError",
    "Condition",
    "DeniedError",
    "Device",
    "DeviceInfo",
    "DeviceLike",
    "DeviceLostError",
    "DriverError",
    "Error",
    "ExistsError",
    "FormatError",
    "InputOutputError",
    "InvalidError",
    "MissingFileError",
    "Model",
    "NotFoundError",
    "OutOfMemoryError",
    "Pool",
    "Queue",
    "RangeError",
    "Request",
    "Tensor",
    "TensorSlice",
    "TimedOutError",
    "TruncatedError",
    "UnavailableError",
    "UnsupportedError",
    "VersionError",
    "backends",
    "devices",
    "from_dlpack",
    "get_include",
    "load_file",
    "load_plugin",
    "missing_backends",
    "open",
    "save_file",
]
__version__ = _native.version()

_sharing.register()
