"""Makes PyTorch and CuPy take their GPU memory from devbuf's pool."""

import ctypes
import os
from typing import Any


class _PoolStats(ctypes.Structure):
    _fields_ = [
        ("struct_size", ctypes.c_size_t),
        ("live_bytes", ctypes.c_uint64),
        ("peak_live_bytes", ctypes.c_uint64),
        ("reserved_bytes", ctypes.c_uint64),
        ("peak_reserved_bytes", ctypes.c_uint64),
        ("largest_free_block", ctypes.c_uint64),
        ("live_blocks", ctypes.c_uint64),
        ("pending_bytes", ctypes.c_uint64),
        ("backend_allocations", ctypes.c_uint64),
    ]


class Allocator:
    """The hooks of libdevbuf-allocator. Both frameworks share one pool for each GPU."""

    def __init__(self, library: str | os.PathLike[str] = "libdevbuf-allocator.so.0") -> None:
        self._path = os.fspath(library)
        self._library = ctypes.CDLL(self._path)
        self._library.devbuf_last_error.restype = ctypes.c_char_p

    def torch_pool(self) -> Any:
        """A new torch.cuda.MemPool for the current GPU, whose segments come from devbuf."""
        import torch

        if self._path not in _torch_segment_hooks:
            hooks = torch.cuda.memory.CUDAPluggableAllocator(
                self._path, "devbuf_torch_segment_malloc", "devbuf_torch_segment_free"
            )
            _torch_segment_hooks.setdefault(self._path, hooks.allocator())
        torch.cuda.init()
        return torch.cuda.MemPool(_torch_segment_hooks[self._path])

    def use_in_torch(self) -> None:
        """Replaces PyTorch's allocator. Call this before PyTorch first uses CUDA; torch_pool then cannot be used."""
        import torch

        allocator = torch.cuda.memory.CUDAPluggableAllocator(
            self._path, "devbuf_torch_malloc_or_throw", "devbuf_torch_free"
        )
        allocator.allocator().set_record_stream_fn(self._address("devbuf_torch_record_stream"))
        allocator.allocator().set_reset_fn(self._address("devbuf_torch_reset"))
        torch.cuda.memory.change_current_allocator(allocator)

    def use_in_cupy(self) -> None:
        """From now on, each array is reused in the order of the stream that was current when it was made."""
        import cupy

        malloc, free = self._address("devbuf_cupy_malloc"), self._address("devbuf_cupy_free")

        def allocate(size: int) -> Any:
            stream = cupy.cuda.get_current_stream()
            if stream.ptr not in _cupy_hooks:
                _cupy_hooks.setdefault(stream.ptr, cupy.cuda.CFunctionAllocator(stream.ptr, malloc, free, stream))
            memory = _cupy_hooks[stream.ptr].malloc(size)
            if size and not memory.ptr:
                raise MemoryError(self._last_error())
            return memory

        cupy.cuda.set_allocator(allocate)

    def stats(self, device: int = 0) -> dict[str, int]:
        """The fields of devbuf_pool_stats."""
        stats = _PoolStats(ctypes.sizeof(_PoolStats))
        self._check(self._library.devbuf_pool_get_stats(self._pool(device), ctypes.byref(stats)))
        return {field[0]: getattr(stats, field[0]) for field in _PoolStats._fields_[1:]}

    def trim(self, device: int = 0, keep_bytes: int = 0) -> None:
        """Waits until freed blocks are out of use, and gives free memory back to the driver."""
        self._check(self._library.devbuf_allocator_trim(device, ctypes.c_uint64(keep_bytes)))

    def _pool(self, device: int) -> ctypes.c_void_p:
        pool = ctypes.c_void_p()
        self._check(self._library.devbuf_allocator_pool(device, ctypes.byref(pool)))
        return pool

    def _address(self, function: str) -> int | None:
        return ctypes.cast(self._library[function], ctypes.c_void_p).value

    def _last_error(self) -> str:
        text: bytes = self._library.devbuf_last_error()
        return text.decode(errors="replace")

    def _check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self._last_error())


# By library path. PyTorch calls a pool's hooks for as long as any of its segments lives, which may be after the pool.
_torch_segment_hooks: dict[str, Any] = {}

# By stream handle. Each entry keeps its stream alive, as the library needs.
_cupy_hooks: dict[int, Any] = {}
