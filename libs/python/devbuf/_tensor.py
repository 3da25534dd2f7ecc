"""A buffer with a type and a shape."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

from . import _dtypes
from ._buffer import Buffer, Layout
from ._errors import InvalidError

if TYPE_CHECKING:
    from ._device import Device


class Tensor(Buffer):
    """Give it to torch.from_dlpack, numpy.from_dlpack or any other user of DLPack, and nothing is copied.

    A quantised tensor keeps its own `dtype` and `shape`, and is exported as rows of bytes. Only a tensor from
    from_dlpack can have strides; Buffer's methods then see the bytes from its lowest element to its highest.
    """

    def __init__(
        self,
        device: Device,
        dtype: str,
        shape: tuple[int, ...],
        strides: tuple[int, ...] | None = None,
        offset: int = 0,
    ) -> None:
        super().__init__(device)
        self.dtype = dtype
        self.shape = shape
        self._strides = strides
        self._first_element = offset

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_contiguous(self) -> bool:
        if self._strides is None or 0 in self.shape:
            return True
        return all(
            length == 1 or stride == math.prod(self.shape[axis + 1 :])
            for axis, (length, stride) in enumerate(zip(self.shape, self._strides, strict=True))
        )

    def numpy(self) -> Any:
        """A NumPy array: on the same memory where the CPU can reach it, and otherwise on a copy."""
        self._wait_for_queued_work()
        return (self if self.host_pointer else self._copy_to_host()).__array__()

    def __repr__(self) -> str:
        return f"<devbuf.Tensor: {self.dtype} {self.shape}, {'closed' if self.closed else f'on {self.device.spec}'}>"

    def _layout(self) -> Layout:
        dlpack = _dtypes.to_dlpack(self.dtype)
        if dlpack is not None:
            return dlpack, self.shape, self._strides, self._first_element
        rows = math.prod(self.shape[:-1])
        row_bytes, remainder = divmod(self.nbytes, rows or 1)
        if remainder:
            return _dtypes.BYTES, (self.nbytes,), None, 0
        return _dtypes.F4_PAIRS if self.dtype == "F4" else _dtypes.BYTES, (*self.shape[:-1], row_bytes), None, 0

    def _empty_like(self, device: Device) -> Self:
        return type(self)(device, self.dtype, self.shape, self._strides, self._first_element)


def dense_tensor(device: Device, shape: int | Iterable[int], dtype: object) -> tuple[Tensor, int]:
    """A tensor that has no memory yet, and the bytes that it needs."""
    lengths = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    if any(length < 0 for length in lengths):
        raise InvalidError(f"the shape {lengths} has a negative dimension")
    name = _dtypes.parse(dtype)
    return Tensor(device, name, lengths), math.prod(lengths) * _dtypes.item_size(name)
