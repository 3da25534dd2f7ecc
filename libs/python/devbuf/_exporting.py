"""Giving a buffer to another library by DLPack, in order after the work that is queued on it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import _native

if TYPE_CHECKING:
    from ._buffer import Buffer

# DLPack's device types.
CPU, CUDA, CUDA_HOST, OPENCL, OTHER, CUDA_MANAGED = 1, 2, 3, 4, 12, 13

# DLPack's numbers for CUDA streams.
NO_ORDERING, LEGACY_STREAM = -1, 1


def device_of(buffer: Buffer) -> tuple[int, int]:
    info = buffer.device.info
    if buffer.host_pointer or (buffer.nbytes == 0 and "host_pointer" in info.abilities):
        return CPU, 0
    return info.dlpack_device_type or OTHER, 0 if info.dlpack_device_type == CPU else info.ordinal


def _order_before(buffer: Buffer, stream: int | None) -> None:
    if stream == NO_ORDERING:
        return
    # A consumer may destroy its stream at any time, so only a stream that has a queue can be made to wait.
    queue = buffer.device._queue_on(stream or LEGACY_STREAM) if device_of(buffer)[0] == CUDA else None
    if queue is None:
        buffer._wait_for_queued_work()
        return
    unfinished = buffer._queued_work()
    for request in unfinished:
        queue.after(request)
    if unfinished:
        queue.native_stream()  # returns once the waits are on the stream
    _native.queue_uses(queue, buffer)


def export(
    buffer: Buffer,
    stream: int | None,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    here = device_of(buffer)
    wanted = here if dl_device is None else (int(dl_device[0]), int(dl_device[1]))
    if wanted != here and (copy is False or wanted != (CPU, 0)):
        raise BufferError(f"the buffer is on {buffer.device.spec}, and only a copy to the CPU can take it elsewhere")
    if wanted[0] == CPU and stream not in (None, NO_ORDERING):
        raise BufferError("host memory has no streams, so stream must be None")
    _, shape, strides, _ = buffer._layout()
    # PyTorch aborts the process when it is given these.
    if any(stride < 0 and length > 1 for length, stride in zip(shape, strides or (), strict=False)):
        raise BufferError("a tensor with negative strides is not exported by DLPack; numpy.asarray takes it")

    copied = bool(copy) or wanted != here
    if copied:
        buffer = buffer._copy_to_host() if wanted[0] == CPU else buffer.to(buffer.device)
    _order_before(buffer, stream)
    return _native.dlpack_export(buffer, max_version is not None and max_version[0] >= 1, copied)
