"""The Python package with PyTorch, NumPy and safetensors: DLPack in both directions, slices and saving."""

import gc
import weakref

import devbuf
import numpy as np
import safetensors
import torch
from safetensors.torch import load_file, save_file
from test_files import TORCH_TYPES, Scratch, random_tensor


def same_bytes(a: torch.Tensor, b: torch.Tensor) -> bool:
    return (a.dtype, a.shape) == (b.dtype, b.shape) and torch.equal(a.view(torch.uint8), b.view(torch.uint8))


class Export(Scratch):
    def test_pytorch_takes_every_type_in_place(self) -> None:
        expected = {str(dtype): random_tensor(dtype) for dtype in [*TORCH_TYPES, torch.float4_e2m1fn_x2]}
        save_file(expected, self.file)
        tensors = devbuf.load_file(self.file, "cpu")
        self.assertEqual(tensors.keys(), expected.keys())
        for name, tensor in tensors.items():
            got = torch.from_dlpack(tensor)
            self.assertTrue(same_bytes(got, expected[name]), name)
            self.assertEqual(got.data_ptr(), tensor.host_pointer)

    def test_pytorch_may_write_to_an_attached_tensor_and_the_file_is_unchanged(self) -> None:
        save_file({"a": torch.arange(3.0)}, self.file)
        with devbuf.open(self.file, "cpu") as model:
            attached = model.attach()["a"]
        got = torch.from_dlpack(attached).add_(1)
        self.assertEqual((got.tolist(), got.data_ptr()), ([1, 2, 3], attached.host_pointer))
        self.assertEqual(load_file(self.file)["a"].tolist(), [0, 1, 2])

    def test_scalars_and_empty_tensors(self) -> None:
        save_file({"scalar": torch.tensor(2.5), "empty": torch.zeros(3, 0)}, self.file)
        tensors = devbuf.load_file(self.file, "cpu")
        for take in (np.from_dlpack, torch.from_dlpack):
            self.assertEqual(take(tensors["scalar"]).tolist(), 2.5)
            self.assertEqual(tuple(take(tensors["empty"]).shape), (3, 0))

    def test_the_last_consumer_frees_the_memory(self) -> None:
        save_file({"a": torch.arange(6.0)}, self.file)
        device = devbuf.Device("cpu")
        tensor = devbuf.load_file(self.file, device)["a"]
        array, other = np.from_dlpack(tensor), torch.from_dlpack(tensor)
        tensor.__dlpack__(max_version=(1, 0))  # an export that nobody consumes must not leak
        del tensor
        other[2] = 9
        del other
        self.assertEqual(array.tolist(), [0, 1, 9, 3, 4, 5])
        self.assertGreater(device.counters()["live_bytes"], 0)
        del array
        self.assertEqual(device.counters()["live_bytes"], 0)

    def test_pytorch_refuses_an_opencl_tensor_and_frees_nothing(self) -> None:
        device = devbuf.Device("opencl:0?zero_copy=off")
        tensor = device.empty(4, torch.float32)
        tensor.write(torch.arange(4.0))
        for _ in range(3):
            with self.assertRaises((BufferError, RuntimeError, ValueError)):
                torch.from_dlpack(tensor)
        self.assertEqual(torch.from_dlpack(tensor.to("cpu")).tolist(), [0, 1, 2, 3])
        tensor.close()
        self.assertEqual(device.counters()["live_bytes"], 0)


class Import(Scratch):
    def test_a_reversed_numpy_view_is_shared_and_kept_alive(self) -> None:
        base = np.zeros((4, 6), np.float32)
        view = base[::-1, 1::2]
        alive = weakref.ref(view)
        tensor = devbuf.from_dlpack(view)
        del view
        self.assertEqual(memoryview(tensor).strides, (-6 * 4, 2 * 4))
        np.asarray(tensor)[0, 0] = 7
        self.assertEqual(np.argwhere(base == 7).tolist(), [[3, 1]])
        self.assertIsNotNone(alive())
        tensor.close()
        gc.collect()
        self.assertIsNone(alive())

    def test_a_pytorch_slice_is_shared(self) -> None:
        base = torch.zeros(4, 6)
        devbuf.from_dlpack(base[2:].T).write(np.float32(7))
        self.assertEqual(base.nonzero().tolist(), [[2, 0]])

    def test_a_parameter_is_loaded_in_place(self) -> None:
        save_file({"a": torch.arange(3.0)}, self.file)
        parameter = torch.nn.Parameter(torch.zeros(3))
        with devbuf.open(self.file) as model:
            model.load_into({"a": parameter})
        self.assertEqual(parameter.tolist(), [0, 1, 2])

    def test_a_read_only_array_stays_unwritten(self) -> None:
        array = np.frombuffer(bytes(16), np.float32)
        with self.assertRaises(devbuf.DeniedError):
            devbuf.from_dlpack(array).write(np.float32(7))
        self.assertFalse(array.any())


class LikeSafetensors(Scratch):
    def test_it_reads_pytorch_tensors_that_devbuf_saves(self) -> None:
        expected = {str(dtype): random_tensor(dtype) for dtype in [*TORCH_TYPES, torch.float4_e2m1fn_x2]}
        expected["parameter"] = torch.nn.Parameter(torch.ones(2, 3))
        devbuf.save_file(expected, self.file, {"format": "pt"})
        got = load_file(self.file)
        self.assertEqual(got.keys(), expected.keys())
        for name, tensor in expected.items():
            self.assertTrue(same_bytes(got[name], tensor.detach()), name)

    def test_slices_and_metadata_are_the_same(self) -> None:
        save_file({"a": random_tensor(torch.bfloat16, 8)}, self.file, {"step": "7"})
        with devbuf.open(self.file, torch.device("cpu")) as ours, safetensors.safe_open(self.file, "pt") as theirs:
            self.assertEqual((ours.keys(), ours.metadata()), (theirs.keys(), theirs.metadata()))
            got, expected = ours.get_slice("a"), theirs.get_slice("a")
            self.assertEqual((got.get_shape(), got.get_dtype()), (expected.get_shape(), expected.get_dtype()))
            self.assertTrue(same_bytes(torch.from_dlpack(got[2:6, 1:4]), expected[2:6, 1:4].contiguous()))
