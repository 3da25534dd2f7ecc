"""Passing shareable buffers and conditions through multiprocessing, as descriptors."""

import os
import weakref
from multiprocessing import context, reduction
from typing import Any

from . import _env, _inheriting, _native
from ._buffer import Buffer
from ._condition import Condition
from ._device import as_device
from ._tensor import Tensor


def _send(fd: int) -> Any:
    """Hands a descriptor to multiprocessing, and closes ours once that has no more need of it."""
    child = context.get_spawning_popen()
    if child is not None:
        weakref.finalize(child, os.close, fd)
        return reduction.DupFd(fd)
    try:
        return reduction.DupFd(fd)
    finally:
        os.close(fd)


def _reduce_buffer(buffer: Buffer) -> Any:
    fd, description = _native.buffer_export(buffer)
    layout = (buffer.dtype, buffer.shape) if isinstance(buffer, Tensor) else None
    return _rebuild_buffer, (_send(fd), description, buffer.device._full_spec, layout)


def _rebuild_buffer(sent: Any, description: bytes, spec: str, layout: tuple[str, tuple[int, ...]] | None) -> Buffer:
    fd = sent.detach()
    try:
        device = as_device(spec)
        buffer = Buffer(device) if layout is None else Tensor(device, *layout)
        _native.buffer_import(buffer, device, (fd, description))
    finally:
        os.close(fd)
    _inheriting.track(buffer)
    return buffer


def _reduce_condition(condition: Condition) -> Any:
    fd, description = _native.condition_export(condition)
    return _rebuild_condition, (_send(fd), description)


def _rebuild_condition(sent: Any, description: bytes) -> Condition:
    fd = sent.detach()
    condition = Condition.__new__(Condition)
    try:
        _native.condition_import(condition, _env.current(), (fd, description))
    finally:
        os.close(fd)
    return condition


def register() -> None:
    reduction.ForkingPickler.register(Buffer, _reduce_buffer)
    reduction.ForkingPickler.register(Tensor, _reduce_buffer)
    reduction.ForkingPickler.register(Condition, _reduce_condition)
    # Registered after the handlers that drop the inherited environment and devices, so it runs after them.
    os.register_at_fork(
        before=_inheriting.export_all, after_in_parent=_inheriting.close_exports, after_in_child=_inheriting.import_all
    )
