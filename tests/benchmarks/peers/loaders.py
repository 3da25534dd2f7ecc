"""Usage: loaders.py runai|fastsafetensors|safetensors|safetensors-mapped

Another loader's side of bench_load_cpu.c. Each opens the model and gives all its tensors in host memory."""

import os
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
from fastsafetensors import SafeTensorsFileLoader
from protocol import Tuner, serve
from runai_model_streamer import SafetensorsStreamer

MODEL_FILE = "model.safetensors"
PAGE_BYTES = 4096

Tensors = dict[str, Any]


def runai(strategy: str) -> Tensors:
    os.environ["RUNAI_STREAMER_FS_STRATEGY"] = strategy
    with SafetensorsStreamer() as streamer:
        streamer.stream_file(MODEL_FILE)
        return dict(streamer.get_tensors())


def fastsafetensors(is_direct: bool) -> Tensors:
    os.environ["FASTSAFETENSORS_ODIRECT"] = str(int(is_direct))
    loader = SafeTensorsFileLoader(None, "cpu", nogds=True)
    loader.add_filenames({0: [MODEL_FILE]})
    # Each block gets a thread, so with the default of 16 GiB one thread would read the whole file.
    files = loader.copy_files_to_device(max_copy_block_size=64 << 20)
    tensors = {name: files.get_tensor(name) for name in loader.get_keys()}
    files.close()
    loader.close()
    return tensors


def safetensors_mapped() -> Tensors:
    """Reads one byte of each page, since a mapping otherwise puts its work off until first use."""
    tensors = safetensors.torch.load_file(MODEL_FILE)
    for tensor in tensors.values():
        tensor.numpy().view(np.uint8).ravel()[::PAGE_BYTES].max()
    return tensors


SETTINGS: dict[str, dict[str, Callable[[], Tensors]]] = {
    "runai": {
        "direct reads (its default)": partial(runai, "io_uring_direct,libaio_direct,sync_buffered"),
        "buffered io_uring": partial(runai, "io_uring_buffered,sync_buffered"),
        "buffered threads": partial(runai, "sync_buffered"),
    },
    "fastsafetensors": {
        "direct reads": partial(fastsafetensors, is_direct=True),
        "buffered reads": partial(fastsafetensors, is_direct=False),
    },
    "safetensors": {
        "NumPy with mmap": partial(safetensors.numpy.load_file, MODEL_FILE),
        "NumPy with pread": partial(safetensors.numpy.load_file, MODEL_FILE, backend="pread"),
        "PyTorch with pread": partial(safetensors.torch.load_file, MODEL_FILE, backend="pread"),
    },
    "safetensors-mapped": {"PyTorch with mmap": safetensors_mapped},
}


@cache
def data_of_file() -> Any:
    with open(MODEL_FILE, "rb") as file:
        file.seek(8 + int.from_bytes(file.read(8), "little"))
        return np.fromfile(file, np.uint32)


def main(peer: str) -> None:
    settings = SETTINGS[peer]
    tuner = Tuner(list(settings))
    loaded: Tensors = {}

    def verify_and_free() -> None:
        """The file has the tensors in the order of the numbers in their names, and they are of one size."""
        names = sorted(loaded, key=lambda name: [int(part) for part in name.split(".") if part.isdigit()])
        for name, expected in zip(names, np.split(data_of_file(), len(names)), strict=True):
            if not np.array_equal(np.asarray(loaded.pop(name)).view(np.uint32).ravel(), expected):
                sys.exit(f"{peer} gave wrong bytes for {name}")

    serve(
        {
            b"t": lambda: tuner.try_next(lambda name: settings[name]()),
            b"l": lambda: loaded.update(settings[tuner.best()]()),
            b"v": verify_and_free,
        }
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
