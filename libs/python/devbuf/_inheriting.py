"""Keeps shareable buffers working in a forked child, where every inherited handle is dead.

multiprocessing does not pickle the arguments of a process that it forks. So each shareable buffer in host memory is
exported just before a fork, and imported again in the child. A GPU's driver does not survive a fork at all.
"""

from __future__ import annotations

import os
import threading
import weakref
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from . import _native
from ._errors import Error

if TYPE_CHECKING:
    from ._buffer import Buffer


class _Span(NamedTuple):
    buffer: Buffer
    start: int  # in the allocation
    end: int

    def contains(self, other: _Span) -> bool:
        return self.buffer._pending is other.buffer._pending and self.start <= other.start and other.end <= self.end


_tracked: weakref.WeakValueDictionary[int, Buffer] = weakref.WeakValueDictionary()
# By the forking thread: each descriptor and description, with the exported buffer and then the views inside it.
_exported: dict[int, list[tuple[tuple[int, bytes], list[_Span]]]] = {}


def _is_on_cpu(buffer: Buffer) -> bool:
    return buffer.device.spec.partition(":")[0] == "cpu"


def track(buffer: Buffer) -> None:
    if buffer.host_pointer or _is_on_cpu(buffer):
        _tracked[id(buffer)] = buffer


def track_view(view: Buffer, whole: Buffer) -> None:
    if id(whole) in _tracked:
        _tracked[id(view)] = view


def _open_spans() -> list[_Span]:
    """The tracked buffers, each followed by the views inside it. Views of one allocation share their pending work."""
    spans = []
    for reference in _tracked.valuerefs():
        buffer = reference()
        if buffer is not None:
            with suppress(Error):
                spans.append(_Span(buffer, buffer._start, buffer._start + buffer.nbytes))
    return sorted(spans, key=lambda span: (id(span.buffer._pending), span.start, -span.end))


def export_all() -> None:
    """Each export takes a descriptor, so a view that lies inside an exported buffer gets none of its own."""
    exported = _exported[threading.get_ident()] = []
    group: list[_Span] = []
    for span in _open_spans():
        with suppress(Error):
            if not group or not group[0].contains(span):
                shared, group = _native.buffer_export(span.buffer), []
                exported.append((shared, group))
            group.append(span)


def close_exports() -> None:
    for (fd, _), _ in _exported.pop(threading.get_ident(), []):
        os.close(fd)


def _import_group(shared: tuple[int, bytes], group: list[_Span]) -> None:
    from ._device import as_device

    outer = group[0]
    device = as_device(outer.buffer.device._full_spec if _is_on_cpu(outer.buffer) else "cpu")
    imported = _native.Handle()
    _native.buffer_import(imported, device, shared)
    outer.buffer._pending.reset()
    for buffer, start, end in group:
        view = _native.Handle()
        _native.buffer_view(view, imported, start - outer.start, end - start)
        buffer._replace_inherited(view)
        buffer.device = device


def import_all() -> None:
    for shared, group in _exported.get(threading.get_ident(), []):
        with suppress(Error):
            _import_group(shared, group)
    close_exports()
