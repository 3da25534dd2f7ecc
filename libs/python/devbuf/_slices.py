"""Loading part of a tensor, as tensor parallelism needs."""

from __future__ import annotations

import array
import math
import operator
from types import EllipsisType
from typing import TYPE_CHECKING, NamedTuple, SupportsIndex, TypeAlias

from . import _native
from ._errors import InvalidError
from ._tensor import Tensor

if TYPE_CHECKING:
    from ._model import Model

_Index: TypeAlias = SupportsIndex | slice | EllipsisType


class Entry(NamedTuple):
    """What a model's header says about one tensor."""

    number: int
    dtype: str
    shape: tuple[int, ...]
    nbytes: int


def _choose(key: tuple[_Index, ...], shape: tuple[int, ...]) -> tuple[list[range], tuple[int, ...]]:
    """The chosen entries of each dimension, and the result's shape."""
    given = [index for index in key if not isinstance(index, EllipsisType)]
    if len(given) > len(shape) or len(key) - len(given) > 1:
        raise IndexError(f"too many indices for a tensor of shape {shape}")
    gap = next((i for i, index in enumerate(key) if index is Ellipsis), len(given))
    given[gap:gap] = [slice(None)] * (len(shape) - len(given))

    chosen, result_shape = [], []
    for index, length in zip(given, shape, strict=True):
        if isinstance(index, slice):
            entries = range(length)[index]
            if entries.step < 0:
                raise InvalidError("a slice's step must be positive")
            result_shape.append(len(entries))
        else:
            position = operator.index(index)
            if not -length <= position < length:
                raise IndexError(f"index {position} is outside a dimension of {length}")
            entries = range(position % length, position % length + 1)
        chosen.append(entries)
    return chosen, tuple(result_shape)


class TensorSlice:
    """Index it with integers, slices and an ellipsis, and only those bytes are read. Model.get_slice makes one."""

    def __init__(self, model: Model, entry: Entry) -> None:
        self._model = model
        self._entry = entry
        self.dtype = entry.dtype
        self.shape = entry.shape
        self.nbytes = entry.nbytes

    def get_shape(self) -> list[int]:
        """`shape`, as the safetensors package gives it."""
        return list(self.shape)

    def get_dtype(self) -> str:
        """`dtype`, as the safetensors package gives it."""
        return self.dtype

    def __getitem__(self, key: _Index | tuple[_Index, ...]) -> Tensor:
        chosen, shape = _choose(key if isinstance(key, tuple) else (key,), self.shape)
        device = self._model.device
        tensor = Tensor(device, self.dtype, shape)
        source = self._model._file_buffer(self._entry)
        if 0 in shape:
            _native.buffer_alloc(tensor, device, 0, 0, 0)
            return tensor

        start, width, loops = self._runs(chosen)
        count, pitch = loops.pop() if loops else (1, width)
        offsets = [start]
        for repeats, stride in loops:
            offsets = [offset + i * stride for offset in offsets for i in range(repeats)]
        size = len(offsets) * count * width
        _native.buffer_alloc(tensor, device, size, 0, 0)
        with device.queue() as queue:
            targets = array.array("Q", range(0, size, count * width))
            _native.queue_copy_batch(
                queue, tensor, targets, source, array.array("Q", offsets), 1, (width, count, width, pitch)
            )
            queue.finish()
        return tensor

    def _runs(self, chosen: list[range]) -> tuple[int, int, list[tuple[int, int]]]:
        """The first byte, the width of each contiguous run, and the (count, stride) of the loops around it."""
        while chosen and len(chosen[-1]) == self.shape[len(chosen) - 1]:
            chosen = chosen[:-1]
        if not chosen:
            return 0, self.nbytes, []

        # The library knows the types, and refuses a run that would cut a quantised block or a byte.
        *outer, inner = chosen
        run_length = len(inner) if inner.step == 1 else 1
        start, total = _native.model_slice(self._model, self._entry.number, len(outer), inner.start, run_length)
        width = total // math.prod(self.shape[: len(outer)])
        loops = []
        for dimension, entries in enumerate(outer):
            stride = self.nbytes // math.prod(self.shape[: dimension + 1])
            start += entries.start * stride
            loops.append((len(entries), entries.step * stride))
        loops.append((len(inner) // run_length, inner.step * width))

        merged: list[tuple[int, int]] = []
        for count, stride in loops:
            if merged and merged[-1][1] == count * stride:
                merged[-1] = merged[-1][0] * count, stride
            elif count > 1:
                merged.append((count, stride))
        return start, width, merged
