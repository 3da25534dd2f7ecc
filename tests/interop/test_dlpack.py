"""DLPack in both directions, with NumPy and PyTorch."""

import ctypes
import gc
import weakref
from ctypes import byref, c_char_p, c_uint64, c_void_p, py_object
from typing import Any

import devbuf_ctypes
import numpy as np
import torch
from devbuf_ctypes import CAPSULE_NAME, TensorLayout, check, core
from safetensors.torch import save_file
from test_files import TORCH_TYPES, Scratch, random_tensor

capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
rename_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, py_object, c_char_p)(("PyCapsule_SetName", ctypes.pythonapi))
USED_NAME = b"used_dltensor_versioned"
core.devbuf_buffer_host_pointer.restype = c_void_p
core.devbuf_buffer_device.restype = c_void_p
core.devbuf_device_retain.restype = c_void_p


def live_bytes(device: c_void_p) -> int:
    counters = (c_uint64 * 2)(16)  # struct_size and the first field
    check(core.devbuf_device_get_counters(device, counters))
    return counters[1]


class Export(Scratch):
    def test_pytorch_takes_every_type_in_place(self) -> None:
        expected = {str(dtype): random_tensor(dtype) for dtype in TORCH_TYPES}
        save_file(expected, self.file)
        for name, tensor in devbuf_ctypes.load(self.file).items():
            got = torch.from_dlpack(tensor)
            self.assertEqual((got.dtype, got.shape), (expected[name].dtype, expected[name].shape))
            self.assertTrue(torch.equal(got.view(torch.uint8), expected[name].view(torch.uint8)), name)
            self.assertEqual(got.data_ptr(), core.devbuf_buffer_host_pointer(tensor.buffer))

    def test_scalars_and_empty_tensors(self) -> None:
        save_file({"scalar": torch.tensor(2.5), "empty": torch.zeros(3, 0)}, self.file)
        tensors = devbuf_ctypes.load(self.file)
        for take in (np.from_dlpack, torch.from_dlpack):
            self.assertEqual(take(tensors["scalar"]).tolist(), 2.5)
            self.assertEqual(tuple(take(tensors["empty"]).shape), (3, 0))

    def test_the_last_consumer_frees_the_memory(self) -> None:
        save_file({"a": torch.arange(6.0)}, self.file)
        tensor = devbuf_ctypes.load(self.file)["a"]
        device = c_void_p(core.devbuf_device_retain(c_void_p(core.devbuf_buffer_device(tensor.buffer))))
        self.addCleanup(core.devbuf_device_release, device)
        array, other = np.from_dlpack(tensor), torch.from_dlpack(tensor)
        tensor.__dlpack__(max_version=(1, 0))  # an export that nobody consumes must not leak
        del tensor
        other[2] = 9
        del other
        self.assertEqual(array.tolist(), [0, 1, 9, 3, 4, 5])
        self.assertGreater(live_bytes(device), 0)
        del array
        self.assertEqual(live_bytes(device), 0)


class Import(Scratch):
    def take(self, source: Any) -> tuple[c_void_p, TensorLayout]:
        device, buffer = devbuf_ctypes.open_device("cpu"), c_void_p()
        layout = TensorLayout(ctypes.sizeof(TensorLayout))
        capsule = source.__dlpack__(max_version=(1, 0))
        managed = c_void_p(capsule_pointer(capsule, CAPSULE_NAME))
        check(core.devbuf_dlpack_import(device, managed, byref(layout), byref(buffer)))
        rename_capsule(capsule, USED_NAME)
        core.devbuf_device_release(device)
        return buffer, layout

    def write(self, buffer: c_void_p, offset: int, value: float) -> Any:
        return core.devbuf_buffer_write(buffer, c_uint64(offset), np.float32(value).tobytes(), c_uint64(4))

    def test_a_reversed_numpy_view_is_shared_and_kept_alive(self) -> None:
        base = np.zeros((4, 6), np.float32)
        view = base[::-1, 1::2]
        alive = weakref.ref(view)
        buffer, layout = self.take(view)
        del view
        self.assertEqual(layout.strides[:2], [-6, 2])
        check(self.write(buffer, layout.offset, 7))
        self.assertEqual(np.argwhere(base == 7).tolist(), [[3, 1]])
        self.assertIsNotNone(alive())
        core.devbuf_buffer_release(buffer)
        gc.collect()
        self.assertIsNone(alive())

    def test_a_pytorch_slice_is_shared(self) -> None:
        base = torch.zeros(4, 6)
        buffer, layout = self.take(base[2:].T)
        check(self.write(buffer, layout.offset, 7))
        core.devbuf_buffer_release(buffer)
        self.assertEqual(base.nonzero().tolist(), [[2, 0]])

    def test_a_read_only_array_stays_unwritten(self) -> None:
        array = np.frombuffer(bytes(16), np.float32)
        buffer, _ = self.take(array)
        self.assertNotEqual(self.write(buffer, 0, 7), 0)
        core.devbuf_buffer_release(buffer)
        self.assertFalse(array.any())
