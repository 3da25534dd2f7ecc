"""Writing a safetensors file."""

import os
from collections.abc import Mapping
from typing import Any

from . import _native, _progress
from ._arguments import Progress, StrPath
from ._errors import InvalidError, MissingFileError, NotFoundError
from ._importing import from_weight
from ._tensor import Tensor


def _to_tensor(name: str, value: Any) -> Tensor:
    if not isinstance(name, str):
        raise TypeError(f"a tensor's name must be a str, not {name!r}")
    try:
        tensor = value if isinstance(value, Tensor) else from_weight(value)
    except (TypeError, BufferError) as error:
        raise type(error)(f"cannot save {name!r}: {error}") from None
    if not tensor.is_contiguous:
        raise InvalidError(f"cannot save {name!r}: it is not contiguous; use .contiguous() or numpy.ascontiguousarray")
    tensor._wait_for_queued_work()
    return tensor


def save_file(
    tensors: Mapping[str, Any],
    path: StrPath,
    metadata: Mapping[str, str] | None = None,
    *,
    progress: Progress | bool | None = None,
) -> None:
    """Saves devbuf's tensors, or those of any library that has DLPack, from any devices.

    The file appears whole and durable, or the old one stays.
    """
    texts: list[str] = []
    for key, text in (metadata or {}).items():
        if not isinstance(key, str) or not isinstance(text, str):
            raise TypeError(f"safetensors' metadata maps str to str, not {key!r} to {text!r}")
        texts += key, text
    sources = {name: _to_tensor(name, value) for name, value in tensors.items()}
    entries = tuple((name, tensor.dtype, tensor.shape) for name, tensor in sources.items())
    with _progress.reporter(progress, "Saving") as report:
        try:
            _native.save(os.fsencode(path), entries, tuple(sources.values()), tuple(texts), report)
        except NotFoundError as error:
            raise MissingFileError(str(error)) from None
