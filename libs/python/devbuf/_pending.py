"""The queued work on one allocation. A DLPack consumer must come after it."""

from __future__ import annotations

import threading
import weakref
from typing import TYPE_CHECKING

from . import _native
from ._condition import Condition, Request
from ._errors import Error

if TYPE_CHECKING:
    from ._queue import Queue

_MIN_ENTRIES_TO_PRUNE = 16


def _is_over(condition: Condition, value: int) -> bool:
    try:
        return _native.condition_test(condition, value)
    except Error:
        return True


class PendingWork:
    """A buffer and its views share one. It keeps no queue alive."""

    __slots__ = ("_declared", "_latest", "_lock", "_prune_at")

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forgets all work. A forked child does this, and the lock may have been held at the fork."""
        self._lock = threading.RLock()  # a finaliser or a signal handler may enqueue while its thread holds this
        # The latest request's value, by its queue's condition and the start and end of the view that it used.
        self._latest: dict[tuple[Condition, int, int], int] = {}
        self._prune_at = _MIN_ENTRIES_TO_PRUNE
        self._declared: list[weakref.ref[Queue]] = []

    def add(self, request: Request, start: int, end: int) -> None:
        key = request.condition, start, end
        with self._lock:
            self._latest[key] = max(request.value, self._latest.get(key, 0))
            if len(self._latest) >= self._prune_at:
                for old, value in self._latest.copy().items():
                    if _is_over(old[0], value) and self._latest.get(old) == value:
                        self._latest.pop(old, None)
                self._prune_at = max(_MIN_ENTRIES_TO_PRUNE, 2 * len(self._latest))

    def declare(self, queue: Queue) -> None:
        """Notes that the runtime's own kernels on `queue` may use the memory."""
        with self._lock:
            self._declared = [ref for ref in self._declared if ref() not in (None, queue)] + [weakref.ref(queue)]

    def requests(self, start: int, end: int) -> list[Request]:
        """What must finish before someone else touches these bytes. A failure of that work is raised, once."""
        found = []
        for key, value in self._latest.copy().items():
            condition, used_start, used_end = key
            if used_start < end and start < used_end and not condition.closed:
                try:
                    if not _native.condition_test(condition, value):
                        found.append(Request(condition, value))
                except Error:
                    self._latest.pop(key, None)
                    raise
        queues = (ref() for ref in self._declared)
        return found + [queue.mark() for queue in queues if queue is not None and not queue.closed]
