"""A tiny GPT-2 with random weights, and a reference decoder for it in plain Python.

The reference shares no method with the example: it has no KV cache, stores all attention scores, and uses doubles.
"""

import json
import math
import random
import struct
from dataclasses import dataclass
from operator import mul
from pathlib import Path

Vector = list[float]

# No size is a multiple of the kernels' work-group size, so that a missing bounds check shows.
VOCAB, POSITIONS, LAYERS, WIDTH, HEADS = 101, 30, 2, 18, 3
EPSILON = 0.5  # large enough to change the tokens if it were ignored


@dataclass
class Tensor:
    shape: list[int]
    values: Vector

    def row(self, index: int) -> Vector:
        return self.values[index * self.shape[1] : (index + 1) * self.shape[1]]

    def column(self, index: int) -> Vector:
        return self.values[index :: self.shape[1]]


Weights = dict[str, Tensor]


def make_weights(seed: int, mlp_width: int = 4 * WIDTH, has_own_head: bool = False, layers: int = LAYERS) -> Weights:
    generator = random.Random(seed)
    weights = {}

    def add(name: str, shape: list[int], spread: float, mean: float = 0) -> None:
        # Multiples of 1/1024 are exact in F32.
        values = [mean + spread * (2 * generator.random() - 1) for _ in range(math.prod(shape))]
        weights[name] = Tensor(shape, [round(1024 * value) / 1024 for value in values])

    def add_norm(name: str) -> None:
        add(f"{name}.weight", [WIDTH], 0.5, mean=1)
        add(f"{name}.bias", [WIDTH], 0.2)

    def add_linear(name: str, inputs: int, outputs: int) -> None:
        # Layers this strong outweigh the last token's embedding, which would otherwise predict itself for ever.
        add(f"{name}.weight", [inputs, outputs], 3 / math.sqrt(inputs))
        add(f"{name}.bias", [outputs], 0.1)

    add("wte.weight", [VOCAB, WIDTH], 2)
    add("wpe.weight", [POSITIONS, WIDTH], 4)
    for layer in range(layers):
        add_norm(f"h.{layer}.ln_1")
        add_linear(f"h.{layer}.attn.c_attn", WIDTH, 3 * WIDTH)
        add_linear(f"h.{layer}.attn.c_proj", WIDTH, WIDTH)
        add_norm(f"h.{layer}.ln_2")
        add_linear(f"h.{layer}.mlp.c_fc", WIDTH, mlp_width)
        add_linear(f"h.{layer}.mlp.c_proj", mlp_width, WIDTH)
    add_norm("ln_f")
    if has_own_head:
        add("lm_head.weight", [VOCAB, WIDTH], 2)
    return weights


def save_config(folder: Path, **changes: object) -> None:
    config = {
        "model_type": "gpt2",
        "activation_function": "gelu_new",
        "vocab_size": VOCAB,
        "n_positions": POSITIONS,
        "n_layer": LAYERS,
        "n_embd": WIDTH,
        "n_head": HEADS,
        "n_inner": None,
        "layer_norm_epsilon": EPSILON,
    }
    (folder / "config.json").write_text(json.dumps(config | changes, indent=2), encoding="utf-8")


def save_weights(folder: Path, weights: Weights, prefix: str = "", dtype: str = "F32") -> None:
    header, data = {}, b""
    for name, tensor in weights.items():
        packed = struct.pack(f"<{len(tensor.values)}{'f' if dtype == 'F32' else 'e'}", *tensor.values)
        offsets = [len(data), len(data) + len(packed)]
        full_name = name if name.startswith("lm_head") else prefix + name
        header[full_name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": offsets}
        data += packed
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)  # as the safetensors package does, so that the tensors are aligned
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)


def dot(a: Vector, b: Vector) -> float:
    return math.fsum(map(mul, a, b))


def plus(a: Vector, b: Vector) -> Vector:
    return [x + y for x, y in zip(a, b, strict=True)]


def layer_norm(weights: Weights, name: str, x: Vector) -> Vector:
    centred = [value - sum(x) / WIDTH for value in x]
    deviation = math.sqrt(dot(centred, centred) / WIDTH + EPSILON)
    scaled = [value / deviation * gain for value, gain in zip(centred, weights[f"{name}.weight"].values, strict=True)]
    return plus(scaled, weights[f"{name}.bias"].values)


def linear(weights: Weights, name: str, x: Vector) -> Vector:
    return [dot(x, weights[f"{name}.weight"].column(i)) + bias for i, bias in enumerate(weights[f"{name}.bias"].values)]


def gelu(x: float) -> float:
    return x / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def attend(qkv: list[Vector]) -> Vector:
    """What the last token takes from itself and from all tokens before it."""
    size = WIDTH // HEADS
    result = []
    for start in range(0, WIDTH, size):
        query = qkv[-1][start : start + size]
        shares = [math.exp(dot(query, row[WIDTH + start :][:size]) / math.sqrt(size)) for row in qkv]
        result += [dot(shares, [row[2 * WIDTH + start + i] for row in qkv]) / sum(shares) for i in range(size)]
    return result


def next_logits(weights: Weights, tokens: list[int]) -> Vector:
    hidden = [plus(weights["wte.weight"].row(token), weights["wpe.weight"].row(i)) for i, token in enumerate(tokens)]
    for layer in (f"h.{i}" for i in range(LAYERS)):
        qkv = [linear(weights, f"{layer}.attn.c_attn", layer_norm(weights, f"{layer}.ln_1", x)) for x in hidden]
        for i, x in enumerate(hidden):
            x = plus(x, linear(weights, f"{layer}.attn.c_proj", attend(qkv[: i + 1])))
            inner = linear(weights, f"{layer}.mlp.c_fc", layer_norm(weights, f"{layer}.ln_2", x))
            hidden[i] = plus(x, linear(weights, f"{layer}.mlp.c_proj", [gelu(value) for value in inner]))
    last, head = layer_norm(weights, "ln_f", hidden[-1]), weights.get("lm_head.weight", weights["wte.weight"])
    return [dot(last, head.row(token)) for token in range(VOCAB)]


def generate(weights: Weights, prompt: list[int], count: int) -> list[int]:
    tokens = list(prompt)
    for _ in range(count):
        logits = next_logits(weights, tokens)
        second, best = sorted(logits)[-2:]
        assert best - second > 1e-3, "F32 rounding could pick either token: choose another seed"
        tokens.append(logits.index(best))
    return tokens[len(prompt) :]
