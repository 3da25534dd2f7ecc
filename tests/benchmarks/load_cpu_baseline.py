"""The baseline of bench_cpu.c, which is on the other end of standard input. Each order is answered with its letter."""

import socket
import sys

import numpy as np
from safetensors.numpy import load_file


def verify(tensors, path):
    """The file ends with the tensors, in the order of the numbers in their names."""
    names = sorted(tensors, key=lambda name: [int(part) for part in name.split(".") if part.isdigit()])
    with open(path, "rb") as file:
        file.seek(8 + int.from_bytes(file.read(8), "little"))
        for name in names:
            got = tensors[name].view(np.uint32)
            assert np.array_equal(got, np.frombuffer(file.read(got.nbytes), np.uint32)), name
        assert not file.read(1)


with socket.socket(fileno=sys.stdin.fileno()).makefile("rwb", buffering=0) as channel:
    channel.write(channel.read(1))
    model = channel.readline().decode().rstrip("\n")
    loaded = {}
    while order := channel.read(1):
        if order == b"l":
            loaded = load_file(model)
        else:
            verify(loaded, model)
            loaded = {}
        channel.write(order)
