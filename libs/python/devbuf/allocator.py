"""Makes PyTorch and CuPy take their GPU memory from devbuf's pool."""

import devbuf_allocator

from ._paths import packaged

__all__ = ["Allocator"]


class Allocator(devbuf_allocator.Allocator):
    """The hooks of this package's own libdevbuf-allocator."""

    def __init__(self) -> None:
        super().__init__(packaged("lib", "libdevbuf-allocator.so.0"))
