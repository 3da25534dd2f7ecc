"""Runs the GPT-2 example, whose path is in $GPT2, on a tiny model."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import tiny_gpt2
from tiny_gpt2 import POSITIONS, VOCAB, WIDTH, Tensor, generate, make_weights, save_config, save_weights

WEIGHTS = make_weights(seed=3)
PROMPT = [7, 0, VOCAB - 1, 42, 42, 13]
EXPECTED = generate(WEIGHTS, PROMPT, 24)


class ModelFolder(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory(prefix="tiny gpt2 ")
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        save_config(self.folder)
        save_weights(self.folder, WEIGHTS)

    def run_example(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        command = [os.environ["GPT2"], str(self.folder), *map(str, arguments)]
        return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=200)


class Tokens(ModelFolder):
    def assert_prints(self, expected: list[int], *arguments: object) -> None:
        result = self.run_example(*arguments)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertEqual(result.stdout, " ".join(map(str, expected)) + "\n")

    def test_they_equal_the_reference_up_to_the_last_position(self) -> None:
        self.assertEqual(len(PROMPT + EXPECTED), POSITIONS)
        self.assertGreaterEqual(len(set(EXPECTED)), 12, "a model that repeats itself would hide wrong arithmetic")
        for device in ("opencl:0", "opencl:0?zero_copy=off", "opencl:0?zero_copy=off&share_objects=off"):
            with self.subTest(device):
                self.assert_prints(EXPECTED, "--device", device, *PROMPT)

    def test_prefixed_names_a_separate_head_and_a_prompt_of_one_token(self) -> None:
        weights = make_weights(seed=2, mlp_width=37, has_own_head=True)
        save_config(self.folder, n_inner=37, tie_word_embeddings=False)
        save_weights(self.folder, weights, prefix="transformer.")
        self.assert_prints(generate(weights, [5], 12), "--tokens", 12, 5)

    def test_the_end_of_the_text_is_the_last_token(self) -> None:
        save_config(self.folder, eos_token_id=EXPECTED[5])
        self.assert_prints(EXPECTED[: EXPECTED.index(EXPECTED[5]) + 1], *PROMPT)

    def test_a_pasted_list_and_a_config_saved_on_windows(self) -> None:
        config = self.folder / "config.json"
        config.write_text(config.read_text(encoding="utf-8"), encoding="utf-8-sig", newline="\r\n")
        self.assert_prints(EXPECTED[:3], "--tokens=3", PROMPT)

    def test_streamed_layers_give_the_same_tokens_on_a_device_smaller_than_the_model(self) -> None:
        # An odd number of layers, so that each one passes through both slots.
        layers, mlp_width, capacity = 13, 1500, 2600 * 1024
        weights = make_weights(seed=2, mlp_width=mlp_width, layers=layers)
        self.assertGreater(sum(4 * len(tensor.values) for tensor in weights.values()), capacity)
        save_config(self.folder, n_layer=layers, n_inner=mlp_width)
        save_weights(self.folder, weights)
        expected = [int(token) for token in self.run_example("--tokens=12", 5).stdout.split()]
        self.assertGreater(len(set(expected)), 4)
        for device in (f"opencl:0?capacity={capacity}", f"opencl:0?capacity={capacity}&zero_copy=off"):
            with self.subTest(device):
                self.assertIn("free of", self.run_example("--device", device, 5).stderr)
                self.assert_prints(expected, "--device", device, "--stream", "--tokens=12", 5)

    def test_attached_files_equal_the_reference(self) -> None:
        self.assert_prints(EXPECTED, "--attach", *PROMPT)

    @unittest.skipUnless("DEVBUF" in os.environ, "the devbuf command was not built")
    def test_a_holders_weights_equal_the_reference(self) -> None:
        socket = self.folder / "socket"
        command = [os.environ["DEVBUF"], "hold", str(self.folder), "--device=cpu", f"--listen=unix:{socket}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as holder:
            try:
                assert holder.stdout is not None
                self.assertIn(b"holding", holder.stdout.readline())
                (self.folder / "model.safetensors").unlink()
                self.assert_prints(EXPECTED, "--holder", socket, *PROMPT)
            finally:
                holder.terminate()

    def test_streamed_layers_equal_the_reference(self) -> None:
        self.assert_prints(EXPECTED, "--stream", *PROMPT)

    def test_no_tokens(self) -> None:
        self.assert_prints([], "--tokens=0", *PROMPT)


class BadInput(ModelFolder):
    def assert_refused(self, cause: str, *arguments: object, status: int = 1) -> None:
        result = self.run_example(*arguments)
        self.assertIn(cause, result.stderr)
        self.assertEqual((result.returncode, result.stdout), (status, ""))

    def test_arguments(self) -> None:
        self.assert_refused("Usage: gpt2", status=2)
        self.assert_refused("--fast", "--fast", 1, status=2)
        self.assert_refused("at least one token id", "[]")
        self.assert_refused('"fox" is not a token id', "fox")
        self.assert_refused('"-1" is not a token id', "--", -1)
        self.assert_refused('"4294967296" is not a token id', 2**32)
        self.assert_refused('"2.5" is not a count', "--tokens", 2.5, 1)
        self.assert_refused(f"no token {VOCAB}", VOCAB)
        self.assert_refused(f"{POSITIONS} positions", "--tokens", POSITIONS, 1)
        self.assert_refused(f"{POSITIONS} positions", "--tokens", 2**32 - 1, 1)

    def test_devices(self) -> None:
        self.assert_refused("not an OpenCL device", "--device", "cpu", 1)
        self.assert_refused("abacus", "--device", "abacus", 1)
        self.assert_refused("free of", "--device", "opencl?capacity=16KiB", 1)

    def test_config(self) -> None:
        cases: list[tuple[str, object, str]] = [
            ("model_type", "llama\x1b[2J", '"model_type" is "llama?[2J"'),
            ("activation_function", "relu", '"relu"'),
            ("scale_attn_by_inverse_layer_idx", True, "scale_attn_by_inverse_layer_idx"),
            ("n_embd", None, '"n_embd" must be a whole number'),
            ("n_layer", "2", '"n_layer" must be a whole number'),
            ("n_head", 0, '"n_head" must be a whole number'),
            ("n_head", 5, "multiple"),
            ("layer_norm_epsilon", "small", "layer_norm_epsilon"),
            ("n_layer", tiny_gpt2.LAYERS + 1, f'no tensor "h.{tiny_gpt2.LAYERS}.'),
            ("vocab_size", VOCAB + 1, f'"wte.weight" does not have the shape [{VOCAB + 1}, {WIDTH}]'),
            ("tie_word_embeddings", False, 'no tensor "lm_head.weight"'),
        ]
        for key, value, cause in cases:
            with self.subTest(key):
                save_config(self.folder, **{key: value})
                self.assert_refused(cause, 1)

    def test_files(self) -> None:
        save_weights(self.folder, WEIGHTS, dtype="F16")
        self.assert_refused("is F16", 1)
        save_weights(self.folder, WEIGHTS | {"ln_f.bias": Tensor([1], [0])})
        self.assert_refused(f'"ln_f.bias" does not have the shape [{WIDTH}]', 1)
        (self.folder / "model.safetensors").unlink()
        self.assert_refused(str(self.folder), 1)

        config = self.folder / "config.json"
        config.write_text('{\n"n_embd": }', encoding="utf-8")
        self.assert_refused("is not JSON: line 2", 1)
        config.write_bytes(b"")
        self.assert_refused("the file is empty", 1)
        config.unlink()
        self.assert_refused("config.json: No such file", 1)


if __name__ == "__main__":
    unittest.main()
