"""Checks that devbuf reads a file as the safetensors and gguf packages do, and that they read what it saves."""

import json
import os
import subprocess
import tempfile
import unittest
import zlib
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors
import torch
from huggingface_hub import save_torch_state_dict
from safetensors.torch import save_file

SAMPLES = Path(os.environ["DEVBUF_SHARED_DIR"]) / "samples"
MINILM = Path(os.environ["MODELS"]) / "sentence-transformers/all-MiniLM-L6-v2"
DISTILGPT2 = Path(os.environ["MODELS"]) / "distilbert/distilgpt2"
TORCH_TYPES = [
    getattr(torch, name)
    for name in "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 bfloat16 float32 float64 complex64 "
    "float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu".split()
]
random = np.random.default_rng(1)

# The type, shape, size in bytes and CRC-32 of each tensor, by name.
Summary = dict[str, tuple[str, list[int], int, int]]


def random_tensor(dtype: torch.dtype, rows: int = 3) -> torch.Tensor:
    top = 2 if dtype == torch.bool else 256
    return torch.from_numpy(random.integers(0, top, (rows, 5 * dtype.itemsize), np.uint8)).view(dtype)


def by_safetensors(*files: Path) -> Summary:
    return {
        name: (tensor["dtype"], tensor["shape"], len(tensor["data"]), zlib.crc32(tensor["data"]))
        for file in files
        for name, tensor in safetensors.deserialize(file.read_bytes())
    }


def by_gguf(file: Path) -> Summary:
    return {
        tensor.name: (tensor.tensor_type.name, tensor.shape[::-1].tolist(), tensor.n_bytes, zlib.crc32(tensor.data))
        for tensor in gguf.GGUFReader(file).tensors
    }


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_every_gguf_type(path: Path, alignment: int | None = None, **options: Any) -> None:
    writer = gguf.GGUFWriter(path, "test", **options)
    if alignment:
        writer.add_custom_alignment(alignment)
    writer.add_token_list([f"token {i}" for i in range(20000)])
    for kind, (_, block_bytes) in gguf.GGML_QUANT_SIZES.items():
        if kind != gguf.GGMLQuantizationType.Q8_1:  # the package has the wrong size; abi.c checks ggml's own
            writer.add_tensor(kind.name, random.integers(0, 256, (3, 2 * block_bytes), np.uint8), raw_dtype=kind)
    finish(writer)


