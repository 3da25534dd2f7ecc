"""Loading, slicing, attaching and saving."""

import ctypes
import json
import pickle
import random
import struct
import subprocess
import sys
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any

import devbuf
import numpy as np
import pytest

ARRAYS: dict[str, Any] = {
    "cube": np.arange(4 * 5 * 6, dtype=np.float32).reshape(4, 5, 6),
    "scalar": np.array(7, np.int64),
    "empty": np.zeros((0, 3), np.float16),
    "naïve": np.array([True, False]),
}


@pytest.fixture(scope="module")
def path(tmp_path_factory: pytest.TempPathFactory) -> Path:
    saved = tmp_path_factory.mktemp("model") / "model.safetensors"
    devbuf.save_file(ARRAYS, saved, {"format": "pt"})
    return saved


def assert_same(tensors: dict[str, devbuf.Tensor]) -> None:
    assert tensors.keys() == ARRAYS.keys()
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(tensors[name].numpy(), array, strict=True)


def test_a_saved_file_is_safetensors(path: Path) -> None:
    data = path.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    assert (header["__metadata__"], header["cube"]["dtype"], header["cube"]["shape"]) == (
        {"format": "pt"},
        "F32",
        [4, 5, 6],
    )
    assert data[end:][slice(*header["cube"]["data_offsets"])] == ARRAYS["cube"].tobytes()


def test_a_model_goes_to_a_device_and_back(device: devbuf.Device, path: Path, tmp_path: Path) -> None:
    tensors = devbuf.load_file(path, device)
    assert (tensors["cube"].shape, tensors["cube"].dtype, tensors["cube"].device) == ((4, 5, 6), "F32", device)
    devbuf.save_file(tensors, tmp_path / "again.safetensors")
    assert_same(devbuf.load_file(tmp_path))


def test_an_open_model_lists_attaches_and_loads_in_place(path: Path) -> None:
    with devbuf.open(path, "cpu") as model:
        assert (set(model.keys()), model.metadata(), "cube" in model) == (set(ARRAYS), {"format": "pt"}, True)
        attached = model.attach()
        assert model.device.counters()["live_bytes"] == 0 and attached["cube"].read_only
        target = np.zeros((4, 5, 6), np.float32)
        model.load_into({"cube": target})
        assert np.array_equal(target, ARRAYS["cube"])
        with pytest.raises(devbuf.InvalidError, match="contiguous F32"):
            model.load_into({"cube": target.astype(np.int32)})
        with pytest.raises(LookupError, match="no tensor named 'square'"):
            model.get_tensor("square")
    assert_same(attached)


def overwrite_as_pytorch_would(tensor: devbuf.Tensor) -> None:
    assert tensor.read_only and tensor.host_pointer
    ctypes.memset(tensor.host_pointer, 0xFF, tensor.nbytes)
    assert tensor.read() == b"\xff" * tensor.nbytes


def test_a_write_that_ignores_read_only_leaves_the_file_alone(path: Path) -> None:
    with devbuf.open(path, "cpu") as model:
        overwrite_as_pytorch_would(model.attach()["cube"])
        assert_same(model.attach())
    assert_same(devbuf.load_file(path, "cpu"))


