"""Waits that Ctrl-C can end."""

import math
import time
from collections.abc import Callable
from typing import TypeVar

from ._errors import InvalidError, TimedOutError

_Result = TypeVar("_Result")


def wait(call: Callable[[int], _Result], timeout: float | None, step: float = 0.05) -> _Result:
    """Repeats `call`, which takes a timeout in nanoseconds, in short steps. Python handles signals between them."""
    if timeout is not None and not timeout >= 0:
        raise InvalidError(f"a timeout is None or a number of seconds from 0 up, not {timeout}")
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    while True:
        start = time.monotonic()
        seconds = max(0.0, min(step, deadline - start))
        try:
            return call(math.ceil(seconds * 1e9))
        except TimedOutError:
            now = time.monotonic()
            # A timeout that comes early is the work's own failure, and would come again.
            if now >= deadline or now - start < seconds / 2:
                raise
