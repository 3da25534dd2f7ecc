"""Real PyTorch with tagged pools that sleep. Usage: check_sleep.py [--replaced] LIBRARY"""

import contextlib
import sys
import tempfile
import unittest

import torch
from common import MIB, WORDS, allocator, empty_bytes, full, needs_kernels

IS_REPLACED = "--replaced" in sys.argv
if IS_REPLACED:
    sys.argv.remove("--replaced")
    allocator.use_in_torch()


def free_bytes() -> int:
    return torch.cuda.mem_get_info()[0]


def values_of(tensor: torch.Tensor) -> list[float]:
    return [bound.item() for bound in tensor.cpu().aminmax()]


class SleepTest(unittest.TestCase):
    def setUp(self) -> None:
        self.weights, self.cache = f"weights of {self.id()}", f"cache of {self.id()}"

    def tagged(self, tag: str) -> contextlib.AbstractContextManager[None]:
        return allocator.tagged(tag) if IS_REPLACED else allocator.torch_tagged(tag)

    def test_weights_are_kept_and_the_cache_is_dropped(self) -> None:
        with self.tagged(self.weights):
            weights = full(1.5)
            with self.tagged(self.cache):
                cache = empty_bytes(256 * MIB)
            more_weights = full(2.5)
        untagged = full(3.5)
        self.assertEqual(allocator.stats(tag=self.cache)["live_bytes"], 256 * MIB)
        self.assertEqual(allocator.stats(tag=self.weights)["live_bytes"], 8 * WORDS)

        free_awake = free_bytes()
        allocator.sleep(self.weights)
        allocator.sleep(self.cache, discard=True)
        self.assertGreaterEqual(free_bytes() - free_awake, 256 * MIB + 4 * WORDS)
        self.assertEqual(allocator.stats(tag=self.weights)["reserved_bytes"], 0)
        self.assertEqual(values_of(untagged), [3.5, 3.5])

        allocator.wake(self.weights)
        allocator.wake(self.cache)
        self.assertEqual(values_of(weights) + values_of(more_weights), [1.5, 1.5, 2.5, 2.5])
        start = cache[: 4 * WORDS].view(torch.float32)
        self.assertEqual(values_of(start.copy_(weights)), [1.5, 1.5])

    def test_a_backup_in_a_folder_has_the_work_of_any_stream(self) -> None:
        with self.tagged(self.weights):
            weights = full(1.0)
        update = full(2.0)
        with torch.cuda.stream(torch.cuda.Stream()):
            weights.copy_(update)
        with tempfile.TemporaryDirectory() as folder:
            allocator.sleep(self.weights, folder=folder)
            allocator.wake(self.weights)
        self.assertEqual(values_of(weights), [2.0, 2.0])

    def test_a_sleeping_tag_gives_no_tensor(self) -> None:
        with self.tagged(self.cache):
            full(1.0)
        allocator.sleep(self.cache, discard=True)
        with self.assertRaisesRegex(RuntimeError, "asleep"), self.tagged(self.cache):
            full(1.0)
        allocator.wake(self.cache)
        with self.tagged(self.cache):
            self.assertEqual(values_of(full(4.0)), [4.0, 4.0])

    def test_a_captured_graph_replays_after_a_sleep_and_a_wake(self) -> None:
        with self.tagged(self.weights):
            weights = full(5.0)
        with self.tagged(self.cache):
            cache = full(0.0)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            cache.copy_(weights)
        for _ in range(2):
            allocator.sleep(self.weights)
            allocator.sleep(self.cache, discard=True)
            full(9.0)
            allocator.wake(self.cache)
            allocator.wake(self.weights)
            graph.replay()
            self.assertEqual(values_of(cache), [5.0, 5.0])

    @needs_kernels
    def test_a_captured_model_gives_the_same_result_after_a_sleep(self) -> None:
        with self.tagged(self.weights):
            model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.GELU()).cuda().requires_grad_(False)
        batch = torch.randn(8, 512, device="cuda")
        expected = model(batch)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = model(batch)
        allocator.sleep(self.weights)
        allocator.wake(self.weights)
        graph.replay()
        torch.testing.assert_close(result, expected)


unittest.main(verbosity=2)