def test_a_model_above_the_limit_on_writable_memory_is_attached(tmp_path: Path) -> None:
    size = 2**31
    header = json.dumps({"a": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    with open(tmp_path / "m", "wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.truncate(file.tell() + size)
    code = (
        "import devbuf, resource; model = devbuf.open('m', 'cpu')\n"
        "resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)); print(model.attach()['a'].read(2**30, 1))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, timeout=120) == b"b'\\x00'\n"


def test_slices_match_numpy(device: devbuf.Device, path: Path) -> None:
    choose = random.Random(1)

    def index(length: int) -> Any:
        bounds = [None, *range(-length, length + 2)]
        part = slice(choose.choice(bounds[:3]), choose.choice(bounds), choose.choice([None, None, 2, 3]))
        return choose.choice([part, part, slice(None), choose.randrange(-length, length)])

    with devbuf.open(path, device) as model:
        cube = model.get_slice("cube")
        assert (cube.get_shape(), cube.get_dtype()) == ([4, 5, 6], "F32")
        keys: list[Any] = [(..., 1), ..., 2, (1, ..., slice(2, 4))]
        for key in keys + [tuple(map(index, (4, 5, 6)[: choose.randint(1, 3)])) for _ in range(80)]:
            np.testing.assert_array_equal(cube[key].numpy(), ARRAYS["cube"][key], strict=True, err_msg=str(key))
        assert model.get_slice("scalar")[...].numpy() == 7
        with pytest.raises(IndexError):
            cube[4]


def test_a_quantised_tensor_is_bytes_with_its_type(tmp_path: Path) -> None:
    def text(value: bytes) -> bytes:
        return struct.pack("<Q", len(value)) + value

    blocks = np.arange(3 * 2 * 34, dtype=np.uint8).reshape(3, 68)  # 3 rows of 64 elements, as Q8_0
    header = b"GGUF" + struct.pack("<IQQ", 3, 1, 1)
    header += text(b"tokens") + struct.pack("<IIQ", 9, 8, 2) + text(b"a") + text(b"\xff")
    header += text(b"weight") + struct.pack("<IQQIQ", 2, 64, 3, 8, 0)
    (tmp_path / "m.gguf").write_bytes(header + bytes(-len(header) % 32) + blocks.tobytes())

    with devbuf.open(tmp_path / "m.gguf", "cpu") as model:
        assert model.metadata() == {"tokens": ["a", "\udcff"]}
        tensor, part = model.get_tensor("weight"), model.get_slice("weight")[1:, 32:]
        assert (tensor.dtype, tensor.shape, part.shape) == ("Q8_0", (3, 64), (2, 32))
        assert np.array_equal(np.from_dlpack(tensor), blocks) and np.array_equal(part.numpy(), blocks[1:, 34:])
        with pytest.raises(devbuf.InvalidError):
            model.get_slice("weight")[:, :16]
    with pytest.raises(devbuf.UnsupportedError, match="Q8_0"):
        devbuf.save_file({"weight": tensor}, tmp_path / "out.safetensors")


def test_a_held_model_is_attached(path: Path, tmp_path: Path) -> None:
    command = [sys.executable, "-m", "devbuf", "hold", str(path), "--device", "cpu", "--json"]
    with subprocess.Popen([*command, "--listen", f"unix:{tmp_path}/s"], stdout=subprocess.PIPE) as holder:
        try:
            assert holder.stdout is not None and b"address" in holder.stdout.readline()
            with devbuf.open(tmp_path / "s", "cpu") as model:
                tensors = model.attach()
            with devbuf.open(tmp_path / "s", "cpu") as model:
                cube = model.attach()["cube"]
                overwrite_as_pytorch_would(pickle.loads(ForkingPickler.dumps(cube)))
                overwrite_as_pytorch_would(cube)
        finally:
            holder.terminate()
    assert_same(tensors)


def test_progress_is_reported_and_can_cancel(
    cpu: devbuf.Device, path: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    reports: list[tuple[int, int]] = []
    devbuf.load_file(path, cpu, progress=lambda done, total: reports.append((done, total)))
    assert reports[-1] == (490, 490)
    devbuf.load_file(path, cpu, progress=True)
    assert "(100%)" in capsys.readouterr().err
    with pytest.raises(ZeroDivisionError):
        devbuf.load_file(path, cpu, progress=lambda done, total: 1 / 0)
    assert cpu.counters()["live_bytes"] == 0


@pytest.mark.parametrize(
    ("tensors", "metadata", "text"),
    [
        ({"a": ARRAYS["cube"].T}, None, "not contiguous"),
        ({"a": [1]}, None, "cannot save 'a'"),
        ({}, {"step": 1}, "str to str"),
        ({"a\0b": ARRAYS["cube"]}, None, "null"),
    ],
)
def test_a_refused_save_keeps_the_old_file(tmp_path: Path, tensors: Any, metadata: Any, text: str) -> None:
    (tmp_path / "old").write_text("kept")
    with pytest.raises((TypeError, ValueError), match=text):
        devbuf.save_file(tensors, tmp_path / "old", metadata)
    assert (tmp_path / "old").read_text() == "kept"


def test_a_missing_file_is_a_file_not_found_error(tmp_path: Path) -> None:
    with pytest.raises(FileNotFoundError, match="absent"):
        devbuf.load_file(tmp_path / "absent.safetensors")
