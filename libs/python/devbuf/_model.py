"""Opening and loading safetensors and GGUF models."""

import array
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from . import _native, _progress, _waiting
from ._arguments import Progress, StrPath, flags
from ._buffer import Buffer
from ._device import Device, DeviceLike, as_device
from ._errors import InvalidError, MissingFileError, NotFoundError
from ._importing import from_weight
from ._slices import Entry, TensorSlice
from ._tensor import Tensor

_CONNECT_SECONDS = 30


class Model(_native.Handle):
    """An open model, which devbuf.open gives. Its tensors stay valid after it is closed."""

    def __init__(self, path: StrPath, device: DeviceLike = "auto", *, direct: bool = False) -> None:
        name = os.fsdecode(path)
        socket = name if os.path.exists(name) else name.removeprefix("unix:")
        try:
            if Path(socket).is_socket():
                _waiting.wait(partial(_native.model_connect, self, os.fsencode(socket)), _CONNECT_SECONDS, step=1)
            else:
                _native.model_open(self, os.fsencode(name))
        except NotFoundError as error:
            raise MissingFileError(str(error)) from None
        self._wanted_device = device
        self._file_flags = flags((direct, _native.FILE_DIRECT))
        self._entries = {row[0]: Entry(number, *row[1:]) for number, row in enumerate(_native.model_tensors(self))}

    @cached_property
    def device(self) -> Device:
        """Where tensors go. It is opened on first need, so reading headers starts no driver."""
        return as_device(self._wanted_device)

    def keys(self) -> list[str]:
        """The tensors' names, in the order of their bytes."""
        return list(self._entries)

    def metadata(self) -> dict[str, Any]:
        """safetensors' __metadata__, or GGUF's keys."""
        return dict(_native.model_metadata(self))

    def get_tensor(self, name: str) -> Tensor:
        """Loads one tensor. For many, load is faster."""
        return self.load([name])[name]

    def get_slice(self, name: str) -> TensorSlice:
        """A tensor's type and shape. Indexing it loads only that part."""
        return TensorSlice(self, self._entry(name))

    def load(self, names: Iterable[str] | None = None, *, progress: Progress | bool | None = None) -> dict[str, Tensor]:
        """Loads these tensors, or all. They share a few large allocations, each freed with its last tensor."""
        tensors = self._empty_tensors(names)
        with _progress.reporter(progress, "Loading") as report:
            _native.model_load(
                tuple(tensors.values()), self, self.device, self._indices(tensors), self._file_flags, report
            )
        return tensors

    def attach(self, names: Iterable[str] | None = None) -> dict[str, Tensor]:
        """Read-only tensors with no copy: a holder's memory, or else the mapped files.

        It raises UnsupportedError where the device's kernels could not reach them.
        """
        tensors = self._empty_tensors(names)
        _native.model_attach(tuple(tensors.values()), self, self.device, self._indices(tensors))
        return tensors

    def load_into(self, targets: Mapping[str, Any], *, progress: Progress | bool | None = None) -> None:
        """Loads each named tensor into your own buffer, or into an array or tensor of the same type and shape."""
        buffers = tuple(self._checked_target(name, target) for name, target in targets.items())
        with _progress.reporter(progress, "Loading") as report:
            _native.model_load_into(self, buffers, self._indices(targets), self._file_flags, report)

    def file_buffer(self, name: str) -> Tensor:
        """The tensor where it lies in its file. Copying from it on a queue loads it in the background."""
        return self._file_buffer(self._entry(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def _entry(self, name: str) -> Entry:
        if name not in self._entries:
            raise NotFoundError(f"the model has no tensor named {name!r}")
        return self._entries[name]

    def _indices(self, names: Iterable[str]) -> "array.array[int]":
        return array.array("Q", [self._entry(name).number for name in names])

    def _empty_tensors(self, names: Iterable[str] | None) -> dict[str, Tensor]:
        if isinstance(names, str):
            raise TypeError("expected a list of names, not one name")
        entries = self._entries if names is None else {name: self._entry(name) for name in names}
        return {name: Tensor(self.device, entry.dtype, entry.shape) for name, entry in entries.items()}

    def _file_buffer(self, entry: Entry) -> Tensor:
        tensor = Tensor(self.device, entry.dtype, entry.shape)
        _native.model_file_buffer(tensor, self, self.device, entry.number, self._file_flags)
        return tensor

    def _checked_target(self, name: str, target: Any) -> Buffer:
        entry = self._entry(name)
        buffer = target if isinstance(target, Buffer) else from_weight(target)
        if isinstance(buffer, Tensor) and not (
            buffer.dtype == entry.dtype and buffer.shape == entry.shape and buffer.is_contiguous
        ):
            raise InvalidError(f"{name!r} needs a contiguous {entry.dtype} tensor of shape {entry.shape}, not {buffer}")
        buffer._wait_for_queued_work()
        return buffer


def open(path: StrPath, device: DeviceLike = "auto", *, direct: bool = False) -> Model:
    """Opens a safetensors or GGUF file, a sharded model's folder or index, or the socket of a `devbuf hold`.

    It checks the headers and reads no tensor. With `direct`, loads bypass the page cache.
    """
    return Model(path, device, direct=direct)


def load_file(
    path: StrPath, device: DeviceLike = "auto", *, progress: Progress | bool | None = None, direct: bool = False
) -> dict[str, Tensor]:
    """Loads every tensor of a model onto a device.

    `progress` is True for a line on standard error, or a function of the bytes done and the total. An exception from
    it cancels the load, as Ctrl-C does.
    """
    with Model(path, device, direct=direct) as model:
        return model.load(progress=progress)
