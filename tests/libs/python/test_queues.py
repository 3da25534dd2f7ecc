"""Queues, conditions, batches and asyncio."""

import array
import asyncio
import os
import threading
import weakref
from typing import Any

import devbuf
import numpy as np
import pytest


def test_a_dropped_array_lives_until_its_copy_ends(device: devbuf.Device) -> None:
    queue, start, buffer = device.queue(name="uploads"), devbuf.Condition(), device.alloc("1 MiB")
    data = np.full(2**20, 6, np.uint8)
    alive = weakref.ref(data)
    queue.after(start.request(1))
    request = queue.write(buffer, data)
    del data
    assert not request.done() and alive() is not None
    with pytest.raises(TimeoutError):
        request.wait(0.001)
    start.signal()
    request.wait()
    assert alive() is None
    out = bytearray(2**20)
    queue.read_into(out, buffer).wait()
    assert out == b"\6" * 2**20


def test_closing_a_queue_cancels_what_waits(cpu: devbuf.Device) -> None:
    out = bytearray(8)
    with cpu.queue() as queue:
        queue.after(devbuf.Condition().request(1))
        request = queue.read_into(out, cpu.alloc(8))
    with pytest.raises(devbuf.CancelledError):
        request.wait()
    out.clear()  # this would raise if the queue still held it


def test_empty_work_is_done_in_order(device: devbuf.Device) -> None:
    queue, empty = device.queue(), device.alloc(0)
    for request in queue.write(empty, b""), queue.copy_blocks(empty, [], empty, [], 16), queue.copy(empty, empty):
        request.wait()
        assert request.done()


@pytest.mark.parametrize("kind", [list, np.int32, np.uint8, np.int64, "reversed", "array"])
def test_blocks_are_named_by_integer_arrays(device: devbuf.Device, kind: Any) -> None:
    def indices(values: list[int]) -> Any:
        if kind == "reversed":
            return np.array(values[::-1])[::-1]
        return values if kind is list else array.array("h", values) if kind == "array" else np.array(values, kind)

    data = np.random.default_rng(1).integers(0, 256, (3, 8, 32), np.uint8)
    src, dst, queue = device.alloc(data.nbytes), device.empty((3, 4, 32), "U8"), device.queue()
    queue.write(src, data)
    queue.fill(dst, 0)
    queue.copy_blocks(dst, indices([3, 0]), src, indices([7, 2]), 32, layers=3)
    expected = np.zeros((3, 4, 32), np.uint8)
    expected[:, [3, 0]] = data[:, [7, 2]]
    assert np.array_equal(dst.numpy(), expected)
    queue.copy_batch(dst, indices([0, 9]), src, indices([40, 3]), indices([2, 5])).wait()
    assert dst.read(0, 2) + dst.read(9, 5) == data.tobytes()[40:42] + data.tobytes()[3:8]


@pytest.mark.parametrize(
    "blocks", [[4], np.array([-1], np.int8), [2**62], [0, 1], np.array([0.0]), np.zeros((1, 1), int)]
)
def test_a_bad_batch_is_refused(cpu: devbuf.Device, blocks: Any) -> None:
    with pytest.raises((devbuf.RangeError, devbuf.InvalidError, TypeError)):
        cpu.queue().copy_blocks(cpu.alloc(64), blocks, cpu.alloc(64), [0], 16)


def test_a_failure_comes_through_the_request() -> None:
    device = devbuf.Device("cpu?fail_copy=1")
    with pytest.raises(devbuf.DriverError):
        device.queue().fill(device.alloc(64), 1).wait()


def test_a_wait_lets_other_threads_run(cpu: devbuf.Device) -> None:
    condition, queue = devbuf.Condition(), cpu.queue()
    thread = threading.Timer(0.01, queue.signal, (condition, 2))
    thread.start()
    condition.wait(2, timeout=60)
    thread.join()
    assert condition.value == 2


def test_many_requests_are_awaited_on_one_descriptor() -> None:
    async def wait_for(request: devbuf.Request) -> int:
        await request
        return request.value

    async def main() -> None:
        condition = devbuf.Condition()
        before = len(os.listdir("/proc/self/fd"))
        tasks = [asyncio.create_task(wait_for(condition.request(value))) for value in range(1, 2001)]
        await asyncio.sleep(0)
        assert len(os.listdir("/proc/self/fd")) <= before + 1
        tasks.pop(0).cancel()
        condition.set(1999)
        assert await asyncio.gather(*tasks[:-1]) == list(range(2, 2000))
        assert not tasks[-1].done()
        condition.fail("the producer gave up")
        with pytest.raises(devbuf.CancelledError, match="the producer gave up"):
            await tasks[-1]

    asyncio.run(main())


def test_queued_work_is_awaited(device: devbuf.Device) -> None:
    async def main() -> bytes:
        queue, start, buffer = device.queue(), devbuf.Condition(), device.alloc(4)
        queue.after(start.request(1))
        request = queue.write(buffer, b"data")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(request, 0.001)
        asyncio.get_running_loop().call_soon(start.signal)
        await request
        return buffer.read()

    assert asyncio.run(main()) == b"data"


def test_a_buffer_that_is_given_as_host_data_waits_for_its_transfer(cpu: devbuf.Device) -> None:
    queue, start, source, out = cpu.queue(), devbuf.Condition(), cpu.alloc(4), cpu.empty(4, "U8")
    source.fill(7)
    out.fill(0)
    queue.after(start.request(1))
    queue.read_into(out, source)
    threading.Timer(0.02, start.signal).start()
    assert out.numpy().tolist() == [7] * 4


def test_a_queue_waits_for_a_request_and_not_for_a_condition(cpu: devbuf.Device) -> None:
    with pytest.raises(TypeError, match=r"condition\.request\(value\)"):
        cpu.queue().after(devbuf.Condition())  # type: ignore[arg-type]
