"""Uses that would crash or hang a careless binding. Those that concern the whole process get their own."""

import inspect
import itertools
import json
import random
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import devbuf
import numpy as np
import pytest

PRELUDE = """
import atexit, os, signal, threading, time, devbuf
device = devbuf.Device("cpu?latency=20ms")
queue, buffer, never = device.queue(), device.alloc("1 MiB"), devbuf.Condition()
def interrupt_soon():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
def forever(call):
    def loop():
        while True:
            call()
    threading.Thread(target=loop, daemon=True).start()
    time.sleep(0.05)
"""


def run(code: str, folder: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [sys.executable, "-X", "dev", "-c", PRELUDE + code], capture_output=True, text=True, timeout=120, cwd=folder
    )


@pytest.mark.parametrize(
    "code",
    [
        "for _ in range(3): queue.read_into(bytearray(2**20), buffer)",
        "queue.after(never.request(1)); queue.write(buffer, bytes(2**20))",
        "queue.copy(buffer, device.register(bytearray(2**20))); cycle = [queue]; cycle.append(cycle)",
        "forever(lambda: queue.write(buffer, bytes(2**20)).wait())",
        "devbuf.save_file({'a': device.empty(2**22, 'U8')}, 'm')\n"
        "forever(lambda: devbuf.load_file('m', device, progress=max))",
        "import asyncio; loop = asyncio.new_event_loop(); waits = never.request(1).__await__()\n"
        "async def start(): next(waits)\nloop.run_until_complete(start()); loop.close()",
        "queue.write(buffer, bytes(64))\nif os.fork() == 0:\n"
        "    try: buffer.read()\n    except devbuf.DeviceLostError: devbuf.Device('cpu').alloc(1).fill(0)\n"
        "    else: os._exit(3)\nelse: assert os.wait()[1] == 0",
    ],
)
def test_the_interpreter_exits_with_work_pending(code: str, tmp_path: Path) -> None:
    result = run(code, tmp_path)
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr


@pytest.mark.parametrize(
    "code",
    [
        "interrupt_soon(); never.wait(1)",
        "queue.after(never.request(1)); interrupt_soon(); queue.finish()",
        # The whole load would take over two minutes.
        'header = b\'{"a":{"dtype":"U8","shape":[%d],"data_offsets":[0,%d]}}\' % (2**32, 2**32)\n'
        "with open('m', 'wb') as f: f.write(len(header).to_bytes(8, 'little') + header); f.truncate(f.tell() + 2**32)\n"
        "interrupt_soon(); devbuf.load_file('m', 'cpu?bandwidth=30MB/s&capacity=8GiB')",
    ],
)
def test_ctrl_c_ends_a_wait_or_a_load(code: str, tmp_path: Path) -> None:
    assert run(code, tmp_path).stderr.rstrip().endswith("KeyboardInterrupt")


def test_a_profile_is_whole_after_exit(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("DEVBUF_PROFILE", str(tmp_path / "profile.json"))
    run("buffer.set_label('kv cache'); device.queue(name='swap-in').fill(buffer, 0).wait()", tmp_path)
    events = json.dumps(json.loads((tmp_path / "profile.json").read_text()))
    assert "kv cache" in events and "swap-in" in events


def test_closing_under_another_threads_call_is_safe() -> None:
    device = devbuf.Device("cpu?latency=5ms")
    buffer, reading = device.alloc("4 MiB"), threading.Event()
    buffer.fill(1)
    results: list[bool] = []

    def read() -> None:
        with suppress(devbuf.InvalidError):
            while True:
                results.append(buffer.read() == b"\1" * 2**22)
                reading.set()

    thread = threading.Thread(target=read)
    thread.start()
    reading.wait()
    buffer.close()
    thread.join()
    assert all(results) and device.counters()["live_bytes"] == 0
    with pytest.raises(ValueError, match="the buffer is closed"):
        memoryview(buffer)


@pytest.mark.parametrize("seed", range(3))
def test_any_arguments_give_a_result_or_an_exception(
    seed: int, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    devbuf.save_file({"a": np.zeros((2, 4), np.uint8)}, "m")

    def make() -> list[Any]:
        device = devbuf.Device("cpu?capacity=64MiB")
        pool, queue = device.pool(), device.queue()
        buffers = [device.alloc(64), device.empty((2, 4), "U8"), device.reserve("1 MiB"), pool.alloc(64)]
        return [device, pool, queue, queue.mark(), devbuf.Condition(2**63), devbuf.open("m", device), *buffers]

    choose = random.Random(seed)
    objects, closed = make(), make()
    for item in closed:
        getattr(item, "close", int)()
    empty = [kind.__new__(kind) for kind in (devbuf.Buffer, devbuf.Queue, devbuf.Device)]
    plain = [None, 0, 1, 8, 64, -1, 2**63 + 1, 2**64, "a", "U8", b"ab", bytearray(8), [0], (2, 4), np.zeros(4, int)]
    # These wait for good on a large value, take a raw stream, or would close the objects that the rest need.
    skipped = {"wait", "close", "adopt_queue"}
    methods = [
        method
        for item in objects + closed
        for name, method in inspect.getmembers_static(type(item))
        if name[0] != "_" and name not in skipped and callable(method)
        for method in [getattr(item, name)]
    ]
    outcomes = {True: 0, False: 0}
    for method, _ in itertools.product(methods, range(40)):
        arguments = [
            choose.choice(choose.choice([plain, plain, objects, closed + empty])) for _ in range(choose.randint(0, 4))
        ]
        try:
            result = method(*arguments)
            if isinstance(result, devbuf.Buffer) and result.nbytes < 2**21:
                memoryview(result).tobytes()
            outcomes[True] += 1
        except (devbuf.Error, TypeError, ValueError, AttributeError, BufferError, OverflowError, OSError):
            outcomes[False] += 1
    assert min(outcomes.values()) > 100
