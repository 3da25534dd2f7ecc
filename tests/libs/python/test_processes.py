"""Shareable buffers and conditions under multiprocessing."""

import multiprocessing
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
