"""The kinds of argument that many calls share."""

import os
from collections.abc import Callable
from typing import Any, TypeAlias

from . import _native

# Bytes, or text such as "1.5 GiB".
Size: TypeAlias = int | str
StrPath: TypeAlias = str | os.PathLike[str]
# Anything contiguous that has the buffer protocol, or that has DLPack and is in host memory. Python 3.11 has no type
# for the former.
HostArray: TypeAlias = Any
# Called with the bytes done and the total.
Progress: TypeAlias = Callable[[int, int], object]


def to_bytes(size: Size) -> int:
    return _native.parse_size(size) if isinstance(size, str) else size


def to_pattern(value: int | bytes) -> bytes:
    return bytes(value) if isinstance(value, bytes | bytearray) else bytes([value])


def flags(*choices: tuple[bool, int]) -> int:
    """Combines the flags that are chosen."""
    return sum(flag for chosen, flag in choices if chosen)
