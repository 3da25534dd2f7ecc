"""Conditions, which are timeline semaphores, and requests, which are points on them."""

from __future__ import annotations

from collections.abc import Generator
from functools import partial
from typing import TYPE_CHECKING, Any

from . import _env, _native, _waiting

if TYPE_CHECKING:
    from ._queue import Queue


class Condition(_native.Handle):
    """A counter that only rises. Threads, queues and other processes can wait for it to reach a value."""

    def __init__(self, initial: int = 0) -> None:
        _native.condition_create(self, _env.current(), initial)

    @property
    def value(self) -> int:
        return _native.condition_value(self)

    def signal(self, delta: int = 1) -> None:
        """Adds to the counter."""
        _native.condition_signal(self, delta)

    def set(self, value: int) -> None:
        """Raises the counter to `value`."""
        _native.condition_set(self, value)

    def fail(self, reason: str = "the condition was failed") -> None:
        """Makes every wait that is not met, now and later, raise CancelledError with this text."""
        _native.condition_fail(self, reason)

    def wait(self, value: int, timeout: float | None = None) -> None:
        """Blocks until the counter is at least `value`. After `timeout` seconds it raises TimedOutError."""
        _waiting.wait(partial(_native.condition_wait, self, value), timeout)

    def request(self, value: int) -> Request:
        """The moment at which the counter reaches `value`, to await or to give to Queue.after."""
        return Request(self, value)


class Request:
    """Work that will finish: call wait(), or await it. If the work fails, those and done() raise its error."""

    __slots__ = ("_queue", "condition", "value")

    def __init__(self, condition: Condition, value: int, queue: Queue | None = None) -> None:
        self.condition = condition
        self.value = value
        self._queue = queue

    def done(self) -> bool:
        """Never blocks."""
        try:
            return _native.condition_test(self.condition, self.value)
        finally:
            self._drop_finished_arrays()

    def wait(self, timeout: float | None = None) -> None:
        """After `timeout` seconds this raises TimedOutError, and the work goes on."""
        try:
            self.condition.wait(self.value, timeout)
        finally:
            self._drop_finished_arrays()

    def __await__(self) -> Generator[Any, None, None]:
        # Importing asyncio takes longer than all of devbuf, so only its users pay for that.
        from ._asyncio import until_over

        while not self.done():
            yield from until_over(self.condition, self.value).__await__()

    def _drop_finished_arrays(self) -> None:
        if self._queue is not None and not self._queue.closed:
            _native.queue_drop_finished(self._queue)
