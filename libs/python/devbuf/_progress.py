"""The progress line that progress=True shows."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ._arguments import Progress


@contextmanager
def reporter(progress: Progress | bool | None, verb: str) -> Iterator[Progress | None]:
    """Gives the callback for a `progress` argument. On a terminal the line is redrawn, and a log gets each tenth."""
    if progress is not True:
        yield None if progress is False else progress
        return
    redraws = sys.stderr.isatty()
    shown_percent = -1

    def show(done: int, total: int) -> None:
        nonlocal shown_percent
        percent = 100 * done // total if total else 100
        if redraws or percent // 10 != shown_percent // 10:
            shown_percent = percent
            line = f"{verb} {done / 2**20:,.0f} of {total / 2**20:,.0f} MiB ({percent}%)"
            print(f"\r{line}" if redraws else line, end="" if redraws else "\n", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if redraws and shown_percent >= 0:
            print(file=sys.stderr)
