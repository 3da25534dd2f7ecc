"""Shareable buffers and conditions under multiprocessing."""

import multiprocessing
import subprocess
import sys
from multiprocessing.connection import Connection
from typing import Any

import devbuf
import pytest


def write_and_signal(tensor: devbuf.Tensor, parent: Connection) -> None:
    assert (tensor.dtype, tensor.shape) == ("U8", (2, 2))
    written = devbuf.Condition()
    parent.send(written)
    tensor.write(b"kids")
    parent.recv().fill(0x21)
    written.signal()
    parent.recv()


def skip_without_robust_futexes() -> None:
    ours, theirs = multiprocessing.Pipe()
    try:
        ours.send(devbuf.Condition())
    except devbuf.UnsupportedError as error:
        if "no robust futexes" in str(error):
            pytest.skip(str(error))
        raise
    theirs.recv()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_child_writes_the_parents_memory(cpu: devbuf.Device, method: str) -> None:
    skip_without_robust_futexes()
    context: Any = multiprocessing.get_context(method)
    whole = cpu.alloc(8, shareable=True)
    whole.fill(0x2D)
    ours, theirs = context.Pipe()
    child = context.Process(target=write_and_signal, args=(whole.as_tensor((2, 2), "U8", 1), theirs), daemon=True)
    child.start()
    theirs.close()
    written = ours.recv()
    ours.send(whole.view(6))
    written.wait(1, timeout=60)
    ours.send(None)
    child.join()
    assert (whole.read(), child.exitcode) == (b"-kids-!!", 0)


def test_a_buffer_that_is_not_shareable_says_so(cpu: devbuf.Device) -> None:
    ours, _ = multiprocessing.Pipe()
    with pytest.raises(devbuf.InvalidError, match="(?i)shareable"):
        ours.send(cpu.alloc(8))


FORK_WITH_MANY_VIEWS = """
import os, resource, threading, devbuf
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
whole = devbuf.Device("cpu").alloc(300, shareable=True)
outer = whole.view(100)
whole.close()
outer.fill(0)
rows = [outer.as_tensor(1, "U8", offset) for offset in range(200)]
if os.fork() == 0:
    queue, start = outer.device.queue(), devbuf.Condition()
    queue.after(start.request(1))
    queue.write(outer, bytes(range(200)))
    threading.Timer(0.02, start.signal).start()
    assert [row.numpy()[0] for row in rows] == list(range(200))
else:
    assert os.wait()[1] == 0 and outer.read() == bytes(range(200))
"""


def test_inherited_views_share_one_descriptor_and_their_queued_work() -> None:
    subprocess.run([sys.executable, "-c", FORK_WITH_MANY_VIEWS], check=True, timeout=120)
