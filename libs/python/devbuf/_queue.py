"""Queues, which are streams."""

from __future__ import annotations

import array
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _native, _waiting
from ._arguments import HostArray, Size, to_bytes, to_pattern
from ._buffer import Buffer, checked_buffer
from ._condition import Condition, Request
from ._errors import InvalidError

if TYPE_CHECKING:
    from ._device import Device

# A one-dimensional array of any integer type from NumPy, PyTorch or the array module, or a list or a range.
Integers: TypeAlias = Sequence[int] | Any


def _integers(values: Integers) -> object:
    if isinstance(values, list | tuple | range):
        return array.array("q", values)
    try:
        return memoryview(values)  # type: ignore[arg-type]
    except TypeError:
        from ._importing import host_tensor

        return host_tensor(values)


class Queue(_native.Handle):
    """Work that runs in order while the caller goes on. Device.queue makes one.

    The queue holds each array and buffer until its work has ended, so they may be dropped at once. Closing or dropping
    the queue cancels everything from its first unmet wait, and blocks for the rest.
    """

    def __init__(self, device: Device) -> None:
        self.device = device
        self._condition: Condition | None = None

    def write(self, dst: Buffer, data: HostArray, offset: int = 0) -> Request:
        """Copies all bytes of `data`, which must not change until the request is done."""
        return self._transfer(dst, offset, data, to_host=False)

    def read_into(self, out: HostArray, src: Buffer, offset: int = 0) -> Request:
        """Fills `out` with the bytes from `offset`."""
        return self._transfer(src, offset, out, to_host=True)

    def fill(self, dst: Buffer, pattern: int | bytes, offset: int = 0, size: Size | None = None) -> Request:
        """Repeats a byte value, or a pattern of 1, 2, 4 or 8 bytes."""
        size = checked_buffer(dst)._size_from(offset, size)
        return self._request(_native.queue_fill(self, dst, offset, size, to_pattern(pattern)), dst)

    def copy(
        self, dst: Buffer, src: Buffer, size: Size | None = None, *, dst_offset: int = 0, src_offset: int = 0
    ) -> Request:
        """Copies between buffers of any devices. By default it copies the rest of `src`."""
        width = checked_buffer(src)._size_from(src_offset, size)
        return self.copy_rows(
            dst, src, width, 1, dst_pitch=width, src_pitch=width, dst_offset=dst_offset, src_offset=src_offset
        )

    def copy_rows(
        self,
        dst: Buffer,
        src: Buffer,
        width: int,
        count: int,
        *,
        dst_pitch: int,
        src_pitch: int,
        dst_offset: int = 0,
        src_offset: int = 0,
    ) -> Request:
        """Copies `count` rows of `width` bytes. A pitch is the distance from one row's start to the next."""
        rows = width, count, dst_pitch, src_pitch
        return self._request(_native.queue_copy(self, dst, dst_offset, src, src_offset, rows), dst, src)

    def copy_blocks(
        self, dst: Buffer, dst_blocks: Integers, src: Buffer, src_blocks: Integers, block_size: Size, *, layers: int = 1
    ) -> Request:
        """Copies block src_blocks[i] to block dst_blocks[i] for each i, as one step and in any order.

        With `layers`, each buffer is that many equal parts, and the blocks are copied in every part.
        No destination block may repeat, or be a source too.
        """
        size = to_bytes(block_size)
        pitches = [size, size] if layers == 1 else [_layer_size(buffer, layers) for buffer in (dst, src)]
        rows = size, layers, pitches[0], pitches[1]
        value = _native.queue_copy_batch(self, dst, _integers(dst_blocks), src, _integers(src_blocks), size, rows)
        return self._request(value, dst, src)

    def copy_batch(
        self, dst: Buffer, dst_offsets: Integers, src: Buffer, src_offsets: Integers, sizes: Integers
    ) -> Request:
        """Copies sizes[i] bytes from src_offsets[i] to dst_offsets[i] for each i, as one step and in any order.

        No copy may write bytes that another reads or writes.
        """
        value = _native.queue_copy_batch(
            self, dst, _integers(dst_offsets), src, _integers(src_offsets), 1, (0, 1, 0, 0), _integers(sizes)
        )
        return self._request(value, dst, src)

    def after(self, request: Request) -> None:
        """Holds later work until the request is done. If that fails, so does the queue."""
        if not isinstance(request, Request):
            raise TypeError(f"expected a request, not {type(request).__name__}; condition.request(value) makes one")
        _native.queue_after(self, request.condition, request.value)

    def signal(self, condition: Condition, delta: int = 1) -> None:
        """Adds to the condition once all earlier work has finished."""
        _native.queue_signal(self, condition, delta)

    def mark(self) -> Request:
        """A request for everything so far, including kernels that were launched on the native stream."""
        return self._request(_native.queue_mark(self))

    def finish(self, timeout: float | None = None) -> None:
        """Blocks until everything so far has finished."""
        self.mark().wait(timeout)

    def uses(self, buffer: Buffer) -> None:
        """Says that your own kernels on this queue use the buffer, so that it is not freed or reused under them."""
        _native.queue_uses(self, buffer)
        buffer._pending.declare(self)

    def native_stream(self, timeout: float | None = None) -> int:
        """The driver's stream, once all earlier work is on it. A kernel launched now follows that work."""
        stream = _waiting.wait(partial(_native.queue_native, self), timeout)
        self.device._queues_by_stream.setdefault(stream, self)
        return stream

    def _transfer(self, buffer: Buffer, offset: int, host: HostArray, *, to_host: bool) -> Request:
        request = self._request(_native.queue_transfer(self, buffer, offset, host, to_host), buffer)
        return host._note(request) if isinstance(host, Buffer) else request

    def _request(self, value: int, *used: Buffer) -> Request:
        if self._condition is None or self._condition.closed:
            condition = Condition.__new__(Condition)
            _native.queue_condition(condition, self)
            self._condition = condition
        request = Request(self._condition, value, self)
        for buffer in used:
            buffer._note(request)
        return request


def _layer_size(buffer: Buffer, layers: int) -> int:
    size = checked_buffer(buffer).nbytes
    if layers < 1 or size % layers:
        raise InvalidError(f"a buffer of {size} bytes is not {layers} equal layers")
    return size // layers
