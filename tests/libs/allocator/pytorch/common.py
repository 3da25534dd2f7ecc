"""What the two PyTorch checks share. They run on a GPU and, without the tests that need kernels, on the simulator."""

import contextlib
import copy
import ctypes
import sys
import unittest
from collections.abc import Iterator

import torch
from devbuf_allocator import Allocator

MIB = 1 << 20
WORDS = 1 << 22
BUSY_CYCLES = 200_000_000

LIBRARY = sys.argv.pop()
allocator = Allocator(LIBRARY)
_driver = ctypes.CDLL("libcuda.so.1")
IS_SIMULATED = hasattr(_driver, "fake_cuda_count")
needs_kernels = unittest.skipIf(IS_SIMULATED, "the simulator runs no kernels")


def full(value: float) -> torch.Tensor:
    """WORDS floats on the GPU, made without a kernel."""
    return torch.full((WORDS,), value).cuda()


def empty_bytes(size: int) -> torch.Tensor:
    return torch.empty(size, dtype=torch.uint8, device="cuda")


@contextlib.contextmanager
def kept_busy(stream: torch.cuda.Stream) -> Iterator[None]:
    """Delays the stream's later work: to the end of the block on the simulator, and by about 0.1 s on a GPU."""
    if not IS_SIMULATED:
        with torch.cuda.stream(stream):
            torch.cuda._sleep(BUSY_CYCLES)
        yield
        return
    _driver.fake_cuda_hold(ctypes.c_void_p(stream.cuda_stream))
    try:
        yield
    finally:
        _driver.fake_cuda_resume()


def copy_on_a_recorded_stream() -> tuple[float, float]:
    """Frees a tensor of ones while a second stream has yet to copy it, and fills new tensors with twos.

    Returns the largest value of the copy and the smallest of the new tensors, which should be (1, 2).
    """
    side = torch.cuda.Stream()
    source, twos = full(1.0), full(2.0)
    side.wait_stream(torch.cuda.current_stream())
    with kept_busy(side):
        with torch.cuda.stream(side):
            result = source.clone()
        source.record_stream(side)
        del source
        others = [twos.clone() for _ in range(8)]
        torch.cuda.current_stream().synchronize()
    torch.cuda.synchronize()
    return result.cpu().max().item(), min(other.cpu().min().item() for other in others)


def _train(model: torch.nn.Module, batches: list[torch.Tensor]) -> list[float]:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    losses = []
    for batch in batches:
        optimizer.zero_grad()
        loss = (model(batch) - batch.flip(1)).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def assert_training_gives_the_losses_of_the_cpu() -> None:
    torch.manual_seed(1)
    model = torch.nn.TransformerEncoderLayer(64, 4, 256, dropout=0.0, batch_first=True).double()
    batches = [torch.randn(8, 16 + 5 * step, 64).double() for step in range(12)]
    on_gpu = _train(copy.deepcopy(model).cuda(), [batch.cuda() for batch in batches])
    torch.testing.assert_close(on_gpu, _train(model, batches), rtol=1e-6, atol=1e-6)


def replay_beside_later_tensors(pool: tuple[int, int] | None = None) -> tuple[float, float]:
    """Returns the smallest value of a replayed graph's result and the largest of later zeros, or (15, 0) if right."""
    source = torch.ones(WORDS, device="cuda")
    result = (source * 2 + 1) * 3
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, pool=pool):
        result = (source * 2 + 1) * 3
    later = [torch.zeros(WORDS, device="cuda") for _ in range(4)]
    source.fill_(2.0)
    graph.replay()
    return result.min().item(), max(tensor.max().item() for tensor in later)
