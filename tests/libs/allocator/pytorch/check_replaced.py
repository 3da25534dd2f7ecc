"""Real PyTorch with its allocator replaced. Usage: check_replaced.py LIBRARY"""

import unittest

import common
import torch
from common import MIB, WORDS, allocator, empty_bytes, full, needs_kernels

allocator.use_in_torch()


class ReplacedTest(unittest.TestCase):
    def test_tensors_come_from_the_pool(self) -> None:
        before = allocator.stats()["live_bytes"]
        tensor = full(1.0)
        self.assertEqual(allocator.stats()["live_bytes"], before + 4 * WORDS)
        self.assertEqual(tensor.clone().cpu().sum().item(), WORDS)
        del tensor
        self.assertEqual(allocator.stats()["live_bytes"], before)
        self.assertEqual(empty_bytes(0).cpu().sum().item(), 0)

    def test_a_recorded_stream_keeps_its_bytes(self) -> None:
        for _ in range(3):
            self.assertEqual(common.copy_on_a_recorded_stream(), (1.0, 2.0))

    def test_running_out_raises_and_a_smaller_tensor_then_works(self) -> None:
        with self.assertRaisesRegex(RuntimeError, r"^CUDA out of memory\. devbuf: .*1\.0 TiB asked"):
            empty_bytes(1 << 40)
        self.assertEqual(full(3.0).cpu().min().item(), 3.0)

    def test_the_first_empty_cache_gives_memory_back(self) -> None:
        empty_bytes(1024 * MIB)
        torch.cuda.empty_cache()
        stats = allocator.stats()
        self.assertGreaterEqual(stats["peak_reserved_bytes"], 1024 * MIB)
        self.assertLess(stats["reserved_bytes"], 512 * MIB)

    def test_a_captured_tensor_is_not_given_to_a_later_one(self) -> None:
        source = full(1.0)
        with torch.cuda.graph(torch.cuda.CUDAGraph(keep_graph=True)):
            captured = source.clone().data_ptr()
        torch.cuda.empty_cache()
        later = [source.clone() for _ in range(4)]
        self.assertNotIn(captured, [tensor.data_ptr() for tensor in later])

    def test_pytorch_disables_what_the_manual_says(self) -> None:
        tensor = full(1.0)
        disabled = {
            "statistics": torch.cuda.memory_allocated,
            "peak statistics": torch.cuda.reset_peak_memory_stats,
            "snapshots": torch.cuda.memory_snapshot,
            "MemPool": torch.cuda.MemPool,
            "sharing": lambda: tensor.untyped_storage()._share_cuda_(),
            "checkpoints": lambda: torch._C._cuda_getCheckpointState(0, (0, 1)),
        }
        for name, call in disabled.items():
            with self.subTest(name), self.assertRaisesRegex(RuntimeError, "does not (yet )?support"):
                call()

    @needs_kernels
    def test_training_gives_the_losses_of_the_cpu(self) -> None:
        common.assert_training_gives_the_losses_of_the_cpu()

    @needs_kernels
    def test_a_graph_replays_beside_later_tensors(self) -> None:
        self.assertEqual(common.replay_beside_later_tensors(), (15.0, 0.0))


unittest.main(verbosity=2)