class Scratch(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.file = self.folder / "model"


class Files(Scratch):
    def load(self, path: Path, spec: str) -> subprocess.CompletedProcess[str]:
        command = ["devbuf", "load", path, "--device", spec, "--checksum", "--json"]
        return subprocess.run(command, capture_output=True, text=True, timeout=300)

    def assert_loads(self, path: Path, expected: Summary) -> None:
        self.assertTrue(expected)
        for spec in os.environ["DEVICES"].split():
            result = self.load(path, spec)
            self.assertEqual(result.returncode, 0, result.stderr)
            tensors = json.loads(result.stdout)["tensors"]
            self.assertEqual({t["name"]: (t["dtype"], t["shape"], t["bytes"], t["crc32"]) for t in tensors}, expected)

    def assert_refused(self, path: Path, cause: str) -> None:
        result = self.load(path, "cpu")
        self.assertEqual(result.returncode, 1)
        self.assertIn(cause, result.stderr)

    def test_every_safetensors_type(self) -> None:
        tensors = {str(dtype): random_tensor(dtype) for dtype in [*TORCH_TYPES, torch.float4_e2m1fn_x2]}
        tensors |= {"scalar": torch.tensor(2.5), "empty": torch.zeros(0, 4), 'é😀"\n': torch.ones(3)}
        save_file(tensors, self.file, {"note": "ü"})
        self.assert_loads(self.file, by_safetensors(self.file))

    def test_sharded_safetensors(self) -> None:
        tensors = {f"layer.{i}": random_tensor(torch.bfloat16, 100 + i) for i in range(20)}
        save_torch_state_dict(tensors, self.folder, max_shard_size=5000)
        shards = list(self.folder.glob("*.safetensors"))
        self.assertGreater(len(shards), 3)
        self.assert_loads(self.folder, by_safetensors(*shards))
        self.assert_loads(self.folder / "model.safetensors.index.json", by_safetensors(*shards))

    def test_a_pretrained_model(self) -> None:
        self.assert_loads(MINILM, by_safetensors(MINILM / "model.safetensors"))

    def test_every_gguf_type(self) -> None:
        for alignment in (None, 8, 256):
            write_every_gguf_type(self.file, alignment)
            self.assert_loads(self.file, by_gguf(self.file))

    def test_gguf_split_by_the_package(self) -> None:
        write_every_gguf_type(self.folder / "model.gguf", split_max_tensors=7, small_first_shard=True)
        parts = sorted(self.folder.iterdir())
        self.assertGreater(len(parts), 3)
        self.assert_loads(parts[0], {name: tensor for part in parts for name, tensor in by_gguf(part).items()})

    def test_gguf_split_and_merged_by_llama_cpp(self) -> None:
        write_every_gguf_type(self.file)
        first, merged = self.folder / "part-00001-of-00002.gguf", self.folder / "merged"
        for arguments in (["--split-max-tensors", "20", self.file, self.folder / "part"], ["--merge", first, merged]):
            subprocess.run(["llama-gguf-split", *arguments], check=True, capture_output=True)
        for path in (self.folder, merged):
            self.assert_loads(path, by_gguf(self.file))

    def test_big_endian_gguf_is_refused(self) -> None:
        writer = gguf.GGUFWriter(self.file, "test", endianess=gguf.GGUFEndian.BIG)
        writer.add_tensor("a", np.ones(4, np.float32))
        finish(writer)
        self.assert_refused(self.file, "big-endian")

    def test_both_kinds_of_pytorch_checkpoint_are_refused(self) -> None:
        for zipped in (True, False):
            torch.save({"a": torch.ones(4)}, self.file, _use_new_zipfile_serialization=zipped)
            self.assert_refused(self.file, "pickle")

    @unittest.skipUnless(SAMPLES.is_dir(), "no public samples")
    def test_public_samples(self) -> None:
        for name in ("jfk-codes.safetensors", "multi_layer.safetensors", "mnist.safetensors"):
            self.assert_loads(SAMPLES / name, by_safetensors(SAMPLES / name))
        for name in ("dummy.gguf", "test-le-v3.gguf"):
            self.assert_loads(SAMPLES / name, by_gguf(SAMPLES / name))
        self.assert_refused(SAMPLES / "test-be-v3.gguf", "big-endian")


def metadata_of(path: Path) -> Any:
    return json.loads(subprocess.check_output(["devbuf", "load", path, "--metadata", "--json"]))["metadata"]


class Metadata(Scratch):
    def assert_equals_the_package(self, path: Path) -> None:
        fields = gguf.GGUFReader(path).fields
        # The package adds three fields of its own, for the counts at the start of the file.
        expected = {key: field.contents() for key, field in fields.items() if not key.startswith("GGUF.")}
        # Comparing the JSON also compares the order, and tells 1 from 1.0 and true.
        self.assertTrue(json.dumps(metadata_of(path)) == json.dumps(expected), f"the metadata of {path} differs")

    def test_every_type_and_a_real_tokenizer(self) -> None:
        tokenizer = json.loads((DISTILGPT2 / "tokenizer.json").read_bytes())["model"]
        tokens = sorted(tokenizer["vocab"], key=tokenizer["vocab"].get)
        self.assertEqual(len(tokens), 50257)
        writer = gguf.GGUFWriter(self.file, "gpt2")
        writer.add_tokenizer_model("gpt2")
        writer.add_token_list(tokens)
        writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["merges"]])
        writer.add_token_scores(random.standard_normal(len(tokens)).tolist())
        writer.add_token_types([gguf.TokenType.NORMAL] * len(tokens))
        writer.add_chat_template('{{ "<|user|>\\n" }}\n\0\x1b 😀')
        for bits in (8, 16, 32, 64):
            getattr(writer, f"add_uint{bits}")(f"u{bits}", 2**bits - 1)
            getattr(writer, f"add_int{bits}")(f"i{bits}", -(2 ** (bits - 1)))
        writer.add_float32("f32", 1e-5)
        writer.add_float64("f64", 10000.0)
        writer.add_array("flags", [True, False])
        finish(writer)
        self.assert_equals_the_package(self.file)

    @unittest.skipUnless(SAMPLES.is_dir(), "no public samples")
    def test_public_samples(self) -> None:
        for name in ("dummy.gguf", "test-le-v3.gguf"):
            self.assert_equals_the_package(SAMPLES / name)

    def test_safetensors(self) -> None:
        metadata = {"format": "pt", 'é😀"\n': "\0\\", "": ""}
        save_file({"a": torch.ones(1)}, self.file, metadata)
        self.assertEqual(metadata_of(self.file), metadata)


class Saving(Scratch):
    def assert_copies(self, source: Path, metadata: dict[str, str]) -> None:
        for spec in os.environ["DEVICES"].split():
            subprocess.run(["resave", spec, source, self.folder / "copy"], check=True)
            self.assertEqual(by_safetensors(self.folder / "copy"), by_safetensors(source))
            with safetensors.safe_open(self.folder / "copy", "pt") as saved:
                self.assertEqual(saved.metadata(), metadata)
                for name in saved.keys():
                    tensor = saved.get_tensor(name)
                    self.assertEqual(tensor.data_ptr() % tensor.element_size(), 0)

    def test_every_type(self) -> None:
        tensors = {str(dtype): random_tensor(dtype) for dtype in [*TORCH_TYPES, torch.float4_e2m1fn_x2]}
        tensors |= {"scalar": torch.tensor(2.5), "empty": torch.zeros(0, 4), 'é😀"\n\x01': torch.ones(3)}
        metadata = {"note": 'ü"\\\t', "": ""}
        save_file(tensors, self.file, metadata)
        self.assert_copies(self.file, metadata)

    def test_a_pretrained_model(self) -> None:
        self.assert_copies(MINILM / "model.safetensors", {"format": "pt"})


class Ggml(Scratch):
    def test_the_example_computes_what_numpy_does(self) -> None:
        weight = random.standard_normal((48, 256), np.float32)
        rows = random.standard_normal((5, 256), np.float32)
        # ggml also rounds the input to 8 bits when the weights are quantised.
        for name, tolerance in (("F32", 1e-4), ("Q8_0", 0.5), ("Q4_0", 0.5)):
            kind = gguf.GGMLQuantizationType[name]
            stored = gguf.quantize(weight, kind)
            writer = gguf.GGUFWriter(self.file, "test")
            writer.add_tensor("weight", stored, raw_dtype=kind)
            writer.add_tensor("input", rows)
            finish(writer)
            got = np.array(subprocess.check_output(["ggml_graph", self.file]).split(), np.float32).reshape(5, 48)
            np.testing.assert_allclose(got, np.maximum(rows @ gguf.dequantize(stored, kind).T, 0), atol=tolerance)
