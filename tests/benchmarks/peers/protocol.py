"""The Python side of ../peer.h, and the choice of a peer's fastest settings."""

import os
import socket
import sys
import time
from collections.abc import Callable

TRIALS_PER_SETTING = 2

# A command is answered with its own letter, unless its handler returns False.
Handler = Callable[[], bool | None]


def serve(handlers: dict[bytes, Handler]) -> None:
    """Enters the benchmark's folder, and answers its commands until it closes the socket."""
    with socket.socket(fileno=sys.stdin.fileno()).makefile("rwb", buffering=0) as channel:
        channel.write(channel.read(1))
        os.chdir(channel.readline().decode().rstrip("\n"))
        while command := channel.read(1):
            channel.write(b"-" if handlers[command]() is False else command)


class Tuner:
    """Finds the fastest of some named settings. Which one that is depends on the machine and on the task."""

    def __init__(self, names: list[str]) -> None:
        self.seconds = dict.fromkeys(names, float("inf"))
        self.untried = names * TRIALS_PER_SETTING if len(names) > 1 else []

    def best(self) -> str:
        return min(self.seconds, key=self.seconds.__getitem__)

    def try_next(self, run: Callable[[str], object]) -> bool:
        """Times one setting. When none is left, it prints the choice and returns False."""
        if not self.untried:
            others = [f"{name}, {s * 1000:.1f} ms" for name, s in self.seconds.items() if len(self.seconds) > 1]
            print(f"The peer uses {self.best()}." + (f" Tried: {'; '.join(others)}." if others else ""), flush=True)
            return False
        name = self.untried.pop()
        start = time.perf_counter()
        result = run(name)
        self.seconds[name] = min(self.seconds[name], time.perf_counter() - start)
        del result  # Freeing it is not part of the time.
        return True
