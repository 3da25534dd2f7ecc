"""What the Python package adds to the C calls, and its loading beside safetensors'.

Usage: bench_python.py LIBDEVBUF_WEIGHTS, the library whose devbuf_weights_load is the baseline.
"""

import ctypes
import importlib.util
import os
import statistics
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import devbuf
import numpy as np

ROUNDS = 9
TENSORS, TENSOR_BYTES = 256, 4 << 20

# Loads the model, and gives a way to reach a tensor's bytes by its number. It registers its own cleanup.
Loader = Callable[[str, ExitStack], Callable[[int], Any]]


def small_write() -> None:
    buffer, data = devbuf.Device("cpu").alloc(64), bytes(range(64))
    timer = timeit.Timer("buffer.write(data)", timer=time.thread_time, globals={"buffer": buffer, "data": data})
    seconds = statistics.median(timer.repeat(21, 200_000)) / 200_000
    assert buffer.read() == data
    print(f"A 64-byte write: {seconds * 1e9:.0f} ns (target: at most 150)")


def c_loader(library: str) -> Loader:
    c = ctypes.CDLL(library)
    c.devbuf_buffer_host_pointer.restype = ctypes.POINTER(ctypes.c_uint8 * TENSOR_BYTES)
    env, device = ctypes.c_void_p(), ctypes.c_void_p()
    if (
        c.devbuf_env_create(None, ctypes.byref(env))
        or c.devbuf_env_load_plugins(env, None)
        or c.devbuf_device_open(env, b"cpu", ctypes.byref(device))
    ):
        sys.exit("cannot open the cpu device")

    def load(path: str, cleanup: ExitStack) -> Callable[[int], Any]:
        model, buffers = ctypes.c_void_p(), (ctypes.c_void_p * TENSORS)()
        if c.devbuf_weights_open(path.encode(), ctypes.byref(model)) or c.devbuf_weights_load(
            model, device, None, ctypes.c_size_t(TENSORS), None, buffers
        ):
            sys.exit("the C call failed")
        c.devbuf_weights_release(model)
        cleanup.callback(lambda: [c.devbuf_buffer_release(ctypes.c_void_p(buffer)) for buffer in buffers])
        return lambda i: np.asarray(c.devbuf_buffer_host_pointer(ctypes.c_void_p(buffers[i])).contents)

    return load


def by_name(load: Callable[[str], dict[str, Any]], touch: bool = False) -> Loader:
    """With `touch`, one byte of each page is read, which a mapping otherwise puts off until first use."""

    def loader(path: str, cleanup: ExitStack) -> Callable[[int], Any]:
        tensors = load(path)
        cleanup.callback(tensors.clear)
        for tensor in tensors.values() if touch else ():
            np.from_dlpack(tensor)[::4096].max()
        return lambda i: np.from_dlpack(tensors[f"{i:03}"])

    return loader


def timed(loader: Loader, path: str) -> float:
    # On a virtual machine, memory that has been free for a while is slow to touch again, so load once untimed.
    with ExitStack() as cleanup:
        loader(path, cleanup)
    with ExitStack() as cleanup:
        start = time.perf_counter()
        tensor = loader(path, cleanup)
        seconds = time.perf_counter() - start
        assert all(tensor(i).min() == tensor(i).max() == i for i in range(TENSORS))
    return seconds


def compare(title: str, ours: Loader, baseline: Loader, path: str) -> None:
    pairs = []
    for round_number in range(ROUNDS):
        step = -1 if round_number % 2 else 1
        pairs.append([timed(loader, path) for loader in [ours, baseline][::step]][::step])
    milliseconds = [1000 * statistics.median(times) for times in zip(*pairs, strict=True)]
    ratio = statistics.median(a / b for a, b in pairs)
    print(f"{title}: {milliseconds[0]:.1f} ms and {milliseconds[1]:.1f} ms; {ratio:.2f} times as long")


def main(library: str) -> None:
    small_write()
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.safetensors")
        devbuf.save_file({f"{i:03}": np.full(TENSOR_BYTES, i, np.uint8) for i in range(TENSORS)}, path)
        load = by_name(lambda path: devbuf.load_file(path, "cpu"))
        compare("load_file of a warm 1 GiB, and the C call (target: at most 1.10)", load, c_loader(library), path)
        if not (importlib.util.find_spec("safetensors") and importlib.util.find_spec("torch")):
            print("Not compared with safetensors: tools/test.sh --interop installs it")
            return
        import safetensors.numpy
        import safetensors.torch

        compare("Copying: load_file, and safetensors.numpy", load, by_name(safetensors.numpy.load_file), path)
        attach = by_name(lambda path: devbuf.open(path, "cpu").attach(), touch=True)
        mapped = by_name(safetensors.torch.load_file, touch=True)
        compare("Mapped, with each page touched: attach, and safetensors.torch", attach, mapped, path)


if __name__ == "__main__":
    main(*sys.argv[1:])
