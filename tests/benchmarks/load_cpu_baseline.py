"""Usage: load_cpu_baseline.py safetensors|runai

A Python package's side of bench_load_cpu.c. peer.h describes the commands."""

import socket
import sys
from pathlib import Path
from typing import Any

import numpy as np

Tensors = dict[str, Any]

if sys.argv[1] == "runai":
    from runai_model_streamer import SafetensorsStreamer

    def load(path: Path) -> Tensors:
        with SafetensorsStreamer() as streamer:
            streamer.stream_file(str(path))
            return {name: tensor.numpy() for name, tensor in streamer.get_tensors()}

else:
    from safetensors.numpy import load_file

    def load(path: Path) -> Tensors:
        return dict(load_file(path))


def verify(tensors: Tensors, path: Path) -> None:
    """Compares the tensors with the file's data, which has them in the order of the numbers in their names."""
    names = sorted(tensors, key=lambda name: [int(part) for part in name.split(".") if part.isdigit()])
    with path.open("rb") as file:
        file.seek(8 + int.from_bytes(file.read(8), "little"))
        for name in names:
            got = tensors[name].view(np.uint32).ravel()
            assert np.array_equal(got, np.frombuffer(file.read(got.nbytes), np.uint32)), name
        assert not file.read(1)


with socket.socket(fileno=sys.stdin.fileno()).makefile("rwb", buffering=0) as channel:
    channel.write(channel.read(1))
    model = Path(channel.readline().decode().rstrip("\n")) / "model.safetensors"
    loaded: Tensors = {}
    while command := channel.read(1):
        if command == b"l":
            loaded = load(model)
        else:
            verify(loaded, model)
            loaded = {}
        channel.write(command)
