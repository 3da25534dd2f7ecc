"""Devices, and everything that a device makes."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol, TypeAlias

from . import _env, _inheriting, _native
from ._arguments import HostArray, Size, StrPath, flags, to_bytes
from ._buffer import Buffer
from ._errors import Error, NotFoundError
from ._exporting import LEGACY_STREAM
from ._pool import Pool
from ._queue import Queue
from ._tensor import Tensor, dense_tensor

# In the order of the DEVBUF_CAN_* bits, and of the DEVBUF_DEVICE_* values.
_ABILITIES = (
    "alloc_host",
    "register_host",
    "fill",
    "copy",
    "copy_rows",
    "copy_peer",
    "stream",
    "grow",
    "native",
    "wrap",
    "host_pointer",
    "share_objects",
    "address",
    "export",
    "suballocate",
)
_TYPES = ("unknown", "cpu", "integrated", "discrete")


class DeviceInfo(NamedTuple):
    """What devices() and Device.info say about a device."""

    spec: str
    name: str
    type: str  # "cpu", "integrated", "discrete" or "unknown"
    total_bytes: int  # 0 if unknown
    max_alloc_bytes: int  # 0 if the total is the only limit
    alignment: int
    page_size: int  # the step in which a reserved buffer grows
    abilities: frozenset[str]  # what the backend does natively, such as "stream" and "grow"
    ordinal: int
    dlpack_device_type: int
    uuid: bytes


def _to_info(fields: dict[str, Any]) -> DeviceInfo:
    fields["abilities"] = frozenset(name for bit, name in enumerate(_ABILITIES) if fields["abilities"] >> bit & 1)
    fields["type"] = _TYPES[fields["type"]] if fields["type"] < len(_TYPES) else "unknown"
    return DeviceInfo(**fields)


def _explain_if_missing(spec: str) -> None:
    backend = spec.partition("?")[0].partition(":")[0].strip().lower()
    reason = _env.missing_backends().get(backend)
    if reason:
        raise NotFoundError(f"there is no backend {backend!r}, because {reason}") from None


def devices(backend: str | None = None) -> list[DeviceInfo]:
    """The devices of one backend, or of all whose drivers start. Naming a backend raises why it has none."""
    found = []
    for name in _env.backends() if backend is None else [backend]:
        try:
            found += [_to_info(fields) for fields in _native.device_list(_env.current(), name)]
        except Error:
            if backend is not None:
                _explain_if_missing(backend)
                raise
    return found


class _HasFileno(Protocol):
    def fileno(self) -> int: ...


class Device(_native.Handle):
    """Opens "auto", which is the best device that works, or a spec such as "cuda:1" or "cpu?capacity=1GiB"."""

    def __init__(self, spec: str = "auto") -> None:
        try:
            _native.device_open(self, _env.current(), spec)
        except NotFoundError:
            _explain_if_missing(spec)
            raise
        self.info = _to_info(_native.device_info(self))
        # What another process opens to get the same device with the same options.
        self._full_spec = self.spec + "".join(spec.partition("?")[1:])
        self._queues_by_stream: weakref.WeakValueDictionary[int, Queue] = weakref.WeakValueDictionary()
        self._legacy: Queue | None = None

    @property
    def spec(self) -> str:
        """The backend and the ordinal, such as "cuda:0", with no options."""
        return self.info.spec

    def free_bytes(self) -> int:
        """What could be allocated now."""
        return _native.device_free_bytes(self)

    def counters(self) -> dict[str, int]:
        """live_bytes, bytes_written, and the other fields of devbuf_device_counters."""
        return _native.device_counters(self)

    def native(self) -> tuple[int, int]:
        """The driver's context and device."""
        return _native.device_native(self)

    def alloc(self, size: Size, *, alignment: int = 0, shareable: bool = False) -> Buffer:
        """Device memory, with any content. If it is `shareable`, it passes through multiprocessing with no copy."""
        buffer = Buffer(self)
        _native.buffer_alloc(buffer, self, to_bytes(size), alignment, flags((shareable, _native.BUFFER_SHAREABLE)))
        if shareable:
            _inheriting.track(buffer)
        return buffer

    def empty(self, shape: int | Iterable[int], dtype: object, *, shareable: bool = False) -> Tensor:
        """A tensor in device memory, with any content. `dtype` is "F32", "float32", or NumPy's or PyTorch's type."""
        tensor, size = dense_tensor(self, shape, dtype)
        self.alloc(size, shareable=shareable)._make_view(tensor, 0, size)
        return tensor

    def alloc_host(
        self, size: Size, *, mapped: bool = False, portable: bool = False, shareable: bool = False
    ) -> Buffer:
        """Host memory for fast transfers, pinned if the device can.

        Kernels can reach it if it is `mapped`, and it is pinned for the backend's other devices if it is `portable`.
        """
        buffer = Buffer(self)
        wanted = flags(
            (mapped, _native.HOST_MAPPED), (portable, _native.HOST_PORTABLE), (shareable, _native.HOST_SHAREABLE)
        )
        _native.buffer_alloc_host(buffer, self, to_bytes(size), wanted)
        if shareable:
            _inheriting.track(buffer)
        return buffer

    def register(
        self, memory: HostArray, *, mapped: bool = False, portable: bool = False, read_only: bool = False
    ) -> Buffer:
        """A buffer on an array's own bytes, pinned if the device can. It keeps the array alive."""
        buffer = Buffer(self)
        wanted = flags(
            (mapped, _native.HOST_MAPPED), (portable, _native.HOST_PORTABLE), (read_only, _native.HOST_READ_ONLY)
        )
        _native.buffer_register(buffer, self, memory, wanted)
        return buffer

    def reserve(self, size: Size, *, alignment: int = 0) -> Buffer:
        """Addresses with no memory. Buffer.commit and Buffer.decommit make it grow and shrink in place."""
        buffer = Buffer(self)
        _native.buffer_reserve(buffer, self, to_bytes(size), alignment)
        return buffer

    def file(
        self,
        file: StrPath | int | _HasFileno,
        offset: int = 0,
        size: Size | None = None,
        *,
        writable: bool = False,
        direct: bool = False,
    ) -> Buffer:
        """A range of a file as a buffer: copying from it loads, and copying to it saves. By default, the rest of it.

        `file` is a path, which is created if `writable`, or an open file, which may be closed at once.
        `direct` bypasses the page cache.
        """
        if isinstance(file, str | os.PathLike):
            # O_NONBLOCK keeps a named pipe from blocking here before it is refused.
            fd = os.open(file, (os.O_RDWR | os.O_CREAT if writable else os.O_RDONLY) | os.O_NONBLOCK, 0o666)
            try:
                os.set_blocking(fd, True)
                return self.file(fd, offset, size, writable=writable, direct=direct)
            finally:
                os.close(fd)
        fd = file if isinstance(file, int) else file.fileno()
        length = max(0, os.fstat(fd).st_size - offset) if size is None else to_bytes(size)
        buffer = Buffer(self)
        _native.buffer_from_file(
            buffer, self, fd, offset, length, flags((writable, _native.FILE_WRITABLE), (direct, _native.FILE_DIRECT))
        )
        return buffer

    def queue(self, *, priority: int = 0, name: str | None = None) -> Queue:
        """A new queue. A priority above 0 is more urgent, and the name appears in the profile."""
        queue = Queue(self)
        _native.queue_create(queue, self, priority, name)
        return queue

    def adopt_queue(self, stream: int) -> Queue:
        """A queue on your own stream, such as torch.cuda.current_stream().cuda_stream, which must outlive it."""
        queue = Queue(self)
        _native.queue_adopt(queue, self, stream)
        self._queues_by_stream[stream] = queue
        return queue

    def pool(
        self,
        *,
        limit: Size = 0,
        alignment: int = 0,
        host: bool = False,
        queue_ordered: bool = False,
        keep: bool = False,
        slabs: bool = False,
        debug: bool = False,
        trace_file: StrPath | None = None,
    ) -> Pool:
        """A new pool. The options are the C API's DEVBUF_POOL_* flags, and a limit of 0 is none."""
        wanted = flags(
            (host, _native.POOL_HOST),
            (queue_ordered, _native.POOL_QUEUE_ORDERED),
            (keep, _native.POOL_KEEP),
            (slabs, _native.POOL_SLABS),
            (debug, _native.POOL_DEBUG),
        )
        trace = [] if trace_file is None else [os.fsencode(trace_file)]
        pool = Pool(self)
        _native.pool_create(pool, self, to_bytes(limit), alignment, wanted, *trace)
        return pool

    def __repr__(self) -> str:
        return f"<devbuf.Device: {self.spec}{', closed' if self.closed else ''}>"

    def _legacy_queue(self) -> Queue:
        """A queue on CUDA's legacy stream, which nobody can destroy. A failed one is replaced."""
        if self._legacy is not None:
            try:
                _native.queue_check(self._legacy)
                return self._legacy
            except Error:
                pass
        queue = Queue(weakref.proxy(self))  # a strong reference would be a cycle
        _native.queue_adopt(queue, self, 0)
        self._legacy = queue
        return queue

    def _queue_on(self, stream: int) -> Queue | None:
        if self.closed:
            return None
        queue = self._legacy_queue() if stream == LEGACY_STREAM else self._queues_by_stream.get(stream)
        return None if queue is None or queue.closed else queue


class _TorchDevice(Protocol):
    @property
    def type(self) -> str: ...


# A device, a spec, a CUDA ordinal or a torch.device.
DeviceLike: TypeAlias = Device | str | int | _TorchDevice

_by_spec: weakref.WeakValueDictionary[str, Device] = weakref.WeakValueDictionary()
os.register_at_fork(after_in_child=_by_spec.clear)


def as_device(device: DeviceLike) -> Device:
    """Calls that name the same spec share one device, for as long as anything uses it."""
    if isinstance(device, Device):
        return device
    spec = f"cuda:{device}" if isinstance(device, int) else str(device)
    found = _by_spec.get(spec)
    if found is None or found.closed:
        found = _by_spec[spec] = Device(spec)
    return found
