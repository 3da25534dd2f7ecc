"""The GIL, and objects that several threads use."""

import gc
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import devbuf
import pytest


@pytest.fixture(autouse=True)
def restore_the_switch_interval() -> Iterator[None]:
    interval = sys.getswitchinterval()
    yield
    sys.setswitchinterval(interval)


def test_small_transfers_in_host_memory_keep_the_gil(cpu: devbuf.Device) -> None:
    buffer, data, go, ran = cpu.alloc(64), bytes(range(64)), threading.Event(), threading.Event()

    def run() -> None:
        go.wait()
        ran.set()

    gc.collect()  # releasing a handle releases the GIL
    sys.setswitchinterval(100)  # the other thread now runs only if this one releases the GIL
    other = threading.Thread(target=run)
    other.start()
    go.set()
    for _ in range(20_000):
        buffer.write(data)
        assert buffer.read() == data
    assert not ran.is_set()
    other.join()


def test_a_small_write_that_waits_for_prior_use_lets_other_threads_run(cpu: devbuf.Device) -> None:
    pool, queue, start = cpu.pool(queue_ordered=True), cpu.queue(), devbuf.Condition()
    with pool.alloc(64, queue) as first:
        queue.after(start.request(1))
        queue.fill(first, 1)
    second = pool.alloc(64, queue)
    threading.Timer(0.02, start.signal).start()
    second.write(bytes(range(64)))
    assert start.value == 1 and second.read() == bytes(range(64))


def run_together(calls: Iterable[Callable[[], object]]) -> None:
    """Runs each call on a thread of its own, with as many switches as possible, and raises what they raise."""
    sys.setswitchinterval(1e-6)
    calls = list(calls)
    barrier = threading.Barrier(len(calls))

    def run(call: Callable[[], object]) -> None:
        barrier.wait()
        call()

    with ThreadPoolExecutor(len(calls)) as threads:
        list(threads.map(run, calls))


def test_no_queue_that_uses_a_buffer_is_forgotten(cpu: devbuf.Device) -> None:
    queues = [cpu.queue() for _ in range(200)]

    def declare(buffer: devbuf.Buffer, share: list[devbuf.Queue]) -> None:
        for queue in share:
            queue.uses(buffer)

    for _ in range(5):
        buffer = cpu.alloc(8)
        run_together(partial(declare, buffer, queues[first::4]) for first in range(4))
        assert len(buffer._queued_work()) == len(queues)
