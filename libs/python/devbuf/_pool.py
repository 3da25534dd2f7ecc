"""The caching allocator."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from . import _native, _waiting
from ._arguments import Size, to_bytes
from ._buffer import Buffer
from ._queue import Queue

if TYPE_CHECKING:
    from ._device import Device


class Pool(_native.Handle):
    """Allocates in constant time from memory that it keeps. Device.pool makes one."""

    def __init__(self, device: Device) -> None:
        self.device = device

    def alloc(self, size: Size, queue: Queue | None = None) -> Buffer:
        """A buffer that goes back to the pool when it is closed or dropped.

        With a queue, the block may be one whose earlier uses are still running on that queue.
        """
        block = Buffer(self.device)
        _native.pool_alloc(block, self, to_bytes(size), queue)
        if queue is not None and not block.host_pointer:
            block._pending.declare(queue)
        return block

    def trim(self, keep: Size = 0) -> None:
        """Gives free memory back to the device, until at most `keep` is reserved."""
        _native.pool_trim(self, to_bytes(keep))

    def stats(self) -> dict[str, int]:
        """live_bytes, reserved_bytes, their peaks, and the other fields of devbuf_pool_stats."""
        return _native.pool_stats(self)

    def sleep(self, backup: Buffer | None, *, timeout: float | None = None, force: bool = False) -> None:
        """Waits for queued work, copies the live blocks to `backup` and gives all memory back. Addresses stay valid.

        A backup needs stats()["reserved_bytes"], and None discards the bytes. It raises BufferError while an array in
        host memory lies on a block. With `force`, you promise not to touch such arrays before the wake.
        """
        _waiting.wait(partial(_native.pool_sleep, self, backup, force), timeout)

    def wake(self) -> None:
        """Undoes a sleep. After a failure, the pool still sleeps and nothing is lost."""
        _native.pool_wake(self)
