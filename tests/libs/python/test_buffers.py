"""Devices, buffers, pools, growth and sleep."""

import pickle
import subprocess
import sys
import weakref
from pathlib import Path

import devbuf
import numpy as np
import pytest


def test_transfers_move_the_right_bytes(device: devbuf.Device) -> None:
    buffer, other = device.alloc(16), device.alloc_host("16 B")
    buffer.fill(b"ab")
    buffer.write(b"XYZ", offset=2)
    buffer.view(8).fill(0x2E, 1, 2)
    assert buffer.read() == b"abXYZbaba..babab"
    other.fill(0x2D)
    other.copy_from(buffer, 3, offset=1, src_offset=2)
    other.copy_rows_from(buffer, 1, 3, pitch=2, src_pitch=1, offset=8, src_offset=2)
    assert bytes(other) == b"-XYZ----X-Y-Z---"
    out = np.zeros(2, np.uint16)
    buffer.read_into(out, 2)
    assert out.tobytes() == b"XYZb"
    assert buffer.to("cpu").read() == buffer.read()


def test_errors_have_devbufs_text_and_pythons_bases(cpu: devbuf.Device) -> None:
    buffer = cpu.alloc(8)
    with pytest.raises(ValueError, match="outside its buffer of 8 bytes"):
        buffer.write(b"123", 6)
    with pytest.raises(devbuf.RangeError):
        buffer.read(0, 2**62)
    with pytest.raises(devbuf.RangeError):
        buffer.read(-1)
    with pytest.raises(MemoryError, match="cannot allocate"):
        devbuf.Device("cpu?capacity=1MiB").alloc("2 MiB")
    with pytest.raises(devbuf.NotFoundError, match="nothing"):
        devbuf.Device("nothing")
    with pytest.raises(TypeError, match="Python objects"):
        buffer.read_into(np.array([None]))
    with pytest.raises(TypeError, match="shareable=True"):
        pickle.dumps(buffer)


def test_auto_opens_a_listed_device() -> None:
    assert devbuf.Device().spec in [info.spec for info in devbuf.devices()]
    assert {"host_pointer", "grow", "export"} <= devbuf.Device("cpu").info.abilities


def test_a_plugin_that_does_not_load_says_why(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "devbuf-mine.so").write_text("not a library")
    monkeypatch.setenv("DEVBUF_PLUGIN_PATH", str(tmp_path))
    run = subprocess.run(
        [sys.executable, "-c", "import devbuf; devbuf.Device('mine:0')"], capture_output=True, text=True
    )
    assert "no backend 'mine', because its plugin did not load" in run.stderr


def test_portable_memory_is_registered(cuda: devbuf.Device) -> None:
    array = np.zeros(2**16, np.uint8)
    buffer = cuda.register(array, portable=True)
    assert buffer.pinned and devbuf._native.buffer_describe(buffer)[2] & devbuf._native.HOST_PORTABLE


def test_registered_memory_is_shared_and_held(device: devbuf.Device) -> None:
    array = np.zeros(4096, np.uint8)
    alive = weakref.ref(array)
    buffer = device.register(array)
    buffer.fill(7)
    assert (array == 7).all()
    del array
    assert alive() is not None
    buffer.close()
    assert alive() is None
    with pytest.raises(devbuf.DeniedError):
        device.register(bytes(64), read_only=True).fill(1)


def test_a_file_is_a_buffer(device: devbuf.Device, tmp_path: Path) -> None:
    source = device.alloc(4)
    source.write(b"data")
    device.file(tmp_path / "swap", 2, 4, writable=True).copy_from(source)
    assert (tmp_path / "swap").read_bytes() == b"\0\0data"
    with (tmp_path / "swap").open("rb") as file:
        buffer = device.file(file, 3)
    assert (buffer.read(), buffer.read_only) == (b"ata", True)


def test_a_pool_reuses_its_blocks(device: devbuf.Device) -> None:
    pool = device.pool(limit="64 MiB")
    for _ in range(10):
        with pool.alloc("1 MiB") as block:
            block.fill(1)
            assert pool.stats()["live_bytes"] == 2**20
    assert pool.stats()["backend_allocations"] == 1
    pool.trim()
    assert pool.stats()["reserved_bytes"] == 0


def test_a_reserved_buffer_is_never_unmapped_under_an_array(cpu: devbuf.Device) -> None:
    page = cpu.info.page_size
    cache = cpu.reserve("1 GiB")
    cache.commit(0, 2 * page)
    cache.commit(3 * page, page)
    with pytest.raises(devbuf.RangeError):
        memoryview(cache.view(0, 4 * page))
    array = np.from_dlpack(cache.view(page, page))
    array[:] = 5
    cache.decommit(2 * page)
    with pytest.raises(BufferError, match="in use"):
        cache.decommit()
    assert cache.read(page, 2) == b"\5\5"
    del array
    cache.decommit()
    with pytest.raises(devbuf.RangeError):
        cache.read(page, 1)


def test_a_pool_sleeps_and_wakes(device: devbuf.Device) -> None:
    if "grow" not in device.info.abilities:
        pytest.skip("the device cannot sleep")
    pool = device.pool()
    block = pool.alloc(4096)
    block.fill(9)
    handle = block.native()
    pool.sleep(device.alloc_host(pool.stats()["reserved_bytes"]))
    assert device.counters()["live_bytes"] == 0
    with pytest.raises(devbuf.UnavailableError):
        block.read()
    pool.wake()
    assert (block.read(), block.native()) == (b"\x09" * 4096, handle)


def test_a_pool_sleeps_under_an_array_only_by_force(cpu: devbuf.Device) -> None:
    pool = cpu.pool()
    block = pool.alloc(64)
    array = np.asarray(block)
    array[:] = 3
    backup = cpu.alloc_host(pool.stats()["reserved_bytes"])
    with pytest.raises(BufferError, match="force=True"):
        pool.sleep(backup)
    pool.sleep(backup, force=True)
    with pytest.raises(devbuf.UnavailableError):
        memoryview(block)
    pool.wake()
    assert (array == 3).all()


def test_a_tensor_gives_an_array_after_its_device_is_closed(device: devbuf.Device) -> None:
    tensor = device.empty(4, "U8")
    tensor.fill(3)
    device.close()
    assert tensor.numpy().tolist() == np.from_dlpack(tensor, device="cpu", copy=True).tolist() == [3] * 4


def test_an_object_that_no_device_made_says_so(cpu: devbuf.Device) -> None:
    with pytest.raises(devbuf.InvalidError, match="the queue is empty"):
        devbuf.Queue(cpu).finish()
