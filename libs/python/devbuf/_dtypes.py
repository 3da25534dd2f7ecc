"""Element types. They are named as safetensors and GGUF name them: "F32", "BF16", "Q4_K"."""

from typing import NamedTuple, TypeAlias

from ._errors import InvalidError, UnsupportedError

# DLPack's code, bits and lanes.
DLPackType: TypeAlias = tuple[int, int, int]


class _Type(NamedTuple):
    array_name: str  # as NumPy and PyTorch spell it
    dlpack: DLPackType


_TYPES = {
    "BOOL": _Type("bool", (6, 8, 1)),
    **{f"I{bits}": _Type(f"int{bits}", (0, bits, 1)) for bits in (8, 16, 32, 64)},
    **{f"U{bits}": _Type(f"uint{bits}", (1, bits, 1)) for bits in (8, 16, 32, 64)},
    **{f"F{bits}": _Type(f"float{bits}", (2, bits, 1)) for bits in (16, 32, 64)},
    **{f"C{bits}": _Type(f"complex{bits}", (5, bits, 1)) for bits in (64, 128)},
    "BF16": _Type("bfloat16", (4, 16, 1)),
    "F8_E4M3": _Type("float8_e4m3fn", (10, 8, 1)),
    "F8_E4M3FNUZ": _Type("float8_e4m3fnuz", (11, 8, 1)),
    "F8_E5M2": _Type("float8_e5m2", (12, 8, 1)),
    "F8_E5M2FNUZ": _Type("float8_e5m2fnuz", (13, 8, 1)),
    "F8_E8M0": _Type("float8_e8m0fnu", (14, 8, 1)),
}
_BY_ARRAY_NAME = {entry.array_name: name for name, entry in _TYPES.items()}
_BY_DLPACK = {entry.dlpack: name for name, entry in _TYPES.items()}

BYTES = _TYPES["U8"].dlpack
# PyTorch holds F4 as pairs, and so halves the last dimension.
F4_PAIRS = (17, 4, 2)


def parse(dtype: object) -> str:
    """Takes "F32", "float32", or NumPy's or PyTorch's type."""
    text = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    name = _BY_ARRAY_NAME.get(text, text.upper())
    if name not in _TYPES:
        raise InvalidError(f"unknown type {text!r}; the types are {', '.join(_TYPES)}")
    return name


def to_dlpack(name: str) -> DLPackType | None:
    """None for a type whose elements are packed into blocks or into parts of a byte."""
    return _TYPES[name].dlpack if name in _TYPES else None


def from_dlpack(dlpack: DLPackType) -> str:
    if dlpack not in _BY_DLPACK:
        raise UnsupportedError("devbuf has no name for DLPack's type {} of {} bits and {} lanes".format(*dlpack))
    return _BY_DLPACK[dlpack]


def item_size(name: str) -> int:
    return _TYPES[name].dlpack[1] // 8
