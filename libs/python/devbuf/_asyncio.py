"""Awaiting a condition. Each event loop with waiters watches one eventfd, and nothing polls."""

import asyncio
import itertools
import weakref

from . import _env, _native


class _LoopWaiters:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._notifier = _native.Handle()
        self._fd = _native.notifier_create(self._notifier)
        self._tokens = itertools.count()
        self._futures: dict[int, asyncio.Future[None]] = {}

    async def wait(self, condition: _native.Handle, value: int) -> None:
        token = next(self._tokens)
        if not self._futures:
            self._loop.add_reader(self._fd, self._wake)
        self._futures[token] = self._loop.create_future()
        try:
            with _native.Handle() as watch:
                _native.notifier_watch(watch, self._notifier, _env.current(), condition, value, token)
                await self._futures[token]
        finally:
            del self._futures[token]
            if not self._futures:
                self._loop.remove_reader(self._fd)

    def _wake(self) -> None:
        for token in reversed(_native.notifier_take(self._notifier)):
            future = self._futures.get(token)
            if future is not None and not future.done():
                future.set_result(None)


# By the loop's id. An entry keeps its loop alive, and goes when its last waiter does.
_waiters: weakref.WeakValueDictionary[int, _LoopWaiters] = weakref.WeakValueDictionary()


async def until_over(condition: _native.Handle, value: int) -> None:
    """Returns once the condition has reached the value or has failed."""
    loop = asyncio.get_running_loop()
    waiters = _waiters.get(id(loop))
    if waiters is None:
        waiters = _waiters[id(loop)] = _LoopWaiters(loop)
    await waiters.wait(condition, value)
