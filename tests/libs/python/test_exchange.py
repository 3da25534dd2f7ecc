"""DLPack and the buffer protocol."""

import ctypes
import threading
import weakref
from typing import Any

import devbuf
import numpy as np
import pytest

capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class OnlyDLPack:
    """Hides everything else, as a PyTorch tensor does, and records the stream that it is given."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self.stream: int | None = None

    def __dlpack_device__(self) -> Any:
        return self.source.__dlpack_device__()

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        self.stream = stream
        return self.source.__dlpack__(stream=stream, **options)


class Unversioned(OnlyDLPack):
    def __dlpack__(self, *, stream: int | None = None) -> Any:  # type: ignore[override]
        return self.source.__dlpack__()


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.int64, np.float16, np.float32, np.complex64])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_numpy_takes_a_tensor_in_place(cpu: devbuf.Device, dtype: Any, shape: tuple[int, ...]) -> None:
    tensor = cpu.empty(shape, dtype)
    for array in np.from_dlpack(tensor), np.asarray(tensor), np.from_dlpack(Unversioned(tensor)):
        assert (array.dtype, array.shape) == (dtype, shape)
        assert array.size == 0 or array.ctypes.data == tensor.host_pointer


def test_the_last_consumer_frees_the_memory(cpu: devbuf.Device) -> None:
    with cpu.alloc(64) as buffer:
        array, view = np.from_dlpack(buffer), memoryview(buffer)
        buffer.__dlpack__(max_version=(1, 0))  # an export that nobody takes must not leak
    array[:] = 2
    del array
    assert view[63] == 2 and cpu.counters()["live_bytes"] == 64
    del view
    assert cpu.counters()["live_bytes"] == 0


@pytest.mark.parametrize("wrapper", [OnlyDLPack, Unversioned])
def test_an_imported_array_is_shared_and_held(wrapper: type[OnlyDLPack]) -> None:
    base = np.arange(24, dtype=np.float32).reshape(4, 6)
    view = base[::-1, 1::2]
    alive = weakref.ref(view)
    tensor = devbuf.from_dlpack(wrapper(view))
    del view
    assert (tensor.dtype, tensor.shape, tensor.is_contiguous) == ("F32", (4, 3), False)
    np.asarray(tensor)[0, 0] = -1
    assert base[3, 1] == -1 and np.array_equal(tensor.to("cpu").numpy(), base[::-1, 1::2])
    with pytest.raises(BufferError, match="negative strides"):
        np.from_dlpack(tensor)
    assert alive() is not None
    tensor.close()
    assert alive() is None


def test_read_only_memory_stays_read_only() -> None:
    array = np.frombuffer(bytes(16), np.float32)
    tensor, again = devbuf.from_dlpack(array), devbuf.from_dlpack(array)
    assert memoryview(tensor).readonly and not np.from_dlpack(again).flags.writeable
    with pytest.raises(devbuf.DeniedError):
        tensor.fill(1)
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__()


def test_host_data_may_have_only_dlpack(device: devbuf.Device) -> None:
    buffer, other, out = device.alloc(16), device.alloc(16), np.zeros(4, np.int32)
    buffer.write(OnlyDLPack(np.arange(4, dtype=np.int32)))
    queue = device.queue()
    queue.copy_blocks(other, OnlyDLPack(np.arange(4)), buffer, OnlyDLPack(np.array([3, 2, 1, 0])), 4)
    queue.read_into(OnlyDLPack(out), other).wait()
    assert out.tolist() == [3, 2, 1, 0]


def test_device_memory_reaches_numpy_only_by_a_copy(device: devbuf.Device) -> None:
    tensor = device.empty(3, "I16")
    tensor.fill(b"\1\0")
    copy = np.from_dlpack(tensor, device="cpu", copy=True)
    assert copy.tolist() == [1, 1, 1] and copy.ctypes.data != tensor.host_pointer
    if tensor.host_pointer is None:
        with pytest.raises(BufferError, match="cannot reach"):
            np.asarray(tensor)


def test_a_type_that_numpy_lacks_is_not_mistaken_for_bytes(cpu: devbuf.Device) -> None:
    tensor = cpu.empty(4, "bfloat16")
    with pytest.raises(BufferError, match="no name"):
        np.asarray(tensor)
    assert np.asarray(tensor.view()).shape == (8,)


def test_a_consumer_may_delete_a_tensor_that_it_refuses(cpu: devbuf.Device) -> None:
    buffer = cpu.alloc(64)
    capsule = buffer.__dlpack__(max_version=(1, 0))
    managed = capsule_pointer(capsule, b"dltensor_versioned")
    deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p).from_address(managed + 16)
    deleter(managed)
    deleter(managed)
    del capsule
    assert cpu.counters()["live_bytes"] == 64
    buffer.close()
    assert cpu.counters()["live_bytes"] == 0


def test_an_export_waits_for_queued_work_on_its_own_bytes(cpu: devbuf.Device) -> None:
    buffer, queue, start = cpu.alloc(8), cpu.queue(), devbuf.Condition()
    buffer.fill(0)
    queue.after(start.request(1))
    queue.fill(buffer.view(4), 1)
    assert not np.from_dlpack(buffer.view(0, 4)).any()
    threading.Timer(0.02, start.signal).start()
    assert np.from_dlpack(buffer).tolist() == [0, 0, 0, 0, 1, 1, 1, 1]


def test_an_export_raises_the_failure_of_queued_work_once(cpu: devbuf.Device) -> None:
    buffer, start = cpu.alloc(8), devbuf.Condition()
    with cpu.queue() as queue:
        queue.after(start.request(1))
        queue.fill(buffer, 1)
    with pytest.raises(devbuf.CancelledError):
        np.from_dlpack(buffer)
    buffer.fill(2)
    assert np.from_dlpack(buffer).tolist() == [2] * 8


@pytest.mark.parametrize("known_stream", [True, False])
def test_a_cuda_consumers_stream_follows_queued_work(cuda: devbuf.Device, known_stream: bool) -> None:
    buffer, producer, consumer, start = cuda.alloc(8), cuda.queue(), cuda.queue(), devbuf.Condition()
    buffer.fill(0)
    stream = consumer.native_stream() if known_stream else 2
    producer.after(start.request(1))
    producer.fill(buffer, 1)
    assert buffer.__dlpack_device__() == (2, 0)
    buffer.__dlpack__(stream=-1)  # this would never return if it waited
    threading.Timer(0.02, start.signal).start()
    buffer.__dlpack__(stream=stream)
    out = bytearray(8)
    consumer.read_into(out, buffer).wait()
    assert out == b"\1" * 8


def test_a_cuda_producer_is_given_the_stream(cuda: devbuf.Device) -> None:
    tensor, queue = cuda.empty(4, "F32"), cuda.queue()
    queue.fill(tensor, 3)
    source = OnlyDLPack(tensor)
    assert devbuf.from_dlpack(source).read() == b"\3" * 16 and source.stream == 1
    imported = devbuf.from_dlpack(source, queue=queue)
    assert (imported.native(), source.stream) == (tensor.native(), queue.native_stream())
    with pytest.raises(TypeError, match="host memory"):
        tensor.write(source)
