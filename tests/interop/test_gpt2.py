"""The GPT-2 example against greedy decoding by transformers, on a pretrained model."""

import os
import subprocess
import unittest
from pathlib import Path

import torch
from transformers import GPT2LMHeadModel

DISTILGPT2 = Path(os.environ["MODELS"]) / "distilbert/distilgpt2"
PROMPT = [7454, 2402, 257, 640, 11, 612, 373, 257]  # "Once upon a time, there was a"
NEW_TOKENS = 24
SMALL_DEVICE_BYTES = 256 << 20


class Gpt2(unittest.TestCase):
    def test_the_example_picks_the_same_tokens_as_transformers(self) -> None:
        model = GPT2LMHeadModel.from_pretrained(DISTILGPT2)
        prompt = torch.tensor([PROMPT])
        output = model.generate(
            prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=NEW_TOKENS, do_sample=False
        )
        expected = output[0, len(PROMPT) :].tolist()
        self.assertEqual(len(expected), NEW_TOKENS)
        self.assertGreater(len(set(expected)), NEW_TOKENS / 2, "repeated tokens would hide wrong arithmetic")

        self.assertGreater(4 * model.num_parameters(), SMALL_DEVICE_BYTES)
        small = f"opencl:0?zero_copy=off&capacity={SMALL_DEVICE_BYTES}"
        for device in (["opencl:0"], ["opencl:0?zero_copy=off"], [small, "--stream"]):
            with self.subTest(device):
                command = ["gpt2", "--device", *device, "--tokens", str(NEW_TOKENS), str(DISTILGPT2), *map(str, PROMPT)]
                self.assertEqual([int(token) for token in subprocess.check_output(command).split()], expected)
