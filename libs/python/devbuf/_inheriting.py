"""Keeps shareable buffers working in a forked child, where every inherited handle is dead.

multiprocessing does not pickle the arguments of a process that it forks. So each shareable buffer in host memory is
exported just before a fork, and imported again in the child. A GPU's driver does not survive a fork at all.
"""

from __future__ import annotations

import os
import threading
import weakref
from contextlib import suppress
from typing import TYPE_CHECKING

from . import _native
from ._errors import Error

if TYPE_CHECKING:
    from ._buffer import Buffer

_tracked: weakref.WeakValueDictionary[int, Buffer] = weakref.WeakValueDictionary()
# By the forking thread: each buffer with its descriptor and description.
_exported: dict[int, list[tuple[Buffer, tuple[int, bytes]]]] = {}


def _is_on_cpu(buffer: Buffer) -> bool:
    return buffer.device.spec.partition(":")[0] == "cpu"


def track(buffer: Buffer) -> None:
    if buffer.host_pointer or _is_on_cpu(buffer):
        _tracked[id(buffer)] = buffer


def track_view(view: Buffer, whole: Buffer) -> None:
    if id(whole) in _tracked:
        _tracked[id(view)] = view


def export_all() -> None:
    exported = _exported[threading.get_ident()] = []
    for reference in _tracked.valuerefs():
        buffer = reference()
        if buffer is not None:
            with suppress(Error):
                exported.append((buffer, _native.buffer_export(buffer)))


def close_exports() -> None:
    for _, (fd, _) in _exported.pop(threading.get_ident(), []):
        os.close(fd)


def import_all() -> None:
    from ._device import as_device

    for buffer, shared in _exported.get(threading.get_ident(), []):
        with suppress(Error):
            device = as_device(buffer.device._full_spec if _is_on_cpu(buffer) else "cpu")
            imported = _native.Handle()
            _native.buffer_import(imported, device, shared)
            buffer._replace_inherited(imported)
            buffer.device, buffer._pending = device, type(buffer._pending)()
    close_exports()
