"""Real PyTorch with a torch.cuda.MemPool on the hooks. Usage: check_mem_pool.py LIBRARY"""

import gc
import unittest

import common
import torch
from common import MIB, WORDS, allocator, empty_bytes, full, needs_kernels


class MemPoolTest(unittest.TestCase):
    def setUp(self) -> None:
        self.pool = allocator.torch_pool()
        self.live_before = allocator.stats()["live_bytes"]

    def tearDown(self) -> None:
        del self.pool
        gc.collect()
        torch.cuda.empty_cache()

    def taken_bytes(self) -> int:
        return allocator.stats()["live_bytes"] - self.live_before

    def test_tensors_come_from_devbuf_and_pytorch_counts_them(self) -> None:
        before = torch.cuda.memory_allocated()
        with torch.cuda.use_mem_pool(self.pool):
            tensor = full(1.0)
        self.assertEqual(torch.cuda.memory_allocated(), before + 4 * WORDS)
        self.assertEqual(self.taken_bytes(), sum(segment["total_size"] for segment in self.pool.snapshot()))
        self.assertGreaterEqual(self.taken_bytes(), 4 * WORDS)
        self.assertEqual(tensor.cpu().sum().item(), WORDS)

    def test_running_out_is_an_out_of_memory_error(self) -> None:
        with torch.cuda.use_mem_pool(self.pool):
            with self.assertRaises(torch.OutOfMemoryError):
                empty_bytes(1 << 40)
            self.assertEqual(full(3.0).cpu().min().item(), 3.0)

    def test_a_recorded_stream_keeps_its_bytes(self) -> None:
        with torch.cuda.use_mem_pool(self.pool):
            self.assertEqual(common.copy_on_a_recorded_stream(), (1.0, 2.0))

    def test_a_graph_reuses_its_temporaries_and_its_memory_comes_back(self) -> None:
        source = empty_bytes(64 * MIB)
        pool = allocator.torch_pool()
        graph = torch.cuda.CUDAGraph(keep_graph=True)
        with torch.cuda.graph(graph, pool=pool.id):
            for _ in range(100):
                source.clone()
        self.assertEqual(self.taken_bytes(), 64 * MIB)
        reserved = allocator.stats()["reserved_bytes"]
        del graph, pool
        torch.cuda.empty_cache()
        allocator.trim()
        self.assertEqual(self.taken_bytes(), 0)
        self.assertLess(allocator.stats()["reserved_bytes"], reserved - 32 * MIB)

    def test_the_hooks_for_single_tensors_serve_a_pool_too(self) -> None:
        hooks = torch.cuda.memory.CUDAPluggableAllocator(common.LIBRARY, "devbuf_torch_malloc", "devbuf_torch_free")
        pool = torch.cuda.MemPool(hooks.allocator())
        with torch.cuda.use_mem_pool(pool):
            self.assertEqual(full(4.0).cpu().min().item(), 4.0)
            self.assertGreaterEqual(self.taken_bytes(), 4 * WORDS)
            with self.assertRaises(torch.OutOfMemoryError):
                empty_bytes(1 << 40)
        del pool
        self.assertEqual(self.taken_bytes(), 0)

    @needs_kernels
    def test_training_gives_the_losses_of_the_cpu(self) -> None:
        with torch.cuda.use_mem_pool(self.pool):
            common.assert_training_gives_the_losses_of_the_cpu()
        self.assertGreater(self.taken_bytes(), 0)

    @needs_kernels
    def test_a_graph_replays_beside_later_tensors(self) -> None:
        self.assertEqual(common.replay_beside_later_tensors(self.pool.id), (15.0, 0.0))


unittest.main(verbosity=2)
