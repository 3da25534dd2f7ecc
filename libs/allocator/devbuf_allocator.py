"""Makes PyTorch and CuPy take their GPU memory from devbuf's pool."""

import contextlib
import ctypes
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from typing import Any

_FOREVER = ctypes.c_uint64(-1)
_FILE_WRITABLE = 1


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


def _default_library() -> str:
    """The library of the devbuf package beside this module, where pip puts both, or else the system's."""
    name = "libdevbuf-allocator.so.0"
    packaged = os.path.join(os.path.dirname(os.path.abspath(__file__)), "devbuf", "lib", name)
    return packaged if os.path.exists(packaged) else name


class Allocator:
    """The hooks of libdevbuf-allocator. Both frameworks share one pool for each GPU and tag."""

    def __init__(self, library: str | os.PathLike[str] | None = None) -> None:
        self._path = os.fspath(_default_library() if library is None else library)
        self._library = ctypes.CDLL(self._path)
        self._library.devbuf_last_error.restype = ctypes.c_char_p
        self._library.devbuf_buffer_device.restype = ctypes.c_void_p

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

    @contextlib.contextmanager
    def tagged(self, tag: str) -> Iterator[None]:
        """Inside, this thread's allocations come from the tag's pool. For CuPy, and for PyTorch after use_in_torch."""
        outer = getattr(_thread, "tag", None)
        self._set_tag(tag)
        try:
            yield
        finally:
            self._set_tag(outer)

    @contextlib.contextmanager
    def torch_tagged(self, tag: str) -> Iterator[None]:
        """As `tagged`, for PyTorch with its own allocator. Each tag has a MemPool, which is never freed."""
        import torch

        key = (self._path, torch.cuda.current_device(), tag)
        if key in _sleeping:  # PyTorch would hand out its cached blocks without asking the hooks.
            raise RuntimeError(f"the pool of the tag {tag!r} is asleep; wake it first")
        if key not in _torch_tagged_pools:
            _torch_tagged_pools.setdefault(key, self.torch_pool())
        with self.tagged(tag), torch.cuda.use_mem_pool(_torch_tagged_pools[key]):
            yield

    def sleep(
        self, tag: str, device: int = 0, *, discard: bool = False, folder: str | os.PathLike[str] | None = None
    ) -> None:
        """Waits for the GPU, and gives the tag's memory back. Its tensors must not be used until `wake`.

        Their bytes are kept in host memory, or in a nameless file in `folder`. With `discard` they are lost.
        """
        if discard and folder is not None:
            raise ValueError("discarded bytes need no folder")
        size = self._stats_of_used_tag(device, tag)["reserved_bytes"]
        _synchronize(device)
        pool = self._pool(device, tag)
        backup = None if discard else self._make_backup(pool, size, folder)
        try:
            self._check(self._library.devbuf_pool_sleep(pool, backup, _FOREVER))
        finally:
            self._library.devbuf_buffer_release(backup)
        _sleeping.add((self._path, device, tag))

    def wake(self, tag: str, device: int = 0) -> None:
        """Gives the tag's tensors memory again, at the same addresses. If it raises, nothing is lost: call it again."""
        self._stats_of_used_tag(device, tag)
        self._check(self._library.devbuf_pool_wake(self._pool(device, tag)))
        _sleeping.discard((self._path, device, tag))

    def stats(self, device: int = 0, tag: str | None = None) -> dict[str, int]:
        """The fields of devbuf_pool_stats."""
        stats = _PoolStats(ctypes.sizeof(_PoolStats))
        self._check(self._library.devbuf_pool_get_stats(self._pool(device, tag), ctypes.byref(stats)))
        return {field[0]: getattr(stats, field[0]) for field in _PoolStats._fields_[1:]}

    def trim(self, device: int = 0, keep_bytes: int = 0) -> None:
        """Waits until freed blocks are out of use, and gives free memory back to the driver."""
        self._check(self._library.devbuf_allocator_trim(device, ctypes.c_uint64(keep_bytes)))

    def _pool(self, device: int, tag: str | None) -> ctypes.c_void_p:
        pool = ctypes.c_void_p()
        self._check(self._library.devbuf_allocator_tagged_pool(device, _encode(tag), ctypes.byref(pool)))
        return pool

    def _set_tag(self, tag: str | None) -> None:
        self._check(self._library.devbuf_allocator_set_tag(_encode(tag)))
        _thread.tag = tag

    def _stats_of_used_tag(self, device: int, tag: str) -> dict[str, int]:
        """Catches a misspelt tag, which would otherwise name a new and empty pool."""
        stats = self.stats(device, tag)
        if not stats["peak_live_bytes"]:
            raise ValueError(f"nothing has been allocated with the tag {tag!r} on GPU {device}")
        return stats

    def _make_backup(self, pool: ctypes.c_void_p, size: int, folder: str | os.PathLike[str] | None) -> ctypes.c_void_p:
        library, backup, length = self._library, ctypes.c_void_p(), ctypes.c_uint64(size)
        # An empty block takes no memory, and tells the pool's device.
        self._check(library.devbuf_pool_alloc(pool, ctypes.c_uint64(0), None, ctypes.byref(backup)))
        device = ctypes.c_void_p(library.devbuf_buffer_device(backup))
        library.devbuf_buffer_release(backup)
        if folder is None:
            self._check(library.devbuf_buffer_alloc_host(device, length, 0, ctypes.byref(backup)))
            return backup
        with tempfile.TemporaryFile(dir=os.path.expanduser(folder)) as file:
            start, out = ctypes.c_uint64(0), ctypes.byref(backup)
            self._check(library.devbuf_buffer_from_file(device, file.fileno(), start, length, _FILE_WRITABLE, out))
        return backup

    def _address(self, function: str) -> int | None:
        return ctypes.cast(self._library[function], ctypes.c_void_p).value

    def _last_error(self) -> str:
        text: bytes = self._library.devbuf_last_error()
        return text.decode(errors="replace")

    def _check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self._last_error())


def _encode(tag: str | None) -> bytes | None:
    if tag is not None and "\0" in tag:
        raise ValueError("a tag cannot contain a NUL character")
    return None if tag is None else tag.encode()


def _synchronize(device: int) -> None:
    """Waits for every stream, since a framework may use a tensor on one that the hooks have not seen."""
    if "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized():
        sys.modules["torch"].cuda.synchronize(device)
    elif "cupy" in sys.modules:
        sys.modules["cupy"].cuda.Device(device).synchronize()


# Its attribute `tag` is this thread's current tag.
_thread = threading.local()

# Both are by library path, GPU and tag.
_torch_tagged_pools: dict[tuple[str, int, str], Any] = {}
_sleeping: set[tuple[str, int, str]] = set()

# By library path. PyTorch calls a pool's hooks for as long as any of its segments lives, which may be after the pool.
_torch_segment_hooks: dict[str, Any] = {}

# By stream handle. Each entry keeps its stream alive, as the library needs.
_cupy_hooks: dict[int, Any] = {}
