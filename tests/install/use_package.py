"""Uses an installed devbuf, with no other package, from an empty folder. It leaves saved.safetensors there."""

import array
from pathlib import Path

import devbuf
import devbuf.allocator
import devbuf_allocator

tensor = devbuf.Device("cpu").empty((2, 2), "F32")
tensor.write(array.array("f", [1, 2, 3, 4]))
devbuf.save_file({"weight": tensor}, "saved.safetensors")
assert memoryview(devbuf.load_file("saved.safetensors", "cpu")["weight"]).tobytes() == tensor.read()

assert {"cpu", "cuda"} <= set(devbuf.backends())
assert (Path(devbuf.get_include()) / "devbuf/backend.h").is_file()
assert (Path(devbuf.__file__).parent / "py.typed").is_file()
devbuf.allocator.Allocator()
devbuf_allocator.Allocator()
