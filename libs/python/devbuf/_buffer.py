"""Buffers, and the transfers that are finished when they return."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from . import _dtypes, _exporting, _inheriting, _native
from ._arguments import Size, to_bytes, to_pattern
from ._condition import Request
from ._pending import PendingWork

if TYPE_CHECKING:
    from ._device import Device, DeviceLike
    from ._tensor import Tensor

# The element type, the shape, the strides in elements, and the first element's offset in bytes.
Layout: TypeAlias = tuple[_dtypes.DLPackType, tuple[int, ...], tuple[int, ...] | None, int]


class Buffer(_native.BufferBase):
    """Bytes on a device, in host memory or in a file. A Device, a Pool or a Model makes one.

    Its methods block, and are not ordered with any queue. A `size` of None means the rest of the buffer.
    The memory lives until the buffer, its views, the arrays made from it and the work queued on it are all gone.
    """

    def __init__(self, device: Device) -> None:
        self.device = device
        self._pending = PendingWork()
        self._start = 0  # in the allocation, if this is a view

    @property
    def nbytes(self) -> int:
        return _native.buffer_describe(self)[0]

    @property
    def read_only(self) -> bool:
        return bool(_native.buffer_describe(self)[1] & _native.BUFFER_READ_ONLY)

    @property
    def shareable(self) -> bool:
        """Whether it can pass through multiprocessing."""
        return bool(_native.buffer_describe(self)[1] & _native.BUFFER_SHAREABLE)

    @property
    def pinned(self) -> bool:
        """Whether it is host memory that the driver has pinned."""
        return bool(_native.buffer_describe(self)[2] & _native.HOST_PINNED)

    @property
    def host_pointer(self) -> int | None:
        """The first byte's address, or None where the CPU cannot reach it."""
        return _native.buffer_describe(self)[3] or None

    def native(self) -> tuple[int, int]:
        """The handle that kernels use, and the offset into it, which is 0 where handles are addresses."""
        return _native.buffer_native(self)

    def set_label(self, label: str) -> None:
        """Names the buffer in the profile."""
        _native.buffer_set_label(self, label)

    def view(self, offset: int = 0, size: Size | None = None) -> Buffer:
        """Some of the bytes, with no copy."""
        view = Buffer(self.device)
        self._make_view(view, offset, self._size_from(offset, size))
        return view

    def as_tensor(self, shape: int | Iterable[int], dtype: object, offset: int = 0) -> Tensor:
        """A dense tensor on the bytes from `offset`, with no copy."""
        from ._tensor import dense_tensor

        tensor, size = dense_tensor(self.device, shape, dtype)
        self._make_view(tensor, offset, size)
        return tensor

    def read(self, offset: int = 0, size: Size | None = None) -> bytes:
        """A copy of the bytes. read_into fills an array of your own instead."""
        return _native.buffer_read(self, offset, self._size_from(offset, size))

    def fill(self, pattern: int | bytes, offset: int = 0, size: Size | None = None) -> None:
        """Repeats a byte value, or a pattern of 1, 2, 4 or 8 bytes."""
        _native.buffer_fill(self, offset, self._size_from(offset, size), to_pattern(pattern))

    def copy_from(self, src: Buffer, size: Size | None = None, *, offset: int = 0, src_offset: int = 0) -> None:
        """Copies from a buffer of any device. By default it copies the rest of `src`."""
        width = checked_buffer(src)._size_from(src_offset, size)
        _native.buffer_copy(self, offset, src, src_offset, (width, 1, width, width))

    def copy_rows_from(
        self, src: Buffer, width: int, count: int, *, pitch: int, src_pitch: int, offset: int = 0, src_offset: int = 0
    ) -> None:
        """Copies `count` rows of `width` bytes. A pitch is the distance from one row's start to the next."""
        _native.buffer_copy(self, offset, src, src_offset, (width, count, pitch, src_pitch))

    def to(self, device: DeviceLike) -> Self:
        """A copy on `device`, made once the work that is queued on this buffer has finished."""
        from ._device import as_device

        target = as_device(device)
        return self._copy_into(target.alloc(self.nbytes))

    def commit(self, offset: int = 0, size: Size | None = None) -> None:
        """Gives memory to every page of a reserved buffer that the range touches."""
        _native.buffer_commit(self, offset, self._size_from(offset, size))

    def decommit(self, offset: int = 0, size: Size | None = None, *, force: bool = False) -> None:
        """Gives back the pages wholly inside the range, after the work queued so far.

        It raises BufferError while an array in host memory lies on them. With `force`, you promise not to touch it.
        """
        _native.buffer_decommit(self, offset, self._size_from(offset, size), force)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """The consumer's stream, or else this call, waits for the work that is queued on the buffer."""
        return _exporting.export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _exporting.device_of(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """NumPy hides a failure of the buffer protocol, and would make an array of one object. This raises it."""
        import numpy

        array = numpy.asarray(memoryview(self), dtype)
        return array.copy() if copy else array

    def __bytes__(self) -> bytes:
        return self.read()

    def __reduce__(self) -> Any:
        raise TypeError("a buffer cannot be pickled; one made with shareable=True can pass through multiprocessing")

    def __repr__(self) -> str:
        return f"<devbuf.Buffer: {'closed' if self.closed else f'{self.nbytes} bytes on {self.device.spec}'}>"

    def _layout(self) -> Layout:
        """The extension calls this for DLPack and the buffer protocol."""
        return _dtypes.BYTES, (self.nbytes,), None, 0

    def _empty_like(self, device: Device) -> Self:
        """An object of the same class and layout that has no memory yet."""
        return type(self)(device)

    def _size_from(self, offset: int, size: Size | None) -> int:
        return max(0, self.nbytes - offset) if size is None else to_bytes(size)

    def _make_view(self, view: Buffer, offset: int, size: int) -> None:
        _native.buffer_view(view, self, offset, size)
        view._pending, view._start = self._pending, self._start + offset
        _inheriting.track_view(view, self)

    def _copy_into(self, memory: Buffer) -> Self:
        self._wait_for_queued_work()
        memory.copy_from(self)
        copy = self._empty_like(memory.device)
        memory._make_view(copy, 0, self.nbytes)
        return copy

    def _copy_to_host(self) -> Self:
        from ._device import as_device

        device = as_device("cpu") if self.device.closed else self.device
        # An empty allocation has no address, and so would not count as host memory.
        return self._copy_into(device.alloc_host(max(1, self.nbytes)))

    def _note(self, request: Request) -> Request:
        self._pending.add(request, self._start, self._start + self.nbytes)
        return request

    def _queued_work(self) -> list[Request]:
        return self._pending.requests(self._start, self._start + self.nbytes)

    def _wait_for_queued_work(self) -> None:
        for request in self._queued_work():
            request.wait()


def checked_buffer(buffer: object) -> Buffer:
    if not isinstance(buffer, Buffer):
        raise TypeError(f"expected a devbuf buffer, not {type(buffer).__name__}; devbuf.from_dlpack makes one")
    return buffer
