"""Real PyTorch on the hooks; needs a GPU. Usage: check_torch.py LIBRARY"""

import copy
import sys
import time
import unittest

import torch
from devbuf_allocator import Allocator

allocator = Allocator(sys.argv.pop())
allocator.use_in_torch()

WORDS = 1 << 22
BUSY_CYCLES = 200_000_000


def train(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    losses = []
    for batch in batches:
        optimizer.zero_grad()
        loss = (model(batch) - batch.flip(1)).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


class TorchTest(unittest.TestCase):
    def test_tensors_come_from_the_pool(self):
        before = allocator.stats()["live_bytes"]
        tensor = torch.ones(WORDS, device="cuda")
        self.assertEqual(allocator.stats()["live_bytes"], before + 4 * WORDS)
        self.assertEqual(tensor.sum().item(), WORDS)
        del tensor
        self.assertEqual(allocator.stats()["live_bytes"], before)
        self.assertEqual(torch.empty(0, device="cuda").sum().item(), 0)

    def test_training_gives_the_losses_of_the_cpu(self):
        torch.manual_seed(1)
        model = torch.nn.TransformerEncoderLayer(64, 4, 256, dropout=0.0, batch_first=True).double()
        batches = [torch.randn(8, 16 + 5 * step, 64).double() for step in range(12)]
        on_gpu = train(copy.deepcopy(model).cuda(), [batch.cuda() for batch in batches])
        torch.testing.assert_close(on_gpu, train(model, batches), rtol=1e-6, atol=1e-6)

    def test_a_recorded_stream_keeps_its_bytes(self):
        side = torch.cuda.Stream()
        for _ in range(3):
            source = torch.full((WORDS,), 1.0, device="cuda")
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                torch.cuda._sleep(BUSY_CYCLES)
                result = source.clone()
            source.record_stream(side)
            del source
            others = [torch.full((WORDS,), 2.0, device="cuda") for _ in range(8)]
            torch.cuda.synchronize()
            self.assertEqual((result.max().item(), others[0].min().item()), (1.0, 2.0))

    def test_a_graph_replays_beside_later_tensors(self):
        source = torch.ones(WORDS, device="cuda")
        result = (source * 2 + 1) * 3
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = (source * 2 + 1) * 3
        later = [torch.zeros(WORDS, device="cuda") for _ in range(4)]
        source.fill_(2.0)
        graph.replay()
        self.assertEqual(result.min().item(), 15.0)
        self.assertEqual([tensor.max().item() for tensor in later], [0.0] * 4)

    def test_empty_cache_gives_memory_back(self):
        torch.ones(1 << 28, device="cuda")
        torch.cuda.synchronize()
        goal, deadline = allocator.stats()["reserved_bytes"] - (1 << 29), time.monotonic() + 5
        while allocator.stats()["reserved_bytes"] > goal and time.monotonic() < deadline:
            torch.cuda.empty_cache()
            time.sleep(0.01)
        self.assertLessEqual(allocator.stats()["reserved_bytes"], goal)


unittest.main(verbosity=2)
